package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"millrace/internal/test/testserver"
)

// shop is the Django project of testdata/django, on its way to PostgreSQL and back.
type shop struct {
	dir string
	// old and next are the application's own URLs. from and to are the task's.
	old, next, from, to string
	sink                postgresSink
	// app and etl are roles. They are server-wide, so each has the sink's name in its own.
	app, etl string
}

func (s *shop) manage(t *testing.T, url string, release int, action string) (result any) {
	t.Helper()
	testserver.Python(t, "testdata/django/manage.py", map[string]any{"url": url, "release": release, "home": s.dir, "action": action}, &result)
	return result
}

func (s *shop) works(t *testing.T, url string, release int) {
	t.Helper()
	if failed := s.manage(t, url, release, "use").([]any); len(failed) > 0 {
		t.Errorf("the application fails at: %v", failed)
	}
}

// newShop installs the application at a source of the flavor, and makes the accounts of docs/jobs.
func newShop(t *testing.T, flavor string) *shop {
	t.Helper()
	server := testserver.SharedPostgres(t)
	s := &shop{dir: t.TempDir(), sink: newPostgresSink(t, server)}
	s.app, s.etl = "app_"+s.sink.name, "etl_"+s.sink.name
	accounts := func(page, database string) []string {
		return codeBlocks(t, "jobs/"+page, "sql", strings.NewReplacer("shop", database, "sync", "sync_"+s.sink.name, "etl", s.etl, "app", s.app))
	}
	server.Exec(t, s.sink.name, "CREATE ROLE "+s.app+" LOGIN;"+accounts("move-to-postgres.md", s.sink.name)[1])
	s.next, s.to = "postgres://"+s.app+"@"+server.Addr()+"/"+s.sink.name, "postgres://"+s.etl+"@"+server.Addr()+"/"+s.sink.name
	if flavor == "postgres" {
		name := server.NewDatabase(t)
		server.Exec(t, name, "GRANT CREATE ON SCHEMA public TO "+s.app+";"+accounts("upgrade-postgres.md", name)[0])
		s.old, s.from = "postgres://"+s.app+"@"+server.Addr()+"/"+name, "postgres://sync_"+s.sink.name+"@"+server.Addr()+"/"+name
	} else {
		source := newSource(t, flavor, "")
		source.exec(t, accounts("move-to-postgres.md", source.Name)[0])
		s.old, s.from = source.url(), source.urlAs("sync_"+s.sink.name, "source-secret")
	}
	s.manage(t, s.old, 1, "install")
	return s
}

// plan writes shop.yaml as its reviewer would leave it.
func (s *shop) plan(t *testing.T, ownSchema bool) {
	t.Helper()
	file := spawn(t, s.dir, "plan", "--from", s.from, "--to", s.to).expectExit(t, 0).stdout.String()
	if strings.Contains(file, "source-secret") {
		t.Errorf("the plan has a password:\n%s", file)
	}
	file = strings.Replace(file, "${SOURCE_PASSWORD}", "source-secret", 1)
	if ownSchema {
		file = strings.Replace(file, "sink:\n", "sink:\n  onNotEmpty: truncate\n", 1)
	} else {
		file = strings.Replace(file, "types:\n", "types:\n  shop_product.warranty: {type: interval, from: microseconds}\n", 1)
	}
	if err := os.WriteFile(filepath.Join(s.dir, "shop.yaml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
}

// trade keeps the application writing to the source until the returned function is called.
func (s *shop) trade(t *testing.T) (stop func()) {
	t.Helper()
	var trading sync.WaitGroup
	trading.Go(func() { s.manage(t, s.old, 1, "trade") })
	stop = sync.OnceFunc(func() {
		if err := os.WriteFile(filepath.Join(s.dir, "closed"), nil, 0o600); err != nil {
			t.Error(err)
		}
		trading.Wait()
	})
	t.Cleanup(stop)
	eventually(t, func() error { _, err := os.Stat(filepath.Join(s.dir, "trading")); return err })
	return stop
}

func TestADjangoProjectMovesAndGoesBack(t *testing.T) {
	t.Parallel()
	for _, route := range inTurn(t, []struct {
		name, flavor string
		ownSchema    bool
	}{{"mysql", "mysql", false}, {"mariadb into its own schema", "mariadb", true}, {"postgres", "postgres", false}}) {
		t.Run(route.name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, route.flavor)
			if route.ownSchema {
				s.manage(t, s.next, 1, "migrate")
			}
			stopTrading := s.trade(t)
			s.plan(t, route.ownSchema)
			run := spawn(t, s.dir, "run", "shop.yaml")
			run.await(t, func() error {
				return spawn(t, s.dir, "status", "shop.yaml", "--json").ended().lacks(`"state": "streaming"`)
			})
			s.manage(t, s.old, 2, "migrate")
			spawn(t, s.dir, "cutover", "shop.yaml", "--apply").expectExit(t, 1, "the source is not quiet")
			run.expectRunning(t)

			stopTrading()
			cutover := spawn(t, s.dir, "cutover", "shop.yaml", "--apply", "--reverse", "back.yaml").expectExit(t, 0, "writes were held for")
			run.expectExit(t, 0)
			if !route.ownSchema && !cutover.says("REASSIGN OWNED BY "+s.etl) {
				t.Errorf("the grant is missing:\n%s", cutover.tail())
			}
			s.sink.server.Exec(t, s.sink.name, "REASSIGN OWNED BY "+s.etl+" TO "+s.app)
			s.works(t, s.next, 2)
			s.manage(t, s.next, 3, "migrate")
			s.works(t, s.next, 3)

			spawn(t, s.dir, "run", "back.yaml", "--until", "caught-up").expectExit(t, 0)
			spawn(t, s.dir, "cutover", "back.yaml", "--apply").expectExit(t, 0, "writes were held for")
			if there, back := s.manage(t, s.next, 3, "dump").([]any), s.manage(t, s.old, 3, "dump").([]any); !slices.Equal(there, back) {
				t.Errorf("the application sees\n%.2000v\nafter going back, and saw\n%.2000v", back, there)
			}
			s.works(t, s.old, 3)
		})
	}
}
