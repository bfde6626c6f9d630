package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/internal/test/e2e/compare"
	"millrace/internal/test/testserver"
)

const storeKeys = testserver.S3Key + ":" + testserver.S3Secret + "@"

// newIcebergPrefix returns a place of the embedded catalog in S3, which the task reaches at an endpoint.
func newIcebergPrefix(t *testing.T, endpoint string) icebergPlace {
	store := testserver.SharedSeaweedFS(t)
	prefix := store.NewPrefix()
	tables := func(t *testing.T) map[string]string { return store.IcebergCatalog(t, prefix) }
	return icebergPlace{"iceberg:" + testserver.S3URL(endpoint, prefix), tables, store.FileIO()}
}

// newIcebergService returns a place in SeaweedFS's REST catalog. The task reaches the catalog at an address, and S3 at an endpoint.
func newIcebergService(t *testing.T, address, endpoint string) icebergPlace {
	store := testserver.SharedSeaweedFS(t)
	bucket := store.NewTableBucket(t)
	tables := func(t *testing.T) map[string]string { return store.CatalogTables(t, bucket, "shop") }
	return icebergPlace{"iceberg://" + storeKeys + address + "/shop?sigv4=s3&prefix=" + bucket + "&endpoint=" + endpoint, tables, store.FileIO()}
}

func newIcebergGlue(t *testing.T, table string) icebergPlace {
	store, glue := testserver.SharedSeaweedFS(t), testserver.NewGlue(t)
	glue.LoseReply("UpdateTable")
	options := "?catalog=glue&endpoint=" + store.Endpoint + "&warehouse=s3://" + testserver.S3Bucket + "/" + store.NewPrefix()
	tables := func(*testing.T) map[string]string {
		return map[string]string{table: glue.MetadataLocation("shop", table)}
	}
	return icebergPlace{"iceberg://" + storeKeys + glue.Address + "/shop" + options, tables, store.FileIO()}
}

// TestIcebergCatalogs imports, changes and reloads a table through each catalog service, and has PyIceberg read it from S3.
func TestIcebergCatalogs(t *testing.T) {
	t.Parallel()
	store := testserver.SharedSeaweedFS(t)
	for name, place := range map[string]icebergPlace{"REST": newIcebergService(t, store.Catalog, store.Endpoint), "Glue": newIcebergGlue(t, "sale")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := newSource(t, "mariadb", "CREATE TABLE sale (id INT PRIMARY KEY, total INT); INSERT INTO sale VALUES (1, 10), (2, 20), (3, 30)")
			k := newTask(t, source, place).set("sink.partitionBy", []string{"total"})
			for _, script := range []string{
				"DO 0",
				"ALTER TABLE sale ADD shop INT DEFAULT 7",
				"ALTER TABLE sale ADD note TEXT; UPDATE sale SET total = 21, note = 'more' WHERE id = 2; DELETE FROM sale WHERE id = 1",
			} {
				source.exec(t, script)
				if k.catchUp(t).says(testserver.S3Secret) {
					t.Error("the secret is in the output")
				}
			}
			succeed(t, compare.Iceberg(source.Database, readPlaces(t, testserver.PyIceberg, place)[0]))
		})
	}
}

func TestARESTCatalogsStoreIsTriedBeforeAnyRowIsRead(t *testing.T) {
	t.Parallel()
	store := testserver.SharedSeaweedFS(t)
	var refused atomic.Value
	endpoint := store.Proxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == refused.Load() {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	place := newIcebergService(t, store.Catalog, endpoint)
	k := newTask(t, newSource(t, "mariadb", items), place)
	words := []string{"at " + endpoint + " with the URL's keys", "AccessDenied", "read, write and delete objects"}
	refused.Store(http.MethodPut)
	k.refuses(t, words...)
	if tables := place.catalog(t); len(tables) > 0 {
		t.Errorf("the task has made the tables %v", tables)
	}
	for _, method := range strings.Fields("PUT GET DELETE") {
		refused.Store(method)
		k.start(t, "check").expectExit(t, 1, words...)
	}
	refused.Store("")
	k.catchUp(t)
}
