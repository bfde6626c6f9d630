// Package message defines a queue's messages, and the headers with which one millrace task tells another what the message
// formats cannot express. Other consumers may ignore these headers.
package message

import "time"

// Message is one message of a queue. A nil Key is no key, and a nil Value a tombstone.
type Message struct {
	Key     []byte    `json:"key"`
	Value   []byte    `json:"value"`
	Headers []Header  `json:"headers,omitempty"`
	Time    time.Time `json:"time,omitzero"` // set on a message that was read
	// Unframed is set if a reader has turned the key or the value from a schema registry's framing into JSON.
	Unframed bool `json:"-"`
	// MayBeLong is set if that key had eight bytes, which a Java Long may have too, and no setting has said which it is.
	MayBeLong bool `json:"-"`
}

// Header is a named value beside a message's body.
type Header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// Header returns the value of the last header with the key, or nil.
func (m *Message) Header(key string) []byte {
	for i := len(m.Headers) - 1; i >= 0; i-- {
		if m.Headers[i].Key == key {
			return m.Headers[i].Value
		}
	}
	return nil
}

// Size counts the message's bytes.
func (m *Message) Size() int {
	size := len(m.Key) + len(m.Value)
	for _, header := range m.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}
