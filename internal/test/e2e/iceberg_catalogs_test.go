package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/test/testserver"
)

// restCatalog is a mock of a REST catalog with one namespace, which vends credentials for the store. It stands in for SeaweedFS,
// whose table buckets refuse the names of some files that the sink writes.
type restCatalog struct {
	warehouse string
	vended    map[string]string

	mu     sync.Mutex
	tables map[string]table.Metadata
}

type restRequest struct {
	Name         string
	Schema       *iceberg.Schema
	Properties   iceberg.Properties
	Requirements table.Requirements
	Updates      table.Updates
}

func (c *restCatalog) routes() http.Handler {
	mux := http.NewServeMux()
	empty := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }
	mux.HandleFunc("GET /v1/config", empty)
	mux.HandleFunc("GET /v1/namespaces/shop", empty)
	mux.Handle("POST /v1/namespaces/shop/tables", c)
	mux.Handle("/v1/namespaces/shop/tables/{table}", c)
	return mux
}

func (c *restCatalog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	request := restRequest{Name: r.PathValue("table")}
	err := json.NewDecoder(r.Body).Decode(&request)
	meta := c.tables[request.Name]
	switch {
	case r.Method == http.MethodGet:
		err = nil
	case err != nil:
	case request.Schema != nil:
		meta, err = table.NewMetadata(request.Schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, c.warehouse+"/"+request.Name, request.Properties)
	case slices.ContainsFunc(request.Requirements, func(r table.Requirement) bool { return r.Validate(meta) != nil }):
		w.WriteHeader(http.StatusConflict)
		return
	default:
		meta, err = table.UpdateTableMetadata(meta, request.Updates, "")
	}
	if err != nil {
		http.Error(w, fmt.Sprintf(`{"message": %q}`, err), http.StatusBadRequest)
		return
	} else if meta == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	c.tables[request.Name] = meta
	_ = json.NewEncoder(w).Encode(map[string]any{
		"metadata-location": meta.Location() + "/metadata/current.metadata.json", "metadata": meta,
		"storage-credentials": []any{map[string]any{"prefix": c.warehouse, "config": c.vended}},
	})
}

// export returns a file with the metadata of a table.
func (c *restCatalog) export(t *testing.T, name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	text, err := json.Marshal(c.tables[name])
	path := filepath.Join(t.TempDir(), "v1.metadata.json")
	succeed(t, err, os.WriteFile(path, text, 0o600))
	return path
}

// TestIcebergCatalogs imports and changes a table through each kind of catalog, and has PyIceberg read it from S3.
func TestIcebergCatalogs(t *testing.T) {
	t.Parallel()
	const keys = testserver.S3Key + ":" + testserver.S3Secret + "@"
	store := testserver.SharedSeaweedFS(t)
	for name, open := range map[string]func(t *testing.T) (url string, metadata func() string){
		"embedded": func(t *testing.T) (string, func() string) {
			prefix := store.NewPrefix()
			return "iceberg:" + testserver.S3URL(store.FlakyEndpoint(t), prefix), func() string { return store.IcebergCatalog(t, prefix)["sale"] }
		},
		"REST": func(t *testing.T) (string, func() string) {
			catalog := &restCatalog{warehouse: "s3://" + testserver.S3Bucket + "/" + store.NewPrefix(), vended: store.FileIO(), tables: map[string]table.Metadata{}}
			server := httptest.NewServer(catalog.routes())
			t.Cleanup(server.Close)
			return "iceberg://" + server.Listener.Addr().String() + "/shop", func() string { return catalog.export(t, "sale") }
		},
		"Glue": func(t *testing.T) (string, func() string) {
			glue := testserver.NewGlue(t)
			glue.LoseReply("UpdateTable")
			return "iceberg://" + keys + glue.Address + "/shop?catalog=glue&endpoint=" + store.Endpoint + "&warehouse=s3://" + testserver.S3Bucket + "/" + store.NewPrefix(),
				func() string { return glue.MetadataLocation("shop", "sale") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, metadata := open(t)
			source := newSource(t, "mariadb", "CREATE TABLE sale (id INT PRIMARY KEY, total INT); INSERT INTO sale VALUES (1, 10), (2, 20), (3, 30)")
			k := newTask(t, source, bucketLake(url))
			k.catchUp(t)
			source.exec(t, "UPDATE sale SET total = 21 WHERE id = 2; DELETE FROM sale WHERE id = 1; INSERT INTO sale VALUES (4, 40)")
			if k.catchUp(t).says(testserver.S3Secret) {
				t.Error("the secret is in the output")
			}
			read := testserver.PyIceberg.Read(t, testserver.IcebergScan{Metadata: []string{metadata()}, Properties: store.FileIO()})[0]
			var rows []string
			for _, row := range read.Rows {
				rows = append(rows, *row[0]+"="+*row[1])
			}
			slices.Sort(rows)
			if got := strings.Join(rows, " "); got != "2=21 3=30 4=40" {
				t.Errorf("PyIceberg read %q: %s", got, read.Error)
			}
		})
	}
}
