package task

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"millrace/internal/connector"
	"millrace/internal/engine/dispatch"
	"millrace/internal/engine/importer"
	"millrace/internal/engine/verify"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Repair is the kind of request that repairs sink tables. Its body is a list of verify.Damage, and its result has a
// Mending for each.
const Repair = "repair"

const (
	rowsPerRepair = 200
	// longestRepairWait is how long a table's repair may keep the stream waiting for the source.
	longestRepairWait = 5 * time.Second
)

var errSourceBusy = fault.New("source", "the repair could not get a snapshot within %v, probably because a transaction stays open", longestRepairWait).
	WithFix("repair again once that transaction has ended, or run `millrace resync`, which can wait without stopping the other tables")

// Mending is what a repair did to one sink table.
type Mending struct {
	Table   string `json:"table"`
	Written int    `json:"written"`
	Deleted int    `json:"deleted"`
	// SetAside counts the rows that the sink refused, which now wait as bad rows. They are neither written nor deleted.
	SetAside int `json:"setAside,omitempty"`
	// Imported, if it is set, says why the table was reloaded. Refused says why it could not be repaired.
	Imported string         `json:"imported,omitempty"`
	Refused  *fault.Problem `json:"refused,omitempty"`
	// Confirmed is set once a second comparison has found no difference in the table.
	Confirmed bool `json:"confirmed"`
}

func (o *openTask) repair(ctx context.Context, checkpoint *connector.Checkpoint, body json.RawMessage) (any, error) {
	var damages []verify.Damage
	if err := json.Unmarshal(body, &damages); err != nil {
		return nil, err
	}
	if o.source.Browser == nil {
		return nil, o.cannotVerify("source")
	}
	mendings := make([]Mending, len(damages))
	for i, damage := range damages {
		err := o.mend(ctx, checkpoint, damage, &mendings[i])
		if problem, ok := errors.AsType[*fault.Problem](err); ok && !fault.IsTransient(err) {
			mendings[i].Imported, mendings[i].Refused = "", problem
		} else if err != nil {
			return nil, err
		}
	}
	// A running task does the import when it resumes. For a stopped task, do it here.
	if o.Requests == nil && slices.ContainsFunc(mendings, func(m Mending) bool { return m.Imported != "" }) {
		return mendings, o.importer().Run(ctx, checkpoint)
	}
	return mendings, nil
}

func (o *openTask) mend(ctx context.Context, checkpoint *connector.Checkpoint, damage verify.Damage, done *Mending) error {
	var tables []*record.Table
	reason := damage.Whole
	for _, name := range damage.Tables {
		if !checkpoint.Selection.Has(name) {
			return fault.New("table "+name.String(), "it is not among the task's tables")
		}
		live, err := o.source.Describe(ctx, name)
		if err != nil {
			return err
		}
		if tables = append(tables, live); reason == "" {
			reason = o.whyNotRows(checkpoint, name, live)
		}
	}
	if reason == "" {
		err := o.mendRows(ctx, checkpoint, damage, tables, done)
		if !errors.Is(err, connector.ErrSchemaMoved) {
			return err
		}
		reason = err.Error()
	}
	done.Imported = reason
	if err := o.restart(ctx, checkpoint, "it differs from its source, and "+reason, damage.Tables); err != nil || damage.Restore == nil {
		return err
	}
	var update connector.Update
	for i, name := range damage.Tables {
		// After a DDL that the task has yet to follow, the reload itself knows best what to alter.
		if state := *checkpoint.Tables[name]; state.Reload != nil && verify.SameRows(state.Table, tables[i]) {
			state.Reload = damage.Restore.Amend(*state.Reload, state.Table)
			update.Put = append(update.Put, &state)
		}
	}
	return o.commit(ctx, checkpoint, update)
}

// whyNotRows returns why a table cannot be repaired row by row, or "" if it can. A row-by-row repair writes rows that
// are newer than the stream, which not every table tolerates.
func (o *openTask) whyNotRows(checkpoint *connector.Checkpoint, name record.TableName, live *record.Table) string {
	switch state := checkpoint.Tables[name]; {
	case state == nil || !verify.SameRows(state.Table, live) || checkpoint.Intent != nil || checkpoint.Alters(name):
		return "its schema has changed"
	case state.Stage != connector.Ready:
		return "its import had not ended"
	case state.PartialImages || o.source.PartialImages():
		return "the source logs partial row images for it"
	case live.KeyIndex() == nil:
		return "it has no key"
	case importer.NeedsExact(state.Table, dispatch.CascadeGroups(checkpoint.Schemas()), o.source):
		return "a cascading foreign key links it to other tables"
	default:
		return ""
	}
}

func (o *openTask) mendRows(ctx context.Context, checkpoint *connector.Checkpoint, damage verify.Damage, tables []*record.Table, done *Mending) error {
	// After this call, reads of the source include every change that the stream has written to the sink.
	origin, err := o.awaitVisible(ctx, tables)
	if err != nil {
		return err
	}
	for rows := range slices.Chunk(damage.Rows, rowsPerRepair) {
		before := o.badRows.Refused()
		write, err := o.reread(ctx, checkpoint, damage, rows, origin)
		if err == nil {
			err = o.putAhead(ctx, checkpoint, damage.Tables)
		}
		if err == nil {
			err = o.sink.Write(ctx, write)
		}
		if err != nil {
			return err
		}
		for _, part := range write.Upserts {
			done.Written += len(part.Rows)
		}
		for _, part := range write.Deletes {
			done.Deleted += len(part.Rows)
		}
		after := o.badRows.Refused()
		upserts, deletes := after.Upserts-before.Upserts, after.Deletes-before.Deletes
		done.Written -= upserts
		done.Deleted -= deletes
		done.SetAside += upserts + deletes
	}
	o.Env.Log.Info("rows repaired", "table", damage.Tables[0].String(), "written", done.Written, "deleted", done.Deleted, "setAside", done.SetAside)
	return nil
}

// awaitVisible takes and releases a snapshot, so that later reads of the source include every change that the stream
// has written. A snapshot may wait for any open transaction, so a running task gives up after longestRepairWait.
func (o *openTask) awaitVisible(ctx context.Context, tables []*record.Table) (*record.Origin, error) {
	waiting := ctx
	if o.Requests != nil {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, longestRepairWait)
		defer cancel()
	}
	snapshot, err := o.source.Snapshot(waiting, tables, false)
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return nil, errSourceBusy
	} else if err != nil {
		return nil, err
	}
	return snapshot.Origin(), snapshot.Close()
}

// reread returns the write that gives the sink the source's current rows for the damaged keys. It includes rows whose
// keys are equal only by collation, because a delete in the sink may remove those too.
func (o *openTask) reread(ctx context.Context, checkpoint *connector.Checkpoint, damage verify.Damage, locators []verify.Locator,
	origin *record.Origin,
) (*connector.Write, error) {
	write, browser := new(connector.Write), o.source.Browser
	for i, name := range damage.Tables {
		table := checkpoint.Tables[name].Table
		gone, found := connector.Rows{Table: table, Copied: origin}, connector.Rows{Table: table, Copied: origin}
		for _, locator := range locators {
			if locator.Table == i || locator.Table == verify.Anywhere {
				key, err := locator.Row(table)
				if err != nil {
					return nil, connector.ErrSchemaMoved
				}
				gone.Rows = append(gone.Rows, key)
			}
		}
		if gone.Rows == nil {
			continue
		}
		present, key := map[string]bool{}, table.Key()
		err := browser.Lookup(ctx, table, gone.Rows, func(rows []record.Row, _ int) error {
			for _, row := range rows {
				found.Rows, present[string(row.AppendKey(nil, key))] = append(found.Rows, row), true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		gone.Rows = slices.DeleteFunc(gone.Rows, func(row record.Row) bool { return present[string(row.AppendKey(nil, key))] })
		if len(gone.Rows) > 0 && !damage.KeepExtra {
			write.Deletes = append(write.Deletes, gone)
		}
		if found.Rows != nil {
			write.Upserts = append(write.Upserts, found)
		}
	}
	return write, nil
}

// putAhead records in the checkpoint that the tables may have rows that are newer than the stream. As after an import,
// they use the merge dispatcher until the stream reaches the source's current position. It runs before the repair's
// write, so a crash between the two does no further damage.
func (o *openTask) putAhead(ctx context.Context, checkpoint *connector.Checkpoint, names []record.TableName) error {
	now, err := o.source.Now(ctx)
	if err != nil {
		return err
	}
	var update connector.Update
	for _, name := range names {
		next := *checkpoint.Tables[name]
		next.Settled, next.Ordered = next.Settled.Max(now), false
		update.Put = append(update.Put, &next)
	}
	return o.commit(ctx, checkpoint, update)
}
