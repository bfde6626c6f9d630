package conn

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"millrace/internal/fault"
	"millrace/internal/lib/endpoint"
)

const (
	oceanBaseScheme = "oceanbase"
	// Unhurried is a time-out so long that it never applies. By default, OceanBase ends a statement after 10 s.
	Unhurried = 7 * 24 * time.Hour
)

// OceanBase's own error numbers.
const (
	// TimedOut also answers a COMMIT whose result the server does not know.
	TimedOut       = 4012
	TenantMemory   = 4030
	LeaderMoved    = 4038
	LeaderAbsent   = 4654
	RolledBack     = 6002
	mariaDBRefusal = 4025 // MariaDB's CHECK failure; on OceanBase this number is not a row's fault
)

var oceanBaseTransient = []uint16{TimedOut, TenantMemory, LeaderMoved, LeaderAbsent, RolledBack}

// defaultPort returns 3306 for MySQL. For OceanBase it returns the proxy's port if the connection needs the proxy,
// which resolves cluster names and serves the binlog, and otherwise the direct port.
func defaultPort(role string, url endpoint.URL) string {
	switch {
	case url.Scheme != oceanBaseScheme:
		return "3306"
	case role == "source" || strings.Contains(url.User, "#"):
		return "2883"
	default:
		return "2881"
	}
}

// Microseconds spells a value for one of OceanBase's time-outs.
func Microseconds(d time.Duration) string { return strconv.FormatInt(d.Microseconds(), 10) }

// adoptOceanBase checks that the server is OceanBase, and chooses the variables that every later session starts with.
func (s *Server) adoptOceanBase(ctx context.Context) error {
	if s.Variable("ob_query_timeout") == "" {
		return fault.New(s.Where, "the server, version %s, is not OceanBase", s.Variable("version")).WithFix("begin the URL with mysql://")
	}
	s.session = map[string]string{"ob_query_timeout": Microseconds(Unhurried), "ob_trx_timeout": Microseconds(Unhurried)}
	// A weak read could show the fence, the marks or a copied row as they were a while ago.
	for name, value := range map[string]string{"ob_trx_idle_timeout": Microseconds(Unhurried), "ob_read_consistency": "'STRONG'"} {
		if s.Variable(name) != "" {
			s.session[name] = value
		}
	}
	// This variable is hidden, so only trying tells whether the server has it.
	const plainDDL = "_show_ddl_in_compat_mode"
	if _, err := s.DB.ExecContext(ctx, "SET "+plainDDL+" = 1"); err == nil {
		s.session[plainDDL] = "1"
	} else if Number(err) == 0 {
		return err
	}
	return nil
}

// QueryViews reads OceanBase's dynamic views, whose prefix is {} in the query. A cluster's span its nodes; the single-node engine lacks those.
func (s *Server) QueryViews(ctx context.Context, query string) ([][]string, error) {
	rows, err := s.Query(ctx, strings.ReplaceAll(query, "{}", "oceanbase.GV$OB_"))
	if Is(err, NoSuchTable) {
		return s.Query(ctx, strings.ReplaceAll(query, "{}", "oceanbase.V$OB_"))
	}
	return rows, err
}

// ownClauses matches the clauses of OceanBase's SHOW CREATE TABLE that MySQL would not print or would read differently.
// It also matches quoted text, so that it can be skipped.
var ownClauses = regexp.MustCompile(`'(?:[^'\\]|\\.)*'|` + "`[^`]*`" +
	`| BLOCK_SIZE \d+(?: LOCAL| GLOBAL)?| ORGANIZATION (?:INDEX|HEAP)| WITH COLUMN GROUP ?\([^)]*\)` +
	`| (?:AUTO_INCREMENT|AUTO_INCREMENT_MODE|COMPRESSION|REPLICA_NUM|BLOCK_SIZE|USE_BLOOM_FILTER|ENABLE_MACRO_BLOCK_BLOOM_FILTER|` +
	`TABLET_SIZE|PCTFREE|PRIMARY_ZONE|LOCALITY|TABLEGROUP|TABLE_MODE|DUPLICATE_SCOPE|LOB_INROW_THRESHOLD|ROW_FORMAT) = (?:'[^']*'|\w+)` +
	`| (?:CHARSET =|CHARACTER SET) utf8mb4(?: COLLATE)?`)

// labelList matches an ENUM or a SET column up to the end of its labels, which it captures.
var labelList = regexp.MustCompile("(?m)^  `(?:[^`]|``)*` (?:enum|set)\\('(.*?)'\\)(?:[ ,]|$)")

var labelEscapes = strings.NewReplacer("','", "','", "'", "''", `\`, `\\`)

// escapeLabels escapes the quotes and backslashes inside labels, which OceanBase prints bare.
func escapeLabels(column string) string {
	at := labelList.FindStringSubmatchIndex(column)
	return column[:at[2]] + labelEscapes.Replace(column[at[2]:at[3]]) + column[at[3]:]
}

// Portable returns the answer to SHOW CREATE TABLE in a form that MySQL reads the same way.
func (s *Server) Portable(definition string) string {
	if !s.OceanBase {
		return definition
	}
	return ownClauses.ReplaceAllStringFunc(labelList.ReplaceAllStringFunc(definition, escapeLabels), func(clause string) string {
		switch {
		case clause[0] != ' ' || strings.HasSuffix(clause, " COLLATE"):
			return clause
		case strings.HasSuffix(clause, " utf8mb4"):
			return clause + " COLLATE utf8mb4_general_ci" // MySQL 8 has another default
		default:
			return ""
		}
	})
}
