package schemainfer

import (
	"context"
	"fmt"
	"slices"

	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// ddlState is the part of State that is about DDL messages.
type ddlState struct {
	// Steps holds what the sink has yet to do for the last message.
	Steps []ddlStep `json:"steps,omitempty"`
	// Rename is the last RENAME TABLE, until a row follows it.
	Rename *lastRename `json:"rename,omitempty"`
}

// ddlStep changes one table, so that after a crash the sink's tables show whether it has run. A swap of tables is three steps.
type ddlStep struct {
	Kind    record.DDLKind `json:"kind"`
	SQL     string         `json:"sql"`
	Before  *record.Table  `json:"before"`
	After   *record.Table  `json:"after,omitempty"`
	Lineage []int          `json:"lineage,omitempty"`
	// Claim is that of After.
	Claim claim `json:"claim"`
}

func (s ddlStep) ddl() *record.DDL {
	return &record.DDL{
		Kind: s.Kind, SQL: s.SQL, Structural: true,
		Changes: []record.TableChange{{Before: withPrimaryName(s.Before), After: withPrimaryName(s.After), Lineage: s.Lineage}},
		// Messages do not tell the session. This is the default mode of MySQL, MariaDB and TiDB.
		Session: record.Session{SQLMode: []string{"STRICT_ALL_TABLES"}},
	}
}

// withPrimaryName gives a primary key the name under which the task creates one. A sink derives its own name from that.
func withPrimaryName(t *record.Table) *record.Table {
	if t == nil {
		return nil
	}
	named := *t
	named.Indexes = slices.Clone(t.Indexes)
	for i := range named.Indexes {
		if named.Indexes[i].Primary {
			named.Indexes[i].Name = primary
		}
	}
	return &named
}

// NextDDL returns a change that the sink must make before the next Take, or nil. Call it after Resume and after each message.
func (in *Intake) NextDDL() (*record.DDL, error) {
	if len(in.ddl.Steps) == 0 {
		return nil, nil
	}
	// The policy may have changed since an earlier run took the message.
	ignored, err := in.judge(in.ddl.Steps[0])
	if ignored {
		in.noteIgnored(in.ddl.Steps[0])
		in.ddl.Steps, in.state = nil, nil
	}
	if ignored || err != nil {
		return nil, err
	}
	return in.ddl.Steps[0].ddl(), nil
}

// noteIgnored notes the columns that a step would have dropped or renamed. The user may have done so by hand, and then they must
// not be added again.
func (in *Intake) noteIgnored(s ddlStep) {
	c := in.claims[s.Before.TableName]
	c.TableName = s.Before.TableName
	for _, column := range s.Before.Columns {
		if s.Kind == record.AlterTable && s.After.ColumnIndex(column.Name) < 0 {
			c.noteStale(column.Name)
		}
	}
	in.setClaim(c)
}

// FinishDDL moves State past the change that NextDDL returned.
func (in *Intake) FinishDDL() {
	s := in.ddl.Steps[0]
	in.ddl.Steps = append([]ddlStep(nil), in.ddl.Steps[1:]...)
	in.forget(s.Before.TableName)
	if s.After != nil {
		in.forget(s.After.TableName)
		in.stored[s.After.TableName] = s.After
		in.setClaim(s.Claim)
	}
	in.catalog, in.state, in.tablesText = nil, nil, nil
}

func (in *Intake) forget(name record.TableName) {
	in.retire(name)
	delete(in.tables, name)
	delete(in.stored, name)
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.claims, name)
	delete(in.reread, name)
}

// judge applies the task's DDL policy. An error stops the task.
func (in *Intake) judge(steps ...ddlStep) (ignored bool, _ error) {
	if in.config.JudgeDDL == nil {
		return false, nil
	}
	for _, s := range steps {
		ignores, err := in.config.JudgeDDL(s.ddl())
		if err != nil {
			return false, err
		}
		ignored = ignored || ignores
	}
	if ignored {
		in.config.Log.Warn("ignoring DDL, as the task's ddl setting says", "statement", fmt.Sprintf("%.1000s", steps[0].SQL))
	}
	return ignored, nil
}

// inOrder reports whether the task reads every row in the order that it has to the message.
func (in *Intake) inOrder(ctx context.Context, p *Parsed) (bool, error) {
	if !in.unordered() || in.config.Alone == nil {
		return !in.unordered(), nil
	}
	return in.config.Alone(ctx, p.origin.Partition)
}

// needOrder fails unless the rows before the message are exactly those that the task has read.
func (in *Intake) needOrder(ctx context.Context, p *Parsed, name record.TableName, kind record.DDLKind, what string) error {
	if ordered, err := in.inOrder(ctx, p); ordered || err != nil {
		return err
	}
	return fault.BadRow(fault.New("table "+name.String(),
		"the message %s, but the topic has %d partitions, so there is no telling which rows came before", what, in.partitions.Load()).
		WithFix("use a topic of one partition; or put the sink's table right yourself, and pass the message with ddl.%s: ignore", kind))
}

// draftToEmpty returns a draft of the table that a truncate empties, or nil if the DDL policy ignores the truncate.
func (in *Intake) draftToEmpty(ctx context.Context, p *Parsed) (*table, error) {
	name, own := p.truncated.Table, p.message.Header(message.HeaderRun) != nil
	t, err := in.draft(ctx, in.destination(name, p.truncated.Schema))
	if err == nil {
		err = t.keepSchema(p.truncated.Schema)
	}
	if err != nil {
		return nil, err
	}
	// A millrace producer also empties a table in order to send it again. If that were ignored, rows with no key would double.
	if !own || t.stored != nil && t.keyColumns() != nil {
		s := ddlStep{Kind: record.TruncateTable, SQL: format.TruncateSQL(name), Before: t.shape(), After: t.shape()}
		if p.drops {
			s.Kind, s.SQL, s.After = record.DropTable, "DROP TABLE "+name.String(), nil
		}
		if ignored, err := in.judge(s); ignored || err != nil {
			return nil, err
		}
	}
	if own {
		return t, nil
	}
	return t, in.needOrder(ctx, p, name, record.TruncateTable, "empties it")
}
