package cascade

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"millrace/internal/connector"
	"millrace/internal/engine/transform"
	"millrace/internal/record"
)

// The index outlasts the log and has whole tables, so it must not become a clear copy of what the transforms mask or drop. It
// keeps the least that each such column allows:
//
//	The column                            The index has
//	is only masked or dropped             a stand-in: the masked value, or nothing
//	is also in a cascading foreign key    that, and a keyed hash by which its parent finds it
//	is needed                             the value, encrypted if the task has a mask's secret
//
// A column is needed if a rule reads it, if a cascade passes its values on to other rows, or if the engine tells rows apart by
// it. There a stand-in would not match the real value in a logged change of the same row.

// hashSize is the number of bytes that are kept of a keyed hash.
const hashSize = 16

// Rules are the parts of a task that decide which values the index may hold.
type Rules struct {
	Transforms *transform.Set
	// KeepsBadRows is set if rows may be set aside. One that has no key is then found again by all of its values.
	KeepsBadRows bool
}

// guard says how one column is stored. The zero guard stores it as it is.
type guard struct {
	*transform.Concealment
	needed, linked bool
}

func (g guard) standsIn() bool { return g.Concealment != nil && !g.needed }

// secrecy has the guards of a table's columns, and their keys. It has no guards if nothing of the table is concealed.
type secrecy struct {
	guards  []guard
	hashKey []byte
	// cipher is nil if the task has no secret. A key in the state folder would protect nothing.
	cipher cipher.AEAD
}

// secrecyOf works out how to store a table, given the tables that may refer to it. The file must exist.
func (x *Index) secrecyOf(table *record.Table, others []*record.Table) (s secrecy, err error) {
	concealments, err := x.rules.Transforms.Concealments(table)
	if !slices.ContainsFunc(concealments, func(c *transform.Concealment) bool { return c != nil }) {
		return s, err
	}
	needed, linked := table.Key(), []int(nil)
	if x.rules.KeepsBadRows {
		needed = identityOf(table)
	}
	for _, other := range others {
		for _, key := range other.ForeignKeys {
			if key.Cascades() && key.Parent == table.TableName {
				needed = slices.Concat(needed, table.ColumnIndexes(key.ParentColumns))
			}
		}
	}
	for _, key := range table.ForeignKeys {
		if key.Cascades() {
			linked = append(linked, table.ColumnIndexes(key.Columns)...)
		}
	}
	s.guards = make([]guard, len(concealments))
	for i, c := range concealments {
		if c != nil {
			s.guards[i] = guard{Concealment: c, needed: c.Read || slices.Contains(needed, i), linked: slices.Contains(linked, i)}
		}
	}
	// The sink sees HMACs of values under the secret itself. Here the secret is the message, so no value can give these keys.
	secret := []byte(x.rules.Transforms.Secret())
	if err := x.use(func(f *file) { s.hashKey = mac([]byte("hash "+f.ID), secret) }); err != nil || len(secret) == 0 {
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
	return s.cipher != nil && column >= 0 && s.guards[column].needed
}

// form returns a text that is equal whenever a column's values are stored alike.
func (s *secrecy) form(column int) string {
	if !s.conceals(column) {
		return ""
	}
	g := s.guards[column]
	text := fmt.Appendf(nil, "%t %t", g.needed, g.linked)
	if !g.needed {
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
		if s, err := x.secrecyOf(table, tables); err != nil || len(l.Slots) != len(table.Columns) || !s.fits(l) {
			return err == nil, err
		}
	}
	return false, nil
}
