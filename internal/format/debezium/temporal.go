package debezium

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"millrace/internal/format"
	"millrace/internal/format/jsonscan"
	"millrace/internal/record"
)

const (
	secondsPerDay = 24 * 60 * 60
	dateBytes     = len("2006-01-02")
	// streamedZeroYear and importedZeroYear are what Debezium makes of the YEAR 0000.
	streamedZeroYear = 1900
	importedZeroYear = 2000
)

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

func appendYear(dst []byte, year uint64, how style) ([]byte, bool) {
	switch {
	case year != 0:
		return strconv.AppendUint(dst, year, 10), true
	case how == imported:
		return strconv.AppendUint(dst, importedZeroYear, 10), false
	default:
		return strconv.AppendUint(dst, streamedZeroYear, 10), false
	}
}

// count returns seconds and the digits of their fraction in a unit, and reports whether that is exact.
func count(seconds int64, fraction string, unit format.Unit) (int64, bool) {
	kept := min(len(fraction), int(unit))
	for i := range kept {
		seconds = seconds*10 + int64(fraction[i]-'0')
	}
	return seconds * powersOfTen[int(unit)-kept], strings.TrimLeft(fraction[kept:], "0") == ""
}

// isUnclear reports whether a count of microseconds since 1970 could be mistaken for milliseconds: as microseconds it is
// within four months of 1970, and as milliseconds it is in the years 1653 to 2286.
func isUnclear(micros int64) bool { return micros != 0 && micros > -1e13 && micros < 1e13 }

func (c *column) epoch() string {
	if c.Type == record.TypeTimestamp {
		return `"1970-01-01T00:00:00Z"`
	}
	return "0"
}

func (c *column) appendDate(dst []byte, text string, how style) ([]byte, bool) {
	seconds, fraction, exists := format.Epoch(text)
	switch zero := !exists || strings.HasPrefix(text, "0000"); {
	case zero && c.Nullable:
		return append(dst, "null"...), false
	case zero && c.fallback != "":
		return append(dst, c.fallback...), false
	case zero:
		return append(dst, c.epoch()...), false
	case c.Type == record.TypeTimestamp:
		if how == imported && fraction != "" {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		dst = append(append(append(dst, '"'), text[:dateBytes]...), 'T')
		return append(append(dst, text[dateBytes+1:]...), `Z"`...), true
	}
	// The MySQL connector reads the years 1 to 99 as 2001 to 2069 and 1970 to 1999.
	short := !c.postgres && strings.HasPrefix(text, "00")
	if short {
		century := 1900
		if text[2] < '7' {
			century = 2000
		}
		seconds = time.Unix(seconds, 0).UTC().AddDate(century, 0, 0).Unix()
	}
	if c.Type == record.TypeDate {
		return strconv.AppendInt(dst, seconds/secondsPerDay, 10), !short
	}
	unit := unitOf(c.Column)
	n, same := count(seconds, fraction, unit)
	unclear := c.bare && unit == format.Microseconds && isUnclear(n)
	return strconv.AppendInt(dst, n, 10), same && !short && !unclear
}

func appendTime(dst []byte, text string, unit format.Unit) ([]byte, bool) {
	text, negative := strings.CutPrefix(text, "-")
	clock, fraction, _ := strings.Cut(text, ".")
	var seconds, part int64
	for i := range len(clock) {
		if clock[i] == ':' {
			seconds, part = (seconds+part)*60, 0
		} else {
			part = part*10 + int64(clock[i]-'0')
		}
	}
	n, same := count(seconds+part, fraction, unit)
	if negative {
		n = -n
	}
	return strconv.AppendInt(dst, n, 10), same
}

func appendInterval(dst []byte, text string) ([]byte, bool) {
	interval, finite := format.ParseInterval(text)
	if !finite {
		return append(dst, "null"...), false
	}
	return append(interval.AppendISO(append(dst, '"')), '"'), true
}

// The counts that the PostgreSQL connector sends for infinite timestamps, whatever their unit, and for infinite dates. They
// lie outside the range of PostgreSQL's finite values.
const (
	latestTimestamp   = 9223372036825200000
	earliestTimestamp = -9223372036832400000
	latestDate        = -2147472692
	earliestDate      = -2147472691
)

// infinityOf returns the infinity that a count stands for in the column, or "".
func infinityOf(n int64, column *record.Column) string {
	switch isDate := column.Type == record.TypeDate; {
	case n == latestTimestamp, isDate && n == latestDate:
		return "infinity"
	case n == earliestTimestamp, isDate && n == earliestDate:
		return "-infinity"
	default:
		return ""
	}
}

func isClock(c *record.Column) bool {
	return c.Type == record.TypeTime || c.Type == record.TypeTimeOfDay
}

var longColumn = &record.Column{Type: record.TypeInt, Native: "bigint"}

// wholeNumber also reads 19723.0 and 1.7e12, as tools with only floats write them.
func wholeNumber(number string) (int64, bool) {
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		return n, true
	}
	value, err := format.FromText(number, longColumn)
	return value.Int(), err == nil && format.IsNumber(number)
}

func readDays(days int64, column *record.Column) (record.Value, error) {
	if days != int64(int32(days)) {
		return record.Value{}, fmt.Errorf("%d is no count of days", days)
	}
	return format.FromText(time.Unix(days*secondsPerDay, 0).UTC().Format(time.DateOnly), column)
}

// readCount reads a time since midnight into a TIME, or one since 1970 into any other column. The text spells n.
func readCount(n int64, text string, unit format.Unit, column *record.Column) (record.Value, error) {
	if !isClock(column) {
		return format.FromEpoch(text, unit, column)
	}
	return readDuration(n/powersOfTen[unit], n%powersOfTen[unit]*powersOfTen[format.Nanoseconds-unit], column)
}

// readDuration takes seconds and nanoseconds of the same sign.
func readDuration(seconds, nanos int64, column *record.Column) (record.Value, error) {
	sign := ""
	if seconds < 0 || nanos < 0 {
		sign, seconds, nanos = "-", -seconds, -nanos
	}
	return format.FromText(fmt.Sprintf("%s%02d:%02d:%02d.%09d", sign, seconds/3600, seconds/60%60, seconds%60, nanos), column)
}

// readMicroDuration converts microseconds to hours:minutes:seconds. PostgreSQL's interval would read a bare number as seconds.
func readMicroDuration(number string, column *record.Column) (record.Value, error) {
	n, ok := wholeNumber(number)
	if !ok {
		return record.Value{}, fmt.Errorf("%.40s is no count of microseconds", number)
	}
	return readDuration(n/1e6, n%1e6*1e3, column)
}

// readStructured reads the objects of time.precision.mode=structured.
func readStructured(object string, column *record.Column) (record.Value, error) {
	parts, known, zoned := map[string]int64{}, false, false
	for name, value := range jsonscan.Of(object).Members() {
		if value.IsNull() || name == "zoneId" {
			zoned = zoned || !value.IsNull()
			continue
		}
		n, err := strconv.ParseInt(value.Raw, 10, 32)
		if err != nil {
			return record.Value{}, fmt.Errorf("a time whose %.40q is %.40s is no value of %s", name, value.Raw, column.Type)
		}
		parts[name], known = n, known || name == "year" || name == "hour" || name == "hours"
	}
	has := func(name string) bool { _, given := parts[name]; return given }
	offset, dated := parts["offsetSeconds"], has("year")
	whole := known && has("month") == dated && has("day") == dated && (!zoned || has("offsetSeconds"))
	if !whole || parts["years"] != 0 || parts["months"] != 0 || dated == isClock(column) || offset%60 != 0 || offset != 0 && !dated {
		return record.Value{}, fmt.Errorf("%.60s is no value of %s", object, column.Type)
	}
	if !dated {
		hours, minutes := parts["days"]*24+parts["hours"]+parts["hour"], parts["minutes"]+parts["minute"]
		return readDuration((hours*60+minutes)*60+parts["seconds"]+parts["second"], parts["nanos"], column)
	}
	text := fmt.Sprintf("%04d-%02d-%02d %02d:%02d:%02d.%09d",
		parts["year"], parts["month"], parts["day"], parts["hour"], parts["minute"], parts["second"], parts["nanos"])
	if offset != 0 {
		text += time.Time{}.In(time.FixedZone("", int(offset))).Format("-07:00")
	}
	return format.FromText(text, column)
}
