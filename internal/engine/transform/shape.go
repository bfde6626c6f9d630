package transform

import (
	"slices"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// shape works out the sink's table.
func (p *plan) shape(s *Set) error {
	if err := p.checkKey(); err != nil {
		return err
	}
	// The sink's table may also have rows that the source has removed, or rows of other source tables.
	mixed := p.skips&^skipInsert != 0 || p.merges()
	otherUnique := slices.ContainsFunc(p.in.Indexes, func(index record.Index) bool { return index.Unique && !p.isKey(index) })
	moved := p.target != p.source
	p.reshaped = p.reshaped || mixed && otherUnique || (mixed || moved) && len(p.in.ForeignKeys) > 0 ||
		slices.ContainsFunc(p.in.ForeignKeys, s.movesParent)
	var shard string
	if p.merges() {
		shard = p.source.String()
	}
	p.out = p.in
	if moved || p.merges() {
		p.out = new(*p.in)
		p.out.TableName, p.out.Merged, p.out.Shard = p.target, p.merges(), shard
		if p.target != p.source {
			p.out.Storage = "" // it names the source's partitions and parents
		}
	}
	if !p.reshaped {
		return nil
	}

	p.out = &record.Table{TableName: p.target, Collation: p.in.Collation, Flavor: p.in.Flavor, UserTypes: p.in.UserTypes}
	p.out.Merged, p.out.Shard = p.merges(), shard
	key := p.in.Key()
	for _, c := range p.columns {
		// A generated column becomes a plain column with the source's values, because the transforms may have dropped
		// its inputs.
		if c.Generated != "" {
			p.need(c.at)
			c.Generated, c.Nullable = "", !slices.Contains(key, c.from)
		}
		if c.Default != nil && c.Default.Expression {
			c.Default = nil
		}
		c.AutoIncrement, c.Expression = false, nil
		p.out.Columns = append(p.out.Columns, c.Column)
	}
	for _, index := range p.in.Indexes {
		if mapped, kept := p.mapIndex(index, mixed); kept {
			p.out.Indexes = append(p.out.Indexes, mapped)
		}
	}
	for _, foreign := range p.in.ForeignKeys {
		if mapped, flaw := p.mapForeignKey(foreign, s.chain(foreign.Parent)); flaw == "" && foreign.Cascades() {
			p.out.ForeignKeys = append(p.out.ForeignKeys, mapped)
		}
	}
	return nil
}

// showing returns the sink column that has the values of a source column, or nil.
func (p *plan) showing(from int) *column {
	if i := slices.IndexFunc(p.columns, func(c column) bool { return c.from == from }); i >= 0 && from >= 0 {
		return &p.columns[i]
	}
	return nil
}

func (p *plan) isKey(index record.Index) bool {
	key := p.in.KeyIndex()
	return key != nil && key.Name == index.Name
}

func (p *plan) checkKey() error {
	for _, from := range p.in.Key() {
		name := p.in.Columns[from].Name
		switch c := p.showing(from); {
		case c == nil:
			return fault.New("table "+p.source.String(), "the transforms drop or replace %s, a column of the key by which changes find their rows", name).
				WithFix("keep the column; to hide its values, mask it with the method hash")
		case c.blurred:
			return fault.New("table "+p.source.String(), "the transforms mask %s, a column of the key, so that one row would replace another", name).
				WithFix("mask it with the method hash, which keeps rows apart")
		}
	}
	return nil
}

func (p *plan) mapIndex(index record.Index, mixed bool) (mapped record.Index, kept bool) {
	isKey := p.isKey(index)
	mapped = index
	mapped.Parts, mapped.Unique = nil, index.Unique && (isKey || !mixed)
	for _, part := range index.Parts {
		from := p.in.ColumnIndex(part.Column)
		if from >= 0 && p.in.Columns[from].Generated == record.RowEnd {
			continue // only current rows are copied
		}
		c := p.showing(from)
		if c == nil || (c.hashed || c.blurred) && index.Method != "" && !isKey {
			return mapped, false
		}
		if c.blurred && (c.Native != p.in.Columns[from].Native || c.Charset != p.in.Columns[from].Charset) {
			return mapped, false // it might be too long for an index
		}
		part.Column = c.Name
		if c.hashed {
			part.Prefix = 0
		}
		mapped.Parts, mapped.Unique = append(mapped.Parts, part), mapped.Unique && !c.blurred
	}
	for _, c := range p.columns {
		if isKey && c.tag && !p.disjoint {
			mapped.Parts = append(mapped.Parts, record.IndexPart{Column: c.Name})
		}
	}
	return mapped, len(mapped.Parts) > 0
}

// movesParent reports whether the rules change what a foreign key refers to.
func (s *Set) movesParent(key record.ForeignKey) bool {
	parent := s.chain(key.Parent)
	return parent.target != parent.source || parent.merges() || slices.ContainsFunc(key.ParentColumns, func(column string) bool {
		name, masks, _ := parent.trace(column, 0, false)
		return name != column || masks != nil
	})
}

// mapForeignKey returns the foreign key with the sink's names, or the reason why the sink could not perform its
// cascades.
func (p *plan) mapForeignKey(key record.ForeignKey, parent *chain) (mapped record.ForeignKey, flaw string) {
	switch {
	case parent.filters:
		return key, "filter the parent"
	case parent.skips|p.skips != 0:
		return key, "skip operations on one of the two tables"
	case parent.merges() || p.merges():
		return key, "merge one of the two tables with others"
	}
	mapped = key
	mapped.Parent, mapped.Columns, mapped.ParentColumns = parent.target, nil, nil
	for i, from := range p.in.ColumnIndexes(key.Columns) {
		ours, ourMasks, ourKept := p.trace(key.Columns[i], 0, false)
		theirs, theirMasks, theirKept := parent.trace(key.ParentColumns[i], 0, false)
		hashedAlike := slices.EqualFunc(ourMasks, theirMasks, func(a, b Mask) bool {
			// Texts that a collation finds equal have different hashes.
			return a.Method == Hash && a.signature() == b.signature() && p.in.Columns[from].Type != record.TypeText
		})
		switch {
		case !ourKept || !theirKept:
			return key, "drop or replace one of its columns"
		case !hashedAlike:
			return key, "mask its columns, other than numbers with one hash on both sides"
		case (key.OnUpdate != "" || key.OnDelete == record.SetNull) && slices.Contains(p.derived, from):
			return key, "filter or compute by a column that the cascade changes"
		}
		mapped.Columns, mapped.ParentColumns = append(mapped.Columns, ours), append(mapped.ParentColumns, theirs)
	}
	if (key.OnUpdate != "" || key.OnDelete == record.SetNull) && p.reshaped &&
		slices.ContainsFunc(p.columns, func(c column) bool { return c.from >= 0 && p.in.Columns[c.from].Generated != "" }) {
		return key, "store the child's generated columns, which the cascade may change"
	}
	return mapped, ""
}
