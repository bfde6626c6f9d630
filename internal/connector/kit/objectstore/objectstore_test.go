package objectstore

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
	"millrace/internal/test/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(raw string) (Address, error) {
	u, err := endpoint.Folder.Parse("parquet:" + raw)
	if err != nil {
		return Address{}, err
	}
	return Parse("sink", u)
}

func open(t *testing.T, raw string) *Bucket {
	t.Helper()
	address, err := parse(raw)
	must(t, err)
	bucket, err := Open(t.Context(), "sink", address, t.TempDir())
	must(t, err)
	t.Cleanup(func() { bucket.Close() })
	return bucket
}

func expectProblem(t *testing.T, err error, transient bool, words string) {
	t.Helper()
	if err == nil || fault.IsTransient(err) != transient || fault.From("", err).Fix == "" || !strings.Contains(err.Error(), words) ||
		strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v, want a problem with a fix, %q and no secret; transient: %v", err, words, transient)
	}
}

func TestBadURLsAreRefused(t *testing.T) {
	for raw, words := range map[string]string{
		"oss://lake":                                  "s3://, gs:// or azblob://",
		"s3://minio:9000/lake":                        "?endpoint=",
		"s3://hush@lake":                              "one half",
		"s3://lake/a//b":                              "plain path",
		"s3://lake/a/../b":                            "plain path",
		"s3://lake?endpoint=minio:9000":               "https://HOST:PORT",
		"s3://lake?endpoint=http://a:hush%40minio":    "https://HOST:PORT",
		"s3://lake?endpoint=":                         "empty",
		"s3://lake?path-style=yes":                    "true nor false",
		"s3://lake?token=hush":                        "not its keys",
		"gs://key:hush@lake":                          "GOOGLE_APPLICATION_CREDENTIALS",
		"azblob://account:hush@lake?region=eu-west-1": "unknown option",
	} {
		_, err := parse(raw)
		expectProblem(t, err, false, words)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	server := testserver.SharedSeaweedFS(t)
	prefix := server.NewPrefix()
	good := testserver.S3URL(server.Endpoint, prefix)
	must(t, open(t, good).Check(t.Context(), prefix))
	careless := server.Proxy(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut && r.ContentLength == int64(len("second")) {
			return // as a store does that ignores the condition
		}
		store.ServeHTTP(w, r)
	})
	for raw, words := range map[string]string{
		testserver.S3URL(careless, prefix):                    "conditional writes",
		strings.Replace(good, testserver.S3Secret, "hush", 1): "check the credentials",
	} {
		expectProblem(t, open(t, raw).Check(t.Context(), prefix), false, words)
	}
	if left := server.Keys(t, prefix); len(left) > 0 {
		t.Errorf("the checks left %q", left)
	}
}

func TestCreateKnowsItsOwnObjectAfterALostReply(t *testing.T) {
	t.Parallel()
	server := testserver.SharedSeaweedFS(t)
	var lost atomic.Bool
	key := server.NewPrefix() + "/commit"
	bucket := open(t, testserver.S3URL(server.Proxy(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if !lost.Swap(true) {
			testserver.LoseReply(w, r, store)
		}
		store.ServeHTTP(w, r)
	}), ""))
	must(t, bucket.Create(t.Context(), key, []byte("same")))
	if err := bucket.Create(t.Context(), key, []byte("same")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second writer got %v", err)
	}
}

// It is not parallel, since it counts the process's allocations.
func TestALargeObjectIsNotHeldInMemory(t *testing.T) {
	server := testserver.SharedSeaweedFS(t)
	bucket, key := open(t, testserver.S3URL(server.Endpoint, "")), server.NewPrefix()+"/large"
	const blocks = 24
	block := make([]byte, 1<<20)
	rand.Read(block)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	writer, err := bucket.NewWriter(t.Context(), key)
	must(t, err)
	for range blocks {
		_, err := writer.Write(block)
		must(t, err)
	}
	must(t, writer.Close())
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
		t.Errorf("the upload allocated %d bytes", allocated)
	}
	reader, err := bucket.NewReader(t.Context(), key)
	must(t, err)
	end := make([]byte, 200)
	if n, err := reader.ReadAt(end, blocks<<20-100); !errors.Is(err, io.EOF) || !bytes.Equal(end[:n], block[len(block)-100:]) {
		t.Errorf("read %d other bytes at the end: %v", n, err)
	}
}

// Google's and Azure's stores cannot run here, so each client meets a mock that gives one answer.
func TestAnswersAreSorted(t *testing.T) {
	t.Parallel()
	const onS3, onGCS, onAzure = "s3://key:hush@lake?", "gs://lake?token=hush&", "azblob://lake?token=sig%3Dhush&"
	for _, c := range []struct {
		url       string
		status    int
		code      string
		transient bool
		words     string
	}{
		{onS3, 503, "SlowDown", true, "throttling"},
		{onS3, 404, "NoSuchBucket", false, "does not exist"},
		{onS3, 301, "PermanentRedirect", false, "region="},
		{onS3, 501, "NotImplemented", false, "conditional writes"},
		{onS3, 400, "ExpiredToken", true, "renew"},
		{onGCS, 403, "", false, "let them list"},
		{onGCS, 404, "", false, "does not exist"},
		{onGCS, 412, "", false, "only one process"},
		{onAzure, 403, "AuthenticationFailed", false, "check the credentials"},
		{onAzure, 404, "ContainerNotFound", false, "does not exist"},
		{onAzure, 409, "BlobAlreadyExists", false, "only one process"},
	} {
		t.Run(c.url[:2]+c.code, func(t *testing.T) {
			t.Parallel()
			mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("If-None-Match") != "*" && r.URL.Query().Get("ifGenerationMatch") != "0" {
					t.Errorf("%s %s has no condition", r.Method, r.URL)
				}
				w.Header().Set("X-Ms-Error-Code", c.code)
				http.Error(w, "<Error><Code>"+c.code+"</Code><Message>hush</Message></Error>", c.status)
			}))
			defer mock.Close()
			err := open(t, c.url+"endpoint="+mock.URL).upload(t.Context(), "key", strings.NewReader("text"), 4, "writer")
			expectProblem(t, err, c.transient, c.words)
		})
	}
}
