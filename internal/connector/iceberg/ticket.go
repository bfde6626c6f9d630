package iceberg

import (
	"fmt"
	"math"

	ice "github.com/apache/iceberg-go"

	"millrace/internal/record"
)

// ticket describes a staged part. It is stored in the checkpoint, as JSON.
type ticket struct {
	Table record.TableName `json:"table"`
	Spec  int              `json:"spec"`
	// Key has the ids of the fields that the key files go by. It is empty if the rows are only appended. Multiset is set for a table
	// with no key, which may have equal rows.
	Key      []int        `json:"key,omitempty"`
	Multiset bool         `json:"multiset,omitempty"`
	Files    []stagedFile `json:"files"`
}

// stagedFile names a data file and a key file, without their folders. Either may be absent.
type stagedFile struct {
	Data  string `json:"data,omitempty"`
	Rows  int64  `json:"rows,omitempty"`
	Bytes int64  `json:"bytes,omitempty"`
	// Partition has the value that each field of the spec reads from the file's first row.
	Partition []ticketValue `json:"partition,omitempty"`
	Keys      string        `json:"keys,omitempty"`
	Changes   int64         `json:"changes,omitempty"`
}

func (s stagedFile) dataPath(v *version) string { return v.pathIn(dataName.folder + "/" + s.Data) }

func (s stagedFile) keysPath(v *version) string { return v.pathIn(keysName.folder + "/" + s.Keys) }

// ticketValue is a stored value. It is NULL if no field is set.
type ticketValue struct {
	Int *int64 `json:"int,omitempty"`
	// Float has the bits, since JSON has no NaN.
	Float *uint64 `json:"float,omitempty"`
	Bytes *[]byte `json:"bytes,omitempty"`
}

func ticketValueOf(v record.Value) ticketValue {
	switch v.Kind() {
	case record.KindInt:
		return ticketValue{Int: new(v.Int())}
	case record.KindFloat:
		return ticketValue{Float: new(v.Uint())}
	case record.KindBytes:
		return ticketValue{Bytes: new([]byte(v.Text()))}
	default:
		return ticketValue{}
	}
}

func (v ticketValue) stored() record.Value {
	switch {
	case v.Int != nil:
		return record.Int(*v.Int)
	case v.Float != nil:
		return record.Float(math.Float64frombits(*v.Float))
	case v.Bytes != nil:
		return record.Borrow(*v.Bytes)
	default:
		return record.Null()
	}
}

// dataFile returns the staged data file, with the partition that the spec's transforms give it.
func (s stagedFile) dataFile(v *version, specID int) (*file, error) {
	f := &file{path: s.dataPath(v), rows: s.Rows, bytes: s.Bytes, spec: specID, partition: map[int]any{}}
	spec := v.meta.PartitionSpecByID(specID)
	if spec == nil || spec.NumFields() != len(s.Partition) {
		return nil, fmt.Errorf("the table lacks the partition spec of %s", f.path)
	}
	for i, field := range spec.Fields() {
		f.partition[field.FieldID] = nil
		typ, found := v.schema.FindTypeByID(field.SourceID())
		if value := s.Partition[i].stored(); found && value.Kind() != record.KindNull {
			f.partition[field.FieldID] = field.Transform.Apply(ice.Optional[ice.Literal]{Val: literalOf(typ, value), Valid: true}).Val.Any()
		}
	}
	return f, nil
}
