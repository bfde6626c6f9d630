//go:build drills

package drills

import (
	"sync"
	"testing"
	"time"
)

func distantSink(t *testing.T) {
	k := backlog(t, "sink.workerNum=2", "coordinator.shuffleMinBatchSize=8", "coordinator.shuffleMaxBatchSize=8")
	k.sinkLink(20 * time.Millisecond)
	k.start()
	time.Sleep(watch)
	k.expectGain(k.expect("sink"), 2)
}

func slowTrigger(t *testing.T) {
	k := shop(t)
	k.source.Exec(t, k.db, "CREATE TABLE visits LIKE orders")
	k.start()
	k.sink.Exec(t, k.db, "CREATE TRIGGER dawdle BEFORE INSERT ON orders FOR EACH ROW SET @slept = SLEEP(0.02)")
	k.write(insert("orders", 10), 10*time.Millisecond)
	k.write(insert("visits", 1), 50*time.Millisecond)
	time.Sleep(watch)
	k.expect("sink", "shop.orders")
	k.sinkLetGo()
}

// sinkLetGo ends the run and its statements, which would hold up the next drill.
func (k *task) sinkLetGo() {
	k.kill()
	for _, row := range k.sink.Rows(k.t, "", "SELECT id FROM information_schema.processlist WHERE command = 'Query' AND id <> CONNECTION_ID()") {
		_, _ = k.sink.DB.Exec("KILL " + row[0]) // fails if it has ended by itself
	}
}

func refusedRows(t *testing.T) {
	k := shop(t, "badRows.action=keep", "badRows.limit=100000").start()
	k.sink.Exec(t, k.db, "ALTER TABLE orders ADD CHECK (total <= 1000)")
	k.write(insert("orders", 2000), 200*time.Millisecond) // the sink refuses half of them
	time.Sleep(watch)
	k.expect("sink", "shop.orders")
	k.sinkLetGo()
}

func heldLock(t *testing.T) {
	k := shop(t).start()
	k.write("UPDATE orders SET total = total + 1 WHERE id <= 10", 20*time.Millisecond)
	time.Sleep(3 * time.Second)
	report := k.session(k.sink)
	id := connectionID(t, report)
	_, err := report.Exec("BEGIN; UPDATE orders SET note = 'seen' WHERE id = 7")
	must(t, err)
	time.Sleep(watch)
	k.expect("sink", "shop.orders", "connection "+id+" ", "idle in a transaction")
}

func droppedKey(t *testing.T) {
	k := shop(t, "coordinator.shuffleMaxBatchSize=16")
	repeat(t, k.source, k.db, insert("orders", 4000), 25)
	k.start()
	k.sink.Exec(t, k.db, "ALTER TABLE orders MODIFY id INT NOT NULL, DROP PRIMARY KEY")
	k.write("SET @id = FLOOR(RAND() * 100000); UPDATE orders SET total = total + 1 WHERE id BETWEEN @id AND @id + 20", 10*time.Millisecond)
	time.Sleep(watch)
	k.expect("sink", "shop.orders")
	k.sinkLetGo()
}

// longAlter rebuilds the sink's table with a column that takes long to compute.
func longAlter(t *testing.T) {
	k := shop(t).start()
	k.write("UPDATE orders SET total = total + 1 WHERE id <= 10", 20*time.Millisecond)
	operator := k.session(k.sink)
	id := connectionID(t, operator)
	var altering sync.WaitGroup
	defer altering.Wait()
	defer k.sinkLetGo()
	altering.Go(func() {
		// The drill ends it, with an error.
		_, _ = operator.Exec("ALTER TABLE orders ADD digest CHAR(128) AS (SHA2(REPEAT(note, 200000), 512)) STORED, ALGORITHM = COPY")
	})
	time.Sleep(watch)
	k.expect("sink", "shop.orders", "connection "+id+" ", "ALTER TABLE")
}

func sinkDown(t *testing.T) {
	k := shop(t)
	k.recordings = *flavor + "-sink-down"
	link := k.sinkLink(0)
	k.start().write(insert("orders", 1), 100*time.Millisecond)
	link.Close()
	time.Sleep(watch)
	k.expect("sink")
	if status := k.status(); status.BacklogBytes != nil || status.Latency.Source > 0 || status.Latency.Sink < 3 {
		t.Errorf("the backlog is %v, and the latency %+v", status.BacklogBytes, status.Latency)
	}
}
