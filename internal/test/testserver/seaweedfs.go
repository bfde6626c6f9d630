package testserver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// The keys of SeaweedFS's one account. The secret has the characters that real ones have.
const (
	S3Key    = "MILLRACETESTKEY"
	S3Secret = "not/a+real/secret"
	// S3Bucket is the bucket that all tests share, each under its own prefix.
	S3Bucket = "lake"
)

// SeaweedFS is an S3 server, with an Iceberg REST catalog for its table buckets.
type SeaweedFS struct {
	// Endpoint is the URL of S3, and Catalog the host and port of the catalog.
	Endpoint, Catalog string

	home     string
	ports    []int
	command  *exec.Cmd
	prefixes atomic.Int64
}

var sharedSeaweedFS = once(launchSeaweedFS)

// SharedSeaweedFS returns the test binary's one object store.
func SharedSeaweedFS(t testing.TB) *SeaweedFS {
	t.Helper()
	s, err := sharedSeaweedFS()
	require(t, err)
	return s
}

func launchSeaweedFS() (*SeaweedFS, error) {
	program, err := exec.LookPath(filepath.Join(cacheDir(), "seaweedfs", "bin", "weed"))
	if err != nil {
		return nil, fmt.Errorf("%w: no SeaweedFS; \"make servers\" installs it", ErrNotInstalled)
	}
	portOptions := strings.Fields("s3.port s3.port.iceberg s3.port.grpc master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc")
	s := new(SeaweedFS)
	if s.ports, err = FreePorts(len(portOptions)); err != nil {
		return nil, err
	}
	if s.home, err = os.MkdirTemp("", "millrace-seaweedfs-"); err != nil {
		return nil, err
	}
	s.Endpoint, s.Catalog = "http://"+loopback(s.ports[0]), loopback(s.ports[1])
	options := strings.Fields(`server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=256
		-volume.max=200 -volume.minFreeSpace=0 -filer -filer.localSocket=filer.sock -s3 -s3.localSocket=s3.sock -s3.config=s3.json`)
	for i, name := range portOptions {
		options = append(options, fmt.Sprintf("-%s=%d", name, s.ports[i]))
	}
	if err := s.start(program, options); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.home, "server.log"))
		s.Close()
		return nil, fmt.Errorf("start SeaweedFS: %w\n%s", err, log)
	}
	return s, nil
}

func (s *SeaweedFS) start(program string, options []string) error {
	accounts := fmt.Sprintf(`{"identities": [{"name": "admin", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, S3Key, S3Secret)
	if err := os.WriteFile(filepath.Join(s.home, "s3.json"), []byte(accounts), 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.home, "server.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(program, options...)
	command.Dir, command.Env, command.Stdout, command.Stderr = s.home, []string{"HOME=" + s.home}, log, log
	DieWithParent(command)
	if err := command.Start(); err != nil {
		return err
	}
	s.command = command
	// The first object shows that a volume is ready too.
	for _, path := range []string{"/" + S3Bucket, "/" + S3Bucket + "/ready"} {
		for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
			if _, err = s.request(http.MethodPut, path, ""); err == nil {
				break
			} else if time.Now().After(deadline) {
				return err
			}
		}
	}
	return nil
}

// Close kills the server and removes its data.
func (s *SeaweedFS) Close() {
	if s.command != nil {
		_ = s.command.Process.Kill() // fails only if it has exited already
		_ = s.command.Wait()
	}
	_ = os.RemoveAll(s.home)
	for _, port := range s.ports { // no option moves these sockets
		sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-grpc-%d.sock", port))
		for _, socket := range sockets {
			os.Remove(socket)
		}
	}
}

func (s *SeaweedFS) request(method, path, body string) ([]byte, error) {
	return signedRequest(method, s.Endpoint, path, body)
}

func signedRequest(method, server, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, server+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	request.Header.Set("X-Amz-Content-Sha256", hash)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	keys := aws.Credentials{AccessKeyID: S3Key, SecretAccessKey: S3Secret}
	if err := signer.SignHTTP(context.Background(), keys, request, hash, "s3", "us-east-1", time.Now()); err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// NewPrefix returns a prefix in S3Bucket that no other test has.
func (s *SeaweedFS) NewPrefix() string { return fmt.Sprintf("test%d", s.prefixes.Add(1)) }

// NewTableBucket returns the name of a new bucket whose tables the catalog keeps.
func (s *SeaweedFS) NewTableBucket(t testing.TB) string {
	t.Helper()
	name := s.NewPrefix()
	_, err := s.request(http.MethodPut, "/buckets", fmt.Sprintf(`{"name": %q}`, name))
	require(t, err)
	return name
}

// CatalogTables returns the current metadata file of each table in a namespace of a table bucket. It leaves out millrace's checkpoints.
func (s *SeaweedFS) CatalogTables(t testing.TB, bucket, namespace string) map[string]string {
	t.Helper()
	get := func(path string, into any) {
		answer, err := signedRequest(http.MethodGet, "http://"+s.Catalog, "/v1/"+bucket+"/namespaces/"+namespace+"/tables"+path, "")
		require(t, err)
		require(t, json.Unmarshal(answer, into))
	}
	var list struct{ Identifiers []struct{ Name string } }
	get("", &list)
	tables := map[string]string{}
	for _, id := range list.Identifiers {
		var loaded struct {
			Location string `json:"metadata-location"`
		}
		if !strings.HasPrefix(id.Name, "millrace_checkpoint_") {
			get("/"+id.Name, &loaded)
			tables[id.Name] = loaded.Location
		}
	}
	return tables
}

// S3URL returns the URL of a prefix in S3Bucket, with the keys. The endpoint is the server's own, or that of a Proxy.
func S3URL(endpoint, prefix string) string {
	return "s3://" + S3Key + ":" + S3Secret + "@" + S3Bucket + "/" + prefix + "?endpoint=" + endpoint
}

// FileIO returns the properties with which a reader of Iceberg reaches the server. With keys and a region it asks no other host.
func (s *SeaweedFS) FileIO() map[string]string {
	return map[string]string{"s3.endpoint": s.Endpoint, "s3.region": "us-east-1", "s3.access-key-id": S3Key, "s3.secret-access-key": S3Secret}
}

// Keys returns the keys below a prefix of S3Bucket, without the prefix.
func (s *SeaweedFS) Keys(t testing.TB, prefix string) (keys []string) {
	t.Helper()
	for query := (url.Values{"list-type": {"2"}, "prefix": {prefix + "/"}}); ; {
		answer, err := s.request(http.MethodGet, "/"+S3Bucket+"?"+query.Encode(), "")
		require(t, err)
		var page struct {
			Keys []string `xml:"Contents>Key"`
			Next string   `xml:"NextContinuationToken"`
		}
		require(t, xml.Unmarshal(answer, &page))
		for _, key := range page.Keys {
			keys = append(keys, strings.TrimPrefix(key, prefix+"/"))
		}
		if page.Next == "" {
			return keys
		}
		query.Set("continuation-token", page.Next)
	}
}

// Download copies the objects below a prefix of S3Bucket whose keys have the suffix into a new folder, and returns that.
func (s *SeaweedFS) Download(t testing.TB, prefix, suffix string) string {
	t.Helper()
	folder := t.TempDir()
	for _, key := range s.Keys(t, prefix) {
		if !strings.HasSuffix(key, suffix) {
			continue
		}
		content, err := s.request(http.MethodGet, "/"+S3Bucket+"/"+strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(prefix+"/"+key)), "")
		require(t, err)
		require(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, key)), 0o700))
		require(t, os.WriteFile(filepath.Join(folder, key), content, 0o600))
	}
	return folder
}

// An Interceptor gets each request to a proxy, and may pass it on to the server.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Proxy returns an endpoint of the store whose requests go through handle.
func (s *SeaweedFS) Proxy(t testing.TB, handle Interceptor) string {
	return "http://" + intercept(t, strings.TrimPrefix(s.Endpoint, "http://"), handle)
}

// CatalogProxy returns a host and port of the catalog whose requests go through handle.
func (s *SeaweedFS) CatalogProxy(t testing.TB, handle Interceptor) string {
	return intercept(t, s.Catalog, handle)
}

func intercept(t testing.TB, address string, handle Interceptor) string {
	server := forwardTo(t, address)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

// FlakyEndpoint returns an endpoint of the store whose requests go through Flaky.
func (s *SeaweedFS) FlakyEndpoint(t testing.TB) string { return s.Proxy(t, Flaky()) }

// Flaky throttles some requests, fails some, and carries some out but loses their replies.
func Flaky() Interceptor {
	var requests atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch requests.Add(1) % 23 {
		case 3:
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
		case 9:
			http.Error(w, "<Error><Code>InternalError</Code></Error>", http.StatusInternalServerError)
		case 14, 20:
			LoseReply(w, r, server)
		default:
			server.ServeHTTP(w, r)
		}
	}
}

// LoseReply carries a request out, and then breaks its connection.
func LoseReply(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// forwardTo keeps a request's Host header, which is signed.
func forwardTo(t testing.TB, address string) http.Handler {
	transport := &http.Transport{DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Transport:    transport,
		Rewrite:      func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", address },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}
