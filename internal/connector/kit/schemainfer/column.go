package schemainfer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"millrace/internal/format"
	"millrace/internal/record"
)

const (
	utf8mb4 = "utf8mb4"
	// maxName is MySQL's limit, in characters.
	maxName = 64
)

var (
	plainWord = regexp.MustCompile(`^[a-z0-9_]{0,64}$`)
	clock     = regexp.MustCompile(`^CURRENT_TIMESTAMP(\([0-6]\))?$`)
)

// checkName fails for a name that some SQL sink would refuse.
func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("it is empty")
	case utf8.RuneCountInString(name) > maxName:
		return fmt.Errorf("it is longer than %d characters", maxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r > 0xFFFF }):
		return errors.New("it has a NUL, or a character outside Unicode's basic plane")
	case strings.TrimRightFunc(name, unicode.IsSpace) != name:
		return errors.New("it ends with a space")
	default:
		return nil
	}
}

func validType(c *record.Column) bool {
	if e := c.Element; (e != nil) != (c.Type == record.TypeArray) || e != nil && (e.Element != nil || e.Labels != nil || !validType(e)) {
		return false
	}
	scale := 9
	if c.Type == record.TypeDecimal || c.Type == record.TypeFloat || c.Type == record.TypeDouble {
		scale = c.Length
	}
	labelled := c.Type == record.TypeEnum || c.Type == record.TypeSet
	return slices.Contains(record.Types, c.Type) && c.Basic().Native != "" && plainWord.MatchString(c.Native) &&
		plainWord.MatchString(c.Charset) && plainWord.MatchString(c.Collation) &&
		c.Length >= 0 && c.Length <= 1<<16 && c.Scale >= 0 && c.Scale <= scale &&
		labelled == (len(c.Labels) > 0) && len(c.Labels) <= maxLabels(c.Type)
}

func maxLabels(kind record.Type) int {
	if kind == record.TypeSet {
		return 64
	}
	return 1<<16 - 1
}

// ordinary returns a plain column that can store the values of c: not generated and not auto-increment. The only expression
// default that it keeps is CURRENT_TIMESTAMP, since text from a message must not run as SQL.
func ordinary(c record.Column) record.Column {
	c = storable(c)
	c.Generated, c.AutoIncrement = "", false
	if d := c.Default; d != nil {
		if _, constant := constantDefault(&c); !constant && (!d.Expression || !isMoment(&c) || !clock.MatchString(d.Text)) {
			c.Default = nil
		}
	}
	return c
}

// inUTF8 returns the column with the character set that rows use, which is utf8mb4.
func inUTF8(c record.Column) record.Column {
	if c.Type != record.TypeText || c.Charset == utf8mb4 {
		return c
	}
	// The dispatcher only asks whether equal keys have equal bytes.
	c.Charset = utf8mb4
	if strings.HasSuffix(c.Collation, "_bin") {
		c.Collation = "utf8mb4_bin"
	} else if c.Collation != "" {
		c.Collation = "utf8mb4_general_ci"
	}
	return c
}

// fallback returns what stands for a missing field, or the absent value if nothing can.
func fallback(c *record.Column) record.Value {
	if value, constant := constantDefault(c); constant {
		return value
	}
	if c.Nullable {
		return record.Null()
	}
	return record.Value{}
}

// hasDefault reports whether the column has a default that is no expression.
func hasDefault(c *record.Column) bool { return c.Default != nil && !c.Default.Expression }

func constantDefault(c *record.Column) (record.Value, bool) {
	if !hasDefault(c) {
		return record.Value{}, false
	}
	value, err := format.FromText(c.Default.Text, c)
	return value, err == nil
}

func hasLength(c *record.Column) bool {
	return c.Native == "char" || c.Native == "varchar" || c.Native == "binary" || c.Native == "varbinary"
}

func isLarge(c *record.Column) bool {
	return (c.Type == record.TypeText || c.Type == record.TypeBinary) && !hasLength(c)
}

func varying(kind record.Type) string {
	if kind == record.TypeBinary {
		return "varbinary"
	}
	return "varchar"
}

func sameType(a, b *record.Column) bool {
	return a.Type == b.Type && a.Native == b.Native && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned &&
		a.Nullable == b.Nullable && a.Charset == b.Charset && a.Foreign == b.Foreign && slices.Equal(a.Labels, b.Labels) &&
		(a.Element == nil || sameType(a.Element, b.Element))
}

func isUsableName(name string) bool { return checkName(name) == nil }
