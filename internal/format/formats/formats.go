// Package formats finds a message format by name.
package formats

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/internal/format"
	"millrace/internal/format/canal"
	"millrace/internal/format/dataworks"
	"millrace/internal/format/debezium"
	"millrace/internal/format/jsonrows"
	"millrace/internal/format/maxwell"
	"millrace/internal/format/oms"
	"millrace/internal/format/shareplex"
)

// Default is the format of a task that names none.
const Default = "debezium"

var makers = map[string]func(format.Options) format.Format{
	"canal":            canal.New,
	"dataworks":        dataworks.New,
	"debezium":         debezium.New,
	"debezium-flatten": debezium.NewFlatten,
	"debezium-smt":     jsonrows.NewSMT,
	"json":             jsonrows.New,
	"maxwell":          maxwell.New,
	"oms":              oms.New,
	"oms-extended":     oms.NewExtended,
	"shareplex":        shareplex.New,
}

// Names lists the formats in alphabetical order.
var Names = slices.Sorted(maps.Keys(makers))

// HasBareRows reports whether a format's message is the row itself, which does not name its table.
func HasBareRows(name string) bool { return name == "json" || name == "debezium-smt" }

// New returns the format with the name, or the default one for the empty name.
func New(name string, options format.Options) (format.Format, error) {
	if name == "" {
		name = Default
	}
	maker, known := makers[name]
	if !known {
		return nil, fmt.Errorf("%.40q is not a message format; the formats are %s", name, strings.Join(Names, ", "))
	}
	return maker(options), nil
}
