package e2e

import (
	"slices"
	"strings"
	"testing"

	"millrace/internal/test/testserver"
)

func TestIcebergTakesCascadesAChangeLogAndPlainRows(t *testing.T) {
	t.Parallel()
	source := newSource(t, "mariadb", `CREATE TABLE field (code VARCHAR(8) PRIMARY KEY);
		CREATE TABLE crop (id INT PRIMARY KEY, code VARCHAR(8), FOREIGN KEY (code) REFERENCES field (code) ON UPDATE CASCADE ON DELETE CASCADE);
		INSERT INTO field VALUES ('north'), ('south'); INSERT INTO crop VALUES (1, 'north'), (2, 'south')`)
	current, log, plain := newIcebergFolder(t), newIcebergFolder(t), newIcebergFolder(t)
	broker := testserver.SharedKafka(t)
	topic := broker.NewTopic(t, 1)
	tasks := []*task{
		newTask(t, source, current), newTask(t, source, log).set("sink.changeLog", true),
		queueTask(t, "plain", broker.URL(topic), plain.url()).set("coordinator.distributed", false),
	}
	catchUp := func(messages ...string) {
		sendTo(t, broker, topic, map[int32][]string{0: messages})
		for _, k := range tasks {
			k.catchUp(t)
		}
	}
	catchUp(`{"id": 1}`)
	source.exec(t, "UPDATE field SET code = 'upper' WHERE code = 'north'; DELETE FROM field WHERE code = 'south'")
	catchUp(`{"id": 1}`, `{"id": 2, "page": "home"}`)
	tasks[1].start(t, "verify").expectExit(t, 1, "keep the change log", "docs/warehouses.md")

	found := readPlaces(t, testserver.PyIceberg, current, log, plain)
	var changes []string
	for _, line := range found[1].lines(t, "crop") {
		cells := strings.Fields(line) // the sequence number, the operation, the time, the two images, and the row
		changes = append(changes, cells[1]+" "+strings.Join(cells[3:], " "))
	}
	for want, got := range map[string][]string{
		"1 upper": found[0].lines(t, "crop"),
		"I N Y 1 north, I N Y 2 south, U N Y 1 upper, U Y N 1 north, D Y N 2 south": changes,
		"1 NULL, 1 NULL, 2 home": found[2].lines(t, "clicks"),
	} {
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.SplitSeq(want, ", "))) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
