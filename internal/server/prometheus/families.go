package prometheus

import "github.com/prometheus/client_golang/prometheus"

// family is one metric, whose first label is the task.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newFamily(kind prometheus.ValueType, name, help string, labels []string) family {
	return family{prometheus.NewDesc("millrace_"+name, help, append([]string{"task"}, labels...), nil), kind}
}

func gauge(name, help string, labels ...string) family {
	return newFamily(prometheus.GaugeValue, name, help, labels)
}

func counter(name, help string, labels ...string) family {
	return newFamily(prometheus.CounterValue, name, help, labels)
}

var (
	taskState = gauge("task_state", "1 for the state that the task is in, and 0 for the others.", "state")
	startTime = gauge("task_start_time_seconds", "When the task's latest run began, in Unix time.")

	latency       = gauge("latency_seconds", "Age of the oldest change that is not yet durable in the sink.")
	stageLatency  = gauge("latency_stage_seconds", "Where that change has spent its time.", "stage")
	flushInterval = gauge("flush_interval_seconds", "How long a warehouse holds rows while all is well; 0 for other sinks.")
	catchUp       = gauge("catch_up_seconds", "Estimated time until the task has caught up; absent while it is not gaining.")
	backlog       = gauge("backlog_bytes", "The source's log after what is durable.")
	retentionLeft = gauge("retention_left_seconds", "Time until the source drops the oldest change that is still needed.")
	retentionUsed = gauge("retention_used_seconds", "Age of the oldest change that is still needed from the source.")
	retained      = gauge("retained_bytes", "Log that the source keeps for this task alone.")
	retainedLimit = gauge("retained_limit_bytes", "The most log that the source will keep for this task.")
	queueFill     = gauge("queue_fill_ratio", "How full a queue is, as a share of its capacity.", "queue")
	inParts       = gauge("transactions_in_parts", "1 while source transactions are applied in parts for this reason.", "reason")

	storeBytes     = gauge("store_bytes", "Size of the Store on the disk. Tasks that share a Store each report all of it.")
	storeLimit     = gauge("store_limit_bytes", "The most that the Store may take.")
	storeLatency   = gauge("store_latency_seconds", "Age of the oldest change that the Store has not read from the source.")
	storeOldest    = gauge("store_oldest_time_seconds", "When the oldest change on the Store's disk was committed, in Unix time.")
	storeConnected = gauge("store_connected", "1 while the Store is connected to the source.")
	storeFull      = gauge("store_full", "1 while the Store's size limit or its disk keeps it from writing.")

	rowsRead     = counter("rows_read_total", "Rows read from the source in this run.")
	rowsApplied  = counter("rows_applied_total", "Source changes made durable in this run, counted before merging.")
	bytesRead    = counter("read_bytes_total", "Bytes read from the source in this run.")
	stageSeconds = counter("stage_seconds_total", "Busy and waiting time of each stage in this run, over all its goroutines.", "stage")
	failovers    = counter("failovers_total", "Restarts of the pipeline or the process, over all runs.", "cause")
	lossyValues  = counter("lossy_values_total", "Values that the sink could not hold exactly in this run.")
	badRows      = gauge("bad_rows", "Rows that were set aside and wait for an operator.")
	flushes      = counter("flushes_total", "A warehouse's flushes in this run.", "reason")
	flushedParts = counter("flushed_parts_total", "Files or upload sessions that those flushes wrote.")
	upkeep       = counter("upkeep_total", "What the upkeep of Iceberg tables has done in this run.", "of")

	tableCount   = gauge("tables", "The task's tables in each state.", "state")
	tableState   = gauge("table_state", "1 for the state that the table is in.", "table", "state")
	tableRows    = counter("table_rows_applied_total", "The table's imported rows and changes in this run, counted before merging.", "table")
	tableLatency = gauge("table_latency_seconds", "Age of the table's oldest change that may not be in the sink yet.", "table")

	importTables   = gauge("import_tables", "Tables of this run's import, pending or done.", "state")
	importRows     = gauge("import_rows", "Rows that the import has copied.")
	importProgress = gauge("import_progress_ratio", "Share of the import's estimated rows that is copied.")
	tableProgress  = gauge("import_table_progress_ratio", "The same for each of the largest unfinished tables.", "table")
)
