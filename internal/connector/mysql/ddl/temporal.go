package ddl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"millrace/internal/record"
)

var (
	datePatterns = []*regexp.Regexp{
		regexp.MustCompile(`^(\d{4}|\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d))?(?:\.(\d*))?()$`),
		regexp.MustCompile(`^(\d{1,4})\D(\d\d?)\D(\d\d?)(?:[ T]+(\d\d?)(?:\D(\d\d?)(?:\D(\d\d?)(?:\.(\d*))?)?)?)?([-+]\d\d:\d\d)?$`),
	}
	timePattern = regexp.MustCompile(`^(-?)(?:(\d+) +)?(\d+)(?::(\d\d?)(?::(\d\d?))?)?(?:\.(\d*))?$`)
)

func firstMatch(patterns []*regexp.Regexp, text string) []string {
	for _, pattern := range patterns {
		if match := pattern.FindStringSubmatch(strings.TrimSpace(text)); match != nil {
			return match
		}
	}
	return nil
}

// number reads digits that a pattern matched; an absent part is zero.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// storedDate writes any spelling of a date in full, and a TIMESTAMP in UTC.
func storedDate(text string, c *record.Column, session record.Session) string {
	if text == "0" {
		text = "0000-00-00"
	}
	m := firstMatch(datePatterns, text)
	if m == nil {
		return text
	}
	year, month, day := number(m[1]), number(m[2]), number(m[3])
	if len(m[1]) == 2 && year+month+day > 0 {
		year = 1970 + (year+30)%100
	}
	text = fmt.Sprintf("%04d-%02d-%02d", year, month, day)
	if c.Type == record.TypeDate {
		return text
	}
	text += fmt.Sprintf(" %02d:%02d:%02d", number(m[4]), number(m[5]), number(m[6]))
	written, shown := zone(session.TimeZone), zone(session.TimeZone)
	if m[8] != "" {
		written = zone(m[8])
	}
	if c.Type == record.TypeTimestamp {
		shown = time.UTC
	} else if m[8] == "" {
		written, shown = time.UTC, time.UTC
	}
	fraction := fractionOf(m[7], c.Scale, session)
	if t, err := time.ParseInLocation(time.DateTime, text, written); err == nil {
		text = t.Add(fraction).In(shown).Format(time.DateTime)
	}
	return text + fractionText(fraction, c.Scale)
}

func storedTime(text string, c *record.Column, session record.Session) string {
	if digits, _, _ := strings.Cut(strings.TrimPrefix(text, "-"), "."); !strings.ContainsAny(digits, ": ") && digits != "" {
		full := strings.Repeat("0", max(0, 6-len(digits))) + digits
		n := len(full)
		text = strings.Replace(text, digits, full[:n-4]+":"+full[n-4:n-2]+":"+full[n-2:], 1)
	}
	m := timePattern.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	fraction := fractionOf(m[6], c.Scale, session)
	seconds := ((number(m[2])*24+number(m[3]))*60+number(m[4]))*60 + number(m[5]) + int(fraction/time.Second)
	return fmt.Sprintf("%s%02d:%02d:%02d%s", m[1], seconds/3600, seconds/60%60, seconds%60, fractionText(fraction, c.Scale))
}

// fractionOf fits a fraction of a second to a scale. By default MySQL rounds and MariaDB truncates.
func fractionOf(digits string, scale int, session record.Session) time.Duration {
	fraction, unit := time.Duration(number((digits + "000000000")[:9])), time.Second
	for range min(scale, 6) {
		unit /= 10
	}
	if hasMode(session, "TIME_ROUND_FRACTIONAL") || session.Flavor != mariaDB && !hasMode(session, "TIME_TRUNCATE_FRACTIONAL") {
		return fraction.Round(unit)
	}
	return fraction.Truncate(unit)
}

func fractionText(fraction time.Duration, scale int) string {
	if scale == 0 {
		return ""
	}
	return fmt.Sprintf(".%09d", int64(fraction%time.Second))[:1+min(scale, 6)]
}

// zone reads a session's time zone. The log does not say what SYSTEM is, so that counts as UTC.
func zone(name string) *time.Location {
	if t, err := time.Parse("-07:00", name); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset)
	}
	if location, err := time.LoadLocation(name); err == nil {
		return location
	}
	return time.UTC
}
