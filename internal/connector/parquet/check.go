package parquet

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"millrace/internal/connector/kit/warehousesink"
	"millrace/internal/fault"
)

// Check implements warehousesink.Target.
func (t *target) Check(ctx context.Context, layouts []*warehousesink.Layout) (problems []*fault.Problem) {
	folders := []string{t.staging.folder, t.store.folder}
	var named []*warehousesink.Layout
	for _, layout := range layouts {
		if misnamed := t.checkNames(layout); len(misnamed) > 0 {
			problems = append(problems, misnamed...)
			continue
		}
		folders, named = append(folders, t.folder(layout.Source)), append(named, layout)
	}
	for _, err := range t.storage.check(ctx, folders) {
		problems = append(problems, fault.From(t.where, err))
	}
	for _, layout := range named {
		if err := t.checkLevels(ctx, layout); err != nil {
			problems = append(problems, fault.From(t.where, err))
			if fault.IsTransient(err) {
				break // each further table would wait for the same answer
			}
		}
	}
	return problems
}

// checkNames reports what a file system or a reader could not take, or tell apart.
func (t *target) checkNames(layout *warehousesink.Layout) (problems []*fault.Problem) {
	if slices.ContainsFunc(strings.Split(t.Name(layout.Source), "/"), func(name string) bool { return len(name) > maxName }) {
		problems = append(problems, fault.New(t.where, "the name of table %s is too long for a folder, which takes %d bytes", layout.Source, maxName).
			WithFix("rename the table with a transform, or exclude it"))
	}
	path := t.Name(layout.Source) + "/"
	for _, field := range layout.Partition {
		path += levelPrefix(field) + "/"
	}
	if part := t.storage.unfit(path); part != "" {
		problems = append(problems, fault.New(t.where, "table %s needs %q in the names of its files, which this store cannot have", layout.Source, part).
			WithFix("give the table and its partitions plainer names"))
	}
	taken := map[string]string{}
	for _, column := range layout.Columns {
		if other, clash := taken[strings.ToLower(column.Name)]; clash {
			problems = append(problems, fault.New(t.where, "table %s has the columns %q and %q, which readers of Parquet take for one",
				layout.Source, other, column.Name).WithFix("rename or drop one of them with a transform"))
		}
		taken[strings.ToLower(column.Name)] = column.Name
	}
	for _, field := range layout.Partition {
		if other, clash := taken[strings.ToLower(field.Name)]; clash && field.Column < 0 {
			problems = append(problems, fault.New(t.where, "the partition %q of table %s would hide %q from readers",
				field.Name, layout.Source, other).WithFix("give the partition another name in partitionBy"))
		}
		taken[strings.ToLower(field.Name)] = field.Name
		if len(levelPrefix(field)+nullPartition) > maxName {
			problems = append(problems, fault.New(t.where, "the name of the partition %q is too long for a folder", field.Name).
				WithFix("use a shorter name in partitionBy"))
		}
	}
	return problems
}

// checkLevels compares the partition folders of one existing file with the layout. Hive readers refuse a table with mixed
// partition schemes.
func (t *target) checkLevels(ctx context.Context, layout *warehousesink.Layout) error {
	folder := t.folder(layout.Source)
	found, err := t.findFile(ctx, folder, func(string) bool { return true })
	if err != nil {
		return diskError(t.where, "look at table "+layout.Source.String(), err)
	}
	levels := strings.Split(strings.TrimPrefix(found, folder+string(filepath.Separator)), string(filepath.Separator))
	if found == "" || slices.EqualFunc(levels[:len(levels)-1], layout.Partition, func(level string, field warehousesink.Field) bool {
		return strings.HasPrefix(level, levelPrefix(field))
	}) {
		return nil
	}
	return fault.New(t.where, "table %s has files in other partitions than partitionBy names, such as %s, and readers refuse a mixture",
		layout.Source, found).WithFix("restore sink.partitionBy, move the table's folder away, or write to another folder")
}
