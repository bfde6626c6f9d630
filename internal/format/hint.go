package format

import (
	"cmp"
	"fmt"
	"math/big"
	"strings"
	"time"

	"millrace/internal/record"
)

// TimeHint is what the user declares about a column's dates or times, because the messages do not say it.
type TimeHint struct {
	// Unit is one of UnitNames, or empty. A date or a timestamp counts from 1970, and a time or an interval from zero.
	Unit string
	// Zone is the zone of a clock time that names none, whether it is in the message or in a DATE or DATETIME column.
	Zone *time.Location
	// Truncated allows the digits of a second that the column lacks to be dropped.
	Truncated bool
}

// UnitNames lists the units of a TimeHint, from the longest.
var UnitNames = []string{"days", "seconds", "milliseconds", "microseconds", "nanoseconds"}

var secondsPerUnit = map[string]*big.Rat{
	"days": big.NewRat(24*60*60, 1), "seconds": big.NewRat(1, 1), "milliseconds": big.NewRat(1, 1e3),
	"microseconds": big.NewRat(1, 1e6), "nanoseconds": big.NewRat(1, 1e9),
}

func isDated(column *record.Column) bool {
	return column.Type == record.TypeDate || column.Type == record.TypeDateTime || column.Type == record.TypeTimestamp
}

// finest returns a column of the same kind that keeps nanoseconds.
func finest(column *record.Column) *record.Column {
	if column.Type == record.TypeDate {
		return &record.Column{Type: record.TypeDateTime, Scale: int(Nanoseconds)}
	}
	return &record.Column{Type: column.Type, Scale: int(Nanoseconds)}
}

// Read converts a field to a value of a temporal column. read is the format's own conversion. A unit in the message's schema
// overrules the hint's.
func (h TimeHint) Read(field *Field, column *record.Column, read ReadFunc) (record.Value, error) {
	text, err := field.Text()
	if err != nil || field.IsNull() || field.hasExact() {
		return read(field, column)
	}
	typed := field.Declared != nil && IsTemporal(field.Declared)
	counted := h.Unit != "" && !typed && IsNumber(text)
	zoned := h.Zone != nil && isDated(column)
	var value record.Value
	if counted {
		value, err = h.readCount(text, finest(column))
	} else if value, err = read(field, column); zoned || err != nil && h.Truncated && (typed || field.IsString()) {
		value, err = read(field, finest(column))
	} else {
		return value, err
	}
	if err != nil {
		return value, err
	}
	full := value.Text()
	if zoned {
		instant := counted || typed && field.Declared.Type == record.TypeTimestamp || !typed && namesZone(text)
		if full, err = h.shift(full, instant, column); err != nil {
			return record.Value{}, err
		}
	}
	if whole, fraction, _ := strings.Cut(full, "."); len(fraction) == int(Nanoseconds) {
		if h.Truncated {
			fraction = fraction[:column.Scale]
		}
		full = strings.TrimSuffix(whole+"."+strings.TrimRight(fraction, "0"), ".")
	}
	return FromText(full, column)
}

func (h TimeHint) readCount(text string, column *record.Column) (record.Value, error) {
	const longest = 40 // a longer number, or a large exponent, would only waste time
	n, _ := parseNumber(text)
	if len(n.whole) > longest || len(n.fraction) > longest {
		return notA(text, column)
	}
	seconds, _ := new(big.Rat).SetString(cmp.Or(n.whole, "0") + "." + n.fraction + "0")
	if seconds == nil {
		return notA(text, column)
	}
	if digits, _ := seconds.Mul(seconds, secondsPerUnit[h.Unit]).FloatPrec(); digits > int(Nanoseconds) && !h.Truncated {
		return misfit(text, column, "its fraction of a second would be rounded")
	}
	whole, fraction, _ := strings.Cut(seconds.FloatString(2*longest), ".")
	sign := ""
	if n.negative {
		sign = "-"
	}
	if fraction = fraction[:Nanoseconds]; isDated(column) {
		return FromEpoch(sign+whole+"."+fraction, Seconds, column)
	}
	length, err := time.ParseDuration(whole + "s")
	if err != nil {
		return notA(text, column)
	}
	return FromText(fmt.Sprintf("%s%02d:%02d:%02d.%s", sign, length/time.Hour, length/time.Minute%60, length/time.Second%60, fraction), column)
}

// shift converts an instant in UTC to the clock time that a DATE or DATETIME holds, or a clock time to a TIMESTAMP's instant.
func (h TimeHint) shift(text string, instant bool, column *record.Column) (string, error) {
	m, ok := parseMoment(text)
	t, exists := m.in(time.UTC)
	switch {
	case !ok || !exists || instant == (column.Type == record.TypeTimestamp):
		return text, nil
	case instant:
		t = t.In(h.Zone)
	default:
		if t, _ = m.in(h.Zone); !m.isOnce(t) {
			return "", fmt.Errorf("the clocks of %s skip or repeat %.19s", h.Zone, text)
		}
		t = t.UTC()
	}
	return t.Format(time.DateTime) + "." + m.fraction, nil
}

// namesZone reports whether a valid date and time has a zone or an offset.
func namesZone(text string) bool {
	_, clock, found := strings.Cut(strings.TrimSpace(text), ":")
	return found && strings.Trim(clock, "0123456789:.,") != ""
}
