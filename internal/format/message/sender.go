package message

import (
	"bytes"

	"millrace/internal/record"
)

// Run returns the run that sent the message. It has no Task if the message has no readable HeaderRun.
func (m *Message) Run() Run {
	run, err := parseRun(m.Header(HeaderRun))
	if err != nil {
		return Run{}
	}
	return run
}

// AppendWriter appends the name of the task that sent the message, then a slash and its HeaderShard if it has one. It appends
// nothing for another producer's message.
func (m *Message) AppendWriter(dst []byte) []byte {
	task := m.Header(HeaderRun)
	if task == nil {
		return dst
	}
	for range fieldsBeforeTask {
		_, task, _ = bytes.Cut(task, []byte("/"))
	}
	dst = append(dst, task...)
	if shard := m.Header(HeaderShard); shard != nil {
		dst = append(append(dst, '/'), shard...)
	}
	return dst
}

// Position returns the place of the message's change in its source's log, if the message has a readable HeaderPosition.
func (m *Message) Position() (server string, at record.Offset, found bool) {
	server, at, err := parsePosition(m.Header(HeaderPosition))
	return server, at, err == nil
}
