package ddl

import (
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's literals, without the rest of TiDB

	"millrace/internal/record"
)

// grammar reads masked definitions with TiDB's parser.
type grammar struct {
	session record.Session
	parser  *parser.Parser
	shown   bool // the text is the server's own, which leaves no NOT NULL implied
}

func newGrammar(session record.Session) grammar {
	p := parser.New()
	if hasMode(session, "REAL_AS_FLOAT") {
		p.SetSQLMode(mysql.ModeRealAsFloat)
	}
	return grammar{session: session, parser: p}
}

// parse reads one column or key as the only definition of a table.
func (g grammar) parse(definition tokens) (*ast.CreateTableStmt, error) {
	sql := "CREATE TABLE t (" + standardText(definition) + ")"
	node, err := g.parser.ParseOneStmt(sql, "", "")
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w", definition.String(), err)
	}
	create, ok := node.(*ast.CreateTableStmt)
	if !ok || len(create.Cols)+len(create.Constraints) != 1 {
		return nil, unreadable(definition)
	}
	return create, nil
}

func unreadable(ts tokens) error { return fmt.Errorf("cannot read %q", ts.String()) }

var stringEscaper = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// standardText prints tokens with the default quoting rules, whatever the session's were.
func standardText(ts tokens) string {
	words := make([]string, len(ts))
	for i, t := range ts {
		switch t.kind {
		case nameToken:
			words[i] = Quote(t.text)
		case stringToken:
			words[i] = "'" + stringEscaper.Replace(t.text) + "'"
		case groupToken:
			words[i] = "(" + standardText(t.inner) + ")"
		default:
			words[i] = t.raw
		}
	}
	return strings.Join(words, " ")
}

// asName keeps the parser from taking a name for one of the words that only TiDB reserves.
func asName(text string) token {
	return token{kind: nameToken, text: text, raw: Quote(text), spaced: true}
}

func group(items ...tokens) token {
	g := token{kind: groupToken, spaced: true}
	for i, item := range items {
		if i > 0 {
			g.inner = append(g.inner, token{kind: symbolToken, text: ",", raw: ","})
		}
		g.inner = append(g.inner, item...)
	}
	return g
}
