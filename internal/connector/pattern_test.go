package connector

import (
	"slices"
	"strings"
	"testing"

	"millrace/internal/record"
)

var oddTables = []record.TableName{
	{DB: "shop", Name: "orders"}, {DB: "shop", Name: "shop.orders"}, {DB: "blog", Name: "orders"},
	{DB: "eu.shop", Name: "orders"}, {DB: "eu.shop", Name: "a.b"}, {DB: "eu", Name: "shop.a.b"},
	{DB: "shop", Name: "a*"}, {DB: "shop", Name: `a\*`}, {DB: "shop", Name: "ab"}, {DB: "shop", Name: "[a]b"},
	{DB: "shop", Name: "a, b"}, {DB: "shop", Name: "a; b"}, {DB: "shop", Name: `"it's" `}, {DB: "shop", Name: `"it's"`},
}

func TestPickPrefersANameToAGlob(t *testing.T) {
	for pattern, want := range map[string][]int{
		"orders": {0, 2, 3}, "shop.orders": {0}, "shop.shop.orders": {1}, `shop\.orders`: {1}, "eu.shop.orders": {3},
		`eu\.shop.*`: {3, 4}, "a.b": {4}, "a*": {6}, "shop.a*": {6}, `a\*`: {6}, `a\\\*`: {7}, "shop.[a]b": {9},
		"shop.a?": {6, 8}, "a, b": {10}, `shop."it's" `: {12}, "": nil, "[": nil, `\`: nil, "nothing": nil,
	} {
		picked, err := Selection{}.Pick(pattern, oddTables)
		var got []int
		for _, name := range picked {
			got = append(got, slices.Index(oddTables, name))
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q picks %v, %v", pattern, picked, err)
		}
	}
	if _, err := (Selection{}).Pick("eu.shop.a.b", oddTables); err == nil || !strings.Contains(err.Error(), `eu\.shop.a\.b or eu.shop\.a\.b`) {
		t.Errorf("a name of two tables gives %v", err)
	}
	if picked, _ := (Selection{IgnoreCase: true}).Pick("EU.Shop.Orders", oddTables); !slices.Equal(picked, oddTables[3:4]) {
		t.Errorf("a name in another case picks %v", picked)
	}
}

func TestEachTableCanBePickedFromAList(t *testing.T) {
	for _, name := range oddTables {
		patterns := SplitPatterns(" x y , " + patternOf(name) + " ,,")
		if !slices.Equal(patterns, []string{"x y", patternOf(name)}) {
			t.Fatalf("the list is split into %q", patterns)
		}
		if picked, err := (Selection{}).Pick(patterns[1], oddTables); err != nil || !slices.Equal(picked, []record.TableName{name}) {
			t.Errorf("%s picks %v, %v", patterns[1], picked, err)
		}
		if !(Selection{Include: patterns[1:]}).Has(name) {
			t.Errorf("%s does not select its table in source.tables", patterns[1])
		}
	}
}
