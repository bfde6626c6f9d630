package cascade

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/record"
)

// hashSize is the number of bytes that are kept of a keyed hash.
const hashSize = 16

// paddedSize is the unit to which a value is padded before it is encrypted, since its length could tell "yes" from "no".
const paddedSize = 32

// secrecy has the guards of a table's columns, and their keys. It has no guards if nothing of the table is concealed.
type secrecy struct {
	guards  []guard
	hashKey []byte
	// cipher is nil if no guard takes the secret. The hashKey then hashes only what the sink gets too.
	cipher cipher.AEAD
}

// secrecyOf works out how to store a table, given the tables that may refer to it. The file must exist.
func (x *Index) secrecyOf(table *record.Table, others []*record.Table) (s secrecy, err error) {
	if s.guards, err = x.rules.guardsOf(table, others); s.guards == nil {
		return s, err
	}
	if problem := x.rules.checkGuards(table, s.guards); problem != nil {
		return secrecy{}, problem
	}
	// A table that takes no secret stays valid when the task gets one for another table.
	var secret []byte
	if slices.ContainsFunc(s.guards, guard.takesSecret) {
		secret = []byte(x.rules.secret())
	}
	// The sink sees HMACs of values under a mask's secret. Here the secret is the message, so no value can give these keys.
	if err := x.use(func(f *file) { s.hashKey = mac([]byte("hash "+f.ID), secret) }); err != nil || secret == nil {
		return s, err
	}
	block, err := aes.NewCipher(mac(append([]byte("cipher "), s.hashKey...), secret))
	if err == nil {
		s.cipher, err = cipher.NewGCMWithRandomNonce(block)
	}
	return s, err
}

func mac(key, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return h.Sum(nil)
}

func (s *secrecy) hash(data []byte) []byte { return mac(s.hashKey, data)[:hashSize] }

func (s *secrecy) conceals(column int) bool {
	return s.guards != nil && s.guards[column].Concealment != nil
}

func (s *secrecy) encrypts(column int) bool {
	return column >= 0 && s.conceals(column) && s.guards[column].needed()
}

// appendStored appends a column's value, encrypted if the column is concealed and needed.
func (s *secrecy) appendStored(data []byte, column int, value record.Value) []byte {
	if s.encrypts(column) {
		plain := appendValue(make([]byte, 0, paddedSize), value)
		plain = append(plain, make([]byte, (paddedSize-len(plain)%paddedSize)%paddedSize)...)
		value = record.Borrow(s.cipher.Seal(nil, nil, plain, nil))
	}
	return appendValue(data, value)
}

// readStored reads what appendStored has appended. It returns an absent value if it cannot decrypt one, so that the table is
// imported again.
func (s *secrecy) readStored(r *reader, column int) record.Value {
	value := r.value()
	if !s.encrypts(column) {
		return value
	}
	plain, err := s.cipher.Open(nil, nil, []byte(value.Text()), nil)
	if err != nil {
		return record.Value{}
	}
	return (*reader)(&plain).value()
}

// fill encodes the value that a table's rows get in a new column.
func (s *secrecy) fill(column int, value record.Value) []byte {
	if s.conceals(column) && s.guards[column].standsIn() {
		value = s.guards[column].StandIn(value)
	}
	return s.appendStored(nil, column, value)
}

// form returns a text that is equal whenever a column's values are stored alike.
func (s *secrecy) form(column int) string {
	if !s.conceals(column) {
		return ""
	}
	g := s.guards[column]
	text := fmt.Appendf(nil, "%t %t", g.needed(), g.linked())
	if !g.needed() {
		text = append(text, g.Signature...)
	}
	return fmt.Sprintf("%x", s.hash(text))
}

// fits reports whether the layout's rows were stored as they would be now.
func (s *secrecy) fits(l *layout) bool {
	for column, slot := range l.Slots {
		if l.Forms[slot] != s.form(column) {
			return false
		}
	}
	return true
}

// isOutdated reports whether the file has rows of the checkpoint's tables that were stored under other rules.
func (x *Index) isOutdated(checkpoint *connector.Checkpoint) (bool, error) {
	tables := checkpoint.Schemas()
	for _, table := range tables {
		l, err := x.layoutOf(table.TableName)
		if err != nil {
			return false, err
		} else if l == nil {
			continue
		}
		// Preflight has passed over a table that is leaving the task, and so it may lack a secret here.
		if x.rules.lacksSecret(table, tables) {
			return true, nil
		}
		if s, err := x.secrecyOf(table, tables); err != nil || len(l.Slots) != len(table.Columns) || !s.fits(l) {
			return err == nil, err
		}
	}
	return false, nil
}
