package message

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"millrace/internal/record"
)

// Version is the version of the headers' format. It is the first field of HeaderRun.
const Version = "1"

// The headers.
const (
	// HeaderRun reads "VERSION/BORN/EPOCH/TRUNCATES/TASK", and is on every message.
	HeaderRun = "millrace-run"
	// HeaderPosition reads "TXN/ROW/SERVER": the change's place in the source's log. Imported rows have none.
	HeaderPosition = "millrace-position"
	// HeaderFollows is the position of the previous message that the run sent for the table. It is set for tables with no key
	// or with cascades.
	HeaderFollows = "millrace-follows"
	// HeaderTable is the table's schema as JSON. It is on the first message with that schema in each partition, and is
	// repeated periodically.
	HeaderTable = "millrace-table"
	// HeaderShard names the source table of a row whose table is merged from several.
	HeaderShard = "millrace-shard"
	// HeaderTruncate names, as JSON, a table whose earlier messages are void. Every partition gets one.
	HeaderTruncate = "millrace-truncate"
	// HeaderDrop accompanies HeaderTruncate when the table's schema is void too.
	HeaderDrop = "millrace-drop"
	// HeaderNoCascade is on an update or a delete that a reader must not cascade from. Either nothing cascaded at the source, or
	// what did has messages of its own.
	HeaderNoCascade = "millrace-no-cascade"
	// HeaderExact holds the values that the format would alter; package format reads it.
	HeaderExact = "millrace-exact"
)

// Run says when a task sent a message, relative to its truncates and restarts.
type Run struct {
	Task string `json:"task"`
	// Born is when the task first ran. Epoch counts its starts, and Truncates counts the truncates that it has sent.
	Born      int64 `json:"born"`
	Epoch     int64 `json:"epoch"`
	Truncates int64 `json:"truncates"`
}

// Header returns the run's header.
func (r Run) Header() Header {
	return Header{HeaderRun, fmt.Appendf(nil, "%s/%d/%d/%d/%s", Version, r.Born, r.Epoch, r.Truncates, r.Task)}
}

func (r Run) compare(other Run) int {
	return cmp.Or(cmp.Compare(r.Born, other.Born), cmp.Compare(r.Epoch, other.Epoch), cmp.Compare(r.Truncates, other.Truncates))
}

// fieldsBeforeTask counts the version and the numbers of HeaderRun.
const fieldsBeforeTask = 4

func parseRun(text []byte) (run Run, err error) {
	parts := strings.SplitN(string(text), "/", fieldsBeforeTask+1)
	if parts[0] != Version {
		return run, fmt.Errorf("the header %s has version %.20q, and this millrace reads version %s", HeaderRun, parts[0], Version)
	}
	if len(parts) <= fieldsBeforeTask {
		return run, malformed(HeaderRun)
	}
	run.Task = parts[fieldsBeforeTask]
	for i, number := range []*int64{&run.Born, &run.Epoch, &run.Truncates} {
		*number, err = strconv.ParseInt(parts[i+1], 10, 64)
		if err != nil {
			return run, malformed(HeaderRun)
		}
	}
	return run, nil
}

// AppendPosition appends the value of HeaderPosition or HeaderFollows.
func AppendPosition(text []byte, server string, at record.Offset) []byte {
	text = append(strconv.AppendUint(text, at.Txn, 10), '/')
	return append(append(strconv.AppendUint(text, at.Row, 10), '/'), server...)
}

func parsePosition(text []byte) (server string, at record.Offset, err error) {
	txn, rest, _ := bytes.Cut(text, []byte("/"))
	row, rest, whole := bytes.Cut(rest, []byte("/"))
	var txnErr, rowErr error
	at.Txn, txnErr = strconv.ParseUint(string(txn), 10, 64)
	at.Row, rowErr = strconv.ParseUint(string(row), 10, 64)
	if !whole || errors.Join(txnErr, rowErr) != nil {
		return "", at, malformed(HeaderPosition)
	}
	return string(rest), at, nil
}

func malformed(header string) error { return fmt.Errorf("the header %s is malformed", header) }

// description is the value of HeaderTable.
type description struct {
	record.Table
	// Sole is set if the table is not merged from several, so that a column which it no longer has was dropped. The headers of
	// older releases do not say.
	Sole bool `json:"sole,omitempty"`
}

// TableHeader returns the header that describes a table. It leaves out what only the source's server could use.
func TableHeader(table *record.Table) Header {
	bare := *table
	bare.Definition, bare.ForeignKeys = "", nil
	text, _ := json.Marshal(&description{bare, !table.Merged}) // a table holds only strings, numbers and lists of them
	return Header{HeaderTable, text}
}

// TruncateHeader returns the header that voids a table's earlier messages.
func TruncateHeader(name record.TableName) Header {
	text, _ := json.Marshal(name) // two strings
	return Header{HeaderTruncate, text}
}

// Truncated returns the table that the message truncates, if it has HeaderTruncate.
func (m *Message) Truncated() (_ record.TableName, found bool, err error) {
	text := m.Header(HeaderTruncate)
	if text == nil {
		return record.TableName{}, false, nil
	}
	var name record.TableName // it escapes to the heap, so it is declared only when needed
	if json.Unmarshal(text, &name) != nil {
		return name, false, malformed(HeaderTruncate)
	}
	return name, true, nil
}

// Described returns the table of the message's HeaderTable, or nil. Nothing in it has been checked.
func (m *Message) Described() (*record.Table, error) {
	text := m.Header(HeaderTable)
	if text == nil {
		return nil, nil
	}
	d := new(description)
	if json.Unmarshal(text, d) != nil {
		return nil, malformed(HeaderTable)
	}
	d.Merged = !d.Sole
	return &d.Table, nil
}
