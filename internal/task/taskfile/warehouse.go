package taskfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
)

var (
	// timePart matches unit(column), with or without a name before it.
	timePart     = regexp.MustCompile(`^(?:([^=()]*?)\s*=\s*)?(\w+)\s*\(\s*([^()]+?)\s*\)$`)
	levelPattern = regexp.MustCompile(`^[\pL_][\pL\pM\pN_]*$`)
)

func (l *loader) warehouse(source Source) connector.WarehouseOptions {
	if l.driver(KeySinkURL).Kind != connector.KindWarehouse {
		l.refuseKeys(KeySinkURL, connector.KindWarehouse, "tables", KeyPartitionBy, KeyChangeLog)
		return connector.WarehouseOptions{}
	}
	options := connector.WarehouseOptions{PartitionBy: l.partitionBy()}
	l.chooseRows(source, &options)
	return options
}

// chooseRows decides between a change log, plain rows and current rows.
func (l *loader) chooseRows(source Source, options *connector.WarehouseOptions) {
	// An empty format means a DataHub TUPLE topic, whose records are plain rows too.
	plainByDefault := l.queueSource() && (source.Queue.Format == plainFormat || source.Queue.Format == "")
	_, given := l.entries[KeyChangeLog]
	switch {
	case l.toggle(KeyChangeLog, !plainByDefault):
		options.ChangeLogChosen = given
	case l.driver(KeySourceURL).Kind != connector.KindDatabase:
		options.PlainRows = true
	case l.driver(KeySinkURL).CurrentRows:
		options.CurrentRows = true
	default:
		l.reject(l.entries[KeyChangeLog], "is false, and %s is a database (%s), and plain rows cannot represent its updates and deletes",
			KeySourceURL, l.scheme(KeySourceURL)).suggest("leave it out: even mode %s replays the changes made during its import", Full)
	}
}

func (l *loader) partitionBy() (fields []connector.PartitionField) {
	e, levels, given := l.several(KeyPartitionBy)
	if given && len(levels) == 0 {
		l.reject(e, "names no column").suggest("leave it out for tables with no partitions")
	}
	for i, level := range levels {
		field, err := parsePartitionField(level)
		switch same := slices.IndexFunc(fields, func(f connector.PartitionField) bool { return strings.EqualFold(f.Name, field.Name) }); {
		case err != nil:
			l.reject(e, "has %v in its item %d", err, i+1).
				suggest("write it as in region, day(created_at) or ds=day(%s)", connector.EventTime)
		case same >= 0:
			l.reject(e, "has the name %q twice", fields[same].Name).suggest("leave one out, or rename it as in ds=day(created_at)")
		default:
			fields = append(fields, field)
		}
	}
	return fields
}

// parsePartitionField reads column, unit(column) or name=unit(column).
func parsePartitionField(text string) (connector.PartitionField, error) {
	parts := timePart.FindStringSubmatch(text)
	switch {
	case strings.EqualFold(text, connector.EventTime):
		return connector.PartitionField{}, errors.New("the event time with no unit")
	case !strings.ContainsAny(text, "=()"):
		return connector.PartitionField{Name: text, Column: text}, nil
	case parts == nil || strings.TrimSpace(parts[3]) == "":
		return connector.PartitionField{}, errors.New("neither a column nor a part of a time")
	}
	field := connector.PartitionField{Name: parts[1], Unit: strings.ToLower(parts[2]), Column: parts[3]}
	if strings.EqualFold(field.Column, connector.EventTime) {
		field.Column = connector.EventTime
	}
	switch named := parts[1] != "" || strings.HasPrefix(text, "="); {
	case !slices.Contains(connector.TimeUnits, field.Unit):
		return field, fmt.Errorf("a unit other than %s", strings.Join(connector.TimeUnits, " or "))
	case named && !levelPattern.MatchString(field.Name):
		return field, errors.New(`a name that is not a letter or "_" followed by letters, digits and "_"`)
	case named:
	case field.Column == connector.EventTime:
		field.Name = field.Unit
	default:
		field.Name = field.Column + "_" + field.Unit
	}
	return field, nil
}
