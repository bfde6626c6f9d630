package connector_test

import (
	"testing"

	"millrace/internal/connector"
	"millrace/internal/record"
)

func TestSelection(t *testing.T) {
	type names = []record.TableName
	table := func(db, name string) record.TableName { return record.TableName{DB: db, Name: name} }
	for name, test := range map[string]struct {
		selection connector.Selection
		in, out   names
	}{
		"one database": {
			connector.Selection{Database: "shop"}, names{table("shop", "a")}, names{table("Shop", "a"), table("blog", "a")},
		},
		"exclude wins": {
			connector.Selection{Database: "shop", Include: []string{"t*"}, Exclude: []string{"tmp_*"}},
			names{table("shop", "tags")}, names{table("shop", "tmp_1"), table("shop", "orders")},
		},
		"qualified patterns": {
			connector.Selection{Include: []string{"shop_?.orders", "blog.*"}},
			names{table("shop_1", "orders"), table("blog", "posts")}, names{table("shop_1", "posts"), table("shop_10", "orders")},
		},
		"reserved databases": {
			connector.Selection{Include: []string{"*", "mysql.user"}, Reserved: []string{"mysql"}},
			names{table("shop", "user")}, names{table("mysql", "user")},
		},
		"odd names": {
			connector.Selection{Database: "shop", Include: []string{"a*", "x.y", "b[1"}},
			names{table("shop", "a/b"), table("shop", "x.y"), table("shop", "b[1")}, names{table("shop", "y"), table("shop", "b1")},
		},
	} {
		for want, tables := range map[bool]names{true: test.in, false: test.out} {
			for _, table := range tables {
				if test.selection.Has(table) != want {
					t.Errorf("%s: Has(%v) = %v", name, table, !want)
				}
			}
		}
	}
}
