//go:build drills

package drills

import "testing"

// TestDrills names each drill after the cause that it must find first.
func TestDrills(t *testing.T) {
	for _, drill := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"healthy-idle", healthyIdle},
		{"healthy-busy", healthyBusy},
		{"healthy-capped", healthyCapped},
		{"healthy-paused", healthyPaused},
		{"healthy-kafka", healthyKafka},
		{"healthy-warehouse", healthyWarehouse},
		{"errors", brokenLink},
		{"frequent-failover", repeatedKills},
		{"out-of-memory", tooLittleMemory},
		{"gc-pressure", tightMemoryLimit},
		{"memory-throttled", smallBudget},
		{"cpu-bound", crowdedMachine},
		{"source-slow", narrowSource},
		{"source-skew", hotPartition},
		{"source-rate-limit", brokerQuota},
		{"shared/source-rate-limit", sharedReadLimit},
		{"large-transaction", hugeTransaction},
		{"change-surge", burst},
		{"filtered-traffic", noisyNeighbour},
		{"log-retention", shortRetention},
		{"store-slow", narrowSourceWhilePaused},
		{"store-full", smallStore},
		{"hot-key", hotRow},
		{"dispatcher-full", smallDispatcher},
		{"small-batches", tinyBatches},
		{"sink-workers-saturated", distantSink},
		{"sink-slow", slowTrigger},
		{"sink-lock-wait", heldLock},
		{"sink-missing-index", droppedKey},
		{"sink-ddl", longAlter},
		{"bad-rows", refusedRows},
		{"partition-thrash", manyPartitions},
		{"sink-down/errors", sinkDown},
		{"import/healthy", healthyImport},
		{"import/source-slow", importOverNarrowLink},
		{"import/sink-slow", importIntoSlowSink},
		{"import/import-skew", keylessTable},
		{"import/table-reloading", resyncOverNarrowLink},
		{"postgres/import/source-slow", postgresImportOverNarrowLink},
		{"postgres/import/sink-slow", postgresImportIntoSlowSink},
		{"postgres/import/table-reloading", postgresResync},
		{"postgres/source-slow", postgresNarrowSource},
		{"postgres/catalog/source-slow", postgresCatalogLock},
		{"postgres/healthy", healthyPostgres},
		{"postgres/sink-lock-wait", postgresLock},
		{"postgres/sink-missing-index", postgresDroppedKey},
		{"postgres/sink-ddl", postgresAlter},
		{"postgres/log-retention", postgresSlotLimit},
		{"postgres/unprivileged/sink-lock-wait", postgresHiddenLock},
	} {
		t.Run(drill.name, drill.run)
	}
}
