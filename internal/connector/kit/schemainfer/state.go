package schemainfer

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

const stateVersion = 1

// claim records which parts of a sink table the task created. It lists only exceptions, since every checkpoint stores it.
type claim struct {
	record.TableName
	// Made is set if the task created the table, and Described if it did so from message.HeaderTable. Pending is set until the
	// table has been created.
	Made      bool `json:"made,omitempty"`
	Described bool `json:"described,omitempty"`
	Pending   bool `json:"pending,omitempty"`
	rowNotes
	// Except names the checkpoint's columns that the user added to a table that the task created, or the task added to a
	// user's table.
	Except []string `json:"except,omitempty"`
	// Spare names the task's columns that the checkpoint's table lacks.
	Spare []string `json:"spare,omitempty"`
}

// rowNotes is what the task must remember of the rows that it has written to a table. Its maps are never changed.
type rowNotes struct {
	timeline
	// Schema is the source schema that the table's rows come from, if messages name one.
	Schema string `json:"schema,omitempty"`
	// Respelled holds, in a table with no key, the last type of each column that has since become text or bytes.
	Respelled map[string]record.Column `json:"respelled,omitempty"`
	// Cases holds the letters that each key column has had, if the sink ignores their case.
	Cases map[string]letterCases `json:"cases,omitempty"`
	// Stale names the columns that the source has dropped and the sink has kept.
	Stale []string `json:"stale,omitempty"`
	// SourceIgnoresCase is set if message.HeaderTable has shown that the source's key ignores case.
	SourceIgnoresCase bool `json:"sourceIgnoresCase,omitempty"`
	// KeyedOtherwise is set once a message has had a bare key that was not its row's.
	KeyedOtherwise bool `json:"keyedOtherwise,omitempty"`
	// KeyedByLongs is set once a row or the registry has shown that a message's key is a Java Long.
	KeyedByLongs bool `json:"keyedByLongs,omitempty"`
}

// with returns a copy of a map that has the entry.
func with[V any](old map[string]V, name string, value V) map[string]V {
	entries := map[string]V{}
	maps.Copy(entries, old)
	entries[name] = value
	return entries
}

// claim returns the claim that goes with a checkpoint that holds the given version of the table.
func (t *table) claim(stored *record.Table) claim {
	c := claim{TableName: t.name, Made: t.made, Described: t.described, rowNotes: t.rowNotes}
	for _, column := range t.columns {
		switch spare := stored.ColumnIndex(column.Name) < 0; {
		case spare && column.ours:
			c.Spare = append(c.Spare, column.Name)
		case !spare && column.ours != t.made:
			c.Except = append(c.Except, column.Name)
		}
	}
	return c
}

func (in *Intake) setClaim(c claim) {
	empty := reflect.DeepEqual(c, claim{TableName: c.TableName})
	if old, known := in.claims[c.TableName]; !known && empty || reflect.DeepEqual(old, c) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.claims[c.TableName] = c
	in.state, in.tablesText = nil, nil
}

// state is what State holds.
type state struct {
	claims    map[record.TableName]claim
	keyShapes map[sourceTable]*keyShape
	deletes   map[string][]uint64
	sieve     message.Sieve
	ddl       ddlState
	described map[string]moment
}

func readState(text json.RawMessage) (state, error) {
	var stored struct {
		Version   int                 `json:"version"`
		Claims    []claim             `json:"tables"`
		Keys      []keyShape          `json:"keys"`
		Deletes   map[string][]uint64 `json:"deletes"`
		Sieve     message.Sieve       `json:"sieve"`
		DDL       ddlState            `json:"ddl"`
		Described map[string]moment   `json:"described"`
	}
	if len(text) > 0 && string(text) != "null" {
		err := json.Unmarshal(text, &stored)
		switch {
		case stored.Version > stateVersion:
			return state{}, fault.New("checkpoint", "its state has version %d, and this millrace reads version %d", stored.Version, stateVersion).
				WithFix("run the newer millrace that wrote it")
		case err != nil || stored.Version < 1:
			return state{}, fault.New("checkpoint", "its state is damaged: %.100q", text).WithFix("run `millrace reset`")
		}
	}
	s := state{claims: map[record.TableName]claim{}, keyShapes: map[sourceTable]*keyShape{}, deletes: map[string][]uint64{}, sieve: stored.Sieve, ddl: stored.DDL}
	for _, c := range stored.Claims {
		s.claims[c.TableName] = c
	}
	for _, shape := range stored.Keys {
		s.keyShapes[shape.sourceTable] = &shape
	}
	maps.Copy(s.deletes, stored.Deletes)
	s.described = stored.Described
	return s, nil
}

// Recall reads from a stored State which columns the task created, for use by Reread. It does nothing once a stream has called
// Resume, whose information is newer.
func (in *Intake) Recall(text json.RawMessage) error {
	s, err := readState(text)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil && !in.resumed {
		in.claims, in.keyShapes = s.claims, s.keyShapes
	}
	return err
}

// Resume goes on from a checkpoint's tables, and from the State that was stored with its position.
func (in *Intake) Resume(tables map[record.TableName]*connector.TableState, text json.RawMessage) error {
	s, err := readState(text)
	if err != nil {
		return err
	}
	in.reset(tables, s)
	if len(in.problems) > 0 {
		return in.problems[0]
	}
	return nil
}

func (in *Intake) reset(tables map[record.TableName]*connector.TableState, from state) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, v := range in.versions {
		v.superseded = true
	}
	in.versions, in.claims = map[record.TableName]*version{}, map[record.TableName]claim{}
	in.keyShapes = map[sourceTable]*keyShape{}
	maps.Copy(in.claims, from.claims)
	maps.Copy(in.keyShapes, from.keyShapes)
	in.resumed = from.claims != nil
	in.stream = stream{
		stored: map[record.TableName]*record.Table{}, tables: map[record.TableName]*table{},
		sieve: from.sieve, ddl: from.ddl, deletes: map[string][]uint64{}, harmless: map[string]bool{}, described: map[string]moment{},
	}
	maps.Copy(in.described, from.described)
	maps.Copy(in.deletes, from.deletes)
	in.sieve.Compacted = in.config.Compacts
	for name, state := range tables {
		if state.Table != nil {
			in.stored[name] = state.Table
		}
	}
}

// State returns what must be stored with the position after the last Take. The caller must not change it.
func (in *Intake) State() json.RawMessage {
	if in.state != nil && in.stateRevision == in.sieve.Revision() {
		return in.state
	}
	// All parts hold only names and numbers, so none can fail.
	if in.tablesText == nil {
		in.tablesText, _ = json.Marshal(slices.SortedFunc(maps.Values(in.claims), func(a, b claim) int { return a.Compare(b.TableName) }))
		if len(in.keyShapes) > 0 {
			keys, _ := json.Marshal(slices.SortedFunc(maps.Values(in.keyShapes), (*keyShape).compare))
			in.tablesText = fmt.Appendf(in.tablesText, `,"keys":%s`, keys)
		}
	}
	sieve, _ := in.sieve.MarshalJSON()
	in.state = fmt.Appendf(nil, `{"version":%d,"tables":%s,"sieve":%s`, stateVersion, in.tablesText, sieve)
	maps.DeleteFunc(in.deletes, func(_ string, waiting []uint64) bool { return len(waiting) == 0 })
	if len(in.deletes) > 0 {
		deletes, _ := json.Marshal(in.deletes)
		in.state = fmt.Appendf(in.state, `,"deletes":%s`, deletes)
	}
	if in.ddl.Steps != nil || in.ddl.Rename != nil {
		ddl, _ := json.Marshal(in.ddl)
		in.state = fmt.Appendf(in.state, `,"ddl":%s`, ddl)
	}
	if len(in.described) > 0 {
		described, _ := json.Marshal(in.described)
		in.state = fmt.Appendf(in.state, `,"described":%s`, described)
	}
	in.state = append(in.state, '}')
	in.stateRevision = in.sieve.Revision()
	return in.state
}
