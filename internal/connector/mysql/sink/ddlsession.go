package sink

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/connector/mysql/conn"
	"millrace/internal/record"
)

// timestampDefaults is the variable that decides what a TIMESTAMP column with no NULL or DEFAULT means.
const timestampDefaults = "explicit_defaults_for_timestamp"

// ddlSession has the variables under which a DDL runs.
type ddlSession struct {
	assignments        string
	implicitTimestamps bool
}

var (
	// createSession is one in which the output of SHOW CREATE TABLE keeps its meaning.
	createSession = ddlSession{assignments: "sql_mode='" + laxMode + "'"}
	// strictSession refuses a new type which would cut a value.
	strictSession = ddlSession{assignments: "sql_mode='" + strictMode + "'"}
)

// enter returns the statement that sets a session up, and the one that readies it for writes again.
func (s *Sink) enter(session ddlSession) (setup, restore string) {
	setup, restore = "SET "+session.assignments, "COMMIT; SET autocommit=0, sql_mode='"+strictMode+"', time_zone='+00:00', timestamp=DEFAULT"
	if s.pool.checks != nil { // the source has run the same DDL over the same rows
		setup, restore = setup+", "+checkSwitch+"=0", restore+", "+checkSwitch+"=1"
	}
	if s.fixedTimestamps {
		return setup, restore
	}
	return fmt.Sprintf("%s, %s=%t", setup, timestampDefaults, !session.implicitTimestamps), restore + ", " + timestampDefaults + "=DEFAULT"
}

// replayedModes are the source's modes that change what a DDL means. Modes that only refuse things are
// left out, since the statement has already succeeded.
var replayedModes = []string{"ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT", "REAL_AS_FLOAT", "IGNORE_SPACE",
	"HIGH_NOT_PRECEDENCE", "NO_UNSIGNED_SUBTRACTION", "NO_AUTO_VALUE_ON_ZERO", "ALLOW_INVALID_DATES", "PAD_CHAR_TO_FULL_LENGTH",
	"STRICT_ALL_TABLES", "STRICT_TRANS_TABLES"}

// flavorModes also change what a DDL means, but exist only in MySQL or only in MariaDB.
var flavorModes = []string{"TIME_TRUNCATE_FRACTIONAL", "TIME_ROUND_FRACTIONAL", "EMPTY_STRING_IS_NULL", "ORACLE", "MAXDB"}

// zeroDateModes change values in a lax session, and only refuse them in a strict one.
var zeroDateModes = []string{"NO_ZERO_IN_DATE", "NO_ZERO_DATE"}

func (s *Sink) replaySession(session record.Session) ddlSession {
	strict := slices.ContainsFunc(session.SQLMode, func(mode string) bool { return strings.HasPrefix(mode, "STRICT_") })
	modes := slices.DeleteFunc(slices.Clone(session.SQLMode), func(mode string) bool {
		if slices.Contains(zeroDateModes, mode) {
			return strict
		}
		return !slices.Contains(replayedModes, mode) && (session.Flavor != s.server.Flavor || !slices.Contains(flavorModes, mode))
	})
	setup := "sql_mode='" + strings.Join(modes, ",") + "'"
	if !session.Time.IsZero() {
		setup += fmt.Sprintf(", timestamp=%d.%06d", session.Time.Unix(), session.Time.Nanosecond()/1000)
	}
	if session.TimeZone != "" {
		setup += ", time_zone=" + string(conn.AppendString(nil, session.TimeZone))
	}
	return ddlSession{setup, session.ImplicitTimestampDefaults}
}
