package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"millrace/internal/connector"
	"millrace/internal/connector/kit/queuesink"
	"millrace/internal/connector/sqlite"
	"millrace/internal/fault"
	"millrace/internal/record"
	"millrace/internal/settings"
	"millrace/internal/test/testserver"
)

// onceRig is one task, which may run with any state folder, and with or without sink.exactlyOnce.
type onceRig struct {
	*testing.T
	broker     *testserver.Kafka
	topic, url string
	table      *record.Table
	live       *settings.Live
	// journal is that of the last sink opened.
	journal *faultyJournal
}

// faultyJournal lets a test act around each commit.
type faultyJournal struct {
	*journal
	around func(commit func() error) error
}

func (f *faultyJournal) Commit(ctx context.Context, envelopes []queuesink.Envelope, changed queuesink.Records) error {
	if err := f.Send(ctx, envelopes); err != nil {
		return err
	}
	return f.around(func() error { return f.journal.Commit(ctx, nil, changed) })
}

type faultyTransport struct {
	*transport
	rig *onceRig
}

func (f faultyTransport) Journal(name string) queuesink.Journal {
	f.rig.journal = &faultyJournal{f.transport.Journal(name).(*journal), func(commit func() error) error { return commit() }}
	return f.rig.journal
}

const on, off = true, false

func (r *onceRig) open(exactlyOnce bool, folder string) connector.Sink {
	r.Helper()
	c := config(r.url, connector.QueueOptions{Format: "json", ExactlyOnce: exactlyOnce})
	c.Log, c.Settings, c.SpoolDir = slog.New(slog.DiscardHandler), r.live, folder
	c.OpenStore = func(ctx context.Context, _ string) (connector.ClosableStore, error) {
		return sqlite.OpenStore(ctx, c.Env, filepath.Join(folder, "checkpoint.db"))
	}
	tr, err := connect(r.Context(), c)
	must(r, err)
	sink, err := queuesink.New(r.Context(), c, tr.where, faultyTransport{tr, r})
	must(r, err)
	r.Cleanup(func() { sink.Close() })
	return sink
}

func (r *onceRig) acquire(exactlyOnce bool, folder string) connector.Sink {
	r.Helper()
	sink := r.open(exactlyOnce, folder)
	_, err := sink.Acquire(r.Context(), 0)
	must(r, err)
	return sink
}

// advance saves a position, with so many new rows if the sink is transactional.
func (r *onceRig) advance(sink connector.Sink, position uint64, rows int) error {
	update := connector.Update{Head: &connector.Head{Born: 1, Position: record.Position{Next: record.Offset{Txn: position}}}}
	if rows > 0 {
		update.Buffer = sink.Buffered.NewBuffer()
		defer update.Buffer.Release()
		for i := range rows {
			row := record.Row{record.String(fmt.Sprint(position, "-", i))}
			must(r, sink.Import(r.Context(), connector.Rows{Table: r.table, Rows: []record.Row{row}, Copied: new(record.Origin), Buffer: update.Buffer}))
		}
	}
	return sink.Save(r.Context(), update)
}

func (r *onceRig) expectPosition(sink connector.Sink, want uint64) {
	r.Helper()
	checkpoint, err := sink.Load(r.Context())
	must(r, err)
	if checkpoint == nil && want != 0 || checkpoint != nil && checkpoint.Position.Next.Txn != want {
		r.Fatalf("the checkpoint is %+v, want position %d", checkpoint, want)
	}
}

// expectRows requires the rows of these calls of advance, in order.
func (r *onceRig) expectRows(rows int, positions ...uint64) {
	r.Helper()
	var want []string
	for _, position := range positions {
		for i := range rows {
			want = append(want, fmt.Sprintf(`{"id":"%d-%d"}`, position, i))
		}
	}
	eventually(r.T, func() error {
		got := strings.Fields(kcat(r.T, r.broker, "", "-C", "-t", r.topic, "-e", "-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10"))
		if !slices.Equal(got, want) {
			return fmt.Errorf("a consumer gets %d rows, %.300s, want %d", len(got), fmt.Sprint(got), len(want))
		}
		return nil
	})
}

func (r *onceRig) expectRefusal(exactlyOnce bool, folder, text string) {
	r.Helper()
	_, err := r.open(exactlyOnce, folder).Acquire(r.Context(), 0)
	expectFinal(r.T, err, text)
}

func TestExactlyOnce(t *testing.T) {
	broker := testserver.StartKafka(t, "transaction.abort.timed.out.transaction.cleanup.interval.ms=100",
		"listeners=SASL_PLAINTEXT", "sasl.enabled.mechanisms=PLAIN", "super.users=User:ANONYMOUS",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		`listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_writer="secret";`)
	for name, test := range map[string]func(*onceRig){
		"lost reply": (*onceRig).lostReply, "frozen owner": (*onceRig).frozenOwner, "time-out": (*onceRig).timeout,
		"spool": (*onceRig).spool, "large checkpoint": (*onceRig).largeCheckpoint, "switching": (*onceRig).switching,
		"interrupted moves": (*onceRig).interruptedMoves, "reset": (*onceRig).reset, "damage": (*onceRig).damage, "grants": (*onceRig).grants,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := broker.NewTopic(t, 1)
			table := &record.Table{TableName: record.TableName{DB: "shop", Name: "item"}, Columns: []record.Column{{Name: "id", Type: record.TypeText}}}
			values := settings.Defaults()
			values.MemoryBound = 64 << 20
			test(&onceRig{T: t, broker: broker, topic: topic, url: broker.URL(topic), table: table, live: settings.NewLive(values)})
		})
	}
}

func (r *onceRig) lostReply() {
	sink := r.acquire(on, r.TempDir())
	r.journal.around = func(commit func() error) error { return errors.Join(commit(), errors.New("the reply was lost")) }
	for range 2 {
		if r.advance(sink, 1, 3) == nil {
			r.Fatal("the sink went on after a commit with no reply")
		}
	}
	r.expectPosition(r.acquire(on, r.TempDir()), 1)
	r.expectRows(3, 1)
}

func (r *onceRig) frozenOwner() {
	old := r.acquire(on, r.TempDir())
	must(r, r.advance(old, 1, 3))
	var successor connector.Sink
	r.journal.around = func(commit func() error) error {
		successor = r.acquire(on, r.TempDir())
		return commit()
	}
	if err := r.advance(old, 2, 3); !fault.IsTransient(err) {
		r.Fatalf("the old owner's commit returned %v", err)
	}
	if _, err := r.open(on, r.TempDir()).Acquire(r.Context(), 1); !errors.Is(err, connector.ErrFenced) {
		r.Fatalf("the old owner came back with %v", err)
	}
	r.expectPosition(successor, 1)
	must(r, r.advance(successor, 2, 3))
	r.expectRows(3, 1, 2)
}

func (r *onceRig) timeout() {
	sink := r.open(on, r.TempDir())
	j := r.journal
	j.timeout = 3 * time.Second
	epoch, err := sink.Acquire(r.Context(), 0)
	must(r, err)
	j.around = func(commit func() error) error {
		eventually(r.T, func() error {
			described, err := r.broker.Admin.DescribeTransactions(r.Context(), j.topic.Name)
			if state := described[j.topic.Name].State; state != "CompleteAbort" {
				return errors.Join(err, errors.New("the transaction is "+state))
			}
			return nil
		})
		return commit()
	}
	if err := r.advance(sink, 1, 3); !fault.IsTransient(err) {
		r.Fatalf("a transaction that has timed out ended with %v", err)
	}
	sink = r.open(on, r.TempDir())
	_, err = sink.Acquire(r.Context(), epoch)
	must(r, err)
	r.expectPosition(sink, 0)
	must(r, r.advance(sink, 1, 3))
	r.expectRows(3, 1)
}

func (r *onceRig) spool() {
	values := settings.Defaults()
	values.MemoryBound = 256 << 10
	r.live.Set(values)
	must(r, r.advance(r.acquire(on, r.TempDir()), 1, 6000))
	r.expectRows(6000, 1)
}

func (r *onceRig) largeCheckpoint() {
	sink := r.acquire(on, r.TempDir())
	must(r, r.advance(sink, 1, 0))
	var states []*connector.TableState
	for i := range 1000 {
		states = append(states, &connector.TableState{Name: record.TableName{DB: "a/b", Name: fmt.Sprint(i)}, Cursor: strings.Repeat("x", 3000)})
	}
	huge := &connector.TableState{Name: states[0].Name, Cursor: strings.Repeat("y", 3<<20)}
	want, err := sink.Load(r.Context())
	must(r, err)
	for _, update := range []connector.Update{{Put: states}, {Put: []*connector.TableState{huge}}, {Put: states[:1], Remove: []record.TableName{states[1].Name}}} {
		must(r, sink.Save(r.Context(), update))
		want.Commit(update)
		if got, err := r.open(on, r.TempDir()).Load(r.Context()); err != nil || !reflect.DeepEqual(got, want) {
			r.Fatalf("another checkpoint was loaded, or %v", err)
		}
	}
}

func (r *onceRig) switching() {
	first, second := r.TempDir(), r.TempDir()
	before := r.acquire(off, first)
	must(r, r.advance(before, 1, 0))
	sink := r.acquire(on, first)
	r.expectPosition(sink, 1)
	if r.advance(before, 9, 0) == nil {
		r.Fatal("the run without the option could still save")
	}
	must(r, r.advance(sink, 2, 0))

	sink = r.acquire(off, second)
	r.expectPosition(sink, 2)
	must(r, r.advance(sink, 3, 0))
	for _, exactlyOnce := range []bool{on, off} {
		r.expectRefusal(exactlyOnce, first, "another state folder")
		r.expectRefusal(exactlyOnce, r.TempDir(), "another state folder")
	}
	r.expectPosition(r.acquire(on, second), 3)
	r.expectPosition(r.acquire(off, first), 3)
}

// interruptedMoves stops each move at each of its commits, before it and after it.
func (r *onceRig) interruptedMoves() {
	folder, position := r.TempDir(), uint64(1)
	must(r, r.advance(r.acquire(off, folder), position, 0))
	for step := range 4 {
		for _, exactlyOnce := range []bool{on, off} {
			sink, commits := r.open(exactlyOnce, folder), 0
			r.journal.around = func(commit func() error) error {
				if commits++; commits <= step/2 {
					return commit()
				}
				if step%2 == 1 {
					must(r, commit())
				}
				return errors.New("killed")
			}
			if _, err := sink.Acquire(r.Context(), 0); err == nil {
				r.Fatal("the move was not interrupted")
			}
			sink.Close()
			r.expectPosition(r.open(!exactlyOnce, folder), position)
			sink = r.acquire(exactlyOnce, folder)
			r.expectPosition(sink, position)
			position++
			must(r, r.advance(sink, position, 0))
		}
	}
}

func (r *onceRig) reset() {
	stale := r.TempDir()
	must(r, r.advance(r.acquire(off, stale), 1, 0))
	must(r, r.open(on, r.TempDir()).Forget(r.Context()))
	for _, exactlyOnce := range []bool{on, off} {
		folder := r.TempDir()
		for range 2 {
			must(r, r.advance(r.acquire(on, folder), 2, 0))
		}
		r.expectPosition(r.open(exactlyOnce, stale), 2)
		must(r, r.open(exactlyOnce, folder).Forget(r.Context()))
		r.expectPosition(r.acquire(exactlyOnce, folder), 0)
	}
	r.expectRefusal(off, stale, "another state folder")
}

func (r *onceRig) damage() {
	folder := r.TempDir()
	must(r, r.advance(r.acquire(on, folder), 1, 0))
	name := r.journal.topic.Name
	kcat(r.T, r.broker, "0/head:\n", "-P", "-t", name, "-K", ":", "-Z")
	r.expectRefusal(on, folder, "damaged")
	must(r, r.open(on, folder).Forget(r.Context()))
	must(r, r.advance(r.acquire(on, folder), 1, 0))

	_, err := r.broker.Admin.DeleteTopic(r.Context(), name)
	must(r, err)
	eventually(r.T, func() error {
		if _, err := r.open(on, folder).Load(r.Context()); !strings.Contains(fmt.Sprint(err), "checkpoint is lost") {
			return errors.Join(errors.New("the loss is not reported"), err)
		}
		return nil
	})
	r.expectRefusal(off, folder, "checkpoint is lost")
}

func (r *onceRig) grants() {
	r.url = "kafka://writer:secret@" + r.broker.Listener("SASL_PLAINTEXT") + "/" + r.topic
	allow := func(acl *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
		_, err := r.broker.Admin.CreateACLs(r.Context(), acl.Allow("User:writer").AllowHosts().ResourcePatternType(kadm.ACLPatternPrefixed).Operations(operations...))
		must(r, err)
	}
	folder := r.TempDir()
	expect := func(exactlyOnce bool, want ...string) {
		eventually(r.T, func() error {
			sink := r.open(exactlyOnce, folder)
			_, err := sink.Load(r.Context())
			problems := sink.Check(r.Context(), connector.Plan{})
			if err != nil {
				problems = append(problems, fault.From("", err))
			}
			if !slices.EqualFunc(problems, want, func(p *fault.Problem, text string) bool { return strings.Contains(p.Error(), text) }) {
				return fmt.Errorf("got %v, want %q", problems, want)
			}
			return nil
		})
	}
	allow(kadm.NewACLs().Topics(r.topic), kadm.OpWrite, kadm.OpDescribeConfigs)
	expect(off)
	must(r, r.advance(r.acquire(off, folder), 1, 0))
	expect(on, "Write on that transactional id", "Read and Write on the topic")
	allow(kadm.NewACLs().Topics("_millrace."), kadm.OpWrite, kadm.OpRead, kadm.OpCreate)
	allow(kadm.NewACLs().TransactionalIDs("_millrace."), kadm.OpWrite)
	expect(on)
	sink := r.acquire(on, folder)
	expect(on) // a check must not fence the running task
	must(r, r.advance(sink, 2, 3))
	r.expectRows(3, 2)
}

func TestTooFewBrokersForTransactions(t *testing.T) {
	t.Parallel()
	broker := testserver.StartKafka(t, "transaction.state.log.replication.factor=3")
	j := dial(t, broker.URL("any"), connector.QueueOptions{}).Journal("_millrace.test").(*journal)
	expectProblems(t, j.Check(t.Context()), "transactions need 3 brokers")
	// An account that may not read the brokers' settings learns it from the probe.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if err := j.probeTransactionalID(ctx); !strings.Contains(fmt.Sprint(err), "COORDINATOR_NOT_AVAILABLE") {
		t.Errorf("the probe returned %v", err)
	}
}
