package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"millrace/internal/test/testserver"
)

// A reloadCut picks the write at which a run is killed. It gets each PUT's path and body.
type reloadCut struct {
	matches    func(path string, body []byte) bool
	skips      int
	carriedOut bool
}

func isCommit(path string, _ []byte) bool { return strings.HasSuffix(path, ".metadata.json") }

func isTableCommit(path string, _ []byte) bool {
	return isCommit(path, nil) && strings.Contains(path, "/whole/")
}

func isDataFile(path string, _ []byte) bool { return strings.HasSuffix(path, ".parquet") }

func isFinalCommit(path string, body []byte) bool {
	return isTableCommit(path, nil) && !bytes.Contains(body, []byte(`"millrace-reload"`))
}

// cuttingStore answers no request from a cut on. It keeps all metadata files, since each is a version that a reader may have met.
type cuttingStore struct {
	mu      sync.Mutex
	cut     *reloadCut
	reached bool
}

func (s *cuttingStore) plan(cut *reloadCut) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut, s.reached = cut, false
}

func (s *cuttingStore) isCut() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.reached {
		return errors.New("the run has not come to the cut")
	}
	return nil
}

func (s *cuttingStore) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err != nil || s.reached {
		panic(http.ErrAbortHandler)
	}
	if s.cut != nil && r.Method == http.MethodPut && s.cut.matches(r.URL.Path, body) {
		s.cut.skips--
		s.reached = s.cut.skips < 0
	}
	switch {
	case s.reached:
		if s.cut.carriedOut {
			server.ServeHTTP(httptest.NewRecorder(), r)
		}
		panic(http.ErrAbortHandler)
	case r.Method == http.MethodDelete && isCommit(r.URL.Path, nil):
		w.WriteHeader(http.StatusNoContent)
	default:
		server.ServeHTTP(w, r)
	}
}

// Whichever step a run dies at, readers go from the old rows to the new ones in one snapshot. With -all, a reload is also killed
// after each of its first commits in turn, the checkpoint's included.
func TestAMergedTablesReloadUnderKills(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"keyed": "PRIMARY KEY", "keyless": "NOT NULL"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := newSource(t, "mariadb", "CREATE TABLE a (id INT "+key+`, n INT); CREATE TABLE b LIKE a; CREATE TABLE c LIKE a;
				INSERT INTO a VALUES (1, 0); INSERT INTO b VALUES (2, 0); INSERT INTO c VALUES (3, 0)`)
			store := new(cuttingStore)
			place := newIcebergPrefix(t, testserver.SharedSeaweedFS(t).Proxy(t, store.serve))
			k := newTask(t, source, place).set("source.workerNum", 1).
				set("transforms", []rule{{"route": "whole", "add": rule{"shard": "$table"}}})
			k.catchUp(t)
			var first, last int
			_, err := fmt.Sscanf(path.Base(place.catalog(t)["whole"]), "v%d", &first)
			succeed(t, err)

			want := []string{"1 0 a, 2 0 b, 3 0 c"}
			// Only a reload brings the unlogged values. The keyless table's reload is caused by a shard that is dropped.
			reload := func(cuts ...reloadCut) {
				n := len(want)
				source.execAndLeave(t, unlogged+fmt.Sprintf("UPDATE a SET n = %[1]d; UPDATE b SET n = %[1]d; UPDATE c SET n = %[1]d", n))
				want = append(want, fmt.Sprintf("1 %[1]d a, 2 %[1]d b, 3 %[1]d c", n))
				if name == "keyed" {
					k.start(t, "resync", "b").expectExit(t, 0)
				} else {
					source.execAndLeave(t, "CREATE TABLE aa LIKE a; DROP TABLE aa")
				}
				for _, cut := range cuts {
					store.plan(&cut)
					run := k.start(t, "run")
					run.await(t, store.isCut)
					run.kill()
				}
				store.plan(nil)
				k.catchUp(t)
			}
			reload(
				reloadCut{matches: isTableCommit, carriedOut: true}, // after the emptying
				reloadCut{matches: isDataFile, skips: 1},            // between two shards
				reloadCut{matches: isFinalCommit},
				reloadCut{matches: isFinalCommit, carriedOut: true},
			)
			for skips := 0; *exhaustive && skips < 22; skips++ {
				reload(reloadCut{matches: isCommit, skips: skips, carriedOut: true})
			}

			scan, newest := testserver.IcebergScan{Properties: place.properties}, place.catalog(t)["whole"]
			_, err = fmt.Sscanf(path.Base(newest), "v%d", &last)
			succeed(t, err)
			for number := first; number <= last; number++ {
				scan.Metadata = append(scan.Metadata, fmt.Sprintf("%sv%d.metadata.json", strings.TrimSuffix(newest, path.Base(newest)), number))
			}
			var seen []string
			for _, version := range testserver.PyIceberg.Read(t, scan) {
				seen = append(seen, strings.Join(icebergTables{"whole": version}.lines(t, "whole"), ", "))
			}
			if seen = slices.Compact(seen); !slices.Equal(seen, want) {
				t.Errorf("readers saw %q, want %q", seen, want)
			}
		})
	}
}
