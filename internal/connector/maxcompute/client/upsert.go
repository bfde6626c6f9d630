package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// hiddenColumns follow the table's own in each record of the upsert tunnel.
var hiddenColumns = []Column{
	{Name: "__version", Type: Type{Kind: BigInt}},
	{Name: "__app_version", Type: Type{Kind: BigInt}},
	{Name: "__operation", Type: Type{Kind: TinyInt}},
	{Name: "__key_cols", Type: Type{Kind: "ARRAY<BIGINT>"}},
	{Name: "__value_cols", Type: Type{Kind: "ARRAY<BIGINT>"}},
}

// IsHidden reports whether the upsert tunnel has a column of that name for its own use.
func IsHidden(name string) bool {
	return slices.ContainsFunc(hiddenColumns, func(c Column) bool { return c.Name == name })
}

// SetOperation makes a record of an Upsert's Columns a delete, or else an upsert of the whole row.
func SetOperation(values []Value, deletes bool) {
	hidden := values[len(values)-len(hiddenColumns):]
	hidden[2] = Value{Valid: true, Int: 'U'}
	if deletes {
		hidden[2].Int = 'D'
	}
	hidden[4] = Value{Valid: true} // an empty array, which is encoded like an empty string, stands for all columns
}

// Upsert is a session of the upsert tunnel, which writes to one partition of a Delta table. It is safe for concurrent use.
type Upsert struct {
	Place
	ID string
	// Columns are the table's, and then the hidden ones.
	Columns []Column
	Buckets int

	client *Client
	hasher hasher
	// hashed has the places in Columns that choose a record's bucket.
	hashed []int

	mu sync.Mutex
	// slots has each bucket's slot. It is nil when they must be reloaded.
	slots []slot
}

type upsertState struct {
	ID, Status, Hasher string
	HashKey            []string `json:"hash_key"`
	Schema             wireSchema
	slots              []slot
}

func parseUpsert(answer reply, err error) (state upsertState, _ error) {
	if err != nil {
		return state, err
	} else if err := json.Unmarshal(answer.body, &state); err != nil {
		return state, malformed("the upsert session", err)
	}
	state.Status = strings.ToLower(state.Status)
	byBucket := map[int64]slot{}
	for _, entry := range gjson.GetBytes(answer.body, "slots").Array() {
		for _, bucket := range entry.Get("buckets").Array() {
			byBucket[bucket.Int()] = slot{entry.Get("slot_id").String(), entry.Get("worker_addr").String()}
		}
	}
	for bucket := range int64(len(byBucket)) {
		found, listed := byBucket[bucket]
		if !listed {
			return state, malformed("the upsert session", fmt.Errorf("bucket %d has no slot", bucket))
		}
		state.slots = append(state.slots, found)
	}
	return state, nil
}

func (c *Client) upsertRequest(method string, place Place, query map[string]string) request {
	r := c.tunnelRequest(method, place, query)
	r.path += "/upserts"
	return r
}

func (c *Client) reloadUpsert(ctx context.Context, place Place, id string) (upsertState, error) {
	return parseUpsert(c.send(ctx, c.upsertRequest(http.MethodGet, place, map[string]string{"upsertid": id})))
}

// BeginUpsert opens a session, and creates its partition if need be.
func (c *Client) BeginUpsert(ctx context.Context, place Place, slots int) (*Upsert, error) {
	const longestLifeInHours = "24"
	r := c.upsertRequest(http.MethodPost, place, map[string]string{"slotnum": strconv.Itoa(max(slots, 1)), "lifecycle": longestLifeInHours})
	state, err := parseUpsert(c.call(ctx, r))
	if hasCode(err, "NoSuchPartition") { // unlike the other tunnels, this one has no option to create it
		if err := c.addPartition(ctx, place); err != nil {
			return nil, err
		}
		state, err = parseUpsert(c.call(ctx, r))
	}
	if err != nil {
		return nil, err
	}
	hasher, known := hashers[state.Hasher]
	if !known {
		return nil, malformed("the upsert session", fmt.Errorf("its hasher %.40q is unknown", state.Hasher))
	} else if state.ID == "" || len(state.slots) == 0 || len(state.HashKey) == 0 {
		return nil, malformed("the upsert session", errors.New("it has no id, no buckets or no key"))
	}
	u := &Upsert{
		Place: place, ID: state.ID, Columns: append(state.Schema.Columns.columns(), hiddenColumns...), Buckets: len(state.slots),
		client: c, hasher: hasher, slots: state.slots,
	}
	for _, name := range state.HashKey {
		at := slices.IndexFunc(u.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
		if at < 0 || !u.Columns[at].Type.Hashable() {
			return nil, malformed("the upsert session", fmt.Errorf("its key %.128q is no column that can be hashed", name))
		}
		u.hashed = append(u.hashed, at)
	}
	return u, nil
}

// Bucket returns the bucket of a record.
func (u *Upsert) Bucket(values []Value) int {
	var sum int32
	for _, at := range u.hashed {
		sum += u.hasher.hash(values[at], u.Columns[at].Type)
	}
	return int(sum^sum>>8) % u.Buckets // the signed shift clears the sign
}

func (u *Upsert) slotOf(ctx context.Context, bucket int) (slot, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.slots == nil {
		state, err := u.client.reloadUpsert(ctx, u.Place, u.ID)
		if err != nil {
			return slot{}, err
		} else if len(state.slots) != u.Buckets {
			return slot{}, &Error{Code: "TableModified", Message: "the number of buckets has changed"}
		}
		u.slots = state.slots
	}
	return u.slots[bucket], nil
}

// Write sends one whole, uncompressed record stream to a bucket. After a lost reply it sends the records again, and the first
// try may still arrive later. So a session must have each key only once.
func (u *Upsert) Write(ctx context.Context, bucket int, pack []byte, records int) error {
	c := u.client
	return c.retry(ctx, func(ctx context.Context) error {
		to, err := u.slotOf(ctx, bucket)
		if err != nil {
			return err
		}
		r := c.upsertRequest(http.MethodPut, u.Place, map[string]string{
			"upsertid": u.ID, "bucketid": strconv.Itoa(bucket), "slotid": to.id, "record_count": strconv.Itoa(records),
		})
		r.header[routeHeader], r.sized = to.server, true
		c.carryRecords(&r, func(w io.Writer) error { return c.Compression.write(w, pack) })
		_, err = c.send(ctx, r)
		if hasStatus(err, http.StatusBadGateway, http.StatusGatewayTimeout, http.StatusPermanentRedirect) {
			u.mu.Lock()
			defer u.mu.Unlock()
			u.slots = nil
		}
		return err
	})
}

// KeepAlive reloads the session at intervals, without which the service lets it expire. It returns when the context or the
// session ends.
func (u *Upsert) KeepAlive(ctx context.Context, every time.Duration) {
	for ticks := time.Tick(every); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		try, cancel := context.WithTimeout(ctx, longestSilence)
		state, err := u.client.reloadUpsert(try, u.Place, u.ID)
		cancel()
		if isStale(err) || err == nil && state.Status != "normal" {
			return
		}
	}
}

// CommitUpsert makes a session's changes visible, and waits until they are. It may be repeated, by any process. After ErrGone
// the changes may be in the table or not, but they can no longer arrive.
func (c *Client) CommitUpsert(ctx context.Context, place Place, id string) error {
	var accepted bool
	var refusal error
	err := c.retry(ctx, func(ctx context.Context) error {
		state, err := c.reloadUpsert(ctx, place, id)
		if err == nil && state.Status == "normal" && refusal != nil {
			return refusal
		}
		if err == nil && (state.Status == "normal" || state.Status == "committing") {
			if len(state.slots) == 0 {
				return brokenError{errors.New("the upsert session has no buckets")}
			}
			// The SDKs poll by repeating the commit, at the worker of the first bucket.
			r := c.upsertRequest(http.MethodPost, place, map[string]string{"upsertid": id})
			r.header[routeHeader] = state.slots[0].server
			state, err = parseUpsert(c.paced(ctx, r, c.pacer(place.Table).committing))
		}
		switch {
		case accepted && hasCode(err, "UpsertSessionNotFound"): // the service forgets a session once it is committed
			return nil
		case hasCode(err, "StatusConflict"): // the session may have ended since it was reloaded
			refusal = err
			return errPending
		case err != nil || state.Status == "committed":
			return err
		case state.Status == "normal" || state.Status == "committing":
			accepted = state.Status == "committing"
			return errPending
		case slices.Contains([]string{"expired", "critical", "aborted"}, state.Status):
			return fmt.Errorf("%w: its status is %s", ErrGone, state.Status)
		default:
			return brokenError{fmt.Errorf("the upsert session's status is %q", state.Status)}
		}
	})
	if isStale(err) {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	return err
}
