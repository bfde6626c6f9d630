package cascade

import (
	"encoding/binary"
	"math"
	"slices"

	"millrace/internal/record"
)

// undoRecord is the value that an entry had before the change at an offset. It is nil if there was no entry.
type undoRecord struct {
	at   record.Offset
	link int64
	key  string
	old  []byte
}

func (u undoRecord) append(data []byte) []byte {
	for _, n := range [...]uint64{u.at.Txn, u.at.Row, uint64(u.link)} {
		data = binary.AppendUvarint(data, n)
	}
	return appendBytes(appendBytes(data, u.key), u.old)
}

func readUndoRecords(data []byte) (records []undoRecord) {
	for r := reader(data); len(r) > 0; {
		u := undoRecord{record.Offset{Txn: r.number(), Row: r.number()}, int64(r.number()), string(r.bytes()), r.bytes()}
		if len(u.old) == 0 {
			u.old = nil
		}
		records = append(records, u)
	}
	return records
}

// trim gives up the ability to go back before the offset, now that a checkpoint with the newest stamp has been saved there.
func (f *file) trim(at record.Offset) {
	if f.undoEnd == (record.Offset{}) {
		if f.Oldest < f.Newest { // an import cannot be undone, so no older checkpoint may use the file
			f.Oldest = f.Newest
			f.commit()
		}
		return
	}
	f.Oldest, f.Floor, f.changed = f.Newest, f.Floor.Max(at), true
	f.exec("DELETE FROM undo WHERE (txn, ordinal) < (?, ?)", int64(at.Txn), int64(at.Row))
	if f.undoEnd.Before(at) {
		f.undo, f.undoEnd = nil, record.Offset{}
	}
}

// rewind undoes the writes at the offset and after it, and empties the undo log. It may be repeated after a crash.
func (f *file) rewind(to record.Offset) {
	f.flush()
	to = to.Max(f.Floor)
	for id := int64(math.MaxInt64); ; {
		var sealed []byte
		f.query("SELECT id, records FROM undo WHERE id < ? ORDER BY id DESC LIMIT 1", []any{id}, []any{&id, &sealed}, func() bool { return false })
		if sealed == nil {
			break
		}
		for _, u := range slices.Backward(readUndoRecords(f.unseal("", sealed))) {
			if !u.at.Before(to) {
				f.set(u.link, u.key, u.old)
			}
		}
	}
	f.flush()
	f.exec("DELETE FROM undo")
	f.Floor, f.undoEnd, f.changed = record.Offset{}, record.Offset{}, true
}
