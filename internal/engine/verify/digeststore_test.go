package verify

import (
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"millrace/internal/record"
)

func TestDigestStoreFindsEveryMismatchAcrossBlocksAndPasses(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	l := &digestStore{dir: dir, blockBytes: 200, passBytes: 1000}
	want := map[string][2]int64{}
	var entries []entry
	for n := range 20_000 {
		key, rows, altered := strconv.Itoa(n), [2]int64{1, 1}, random.IntN(50) == 0
		if random.IntN(20) == 0 {
			rows = [2]int64{random.Int64N(3), random.Int64N(3)}
		}
		if rows[source] != rows[sink] || altered && rows[sink] > 0 {
			want[key] = rows
		}
		for side, count := range rows {
			e := entry{id: identify([]byte(key)), digest: digest([]byte(key)), side: side, member: n % 300, key: []byte(key)}
			if altered && side == sink {
				e.digest++
			}
			entries = append(entries, slices.Repeat([]entry{e}, int(count))...)
		}
	}
	random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	got := map[string][2]int64{}
	if err := l.add(entries); err != nil || l.size == 0 {
		t.Fatalf("%d bytes were spilled: %v", l.size, err)
	}
	err := l.mismatches(func(e entry, rows [2]int64) error {
		n, _ := strconv.Atoi(string(e.key))
		if _, twice := got[string(e.key)]; twice || e.member != n%300 || (e.side == source) != (rows[source] > 0) {
			t.Errorf("visited %+v with %v rows", e, rows)
		}
		got[string(e.key)] = rows
		return nil
	})
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("%d mismatches, want %d: %v", len(got), len(want), err)
	}
	l.close()
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%s is left behind", left[0].Name())
	}
}

func TestEncodingKeepsValuesApart(t *testing.T) {
	values := []record.Value{
		record.Null(), record.Int(0), record.Int(-1), record.Uint(0), record.Uint(math.MaxUint64), record.Float(0),
		record.Float(math.Copysign(0, -1)), record.String(""), record.String("a"), record.String("A"), record.String("a "), record.String("\x00"),
	}
	columns := []int{0, 1}
	for _, a := range values {
		for _, b := range values {
			encoded := AppendKey(nil, record.Row{a, b}, columns)
			if row, err := decode(encoded, 2, columns); err != nil || !slices.Equal(row, record.Row{a, b}) {
				t.Errorf("%v, %v came back as %v: %v", a, b, row, err)
			}
			if _, err := decode(encoded[:len(encoded)-1], 2, columns); err == nil {
				t.Errorf("%v, %v was read from too few bytes", a, b)
			}
		}
	}
}
