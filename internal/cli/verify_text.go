package cli

import (
	"fmt"
	"strings"

	"millrace/internal/engine/verify"
	"millrace/internal/lib/units"
	"millrace/internal/task"
	"millrace/internal/task/control"
)

func formatVerify(result control.Verified) string {
	var text strings.Builder
	writeReport(&text, result.Report)
	for _, m := range result.Repairs {
		fmt.Fprintln(&text, formatMending(m))
	}
	if result.After != nil {
		text.WriteString("after the repair:\n")
		writeReport(&text, result.After)
	}
	return text.String()
}

func formatMending(m task.Mending) string {
	counts := fmt.Sprintf("%s written, %d deleted", units.Counted(m.Written, "row"), m.Deleted)
	switch {
	case m.Refused != nil:
		return fmt.Sprintf("not repaired: %s: %v", m.Table, m.Refused)
	case m.SetAside > 0:
		return fmt.Sprintf("not repaired: %s: the sink refused %s, which `millrace bad-rows` lists; %s", m.Table, units.Counted(m.SetAside, "row"), counts)
	case m.Imported != "" && m.Confirmed:
		return fmt.Sprintf("repaired %s: reloaded in place, since %s", m.Table, m.Imported)
	case m.Imported != "":
		return fmt.Sprintf("not repaired yet: %s: a reload was requested, since %s", m.Table, m.Imported)
	case m.Confirmed:
		return fmt.Sprintf("repaired %s: %s", m.Table, counts)
	default:
		return fmt.Sprintf("not repaired yet: %s: %s", m.Table, counts)
	}
}

func writeReport(text *strings.Builder, r *verify.Report) {
	for _, t := range r.Tables {
		writeVerdicts(text, t)
	}
	compared := units.Counted(r.Rows, "row") + " in " + units.Counted(len(r.Tables), "table")
	switch {
	case r.Identical:
		fmt.Fprintf(text, "identical: %s\n", compared)
	case r.Different() == 0:
		fmt.Fprintf(text, "no difference in %s, but %s\n", compared, strings.Join(reservations(r.Counts), ", and "))
	default:
		fmt.Fprintf(text, "different: %s, of %s\n", totals(r.Counts), compared)
	}
	if r.Expected > 0 {
		fmt.Fprintf(text, "not counted: %s that the task's rules or sink.onNotEmpty: keep let differ, or that another task wrote\n", units.Counted(r.Expected, "row"))
	}
	if r.Behind {
		activity := r.Task
		if activity != verify.Paused {
			activity = verify.Stopped
		}
		fmt.Fprintf(text, "the task is %s and behind the source's log, so these may be changes that it has yet to apply; "+
			"let it catch up, and verify again\n", activity)
	}
}

func writeVerdicts(text *strings.Builder, t *verify.Table) {
	for _, note := range t.Notes {
		fmt.Fprintf(text, "%s: note: %s\n", t.Name, note)
	}
	for _, omission := range t.OmittedColumns {
		fmt.Fprintf(text, "%s: column %s not compared: %s\n", t.Name, omission.Column, omission.Reason)
	}
	var listed int64
	switch {
	case t.Skipped != "":
		fmt.Fprintf(text, "%s: not judged: %s\n", t.Name, t.Skipped)
		listed++
	case t.Definition != nil:
		for _, difference := range t.Definition {
			fmt.Fprintf(text, "%s: %s\n", t.Name, difference)
		}
		listed++
	case t.Problem != "":
		fmt.Fprintf(text, "%s: %s\n", t.Name, t.Problem)
		listed++
	}
	for _, list := range [][]verify.Difference{t.Differences, t.Doubts} {
		for _, d := range list {
			fmt.Fprintf(text, "%s: %s", t.Name, strings.TrimSpace(string(d.Kind)+" "+d.Key))
			switch listed += max(1, d.Copies); {
			case d.Columns != nil:
				fmt.Fprintf(text, " (%s)", strings.Join(d.Columns, ", "))
			case d.Copies > 0:
				fmt.Fprintf(text, " (%d times)", d.Copies)
			case d.Reason != "":
				fmt.Fprintf(text, " (%s)", d.Reason)
			}
			text.WriteByte('\n')
			for _, values := range d.Values {
				fmt.Fprintf(text, "  %s: source %s, sink %s\n", values.Column, values.Source, values.Sink)
			}
		}
	}
	if listed < t.Total() {
		fmt.Fprintf(text, "%s: %s in all; at most %d are listed\n", t.Name, totals(t.Counts), verify.Listed)
	}
}

func totals(c verify.Counts) string {
	text := fmt.Sprintf("%d changed, %d missing, %d extra", c.Changed, c.Missing, c.Extra)
	if c.Misshapen > 0 {
		text += ", " + units.Counted(c.Misshapen, "table") + " missing or defined otherwise"
	}
	if c.Unjudged > 0 {
		text += fmt.Sprintf(", %d unjudged", c.Unjudged)
	}
	if c.Omitted > 0 {
		text += ", " + units.Counted(c.Omitted, "column") + " not compared"
	}
	return text
}

// reservations says why a comparison that found no difference does not show the sink to be identical.
func reservations(c verify.Counts) (reasons []string) {
	if c.Unjudged > 0 {
		reasons = append(reasons, fmt.Sprintf("%d could not be judged", c.Unjudged))
	}
	if c.Omitted > 0 {
		reasons = append(reasons, units.Counted(c.Omitted, "column")+" could not be compared")
	}
	if c.Expected > 0 {
		reasons = append(reasons, units.Counted(c.Expected, "row")+" did not count")
	}
	return reasons
}
