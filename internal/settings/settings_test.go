package settings

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"millrace/internal/test/fuzztest"
)

func pin(t *testing.T, assignments ...string) Pins {
	t.Helper()
	pins := Pins{}
	for _, assignment := range assignments {
		key, text, _ := strings.Cut(assignment, "=")
		if err := pins.Set(key, text); err != nil {
			t.Fatalf("%s: %v", assignment, err)
		}
	}
	return pins
}

func TestEveryFieldHasOneSetting(t *testing.T) {
	var values Values
	// Pause and resume own the first, and the machine or the server the others.
	owners := map[any]int{&values.Paused: 1, &values.MostMemory: 1, &values.ServerMemory: 1}
	for _, setting := range table {
		owners[setting.field(&values)]++
	}
	for field, value := range reflect.ValueOf(&values).Elem().Fields() {
		if n := owners[value.Addr().Interface()]; n != 1 {
			t.Errorf("%s has %d settings", field.Name, n)
		}
	}
}

func TestDefaultsAreValidAndReadBack(t *testing.T) {
	defaults := Defaults()
	for _, setting := range table {
		want := setting.Get(&defaults)
		if got, err := setting.Parse(setting.Format(want)); err != nil || got != want {
			t.Errorf("%s: %d reads back as %d, %v", setting.Key, want, got, err)
		}
		var values Values
		if setting.put(&values, 1); setting.Get(&values) != 1 {
			t.Errorf("%s does not reach its field", setting.Key)
		}
	}
}

func TestSpellings(t *testing.T) {
	for assignment, want := range map[string]int64{
		"coordinator.memoryLimit=256MB":                           256_000_000,
		"coordinator.memoryLimit=256 MiB":                         256 << 20,
		"coordinator.memoryLimit=1.5gib":                          3 << 29,
		"coordinator.throttleMemoryBound=4294967296":              4 << 30,
		"coordinator.throttleRps=10_000":                          10000,
		"sink.workerNum=16.0":                                     16,
		"sink.workerNum=010":                                      10,
		"coordinator.shuffleFlushIntervalMs=2s":                   2000,
		"coordinator.hotKeyMerge=Off":                             0,
		"source.onUnsupported=recopy":                             1,
		"JDBCWriter.worker_num=7":                                 7,
		"JDBCWriter.tx_records_limit=4":                           4,
		"JDBCWriter.coordinatorFile.hotKeyMerge=true":             1,
		"coordinator.connectorJvmParam=-server -Xmx4g -Xms1g":     4 << 30,
		"coordinator.connectorJvmParam=-Xms512m":                  512 << 20,
		"coordinator.dispatcherClassName=ShuffleRecordDispatcher": 1,
		"coordinator.dispatcherClassName=ConflictDispatcher":      0,
	} {
		key, _, _ := strings.Cut(assignment, "=")
		setting, _ := Lookup(key)
		if got, pinned := pin(t, assignment)[setting.Key]; !pinned || got != want {
			t.Errorf("%s gives %d, want %d", assignment, got, want)
		}
	}
	if values, _ := pin(t, "coordinator.shuffleFlushIntervalMs=25").Resolve(); values.FlushInterval != 25*time.Millisecond {
		t.Errorf("the flush interval is %s", values.FlushInterval)
	}
}

func TestRefusedValuesChangeNothing(t *testing.T) {
	for key, texts := range map[string][]string{
		"sink.workerNum":                     {"0", "257", "-1", "1.5", "many", "", "99999999999999999999"},
		"coordinator.memoryLimit":            {"256", "1,5GB", "-1GB", "1 parsec", "99999999EB"},
		"coordinator.shuffleFlushIntervalMs": {"-1", "10us"},
		"coordinator.throttleIOPS":           {"0.5", "500.000", "1.5 B"},
		"coordinator.hotKeyMerge":            {"maybe"},
		"source.onUnsupported":               {"skip"},
		"coordinator.connectorJvmParam":      {"-Xmn1g"},
		"coordinator.dispatcherClassName":    {"Other"},
		"sink.nothing":                       {"1"},
	} {
		for _, text := range texts {
			pins := Pins{}
			if err := pins.Set(key, text); err == nil || len(pins) > 0 {
				t.Errorf("%s=%s: got %v, pins %v", key, text, err, pins)
			}
		}
	}
}

func TestBatchSizesFollowAPin(t *testing.T) {
	for assignment, want := range map[string]int{keyMaxBatch + "=1": 1, keyMinBatch + "=1000000": 1_000_000} {
		values, conflicts := pin(t, assignment).Resolve()
		if len(conflicts) > 0 || values.MinBatchSize != want || values.MaxBatchSize != want {
			t.Errorf("%s gives %d to %d, %v", assignment, values.MinBatchSize, values.MaxBatchSize, conflicts)
		}
	}
}

func TestMemoryFollowsAPin(t *testing.T) {
	for _, c := range []struct {
		pins         Pins
		limit, bound int64
	}{
		{Pins{}, 2 * gibibyte, gibibyte / 2},
		{Pins{keyMemoryLimit: 256 * mebibyte}, 256 * mebibyte, 64 * mebibyte},
		{Pins{keyMemoryBound: mebibyte}, 2 * gibibyte, mebibyte},
		{Pins{keyMemoryBound: gibibyte}, 4 * gibibyte, gibibyte},
		{Pins{keyMemoryBound: 4 * gibibyte}, 8 * gibibyte, 4 * gibibyte},
	} {
		values, conflicts := c.pins.resolve(memory{usual: 2 * gibibyte, most: 8 * gibibyte})
		if len(conflicts) > 0 || values.MemoryLimit != c.limit || values.MemoryBound != c.bound {
			t.Errorf("%v gives limit %d, bound %d, %v", c.pins, values.MemoryLimit, values.MemoryBound, conflicts)
		}
	}
}

func TestContradictingPinsAreRefused(t *testing.T) {
	pins := pin(t, keyMinBatch+"=9", keyMaxBatch+"=8", keyMemoryBound+"=2GiB", keyMemoryLimit+"=1GiB")
	want := []Conflict{
		{keyMinBatch, keyMaxBatch, "9 is above " + keyMaxBatch + ", which is 8"},
		{keyMemoryBound, keyMemoryLimit, "2GiB is above " + keyMemoryLimit + ", which is 1GiB"},
	}
	if _, got := pins.Resolve(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func FuzzParse(f *testing.F) {
	seeds := []string{"256MB", "1.5 GiB", "10_000", "16.0", "1m30s", "2 s", "Off", "recopy", "-server -Xmx4g"}
	fuzztest.Run(f, seeds, func(t *testing.T, text string) {
		for _, alias := range aliases {
			_ = Pins{}.Set(alias.Name, text)
		}
		for _, setting := range table {
			if value, err := setting.Parse(text); err == nil {
				if again, err := setting.Parse(setting.Format(value)); err != nil || again != value {
					t.Errorf("%s reads %d, and that back as %d, %v", setting.Key, value, again, err)
				}
			}
		}
	})
}
