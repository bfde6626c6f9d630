package sink

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/connector/postgres/conn"
)

func TestOnlyATablesConstraintSparesPreparedStatements(t *testing.T) {
	const refusals = 100
	for refusal, each := range map[*pgconn.PgError]bool{
		{Code: conn.CheckViolation, TableName: "t"}:    false,
		{Code: conn.NotNullViolation, TableName: "t"}:  false,
		{Code: conn.CheckViolation, DataTypeName: "d"}: true,
		{Code: "22003"}: true,
	} {
		var p pool
		for range refusals {
			p.expectAlter(refusal)
		}
		if got := p.generation.Load(); got == 0 || (got == refusals) != each {
			t.Errorf("%+v ended %d generations", *refusal, got)
		}
	}
}
