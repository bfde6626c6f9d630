package cascade

import (
	"context"
	"errors"
	"maps"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// Stream returns a log that also has the changes that cascades make. The index must have been rewound before each of its streams.
func (x *Index) Stream(source connector.Log) connector.Log { return fullLog{source, x} }

type fullLog struct {
	connector.Log
	index *Index
}

// stream is one pass over the log.
//
// A cascade's changes take the offsets that follow in their event, and the event's later rows move up. So the source cannot resume
// in the middle of an event. The stream reads the whole event again, and leaves out what lies before the checkpoint.
type stream struct {
	index  *Index
	emit   func(*record.Batch) error
	keys   sortKeys
	tables map[record.TableName]*connector.TableState
	roles  map[record.TableName]*role
	// empty has the tables that this stream has seen created or truncated, and that have had no row since. Migrations often add
	// a foreign key to such a table, and it then needs no import.
	empty map[record.TableName]bool

	// sent is the end of the last batch, and next is the first offset that no change has taken.
	sent  record.Position
	next  record.Offset
	batch record.Batch
	// cause is the logged change that is being followed.
	cause *record.Change
}

// Stream implements connector.Log.
func (l fullLog) Stream(ctx context.Context, from *connector.Checkpoint, until *record.Offset, emit func(*record.Batch) error) error {
	s := &stream{
		index: l.index, emit: emit, keys: sortKeys{source: l.index.collator}, tables: maps.Clone(from.Tables),
		empty: map[record.TableName]bool{}, sent: from.Position,
	}
	failure := s.plan()
	if failure == nil {
		start := *from
		if len(s.roles) > 0 {
			start.Position.Next = start.Position.Next.EventStart()
		}
		// The source would answer a RecopyError by sending more, so it gets another error.
		err := l.Log.Stream(ctx, &start, until, func(batch *record.Batch) error {
			if failure == nil {
				failure = s.take(ctx, batch)
			}
			if failure != nil {
				return errStopped
			}
			return nil
		})
		if failure == nil {
			return err
		}
	}
	recopy, wantsCopy := errors.AsType[*connector.RecopyError](failure)
	if !wantsCopy {
		return failure
	}
	if err := s.sendPart(); err != nil {
		return err
	}
	return emit(&record.Batch{Recopy: &recopy.Recopy})
}

var errStopped = errors.New("the stream of cascades has stopped")

// take passes on a batch of the source, with its cascades.
func (s *stream) take(ctx context.Context, batch *record.Batch) error {
	if batch.Recopy != nil {
		return s.emit(batch)
	}
	if ddl := batch.DDL; ddl != nil {
		// A checkpoint has passed the statement once it is at the batch's end, so the undo records lie just before that.
		if err := s.follow(ddl, justBefore(batch.End.Next.EventStart())); err != nil {
			return err
		}
		if err := s.send(batch); err != nil {
			return err
		}
		return s.plan()
	}
	if !s.concerns(batch.Changes) {
		return s.send(batch)
	}
	if err := s.prepare(ctx, batch.Changes); err != nil {
		return err
	}
	s.batch = record.Batch{Changes: make([]record.Change, 0, len(batch.Changes)), Committed: batch.Committed}
	for i := range batch.Changes {
		s.cause = &batch.Changes[i]
		if err := s.apply(ctx, *s.cause); err != nil {
			return err
		}
	}
	rest := s.batch
	s.batch, rest.End = record.Batch{}, batch.End
	rest.End.Next = rest.End.Next.Max(s.next)
	return s.send(&rest)
}

func justBefore(at record.Offset) record.Offset {
	if at.IsBoundary() {
		return record.Offset{Txn: at.Txn - 1, Row: 1 << 62}
	}
	return record.Offset{Txn: at.Txn, Row: at.Row - 1}
}

// concerns reports whether the changes cannot be passed on as they are. It notes which tables are no longer empty.
func (s *stream) concerns(changes []record.Change) (concerned bool) {
	if len(s.roles)+len(s.empty) == 0 || len(changes) == 0 {
		return false
	}
	for i := range changes {
		if table := changes[i].Table; i == 0 || table != changes[i-1].Table {
			delete(s.empty, table.TableName)
			concerned = concerned || s.roles[table.TableName] != nil
		}
	}
	return concerned || changes[0].At.Before(s.sent.Next)
}

// prepare fetches in bulk the sort keys that the changes will need.
func (s *stream) prepare(ctx context.Context, changes []record.Change) error {
	images := map[*record.Table][]record.Row{}
	for i := range changes {
		change := &changes[i]
		if !s.roles[change.Table.TableName].hasText() {
			continue
		}
		for _, row := range [...]record.Row{change.Before, change.After} {
			if row != nil {
				images[change.Table] = append(images[change.Table], row)
			}
		}
	}
	for table, rows := range images {
		if err := s.prepareRows(ctx, s.roles[table.TableName], rows); err != nil {
			return err
		}
	}
	return nil
}

func (r *role) hasText() bool {
	collates := func(c *child) bool {
		return c != nil && slices.ContainsFunc(c.linked, func(columns []int) bool {
			return slices.ContainsFunc(columns, func(column int) bool { return needsSource(&c.table.Columns[column]) })
		})
	}
	return r != nil && (collates(r.child) || slices.ContainsFunc(r.references, func(ref reference) bool { return collates(ref.child) }))
}

func (s *stream) prepareRows(ctx context.Context, r *role, rows []record.Row) (err error) {
	if r.child != nil {
		err = r.child.prepare(ctx, &s.keys, rows)
	}
	for _, ref := range r.references {
		if err == nil && !ref.unmatched {
			err = s.keys.prepare(ctx, ref.child.table, ref.child.linked[ref.link], rows, ref.places)
		}
	}
	return err
}

// add gives a change its offset, and puts it in the batch.
func (s *stream) add(change record.Change) error {
	change.At = s.cause.At.Max(s.next)
	s.next = change.At.Next()
	if s.next.EventStart() != s.cause.At.EventStart() {
		return connector.Recopy("a cascade changed more rows than a position can count", change.Table.TableName)
	}
	if change.At.Before(s.sent.Next) {
		return nil
	}
	s.batch.Changes, s.batch.Bytes = append(s.batch.Changes, change), s.batch.Bytes+change.Size()
	if connector.BatchIsFull(&s.batch, s.index.Settings) {
		return s.sendPart()
	}
	return nil
}

// sendPart sends the changes so far, in the middle of a batch of the source.
func (s *stream) sendPart() error {
	part := s.batch
	if len(part.Changes) == 0 {
		return nil
	}
	s.batch, part.End = record.Batch{Committed: part.Committed}, s.sent
	part.End.Next = part.Changes[len(part.Changes)-1].At.Next()
	return s.send(&part)
}

func (s *stream) send(batch *record.Batch) error {
	batch.End.Next = batch.End.Next.Max(s.sent.Next)
	s.sent = batch.End
	return s.emit(batch)
}
