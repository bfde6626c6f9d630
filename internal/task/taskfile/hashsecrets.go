package taskfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// hashSecrets returns the secrets of the transforms' masks as "name: secret", with their nodes. A secret is named by its column,
// and by its rule's tables if several rules mask that column. So it stays with its mask when rules are moved or deleted.
func hashSecrets(rules ast.Node) (values []string, scalars []ast.Node) {
	var columns, tables []string
	if list, ok := rules.(*ast.SequenceNode); ok {
		for _, rule := range list.Values {
			for _, column := range pairsOf(valueOf(rule, "mask")) {
				if secret := valueOf(column.Value, "secret"); secret != nil {
					columns, scalars = append(columns, column.Key.GetToken().Value), append(scalars, secret)
					tables = append(tables, tablesOf(rule))
				}
			}
		}
	}
	seen := map[string]int{}
	for i, column := range columns {
		name := "secret of " + column
		if slices.Contains(columns[:i], column) || slices.Contains(columns[i+1:], column) {
			name += " in " + tables[i]
		}
		name = strings.ReplaceAll(name, ":", " ")
		if seen[name]++; seen[name] > 1 {
			name += fmt.Sprintf(" (%d)", seen[name])
		}
		secret, _ := new(loader).readScalar(entry{}, scalars[i]) // the rule reports a secret that is no scalar
		values = append(values, name+": "+secret)
	}
	return values, scalars
}

func tablesOf(rule ast.Node) string {
	switch tables := valueOf(rule, "tables").(type) {
	case nil:
		return "*"
	case *ast.SequenceNode:
		var names []string
		for _, table := range tables.Values {
			names = append(names, table.GetToken().Value)
		}
		return strings.Join(names, ",")
	default:
		return tables.GetToken().Value
	}
}

func pairsOf(node ast.Node) []*ast.MappingValueNode {
	if mapping, ok := node.(*ast.MappingNode); ok {
		return mapping.Values
	}
	return nil
}

func valueOf(mapping ast.Node, key string) ast.Node {
	for _, pair := range pairsOf(mapping) {
		if pair.Key.GetToken().Value == key {
			return pair.Value
		}
	}
	return nil
}
