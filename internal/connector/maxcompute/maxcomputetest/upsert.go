package maxcomputetest

import (
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strconv"
)

const upsertRoute = "odps-tunnel-routed-server"

var hiddenColumns = []column{
	{name: "__version", kind: "bigint"}, {name: "__app_version", kind: "bigint"}, {name: "__operation", kind: "tinyint", notNull: true},
	{name: "__key_cols", kind: "array<bigint>"}, {name: "__value_cols", kind: "array<bigint>", notNull: true},
}

// upsert is a session of the upsert tunnel. Its commit takes effect only at the next call about it.
type upsert struct {
	session
	status string
	slots  int
	// moves counts how often its slots have moved to other workers.
	moves   int
	changes []stored
}

func (u *upsert) worker(bucket int) string {
	return fmt.Sprintf("worker%d:%d", bucket%u.slots, 1+u.moves)
}

func (u *upsert) describe() []byte {
	slots := []object{}
	for slot := range u.slots {
		var buckets []int
		for bucket := slot; bucket < u.table.buckets; bucket += u.slots {
			buckets = append(buckets, bucket)
		}
		slots = append(slots, object{"slot_id": slot, "worker_addr": u.worker(slot), "buckets": buckets})
	}
	return asJSON(object{
		"id": u.id, "status": u.status, "schema": u.schema(), "slots": slots, "hash_key": u.table.primaryKey,
		"hasher": map[bool]string{false: "default", true: "legacy"}[u.table.legacyHasher], "enable_partial_update": false,
	})
}

func (s *Server) beginUpsert(c *call, t *table) ([]byte, *Fault) {
	slots, err := strconv.Atoi(c.query.Get("slotnum"))
	if err != nil || slots < 1 {
		return nil, invalid("the number of slots is missing")
	}
	begun, fault := s.begin(c, t, false)
	if fault != nil {
		return nil, fault
	}
	s.upserts[begun.id] = &upsert{session: begun, status: "normal", slots: min(slots, t.buckets)}
	return s.upserts[begun.id].describe(), nil
}

func (s *Server) findUpsert(c *call) (*upsert, *Fault) {
	u := s.upserts[c.query.Get("upsertid")]
	if u == nil || u.spec != c.query.Get("partition") {
		return nil, refuse(http.StatusNotFound, "UpsertSessionNotFound", "there is no such session")
	}
	u.finishCommit()
	return u, nil
}

// reach checks that a call has come to the worker of a bucket.
func (u *upsert) reach(c *call, t *table, bucket int) *Fault {
	switch c.Header.Get(upsertRoute) {
	case "":
		return invalid("the call names no worker")
	case u.worker(bucket):
		return u.resume(c, t)
	default:
		c.reply.Set(upsertRoute, u.worker(bucket))
		return refuse(http.StatusPermanentRedirect, "SlotReassignment", "bucket %d is at another worker", bucket)
	}
}

func (s *Server) reloadUpsert(c *call, _ *table) ([]byte, *Fault) {
	u, fault := s.findUpsert(c)
	if fault != nil {
		return nil, fault
	}
	return u.describe(), nil
}

func (s *Server) putUpserts(c *call, t *table) ([]byte, *Fault) {
	u, fault := s.findUpsert(c)
	if fault != nil {
		return nil, fault
	}
	bucket, err := strconv.Atoi(c.query.Get("bucketid"))
	switch {
	case u.status != "normal":
		return nil, refuse(http.StatusConflict, "StatusConflict", "the session is %s", u.status)
	case err != nil || bucket < 0 || bucket >= t.buckets || c.query.Get("slotid") != strconv.Itoa(bucket%u.slots):
		return nil, invalid("the slot does not have that bucket")
	case c.ContentLength < 0:
		return nil, invalid("the length is not stated")
	}
	if fault := u.reach(c, t, bucket); fault != nil {
		return nil, fault
	}
	records, fault := s.decodeRecords(c, slices.Concat(u.columns, hiddenColumns))
	if fault != nil {
		return nil, fault
	} else if c.query.Get("record_count") != strconv.Itoa(len(records)) {
		return nil, invalid("the record count is wrong")
	}
	for _, record := range records {
		hidden := record.values[len(u.columns):]
		if right, hashable := t.bucketOf(record.values); !hashable || right != bucket {
			return nil, invalid("a record of bucket %d has come to bucket %d: %.200v", right, bucket, record.values)
		} else if hidden[0] != nil || hidden[1] != nil || hidden[3] != nil || hidden[2] != int64('U') && hidden[2] != int64('D') {
			return nil, invalid("the hidden columns are %v", hidden)
		}
	}
	u.changes = append(u.changes, records...)
	return nil, nil
}

func (s *Server) commitUpsert(c *call, t *table) ([]byte, *Fault) {
	u, fault := s.findUpsert(c)
	if fault != nil {
		return nil, fault
	} else if fault := u.reach(c, t, 0); fault != nil {
		return nil, fault
	}
	if u.status == "normal" {
		u.status = "committing"
	}
	reply := u.describe()
	if s.forgetful {
		u.finishCommit()
		delete(s.upserts, u.id)
	}
	return reply, nil
}

func (u *upsert) finishCommit() {
	if u.status != "committing" {
		return
	}
	u.status = "committed"
	all := slices.Concat(u.partition.records, u.changes)
	last := map[string]int{}
	for i, record := range all {
		last[u.table.keyOf(record)] = i
	}
	var kept []stored
	for i, record := range all {
		switch {
		case last[u.table.keyOf(record)] != i:
		case i < len(u.partition.records):
			kept = append(kept, record)
		case record.values[len(u.columns)+2] == int64('U'):
			kept = append(kept, stored{values: record.values[:len(u.columns)]})
		}
	}
	u.partition.records = kept
}

func (t *table) keyOf(record stored) string {
	var key []any
	for _, name := range t.primaryKey {
		i := index(t.columns, name)
		value := record.values[i]
		if t.columns[i].kind == "decimal" {
			number, _ := new(big.Rat).SetString(value.(string))
			value = number.String()
		}
		key = append(key, value)
	}
	return fmt.Sprintf("%#v", key)
}

// EndUpserts does what the service does to upsert sessions that nobody keeps alive: it finishes the commits that have begun,
// and forgets every session.
func (s *Server) EndUpserts() {
	defer s.lock()()
	for _, u := range s.upserts {
		u.finishCommit()
	}
	clear(s.upserts)
}

// ForgetCommittedUpserts makes each later upsert session vanish at its commit, which both SDKs allow for.
func (s *Server) ForgetCommittedUpserts() {
	defer s.lock()()
	s.forgetful = true
}

// MoveUpserts moves the slots of every upsert session to other workers.
func (s *Server) MoveUpserts() {
	defer s.lock()()
	for _, u := range s.upserts {
		u.moves++
	}
}

// UseLegacyHasher makes an empty Delta table hash its keys with the service's older functions.
func (s *Server) UseLegacyHasher(name string) {
	defer s.lock()()
	s.tables[name].legacyHasher = true
}
