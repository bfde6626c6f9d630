package metrics

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/record"
)

var orders, users = record.TableName{DB: "shop", Name: "orders"}, record.TableName{DB: "shop", Name: "users"}

func txn(n uint64) record.Offset { return record.Offset{Txn: n} }

// streamingTask is at the end of the log, with two tables.
func streamingTask() *Task {
	task := new(Task)
	task.AddTable(users)
	task.AddTable(orders)
	task.SetPhase(Streaming)
	task.Reached(time.Time{})
	return task
}

func expectTables(t *testing.T, task *Task, state State, latency float64, tables ...TableStatus) {
	t.Helper()
	if got := task.Status(); got.State != state || got.LatencySeconds != latency || !slices.Equal(got.Tables, tables) {
		t.Errorf("%s and %g s behind with %v, want %s and %g s with %v", got.State, got.LatencySeconds, got.Tables, state, latency, tables)
	}
}

func TestAReloadLastsUntilTheRewindHasCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task, resting := streamingTask(), TableStatus{"shop.users", TableStreaming, 0, 0}
		task.CopyTable(orders, TableReloading, true)
		task.ImportedRows(orders, 5)
		task.Durable(record.Position{Next: txn(9)}, false)
		time.Sleep(time.Minute)
		expectTables(t, task, Streaming, 60, TableStatus{"shop.orders", TableReloading, 5, 60}, resting)

		task.Durable(record.Position{Next: txn(2)}, false)
		task.CatchUpTables(txn(9))
		task.Durable(record.Position{Next: txn(8)}, false)
		time.Sleep(time.Minute)
		expectTables(t, task, Streaming, 120, TableStatus{"shop.orders", TableReloading, 5, 120}, resting)

		task.Durable(record.Position{Next: txn(9)}, false)
		expectTables(t, task, Idle, 0, TableStatus{"shop.orders", TableStreaming, 5, 0}, resting)
	})
}

func TestOnlyTheTableThatWaitsIsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := streamingTask()
		task.Read(txn(2), time.Now())
		task.ReadTables([]TableCount{{orders, 3}, {users, 2}}, txn(2), time.Now())
		write := task.BeginWrite([]Route{{Table: "shop.orders", Rows: 1}}, 0)
		task.WroteTables([]TableCount{{users, 2}}, nil)
		done := TableStatus{"shop.users", TableStreaming, 2, 0}
		time.Sleep(time.Second)
		task.Listening()
		expectTables(t, task, Streaming, 1, TableStatus{"shop.orders", TableStreaming, 0, 1}, done)

		time.Sleep(3 * time.Second)
		task.Listening()
		expectTables(t, task, Streaming, 4, TableStatus{"shop.orders", TableBlocked, 0, 4}, done)

		// A reader that has no room cannot know that the other table has no changes.
		task.Heard(true)
		done.LatencySeconds = 4
		expectTables(t, task, Streaming, 4, TableStatus{"shop.orders", TableBlocked, 0, 4}, done)

		write.End(nil)
		task.WroteTables([]TableCount{{orders, 3}}, nil)
		task.Durable(record.Position{Next: txn(2)}, true)
		task.Listening()
		done.LatencySeconds = 0
		expectTables(t, task, Streaming, 0, TableStatus{"shop.orders", TableStreaming, 3, 0}, done)
	})
}

func TestTheTablesOfPartitionWorkersAreMerged(t *testing.T) {
	task := new(Task)
	var removeLast func()
	for _, partition := range []string{"0", "1", "2"} {
		var worker *Task
		worker, removeLast = task.AddPartitionWorker(partition)
		worker.SetPhase(Streaming)
		worker.Reached(time.Time{})
		worker.WroteTables([]TableCount{{orders, 2}}, nil)
		if partition == "1" {
			worker.WroteTables([]TableCount{{users, 1}}, nil)
		}
	}
	removeLast()
	expectTables(t, task, Streaming, 0, TableStatus{"shop.orders", TableStreaming, 6, 0}, TableStatus{"shop.users", TableStreaming, 1, 0})
}
