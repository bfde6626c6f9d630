package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"millrace/internal/format"
	"millrace/internal/record"
)

// Method is a way to mask.
type Method string

// The masking methods. NULL stays NULL under all of them.
const (
	Hash     Method = "hash"
	Partial  Method = "partial"
	Constant Method = "constant"
	Null     Method = "null"
)

// Mask hides a column's values.
type Mask struct {
	Column string
	Method Method
	// Secret is the key for the method Hash.
	Secret Secret
	// KeepFirst and KeepLast count the characters that a Partial mask leaves.
	KeepFirst, KeepLast int
	// Value is the replacement text, if the mask's kind is Constant.
	Value string
}

// Secret is a string that fmt and encoders never print.
type Secret string

// Format implements fmt.Formatter.
func (Secret) Format(out fmt.State, _ rune) { _, _ = out.Write([]byte("***")) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte("***"), nil }

// Validate checks the mask without reference to a table.
func (m Mask) Validate() error {
	switch {
	case m.Method != Hash && m.Method != Partial && m.Method != Constant && m.Method != Null:
		return errors.New("its method must be hash, partial, constant or null")
	case m.Method == Hash && m.Secret == "":
		return errors.New("a hash needs a secret, or anyone could test guesses against it; add secret: ${MASK_SECRET}")
	case m.Method != Hash && m.Secret != "":
		return errors.New("only the method hash takes a secret")
	case m.KeepFirst < 0 || m.KeepLast < 0 || m.Method != Partial && m.KeepFirst+m.KeepLast > 0:
		return errors.New("only the method partial takes keepFirst and keepLast, from 0 up")
	case m.Method != Constant && m.Value != "":
		return errors.New("only the method constant takes a value")
	default:
		return nil
	}
}

// signature returns a text that is equal for masks that give equal values. It reveals no more of the secret than a
// masked row does.
func (m Mask) signature() string {
	return fmt.Sprintf("%s %d %d %q %s;", m.Method, m.KeepFirst, m.KeepLast, m.Value, m.hash("signature"))
}

func (m Mask) hash(text string) string {
	mac := hmac.New(sha256.New, []byte(m.Secret))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func (m Mask) hide(text string) string {
	runes := []rune(text)
	hidden := len(runes) - m.KeepFirst - m.KeepLast
	if hidden <= 0 {
		return strings.Repeat("*", len(runes))
	}
	return string(runes[:m.KeepFirst]) + strings.Repeat("*", hidden) + string(runes[m.KeepFirst+hidden:])
}

// compile returns the masked column's definition, and the function that masks its non-NULL values.
func (m Mask) compile(from record.Column) (to record.Column, mask func(record.Value) (record.Value, error), err error) {
	to = from
	to.Default, to.Generated, to.AutoIncrement = nil, "", false
	through := func(change func(string) string) func(record.Value) (record.Value, error) {
		return func(value record.Value) (record.Value, error) {
			if value.Kind() == record.KindMasked {
				return value, nil
			}
			text, err := format.ToText(&from, value)
			return record.String(change(text)), err
		}
	}
	value := record.Null()
	switch m.Method {
	case Hash:
		to = exactText(2 * sha256.Size)
		to.Name, to.Nullable = from.Name, from.Nullable
		return to, through(m.hash), nil
	case Partial:
		if from.Type == record.TypeBinary || from.Type == record.TypeGeometry {
			err = errors.New("a partial mask cannot take bytes")
		}
		return inUTF8(to), through(m.hide), err
	case Constant:
		if from.Type == record.TypeText {
			to = inUTF8(to)
		}
		value, err = format.FromText(m.Value, &to)
	case Null:
		to.Nullable = true
	}
	return to, func(record.Value) (record.Value, error) { return value, nil }, err
}

// exactText returns a text column that can be part of a key.
func exactText(length int) record.Column {
	return record.Column{Type: record.TypeText, Native: "varchar", Length: length, Charset: "utf8mb4", Collation: "utf8mb4_bin"}
}

// inUTF8 returns a UTF-8 text column that can hold any value of the given column.
func inUTF8(from record.Column) record.Column {
	const longestVarchar, longestScalar = 1024, 80
	to := record.Column{Name: from.Name, Nullable: from.Nullable, Type: record.TypeText, Native: "longtext", Charset: "utf8mb4"}
	switch {
	case from.Type == record.TypeText && from.Charset == to.Charset:
		if from.HasSynonyms() || from.Domain != "" { // the source's own type, such as an enum, may refuse the masked text
			from.Foreign, from.Domain = "text", ""
		}
		return from
	case from.Type == record.TypeText && strings.HasSuffix(from.Native, "char") && from.Length <= longestVarchar:
		to.Native, to.Length = "varchar", from.Length
	case isShort(from.Basic()):
		to.Native, to.Length = "varchar", longestScalar
	}
	return to
}

// isShort reports whether every value of a column prints in a few characters.
func isShort(c record.Column) bool {
	return c.Type != record.TypeText && c.Type != record.TypeJSON && c.Labels == nil && c.Length <= 65 && (c.Type != record.TypeDecimal || c.Length > 0)
}
