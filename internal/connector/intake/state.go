package intake

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/message"
	"millrace/internal/record"
)

const stateVersion = 1

// claim says what the task made of a sink table. It lists only exceptions, since every checkpoint stores it.
type claim struct {
	record.TableName
	// Made is set if the task created the table, Described if from message.HeaderTable, and Pending until it has.
	Made      bool `json:"made,omitempty"`
	Described bool `json:"described,omitempty"`
	Pending   bool `json:"pending,omitempty"`
	// Except names the checkpoint's columns that the user added to a made table, or the task to the user's.
	Except []string `json:"except,omitempty"`
	// Spare names the task's columns that the checkpoint's table lacks.
	Spare []string `json:"spare,omitempty"`
}

// claim returns the claim that goes with a checkpoint that holds the given version of the table.
func (t *table) claim(stored *record.Table) claim {
	c := claim{TableName: t.name, Made: t.made, Described: t.described}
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
	empty := !c.Made && c.Except == nil && c.Spare == nil
	if old, known := in.claims[c.TableName]; !known && empty || reflect.DeepEqual(old, c) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.claims[c.TableName] = c
	in.state, in.claimsText = nil, nil
}

func readState(state json.RawMessage) (claims map[record.TableName]claim, sieve message.Sieve, err error) {
	var stored struct {
		Version int           `json:"version"`
		Claims  []claim       `json:"tables"`
		Sieve   message.Sieve `json:"sieve"`
	}
	if len(state) > 0 && string(state) != "null" {
		err := json.Unmarshal(state, &stored)
		switch {
		case stored.Version > stateVersion:
			return nil, sieve, fault.New("checkpoint", "its state has version %d, and this millrace reads version %d", stored.Version, stateVersion).
				WithFix("run the newer millrace that wrote it")
		case err != nil || stored.Version < 1:
			return nil, sieve, fault.New("checkpoint", "its state is damaged: %.100q", state).WithFix("run `millrace reset`")
		}
	}
	claims = map[record.TableName]claim{}
	for _, c := range stored.Claims {
		claims[c.TableName] = c
	}
	return claims, stored.Sieve, nil
}

// Recall tells Reread which columns the task made, from a stored State. It does nothing once a stream has
// called Resume, since that knows better.
func (in *Intake) Recall(state json.RawMessage) error {
	claims, _, err := readState(state)
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil && !in.resumed {
		in.claims = claims
	}
	return err
}

// Resume goes on from a checkpoint's tables, and from the State that was stored with its position.
func (in *Intake) Resume(tables map[record.TableName]*connector.TableState, state json.RawMessage) error {
	claims, sieve, err := readState(state)
	if err != nil {
		return err
	}
	in.reset(tables, claims)
	in.sieve = sieve
	if len(in.problems) > 0 {
		return in.problems[0]
	}
	return nil
}

func (in *Intake) reset(tables map[record.TableName]*connector.TableState, claims map[record.TableName]claim) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, v := range in.versions {
		v.superseded = true
	}
	in.versions, in.claims = map[record.TableName]*version{}, map[record.TableName]claim{}
	maps.Copy(in.claims, claims)
	in.resumed = claims != nil
	in.stream = stream{stored: map[record.TableName]*record.Table{}, tables: map[record.TableName]*table{}}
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
	// Both hold only names and numbers, so neither can fail.
	if in.claimsText == nil {
		in.claimsText, _ = json.Marshal(slices.SortedFunc(maps.Values(in.claims), func(a, b claim) int { return a.Compare(b.TableName) }))
	}
	sieve, _ := in.sieve.MarshalJSON()
	in.state = fmt.Appendf(nil, `{"version":%d,"tables":%s,"sieve":%s}`, stateVersion, in.claimsText, sieve)
	in.stateRevision = in.sieve.Revision()
	return in.state
}
