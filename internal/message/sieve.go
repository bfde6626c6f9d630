package message

import (
	"bytes"
	"encoding/json"
	"slices"

	"millrace/internal/record"
)

// Sieve takes out what delivery at least once, over partitions with no order between them, would get wrong.
//
// A task that restarts sends its last changes again. A keyed table converges all the same, but a table with
// no key would double rows, so there a position that has been seen is dropped. So is a message whose
// predecessor is missing: that send failed, and both will come again.
//
// A truncate reaches every partition, at different moments. The first copy acts, and the messages from
// before it that other partitions still hold are dropped.
//
// Messages of other producers have none of the headers, and all pass. The zero Sieve is ready.
type Sieve struct {
	truncates map[truncateKey]Run
	seen      map[seenKey]record.Offset

	lastHeader []byte
	lastRun    Run
}

type truncateKey struct {
	Task  string           `json:"task"`
	Table record.TableName `json:"table"`
}

type seenKey struct {
	truncateKey
	Born      int64  `json:"born"`
	Server    string `json:"server"`
	Partition string `json:"partition"`
}

func (s *Sieve) run(m *Message) (run Run, stamped bool, err error) {
	header := m.Header(HeaderRun)
	if header != nil && (s.lastHeader == nil || !bytes.Equal(header, s.lastHeader)) {
		if run, err = parseRun(header); err != nil {
			return run, false, err
		}
		s.lastHeader, s.lastRun = slices.Clone(header), run
	}
	return s.lastRun, header != nil, nil
}

// Truncate reports whether a message that truncates the table is the first of its copies, and notes it.
func (s *Sieve) Truncate(m *Message, table record.TableName) (bool, error) {
	run, stamped, err := s.run(m)
	if !stamped {
		return err == nil, err
	}
	key := truncateKey{run.Task, table}
	if last, known := s.truncates[key]; known && run.compare(last) <= 0 {
		return false, nil
	}
	if s.truncates == nil {
		s.truncates = map[truncateKey]Run{}
	}
	s.truncates[key] = run
	return true, nil
}

// Pass reports whether a message with a change of the table must be applied, and notes it.
// Call it once for a message, in the order of its partition.
func (s *Sieve) Pass(m *Message, partition string, table record.TableName) (bool, error) {
	run, stamped, err := s.run(m)
	if !stamped {
		return err == nil, err
	}
	if last, known := s.truncates[truncateKey{run.Task, table}]; known && run.compare(last) < 0 {
		return false, nil
	}
	follows := m.Header(HeaderFollows)
	if follows == nil {
		return true, nil
	}
	server, at, err := parsePosition(m.Header(HeaderPosition))
	if err != nil {
		return false, err
	}
	_, previous, err := parsePosition(follows)
	if err != nil {
		return false, malformed(HeaderFollows)
	}
	key := seenKey{truncateKey{run.Task, table}, run.Born, server, partition}
	if last, known := s.seen[key]; known && (!last.Before(at) || last.Before(previous)) {
		return false, nil
	}
	if s.seen == nil {
		s.seen = map[seenKey]record.Offset{}
	}
	s.seen[key] = at
	return true, nil
}

type entry[K, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}

type storedSieve struct {
	Truncates []entry[truncateKey, Run]       `json:"truncates,omitempty"`
	Seen      []entry[seenKey, record.Offset] `json:"seen,omitempty"`
}

func list[K comparable, V any](byKey map[K]V) (entries []entry[K, V]) {
	for key, value := range byKey {
		entries = append(entries, entry[K, V]{key, value})
	}
	return entries
}

func index[K comparable, V any](entries []entry[K, V]) map[K]V {
	byKey := make(map[K]V, len(entries))
	for _, e := range entries {
		byKey[e.Key] = e.Value
	}
	return byKey
}

// MarshalJSON returns what the sieve has noted, which belongs in the checkpoint beside the offsets.
func (s *Sieve) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSieve{list(s.truncates), list(s.seen)})
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Sieve) UnmarshalJSON(text []byte) error {
	var stored storedSieve
	err := json.Unmarshal(text, &stored)
	*s = Sieve{truncates: index(stored.Truncates), seen: index(stored.Seen)}
	return err
}
