package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

// TestPartitionWorkersShareIcebergTables begins with one writer, so that each worker must delete rows from files that it did not
// write, and ends with one, which must know the files of all workers.
func TestPartitionWorkersShareIcebergTables(t *testing.T) {
	t.Parallel()
	const partitions, keys = 4, 200
	broker, place := testserver.SharedKafka(t), newIcebergFolder(t)
	c, topic := startCluster(t, 2, "--allow-dir", strings.TrimPrefix(place.url(), "iceberg:")), broker.NewTopic(t, partitions)
	k := queueTask(t, "lake", broker.URL(topic), place.url()).set("source.format", "debezium").set("source.key", "id").
		set("sink.flushIntervalMs", 100).set("coordinator.distributed", false)
	delete(k.keys, "source.table")
	asked, rows := c.nodes[0], map[int]string{}
	// Each round deletes a fifth of the keys, and writes the others. From the third on, rows have one more column.
	send := func(round int) {
		messages := map[int32][]string{}
		for id := range keys {
			late := ""
			if rows[id] = fmt.Sprint(id, " ", round); round >= 3 {
				late, rows[id] = `, "late": "yes"`, rows[id]+" yes"
			}
			change := fmt.Sprintf(`"op": "u", "before": null, "after": {"id": %d, "round": %d%s}`, id, round, late)
			if (id+round)%5 == 0 {
				change = fmt.Sprintf(`"op": "d", "before": {"id": %d}, "after": null`, id)
				delete(rows, id)
			}
			partition := int32(id % partitions)
			messages[partition] = append(messages[partition], "{"+change+`, "source": {"db": "web", "table": "visit"}}`)
		}
		sendTo(t, broker, topic, messages)
	}
	awaitRows := func() {
		t.Helper()
		var want []string
		for _, row := range rows {
			want = append(want, row)
		}
		slices.Sort(want)
		asked.await(t, func() error {
			found := readPlaces(t, testserver.PyIceberg, place)[0]
			names := slices.Collect(maps.Keys(found))
			if len(names) != 1 || found[names[0]].Count == 0 {
				return fmt.Errorf("the table has no rows: %.600s", fmt.Sprint(found))
			}
			if got := found.lines(t, names[0]); !slices.Equal(got, want) {
				status, _ := asked.status(k.name)
				return fmt.Errorf("the table has %d rows, want %d: %.300s\n%s", len(got), len(want), fmt.Sprint(got), status.Error)
			}
			return nil
		})
	}
	send(1)
	asked.submit(t, k).expectExit(t, 0)
	awaitRows()
	asked.do(t, "set", k.name, "coordinator.distributed=true").expectExit(t, 0)
	asked.awaitSpread(t, k.name, 2, 2)
	send(2)
	send(3)
	awaitRows()
	send(4)
	if *exhaustive { // the others wait for its lease to end
		c.nodes[1].kill()
		asked.awaitSpread(t, k.name, 4)
	}
	send(5)
	awaitRows()
	asked.do(t, "set", k.name, "coordinator.distributed=false").expectExit(t, 0)
	asked.await(t, func() error {
		if status, err := asked.status(k.name); err != nil || len(status.Nodes) != 1 {
			return fmt.Errorf("the task runs on %v: %w", status.Nodes, err)
		}
		return nil
	})
	send(6)
	awaitRows()
}
