package metrics

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnImportIsSampledApartFromTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := streamingTask()
		task.Listening()
		task.CopyTable(orders, TableReloading, true)
		task.SetImport(TableProgress{Table: "shop.orders", Rows: 5, Estimate: 90})
		meter := task.BeginImport("shop.orders")
		meter.Reading.Start()
		time.Sleep(3 * time.Second)
		resume := meter.Hold()
		time.Sleep(time.Second)
		meter.Wrote(5, &Write{bytes: 50})
		work := ImportWork{Rows: 5, Bytes: 50, Reading: 3, Held: 1}
		want := &ImportSample{ImportWork: work, Left: 1, Tables: []TableImport{{Table: "shop.orders", ImportWork: work, Copied: 5, Estimate: 90}}}
		if got := task.sampleImport(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
		if got := task.furthestBehind(); *got != (TableStatus{"shop.orders", TableReloading, 0, 4}) {
			t.Errorf("got %+v", got)
		}

		resume()
		time.Sleep(time.Second)
		task.SetImport(TableProgress{Table: "shop.orders", Done: true})
		meter.End()
		if got := task.sampleImport(); got.ImportWork != (ImportWork{Reading: 1}) || got.Finished != 1 || got.Done != 1 {
			t.Errorf("at the end: %+v", got)
		}
		if got := task.sampleImport(); got != nil {
			t.Errorf("after the end: %+v", got)
		}
	})
}
