package message

import "millrace/internal/record"

// Run returns the run that sent the message. It has no Task if the message has no readable HeaderRun.
func (m *Message) Run() Run {
	run, err := parseRun(m.Header(HeaderRun))
	if err != nil {
		return Run{}
	}
	return run
}

// Position returns the place of the message's change in its source's log, if the message has a readable HeaderPosition.
func (m *Message) Position() (server string, at record.Offset, found bool) {
	server, at, err := parsePosition(m.Header(HeaderPosition))
	return server, at, err == nil
}
