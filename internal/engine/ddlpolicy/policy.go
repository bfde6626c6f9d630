// Package ddlpolicy carries out the task's choice for each kind of DDL: apply, ignore or fail.
//
// The checkpoint always follows the source's schemas, because they are needed to decode the log. An ignored statement
// records a Drift in the checkpoint. Wrap uses the Drift to fit rows to the sink's table, and no import may undo it.
package ddlpolicy

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// Choice is what a task does with a kind of statement.
type Choice string

// The choices.
const (
	Apply  Choice = "apply"
	Ignore Choice = "ignore"
	Fail   Choice = "fail"
)

// Kinds lists the statements for which there is a choice.
var Kinds = []record.DDLKind{record.CreateTable, record.AlterTable, record.RenameTable, record.TruncateTable, record.DropTable}

// Key returns the task file's key for a kind.
func Key(kind record.DDLKind) string { return "ddl." + string(kind) }

// Policy holds the choices. A kind that it lacks is applied.
type Policy map[record.DDLKind]Choice

// choose returns the strictest choice among the kinds of change that the statement makes, and the kind to which that
// choice belongs.
func (p Policy) choose(ddl *record.DDL) (Choice, record.DDLKind) {
	kinds := effects(ddl)
	for _, choice := range []Choice{Fail, Ignore} {
		if i := slices.IndexFunc(kinds, func(kind record.DDLKind) bool { return p[kind] == choice }); i >= 0 {
			return choice, kinds[i]
		}
	}
	return Apply, ddl.Kind
}

// effects lists every kind of change that a statement makes, so that a rename or an ALTER cannot remove what ddl.drop
// or ddl.truncate protects.
func effects(ddl *record.DDL) []record.DDLKind {
	kinds := []record.DDLKind{ddl.Kind}
	if ddl.Partitions != nil && ddl.Partitions.Observed {
		kinds = nil // the table's definition stays, and the rows that come are as any others
	}
	if ddl.Truncates {
		kinds = append(kinds, record.TruncateTable)
	}
	for _, step := range ddl.Changes {
		switch {
		case step.Before == nil:
			kinds = append(kinds, record.CreateTable)
		case step.After == nil || ddl.Kind == record.CreateTable:
			kinds = append(kinds, record.DropTable)
		case step.Before.TableName != step.After.TableName:
			kinds = append(kinds, record.RenameTable)
		}
	}
	return kinds
}

// Permits returns an error if importing the table again would, in effect, apply a DDL that the policy does not apply.
func (p Policy) Permits(request *record.Recopy) error {
	choice := p[request.Cause]
	if choice != Ignore && choice != Fail || len(request.Tables) == 0 {
		return nil
	}
	return fault.New(where(request.Tables), "%s is %s, and the task can get past this statement only by importing the table again: %s",
		Key(request.Cause), choice, request.Reason).
		WithFix("set %s to apply, or leave the table out with source.exclude, and run again", Key(request.Cause))
}

// Stops returns the error for a statement at which the task must fail.
func (p Policy) Stops(ddl *record.DDL) error {
	choice, kind := p.choose(ddl)
	if choice != Fail || len(ddl.Changes) == 0 {
		return nil
	}
	return fault.New(where(ddl.Names()), "%s is fail, and the source has run: %s", Key(kind), excerpt(ddl)).
		WithFix("set %s to apply; or set it to ignore, after any change that you want to make in the sink by hand; and run again", Key(kind))
}

// Foresee reports whether the task would ignore a statement, or returns the error with which it would stop.
func (p Policy) Foresee(ddl *record.DDL) (ignored bool, stop error) {
	choice, _ := p.choose(ddl)
	return choice == Ignore, p.Stops(ddl)
}

func where(names []record.TableName) string { return "table " + names[0].String() }

func excerpt(ddl *record.DDL) string {
	return fmt.Sprintf("%.1000s", strings.Join(strings.Fields(ddl.SQL), " "))
}
