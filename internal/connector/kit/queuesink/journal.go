package queuesink

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/record"
)

// Transactor is a Transport whose queue has transactions, and so can deliver exactly once.
type Transactor interface {
	// Journal returns the journal with the name. It sends no request.
	Journal(name string) Journal
}

// Journal is a compacted topic that holds one task's checkpoint, and the producer whose transactions write to it.
// Only Check may be called concurrently with another method.
type Journal interface {
	// Read returns the last committed value of each key. A missing topic has none.
	Read(ctx context.Context) (Records, error)
	// Fence creates the topic if it is missing. Once it returns, each transaction of an earlier owner has ended, and no further
	// one can commit.
	Fence(ctx context.Context) error
	// Send adds messages to the transaction, which it begins if none is open. Otherwise it is like Transport.Send.
	Send(ctx context.Context, envelopes []Envelope) error
	// Commit adds the last messages and the changed records to the transaction, and commits it. After an error from Send or
	// Commit the outcome is unknown, and both keep failing.
	Commit(ctx context.Context, envelopes []Envelope, changed Records) error
	// Timeout is how long a transaction may stay open.
	Timeout() time.Duration
	// Check reports all that would keep the task from using transactions. It fences nobody.
	Check(ctx context.Context) []*fault.Problem
	// Close aborts the open transaction, if it can.
	Close()
}

// ErrJournalHidden is wrapped by the error of a Read for an account that may not even know whether the topic exists.
var ErrJournalHidden = errors.New("the account may not see the topic")

// Records are values by key. In a change, nil deletes the key.
type Records map[string][]byte

// A journal has the record "seal", and these values, each cut into records named "PART/NAME":
//
//	head               the checkpoint's Head, as JSON
//	metadata           its SinkMetadata, which is large and seldom changes
//	table "DB" "NAME"  a TableState, as JSON
const (
	journalVersion = 1
	sealKey        = "seal"
	headName       = "head"
	metadataName   = "metadata"
	tablePrefix    = "table "
	// partBytes is well below the size of message that a stock broker takes.
	partBytes = 256 << 10
)

// seal is written by every transaction that changes a journal.
type seal struct {
	Version int   `json:"version"`
	Epoch   int64 `json:"epoch"`
	// Previous is the epoch that the owner had before its restart.
	Previous int64 `json:"previous,omitempty"`
	// Status is empty if the journal has never been written.
	Status journalStatus `json:"status"`
	// Sum is the sum of the other records' checksums. It shows whether the topic has lost any.
	Sum uint32 `json:"sum"`
}

type journalStatus string

const (
	// active says that the journal decides where the task resumes, even if it has no checkpoint.
	active journalStatus = "active"
	// movedOut says that the checkpoint has moved to the task's own store, and vacated that the task has none left here.
	movedOut journalStatus = "moved"
	vacated  journalStatus = "vacated"
)

// contents is what a journal holds.
type contents struct {
	seal
	// records lacks the seal.
	records Records
}

func checksum(key string, value []byte) uint32 {
	if value == nil {
		return 0
	}
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value)
}

// parseContents returns whatever it could make of the records, even with an error.
func parseContents(records Records) (contents, error) {
	c := contents{records: Records{}}
	if len(records) == 0 {
		return c, nil
	}
	var sum uint32
	for key, value := range records {
		if key != sealKey {
			c.records[key], sum = value, sum+checksum(key, value)
		}
	}
	err := json.Unmarshal(records[sealKey], &c.seal)
	sealed := c.Sum
	c.Sum = sum
	switch {
	case err != nil || !slices.Contains([]journalStatus{active, movedOut, vacated}, c.Status):
		return c, errors.New("its seal is missing or unreadable")
	case sealed != sum:
		return c, errors.New("some of its records are missing or altered")
	default:
		return c, nil
	}
}

func partKey(part int, name string) string { return strconv.Itoa(part) + "/" + name }

func tableName(name record.TableName) string {
	return fmt.Sprintf("%s%+q %+q", tablePrefix, name.DB, name.Name)
}

// value returns nil for a name that has no value.
func (c *contents) value(name string) (value []byte) {
	for part := 0; c.records[partKey(part, name)] != nil; part++ {
		value = append(value, c.records[partKey(part, name)]...)
	}
	return value
}

// set adds to a change the records that give the name a value, or that delete it for nil.
func (c *contents) set(change Records, name string, value []byte) {
	for part := 0; ; part++ {
		key, size := partKey(part, name), min(len(value), partBytes)
		switch {
		case size == 0 && c.records[key] == nil:
			return
		case size == 0:
			change[key] = nil
		case slices.Equal(c.records[key], value[:size]):
			delete(change, key)
		default:
			change[key] = value[:size]
		}
		value = value[size:]
	}
}

// changeFor returns the records that an update changes.
func (c *contents) changeFor(update connector.Update) (Records, error) {
	change := Records{}
	for _, name := range update.Remove {
		c.set(change, tableName(name), nil)
	}
	for _, state := range update.Put {
		text, err := json.Marshal(state)
		if err != nil {
			return nil, err
		}
		c.set(change, tableName(state.Name), text)
	}
	if update.Head == nil {
		return change, nil
	}
	head := *update.Head
	c.set(change, metadataName, head.SinkMetadata)
	head.SinkMetadata = nil
	text, err := json.Marshal(head)
	c.set(change, headName, text)
	return change, err
}

// clearing returns the change that deletes every record.
func (c *contents) clearing() Records {
	change := Records{}
	for key := range c.records {
		change[key] = nil
	}
	return change
}

// apply makes a change, and returns it with the new seal added.
func (c *contents) apply(change Records) (Records, error) {
	for key, value := range change {
		c.Sum += checksum(key, value) - checksum(key, c.records[key])
		c.records[key] = value
		if value == nil {
			delete(c.records, key)
		}
	}
	c.Version = journalVersion
	text, err := json.Marshal(c.seal)
	sealed := Records{sealKey: text}
	maps.Copy(sealed, change)
	return sealed, err
}

// checkpoint returns nil if the journal has none.
func (c *contents) checkpoint() (*connector.Checkpoint, error) {
	head := c.value(headName)
	if head == nil {
		return nil, nil
	}
	checkpoint := &connector.Checkpoint{Tables: map[record.TableName]*connector.TableState{}}
	if err := json.Unmarshal(head, &checkpoint.Head); err != nil {
		return nil, err
	}
	checkpoint.SinkMetadata = c.value(metadataName)
	for key := range c.records {
		if name, first := strings.CutPrefix(key, "0/"); first && strings.HasPrefix(name, tablePrefix) {
			state := new(connector.TableState)
			if err := json.Unmarshal(c.value(name), state); err != nil {
				return nil, err
			}
			checkpoint.Tables[state.Name] = state
		}
	}
	return checkpoint, nil
}

// startsOver reports whether an update only ends the import of tables that a restart would truncate and import again.
func (c *contents) startsOver(update connector.Update) bool {
	return update.Head == nil && len(update.Put) > 0 && !slices.ContainsFunc(update.Put, func(state *connector.TableState) bool {
		var stored connector.TableState
		return json.Unmarshal(c.value(tableName(state.Name)), &stored) != nil || stored.Stage != connector.Pending
	})
}
