package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

// icebergSteps matches the method and the path of the requests after which a task is cut off, in the order in which they are tried.
var icebergSteps = []*regexp.Regexp{
	regexp.MustCompile(`^(PUT .*/(seat|scan)/metadata/v\d+\.metadata\.json|POST .*/tables/(seat|scan))$`),
	regexp.MustCompile(`^(PUT .*/checkpoint_.*\.metadata\.json|POST .*/tables/millrace_checkpoint_.*)$`),
	regexp.MustCompile(`^PUT .*-deletes\.parquet$`),
	regexp.MustCompile(`^PUT .*/(seat|scan)/data/.*\d\.parquet$`),
	regexp.MustCompile(`^PUT .*/metadata/snap-`),
	regexp.MustCompile(`^DELETE .*-keys\.stats$`),
	regexp.MustCompile(`^DELETE .*/(seat|scan)/.*\.(avro|parquet)$`),
}

// An outage begins with a chosen request, which is carried out and gets no reply. No later request gets through until it ends.
type outage struct {
	mu sync.Mutex
	// step is nil unless an outage is to come. The first skips requests that it matches pass.
	step   *regexp.Regexp
	skips  int
	active bool
}

func (o *outage) plan(step *regexp.Regexp, skips int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.step, o.skips, o.active = step, skips, false
}

func (o *outage) end() { o.plan(nil, 0) }

func (o *outage) begun() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.active {
		return fmt.Errorf("too few requests have matched %s", o.step)
	}
	return nil
}

// cuts reports whether a request gets no reply.
func (o *outage) cuts(r *http.Request, server http.Handler) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.active && o.step != nil && o.step.MatchString(r.Method+" "+r.URL.Path) {
		if o.skips--; o.skips < 0 {
			server.ServeHTTP(httptest.NewRecorder(), r)
			o.active = true
		}
	}
	return o.active
}

// before leaves the requests outside an outage to next.
func (o *outage) before(next testserver.Interceptor) testserver.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if o.cuts(r, server) {
			panic(http.ErrAbortHandler)
		}
		next(w, r, server)
	}
}

// flakyCatalog is flaky for reads, and loses the replies to some commits. It refuses no commit, since each refusal costs a restart.
func flakyCatalog() testserver.Interceptor {
	reads := testserver.Flaky()
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case r.Method == http.MethodGet:
			reads(w, r, server)
		case r.ContentLength%5 == 0 && path.Base(path.Dir(r.URL.Path)) == "tables":
			testserver.LoseReply(w, r, server)
		default:
			server.ServeHTTP(w, r)
		}
	}
}

// TestIcebergOnAFlakyS3UnderKills has a table with no key, in which a row that is lost or doubled shows. Its short retention keeps
// the removal of files busy. With -all, it also has outages that the task must outlive.
func TestIcebergOnAFlakyS3UnderKills(t *testing.T) {
	t.Parallel()
	// longOutage outlasts the repeats of a request, so that the task restarts.
	const longOutage = 8 * time.Second
	store := testserver.SharedSeaweedFS(t)
	for _, catalog := range []string{"embedded", "REST"} {
		t.Run(catalog, func(t *testing.T) {
			t.Parallel()
			cut := new(outage)
			endpoint := store.Proxy(t, cut.before(testserver.Flaky()))
			place := newIcebergPrefix(t, endpoint)
			if catalog == "REST" {
				place = newIcebergService(t, store.CatalogProxy(t, cut.before(flakyCatalog())), endpoint)
			}
			place.address += "&retention=1s"
			source := newSource(t, "mariadb", theatre)
			k := newTask(t, source, place).set("sink.flushIntervalMs", 100)
			rounds, mostSkips := *kills, 6
			if !*exhaustive {
				rounds, mostSkips = 3, 3
				k.set("source.tables", []string{"scan"})
				source.Selected = func(table string) bool { return table == "scan" }
			}
			stopLoad, random := startLoad(t, source, *seed), rand.New(rand.NewPCG(*seed, 6))
			for round := range rounds {
				run, step := k.start(t, "run"), icebergSteps[round%len(icebergSteps)]
				if *exhaustive && round%4 == 3 {
					cut.plan(icebergSteps[random.IntN(2)], random.IntN(mostSkips))
					run.await(t, cut.begun)
					time.Sleep(longOutage)
				}
				cut.plan(step, random.IntN(mostSkips))
				run.await(t, cut.begun)
				run.kill()
				cut.end()
			}
			stopLoad()
			k.catchUp(t)
			succeed(t, compare.Iceberg(source.Database, readPlaces(t, testserver.PyIceberg, place)[0]))
		})
	}
}

// An engine that trusts the hint would otherwise read old rows until the table's next commit.
func TestIcebergsVersionHintFollowsACommitThatWasCutShort(t *testing.T) {
	t.Parallel()
	const hint = "item/metadata/version-hint.text"
	store := testserver.SharedSeaweedFS(t)
	prefix := store.NewPrefix()
	var refusing atomic.Bool
	endpoint := store.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path == path.Join("/", testserver.S3Bucket, prefix, hint) && refusing.Swap(false) {
			w.WriteHeader(http.StatusForbidden)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	source := newSource(t, "mariadb", items)
	k := newTask(t, source, bucketLake("iceberg:"+testserver.S3URL(endpoint, prefix)))
	k.catchUp(t)
	source.exec(t, "INSERT INTO item VALUES (9, 'nine')")
	refusing.Store(true)
	k.catchUp(t)
	number, err := os.ReadFile(filepath.Join(store.Download(t, prefix, hint), hint))
	succeed(t, err)
	if newest := path.Base(store.IcebergCatalog(t, prefix)["item"]); refusing.Load() || newest != fmt.Sprintf("v%s.metadata.json", number) {
		t.Errorf("the hint is %s, and the newest metadata is %s; no hint was refused: %v", number, newest, refusing.Load())
	}
}
