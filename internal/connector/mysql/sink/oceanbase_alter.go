package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector/mysql/ddl"
	"millrace/internal/record"
)

const (
	notSupported       = 1235
	notAllowedNow      = 4179
	neededByForeignKey = 5320
	dropPrimaryKey     = "DROP PRIMARY KEY"
)

// explainIndexBuild gives the way on if the server has refused to index a virtual column over the values that a lax sql_mode gave it.
func explainIndexBuild(table *record.Table, err error) error {
	refused, ok := errors.AsType[refusal](err)
	if !ok || !refused.overValues || refused.number == duplicateKey {
		return err
	}
	for _, index := range table.Indexes {
		for _, part := range index.Parts {
			if c := table.ColumnIndex(part.Column); c >= 0 && table.Columns[c].Generated == record.Virtual && strings.Contains(refused.What, "KEY "+ddl.Quote(index.Name)) {
				refused.Fix = fmt.Sprintf("the server indexes the lax values of %s.%s only as rows arrive: drop the sink's table, so that millrace creates it, and run again", table, part.Column)
			}
		}
	}
	return refused
}

// alterOceanBase runs a reload's ALTER, clause by clause if the server does not take it whole. A reload that is cut short finds what is left.
func (s *Sink) alterOceanBase(ctx context.Context, session ddlSession, alter string, clauses []string, partitioning string) error {
	if at := slices.Index(clauses, "DROP INDEX `PRIMARY`"); at >= 0 {
		clauses[at] = dropPrimaryKey
	}
	if !slices.ContainsFunc(clauses, dropsColumn) { // beside such a clause, the server silently skips a new index
		err := s.define(ctx, session, alter+strings.Join(clauses, ", ")+" "+partitioning)
		if !isRefusal(err, notSupported, notAllowedNow, neededByForeignKey, duplicateColumn) {
			return err
		}
	}
	for _, clause := range oneByOne(append(clauses, partitioning)) {
		// An index that a foreign key holds on to does no harm. If it is unique, the comparison of keys finds it.
		if err := s.define(ctx, session, alter+clause); err != nil && (!strings.HasPrefix(clause, "DROP INDEX") || !isRefusal(err, neededByForeignKey)) {
			return err
		}
	}
	return nil
}

func isRefusal(err error, numbers ...uint16) bool {
	refused, ok := errors.AsType[refusal](err)
	return ok && slices.Contains(numbers, refused.number)
}

func dropsColumn(clause string) bool { return strings.HasPrefix(clause, "DROP COLUMN") }

// oneByOne puts clauses in an order in which a foreign key always has an index.
func oneByOne(clauses []string) []string {
	var first, middle, last []string
	for i, clause := range clauses {
		index, drops := strings.CutPrefix(clause, "DROP INDEX ")
		addsAgain := func(later string) bool {
			return strings.HasPrefix(later, "ADD ") && strings.Contains(later, "KEY "+index)
		}
		switch {
		case clause == "":
		case strings.HasPrefix(clause, "DROP FOREIGN KEY"):
			first = slices.Insert(first, 0, clause)
		case drops && slices.ContainsFunc(clauses, dropsColumn), clause == dropPrimaryKey: // a column would take its index with it
			first = append(first, clause)
		case drops && slices.ContainsFunc(clauses[i:], addsAgain):
			aside := ddl.Quote(fmt.Sprint("millrace_old_", i))
			middle, last = append(middle, "RENAME INDEX "+index+" TO "+aside), append(last, "DROP INDEX "+aside)
		case drops:
			last = append(last, clause)
		default:
			middle = append(middle, clause)
		}
	}
	return slices.Concat(first, middle, last)
}
