package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/connector/iceberg/fileio"
	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
	"millrace/internal/test/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const keys = testserver.S3Key + ":" + testserver.S3Secret + "@"

var (
	schema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	signed = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=` + testserver.S3Key + `/\d+/eu-west-1/s3tables/`)
	orders = []string{"shop", "orders"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect opens and checks a catalog.
func connect(t *testing.T, raw string) (*Catalog, error) {
	t.Helper()
	url, err := endpoint.Lake.Parse("iceberg://" + raw)
	must(t, err)
	c, err := Open(t.Context(), url, t.TempDir())
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { c.Close() })
	return c, c.Check(t.Context())
}

func expectProblem(t *testing.T, err error, transient bool, words string) {
	t.Helper()
	if err == nil || fault.IsTransient(err) != transient || fault.From("", err).Fix == "" || !strings.Contains(err.Error(), words) ||
		strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v, want a problem with a fix, %q and no secret; transient: %v", err, words, transient)
	}
}

// vendingCatalog is a mock under /api that wants a bearer token or a signature, and has one table, for which it vends the store's keys.
func vendingCatalog(t *testing.T, storeEndpoint, location string) http.Handler {
	metadata, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, nil)
	must(t, err)
	loaded, err := json.Marshal(map[string]any{
		"metadata-location": location + "/metadata/v1.metadata.json", "metadata": metadata, "config": map[string]string{"s3.endpoint": storeEndpoint},
		"storage-credentials": []any{map[string]any{
			"prefix": location, "config": map[string]string{"s3.access-key-id": testserver.S3Key, "s3.secret-access-key": testserver.S3Secret},
		}},
	})
	must(t, err)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/api/v1/oauth/tokens" && id+":"+secret == "client:right" && r.FormValue("scope") == "catalog":
			fmt.Fprint(w, `{"access_token": "good", "token_type": "bearer", "expires_in": 3600}`)
		case r.Header.Get("Authorization") != "Bearer good" && !signed.MatchString(r.Header.Get("Authorization")):
			http.Error(w, `{"error": {"message": "hush is no token"}}`, http.StatusUnauthorized)
		case r.URL.Path == "/api/v1/config" && r.FormValue("warehouse") == "main":
			fmt.Fprint(w, `{"defaults": {}, "overrides": {"prefix": "w1"}}`)
		case r.URL.Path == "/api/v1/w1/namespaces/shop/tables/orders":
			_, _ = w.Write(loaded)
		case r.URL.Path == "/api/v1/w1/namespaces/busy":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			http.Error(w, `{"error": {"message": "nothing here"}}`, http.StatusNotFound)
		}
	})
}

func TestRESTLoginsAndVendedCredentials(t *testing.T) {
	t.Parallel()
	store := testserver.SharedSeaweedFS(t)
	prefix := store.NewPrefix()
	mock := httptest.NewTLSServer(vendingCatalog(t, store.Endpoint, "s3://"+testserver.S3Bucket+"/"+prefix))
	defer mock.Close()
	tokenFile := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte("good\n"), 0o600))
	host := mock.Listener.Addr().String()
	base := host + "/api/shop?tls=skip-verify&warehouse=main"
	for i, raw := range []string{base + "&token=good", base + "&token-file=" + tokenFile, "client:right@" + base, keys + base + "&sigv4=s3tables&region=eu-west-1"} {
		c, err := connect(t, raw)
		must(t, err)
		loaded, err := c.LoadTable(t.Context(), orders)
		must(t, err)
		files, err := loaded.FS(t.Context())
		must(t, err)
		name, want := fmt.Sprint(loaded.Location(), "/data/", i), strings.Repeat(raw, 9000) // it takes several requests to read
		must(t, files.(iceio.WriteFileIO).WriteFile(name, []byte(want)))
		file, err := files.Open(name)
		must(t, err)
		if got, err := io.ReadAll(file); err != nil || string(got) != want {
			t.Errorf("read %d other bytes: %v", len(got), err)
		}
	}
	for raw, words := range map[string]string{
		base + "&token=hush":                            "give valid credentials",
		"client:hush@" + base:                           "id and secret",
		"client:hush@" + base + "&token=hush":           "several ways",
		host + "/api/shop?tls=true":                     "tls-ca=FILE",
		host + "/api/shop?tls=skip-verify&token=good":   "warehouse",
		host + "?tls=skip-verify":                       "no namespace",
		host + "/shop?catalog=hive":                     "catalog=glue",
		"key@" + host + "/shop?sigv4=s3tables&tls=true": "a part of its AWS credentials",
	} {
		_, err := connect(t, raw)
		expectProblem(t, err, false, words)
	}
	_, err := connect(t, strings.Replace(base, "shop", "busy", 1)+"&token=good")
	expectProblem(t, err, true, "HTTP 503")
}

func TestATableInAFolderIsRefused(t *testing.T) {
	t.Parallel()
	mock := httptest.NewServer(vendingCatalog(t, "", "file://"+t.TempDir()))
	defer mock.Close()
	c, err := connect(t, mock.Listener.Addr().String()+"/api/shop?warehouse=main&token=good")
	must(t, err)
	_, err = c.LoadTable(t.Context(), orders)
	expectProblem(t, err, false, "in no object store")
}

func TestARefusalNamesVendedCredentials(t *testing.T) {
	t.Parallel()
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer refusing.Close()
	mock := httptest.NewServer(vendingCatalog(t, refusing.URL, "s3://lake/orders"))
	defer mock.Close()
	c, err := connect(t, mock.Listener.Addr().String()+"/api/shop?warehouse=main&token=good")
	must(t, err)
	loaded, err := c.LoadTable(t.Context(), orders)
	must(t, err)
	files, err := loaded.FS(t.Context())
	must(t, err)
	expectProblem(t, files.(fileio.IO).Check("s3://lake/orders/data/probe"), false, refusing.URL+" with the credentials that the catalog vends")
}

func TestSeaweedFSCatalogRefusesAStaleCommit(t *testing.T) {
	t.Parallel()
	store := testserver.SharedSeaweedFS(t)
	c, err := connect(t, keys+store.Catalog+"/shop?sigv4=s3&prefix="+store.NewTableBucket(t)+"&endpoint="+store.Endpoint)
	must(t, err)
	must(t, c.CreateNamespace(t.Context(), c.Namespace, nil))
	created, err := c.CreateTable(t.Context(), orders, schema)
	must(t, err)
	arrowSchema, err := table.SchemaToArrowSchema(schema, nil, false, false)
	must(t, err)
	rows, err := array.TableFromJSON(memory.DefaultAllocator, arrowSchema, []string{`[{"id": 7}, {"id": 8}]`})
	must(t, err)
	filled, err := created.AppendTable(t.Context(), rows, rows.NumRows(), nil)
	must(t, err)
	_, _, err = c.CommitTable(t.Context(), orders, []table.Requirement{table.AssertRefSnapshotID("main", nil)},
		[]table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{"stale": "yes"})})
	if !errors.Is(err, table.ErrCommitFailed) {
		t.Errorf("a stale commit gave %v", err)
	}
	read := testserver.PyIceberg.Read(t, testserver.IcebergScan{Metadata: []string{filled.MetadataLocation()}, Properties: store.FileIO()})[0]
	if read.Count != 2 || *read.Rows[0][0] != "7" || *read.Rows[1][0] != "8" {
		t.Errorf("PyIceberg read %+v", read)
	}
}

func TestGlueDoesNotTakeALostReplyForAConflict(t *testing.T) {
	t.Parallel()
	store, mock := testserver.SharedSeaweedFS(t), testserver.NewGlue(t)
	url := mock.Address + "/shop?catalog=glue&endpoint=" + store.Endpoint
	_, err := connect(t, "other:hush@"+url)
	expectProblem(t, err, false, "check the AWS credentials")
	_, err = connect(t, keys+url)
	expectProblem(t, err, false, "add warehouse=")
	c, err := connect(t, keys+url+"&warehouse=s3://"+testserver.S3Bucket+"/"+store.NewPrefix())
	must(t, err)
	must(t, c.CreateNamespace(t.Context(), c.Namespace, nil))
	_, err = c.CreateTable(t.Context(), orders, schema)
	must(t, err)

	mock.LoseReply("UpdateTable")
	_, _, err = c.CommitTable(t.Context(), orders, nil, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{"seen": "yes"})})
	expectProblem(t, err, true, "cannot be reached")
	loaded, loadErr := c.LoadTable(t.Context(), orders)
	must(t, loadErr)
	if errors.Is(err, table.ErrCommitFailed) || loaded.Properties()["seen"] != "yes" {
		t.Errorf("the commit gave %v, and left the properties %v", err, loaded.Properties())
	}
}
