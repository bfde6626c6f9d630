package schemainfer

import (
	"context"
	"hash/crc32"
	"slices"

	"millrace/internal/record"
)

// lastRename identifies the messages of one RENAME TABLE. Maxwell sends the whole statement once for each of its tables, and
// any producer may send a message twice. A second swap would undo the first.
type lastRename struct {
	SQL string `json:"sql"`
	// Tables has the table that each message named, and Sum is the checksum of the last message.
	Tables []string `json:"tables"`
	Sum    uint32   `json:"sum"`
}

// repeatsRename reports whether the message is one more of the last RENAME TABLE, and notes it if so.
func (x *translation) repeatsRename() bool {
	last, sum := x.ddl.Rename, crc32.ChecksumIEEE(x.p.message.Value)
	if last == nil || last.SQL != x.sql || last.Sum != sum && slices.Contains(last.Tables, x.Table.String()) {
		return false
	}
	if last.Sum != sum {
		last.Tables, last.Sum, x.state = append(last.Tables, x.Table.String()), sum, nil
	}
	return true
}

func (in *Intake) forgetRename() {
	if in.ddl.Rename != nil {
		in.ddl.Rename, in.state = nil, nil
	}
}

// rename adds a step for each table that gets a new name. One that leaves the task is dropped.
func (x *translation) rename(ctx context.Context) error {
	if len(x.parsed.Renames()) == 0 {
		return nil
	}
	tables, excluded, err := x.renamedTables(ctx)
	enters := func(pair [2]record.TableName) bool { return excluded[pair[0]] && !excluded[pair[1]] }
	if err != nil || len(x.queue) > 0 || len(tables) == 0 && !slices.ContainsFunc(x.parsed.Renames(), enters) {
		return err
	}
	subject := x.parsed.Renames()[0][0]
	if ignored, err := x.ignores(record.RenameTable, subject); ignored || err != nil {
		return err
	}
	if x.config.Target == nil {
		return x.refuse(subject, record.RenameTable, "it renames a table, which this sink cannot do")
	}
	if err := x.needOrder(ctx, x.p, subject, record.RenameTable, "renames it"); err != nil {
		return err
	}
	for _, pair := range x.parsed.Renames() {
		from, to := pair[0], pair[1]
		s, moves := tables[from]
		excluded[to], excluded[from] = excluded[from], false
		if !moves || from == to {
			continue
		}
		if _, taken := tables[to]; taken || checkName(to.Name) != nil || checkName(to.DB) != nil {
			return x.refuse(from, record.RenameTable, "the sink already has a table %s, or cannot have one", to)
		}
		s.Kind, s.SQL, s.Lineage, s.Before, s.After = record.RenameTable, x.sql, nil, s.After, new(*s.After)
		s.After.TableName, s.Claim.TableName = to, to
		delete(tables, from)
		tables[to], x.steps = s, append(x.steps, s)
	}
	for _, name := range x.parsed.Tables {
		s, exists := tables[name]
		switch selected := x.selects(name, x.Schema); {
		case selected && excluded[name]:
			return x.refuse(name, record.RenameTable, "its rows now come from a table that the task leaves out")
		case selected || !exists:
		case !s.Claim.Made:
			return x.refuse(s.Before.TableName, record.RenameTable, "it renames your table to %s, which the task leaves out", name)
		default:
			last := slices.IndexFunc(x.steps, func(other ddlStep) bool { return other.After == s.After })
			x.steps[last].Kind, x.steps[last].After = record.DropTable, nil
		}
	}
	return nil
}

// renamedTables returns the sink's tables that a rename names, each as the After of a step, and the names that the task
// leaves out.
func (x *translation) renamedTables(ctx context.Context) (map[record.TableName]ddlStep, map[record.TableName]bool, error) {
	pairs := x.parsed.Renames()
	tables, excluded := map[record.TableName]ddlStep{}, map[record.TableName]bool{}
	var unwritten []*table
	moving := 0
	for _, name := range x.parsed.Tables {
		excluded[name] = !x.selects(name, x.Schema)
		t, err := x.held(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		if t == nil {
			continue
		}
		tables[name] = ddlStep{After: t.declaration(), Claim: t.claim(t.declaration())}
		if slices.ContainsFunc(pairs, func(pair [2]record.TableName) bool { return pair[0] == name }) {
			moving++
			if t.stored == nil || t.lost {
				unwritten = append(unwritten, t)
			}
		}
	}
	// The user has made tables under both names, and the task has written to neither.
	if len(tables) > moving && !slices.ContainsFunc(x.parsed.Tables, x.written) {
		return nil, nil, nil
	}
	for _, t := range unwritten {
		if err := x.commit(ctx, t, x.newVersion(t)); err != nil {
			return nil, nil, err
		}
	}
	for _, s := range x.steps { // the same statement has altered the table
		if s.After != nil {
			tables[s.After.TableName] = s
		}
	}
	return tables, excluded, nil
}
