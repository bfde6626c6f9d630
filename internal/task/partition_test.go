package task

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"millrace/internal/connector"
	"millrace/internal/lib/limit"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/testmodel"
)

const (
	messagesEach = 12
	// A column holds integers up to the length widestInt, and text beyond it.
	widestInt = 3
)

var errRefused = errors.New("the sink refuses the change")

// field is a column of a shared table, and lengths says how long each one is.
type (
	field   struct{ table, column string }
	lengths map[field]int
)

func (l lengths) note(table *record.Table) {
	for _, column := range table.Columns[1:] {
		l[field{table.Name, column.Name}] = column.Length
	}
}

func lengthsIn(checkpoint *connector.Checkpoint) lengths {
	l := lengths{}
	for _, table := range checkpoint.Schemas() {
		l.note(table)
	}
	return l
}

// message is one row, with a value that needs a column of some length.
type message struct {
	field
	id, length int
}

// sharedSink is the tables that the workers share, and a store for each checkpoint. The parent's has the name "".
type sharedSink struct {
	t      *testing.T
	stores map[string]*modelStore
	// lock is the cluster's.
	lock chan struct{}

	mu      sync.Mutex
	columns lengths
	written map[int64]bool
}

func TestPartitionWorkersOnlyWidenSharedTables(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { shareAtRandom(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func shareAtRandom(t *testing.T, random *rand.Rand) {
	sink := &sharedSink{
		t: t, stores: map[string]*modelStore{"": newModelStore()}, lock: make(chan struct{}, 1), columns: lengths{}, written: map[int64]bool{},
	}
	want, partitions := lengths{}, make([]partitionSource, 2+random.IntN(2))
	for i := range partitions {
		source := partitionSource{t: t, name: fmt.Sprint(i)}
		for n := range messagesEach {
			m := message{field{fmt.Sprint("t", random.IntN(2)), fmt.Sprint("c", random.IntN(2))}, i*messagesEach + n, 1 + random.IntN(2+n/2)}
			source.messages, want[m.field] = append(source.messages, m), max(want[m.field], m.length)
		}
		partitions[i], sink.stores[source.name] = source, newModelStore()
	}
	var nodes sync.WaitGroup
	for _, source := range partitions {
		dir, own := t.TempDir(), rand.New(rand.NewPCG(random.Uint64(), 0))
		nodes.Go(func() { sink.runNode(dir, source, own) })
	}
	nodes.Wait()

	parent := sink.stores[""].Checkpoint()
	if recorded := lengthsIn(parent); !maps.Equal(sink.columns, want) || !maps.Equal(recorded, want) {
		t.Errorf("the sink has %v and the parent checkpoint %v, want %v", sink.columns, recorded, want)
	}
	if d := parent.PartitionAssignment; d == nil || d.Pending != nil || len(d.Partitions) != len(partitions) || parent.Position.Resume != fmt.Sprint(want) {
		t.Errorf("the parent checkpoint is at %+v, with the assignment %+v", parent.Position, d)
	}
	if len(sink.written) != len(partitions)*messagesEach {
		t.Errorf("the sink has %d of %d rows", len(sink.written), len(partitions)*messagesEach)
	}
}

// runNode starts one process after another on a partition, until its checkpoint has passed every message.
func (s *sharedSink) runNode(dir string, source partitionSource, random *rand.Rand) {
	for life := 0; s.stores[source.name].Checkpoint().Position.Next.Txn < messagesEach && !s.t.Failed(); life++ {
		if life == 200 {
			s.t.Errorf("partition %s gets nowhere", source.name)
		}
		p := newProcess(random, 50)
		task := modelTask(dir, settings.Defaults(), connector.Driver{
			Divisible: true,
			OpenSource: func(context.Context, connector.SourceConfig) (connector.Source, error) {
				opened := connector.NewSource(source)
				opened.Divisible, opened.Partitioned = source, source
				return opened, nil
			},
			OpenSink: func(_ context.Context, config connector.SinkConfig) (connector.Sink, error) {
				connection := workerSink{s.stores[config.Partition].open(p), s}
				opened := connector.NewSink(connection)
				opened.Shaper = connection
				return opened, nil
			},
		})
		task.Cluster = &Cluster{Permit: func() error { return nil }, OnPartitions: func([]string) {}, Lock: s.takeLock}
		if err := p.run(s.t, task, time.Duration(1+random.IntN(4000))*time.Millisecond, false); err != nil && !errors.Is(err, errRefused) {
			s.t.Errorf("partition %s: %v", source.name, err)
		}
	}
}

func (s *sharedSink) takeLock(ctx context.Context) (unlock func(), err error) {
	select {
	case s.lock <- struct{}{}:
		return func() { <-s.lock }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// workerSink is a connection to the shared tables. It fails the test at the call that would do them harm.
type workerSink struct {
	*modelSink
	shared *sharedSink
}

func (workerSink) Shapes(context.Context) ([]*record.Table, error)                { return nil, nil }
func (workerSink) Shape(context.Context, record.TableName) (*record.Table, error) { return nil, nil }

func (w workerSink) Reshape(ctx context.Context, shape *record.Table, retype []string) error {
	if err := w.process.disturb(ctx, "Reshape"); err != nil {
		return err
	}
	if w.process.intN(15) == 0 {
		return errRefused
	}
	s := w.shared
	s.mu.Lock()
	for _, column := range shape.Columns[1:] {
		if f := (field{shape.Name, column.Name}); s.columns[f] == 0 || slices.Contains(retype, column.Name) {
			if column.Length < s.columns[f] {
				s.t.Errorf("%v is narrowed from %d to %d", f, s.columns[f], column.Length)
			}
			s.columns[f] = column.Length
		}
	}
	if recorded := lengthsIn(s.stores[""].Checkpoint()); !maps.Equal(recorded, s.columns) {
		s.t.Errorf("the sink has %v, and the parent checkpoint %v", s.columns, recorded)
	}
	s.mu.Unlock()
	return w.process.disturb(ctx, "Reshape")
}

func (w workerSink) Write(ctx context.Context, write *connector.Write) error {
	if err := w.process.disturb(ctx, "Write"); err != nil {
		return err
	}
	if err := w.commit(ctx, write); err != nil {
		return err
	}
	return w.process.disturb(ctx, "Write")
}

// commit passes the fence and writes the rows, with no change of a table in between.
func (w workerSink) commit(ctx context.Context, write *connector.Write) error {
	s, fence := w.shared, *w.Sink
	fence.Before, fence.After = nil, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := fence.Write(ctx, &connector.Write{Mark: write.Mark}); err != nil {
		return err
	}
	for _, rows := range write.Upserts {
		for _, column := range rows.Table.Columns[1:] {
			if have := s.columns[field{rows.Table.Name, column.Name}]; have < column.Length || typeFor(have) != column.Type {
				s.t.Errorf("a value for %s(%d) is written to %s.%s, which has the length %d", column.Type, column.Length, rows.Table.Name, column.Name, have)
			}
		}
		for _, row := range rows.Rows {
			s.written[row[0].Int()] = true
		}
	}
	return nil
}

func typeFor(length int) record.Type {
	if length > widestInt {
		return record.TypeText
	}
	return record.TypeInt
}

// partitionSource is a topic of which this node has one partition. Offset.Txn is a message's index, and Position.Resume
// describes the tables.
type partitionSource struct {
	soundSource
	connector.Divisible
	connector.Partitioned
	t        *testing.T
	name     string
	messages []message
}

func (partitionSource) Selection() connector.Selection { return connector.Selection{Database: "shop"} }

func (partitionSource) Tables(context.Context) ([]record.TableName, error) { return nil, nil }

func (partitionSource) Now(context.Context) (record.Offset, error) { return record.Never, nil }

func (s partitionSource) Begin(context.Context, string) (*connector.Checkpoint, error) {
	position := positionAt(0, 0)
	position.Resume = fmt.Sprint(lengths{})
	return emptyCheckpoint(position, s.Selection()), nil
}

func (s partitionSource) Attend(ctx context.Context, assign func([]string, int)) error {
	assign([]string{s.name}, 1)
	<-ctx.Done()
	return nil
}

func (partitionSource) Relocate(_ context.Context, position record.Position) (record.Position, bool, error) {
	return position, true, nil
}

func (partitionSource) Entangled(context.Context, record.Position) (bool, error) { return false, nil }

func (partitionSource) Part(parent record.Position, _ string) (record.Position, error) {
	return parent, nil
}

func (partitionSource) Older(context.Context, record.Position, string) (map[string]func(record.Position) bool, error) {
	return nil, nil
}

func (partitionSource) WithTables(position, from record.Position) (record.Position, error) {
	position.Resume = from.Resume
	return position, nil
}

// Absorb skips nothing, since a row that is written twice does no harm here.
func (partitionSource) Absorb(position record.Position, _ []connector.Mark) (record.Position, error) {
	return position, nil
}

// Stream declares a table before each message that does not fit it, as far as this worker knows the table.
func (s partitionSource) Stream(ctx context.Context, from *connector.Checkpoint, _ *record.Offset, emit func(*record.Batch) error) error {
	known := lengthsIn(from)
	if from.Position.Resume != fmt.Sprint(known) {
		s.t.Errorf("the position describes %s, and the checkpoint has %v", from.Position.Resume, known)
	}
	for n := int(from.Position.Next.Txn); n < len(s.messages); n++ {
		if err := limit.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		m := s.messages[n]
		had := known[m.field]
		known[m.field] = max(had, m.length)
		table := known.table(m.table)
		row := slices.Repeat(record.Row{record.Int(int64(m.id))}, len(table.Columns))
		batches := []record.Batch{
			{Declare: &record.Declare{Table: table, Shape: table}, End: positionAt(n, 1)},
			{Changes: []record.Change{{Table: table, Op: record.Insert, After: row, At: positionAt(n, 2).Next}}, End: positionAt(n+1, 0)},
		}
		if had >= m.length {
			batches = batches[1:]
		} else if had > 0 {
			batches[0].Declare.Retype = []string{m.column}
		}
		for _, batch := range batches {
			batch.End.Resume = fmt.Sprint(known)
			if err := emit(&batch); err != nil {
				return err
			}
		}
	}
	<-ctx.Done()
	return ctx.Err()
}

// table returns a table with an integer key and the columns that l has for it.
func (l lengths) table(name string) *record.Table {
	table := &record.Table{
		TableName: record.TableName{DB: "shop", Name: name},
		Columns:   slices.Clone(testmodel.Items.Columns[:1]), Indexes: testmodel.Items.Indexes[:1],
	}
	for _, column := range []string{"c0", "c1"} {
		if length := l[field{name, column}]; length > 0 {
			table.Columns = append(table.Columns, record.Column{Name: column, Type: typeFor(length), Length: length})
		}
	}
	return table
}
