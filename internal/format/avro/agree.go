package avro

import (
	"bytes"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
)

// weighKey decides whether eight bytes that fit the schema of the topic's keys are a frame. key is their reading as Avro and long
// the other, and value is the message's, all in JSON.
func weighKey(key, long, value []byte, framedValue bool) (framed, settled bool) {
	// Every such message of an ordinary Avro topic has a framed value, or none.
	likeAvro := framedValue || len(value) == 0
	if likeAvro && !bytes.Contains(value, long) || RowHasKey(value, key) {
		return true, true
	}
	if !RowHasKey(value, long) {
		return true, likeAvro
	}
	// The Long may be in an Avro row by chance, unless it is in the key's own field.
	for name := range payloadOf(key).Members() {
		if rowHas(value, name, string(long)) {
			return false, true
		}
	}
	return false, !framedValue
}

// RowHasKey reports whether a message's row has each field of its key with the same value, or has a bare key in any field. Both
// are in JSON.
func RowHasKey(value, key []byte) bool {
	fields := payloadOf(key)
	if !fields.IsObject() {
		return !fields.IsNull() && rowHas(value, "", fields.Text())
	}
	for name, field := range fields.Members() {
		if !rowHas(value, name, field.Text()) {
			return false
		}
	}
	return fields.Len() > 0
}

// rowHas reports whether a row, or an image in an envelope, has the text in the named field. An empty name stands for any.
func rowHas(value []byte, name, text string) bool {
	body := payloadOf(value)
	for _, row := range []jsonscan.Value{body, body.Get("after"), body.Get("before")} {
		for member, field := range row.Members() {
			if (name == "" || strings.EqualFold(member, name)) && field.Text() == text {
				return true
			}
		}
	}
	return false
}

// payloadOf returns a key or a value without its schema. What is not JSON gives no value.
func payloadOf(text []byte) jsonscan.Value {
	raw := strings.TrimSpace(format.TextOf(text))
	if jsonscan.Check(raw, format.MaxNesting) != nil {
		return jsonscan.Value{}
	}
	whole := jsonscan.Of(raw)
	if payload := whole.Get("payload"); payload.Exists() && whole.Get("schema").Exists() {
		return payload
	}
	return whole
}
