package e2e

import (
	"fmt"
	"testing"
)

// A kill can leave it unknown whether a MySQL sink has swapped two tables. A foreign key there follows the parent that is renamed,
// and the source may have swapped the tables back since.
func TestAKillDuringTheSwapOfAParent(t *testing.T) {
	const swap = "RENAME TABLE parent TO spare, other TO parent, spare TO other"
	// MariaDB does not print this default back as it was given.
	shapes := map[bool]string{true: "id INT PRIMARY KEY", false: "id CHAR(3), note VARCHAR(3) DEFAULT '🦦'"}
	eachFlavor(t, func(t *testing.T, flavor string) {
		for bits := range 8 {
			alike, sinkSwaps, swapsBack := bits&1 != 0, bits&2 != 0, bits&4 != 0
			t.Run(fmt.Sprintf("alike=%t,sinkSwaps=%t,swapsBack=%t", alike, sinkSwaps, swapsBack), func(t *testing.T) {
				t.Parallel()
				source, sink := newSource(t, flavor, "CREATE TABLE other ("+shapes[alike]+`); INSERT INTO other (id) VALUES (1), (3);
					CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
					CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE);
					INSERT INTO child VALUES (1, 1), (2, 2)`), newSink(t, flavor, "")
				k := newTask(t, source, sink)
				k.catchUp(t)

				reader, err := sink.Server.Open(sink.Name)
				succeed(t, err)
				defer reader.Close()
				_, err = reader.Exec("BEGIN; SELECT * FROM other")
				succeed(t, err)
				source.exec(t, swap)
				run := k.start(t, "run")
				renames := "FROM information_schema.processlist WHERE info LIKE 'RENAME%`" + sink.Name + "`%'"
				sink.await(t, "SELECT COUNT(*) "+renames, "1")
				run.kill()
				for _, row := range sink.Server.Rows(t, "", "SELECT id "+renames) {
					_, _ = sink.Server.DB.Exec("KILL " + row[0]) // it may have ended by itself
				}
				sink.await(t, "SELECT COUNT(*) "+renames, "0")
				reader.Close()

				if sinkSwaps {
					sink.exec(t, swap)
				}
				parent, other := "other", "parent"
				if swapsBack {
					source.exec(t, swap)
					parent, other = other, parent
				}
				if run := k.sync(t); sinkSwaps && !alike && run.says(importsAgain) {
					t.Error(run.tail())
				}
				source.exec(t, "DELETE FROM "+other+" WHERE id = 1; DELETE FROM "+parent+" WHERE id = 2")
				k.sync(t)
			})
		}
	})
}
