package taskfile

import (
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/settings"
)

// Written is the settings that a task's file and flags give.
type Written struct {
	// Pins lacks a setting whose value is invalid, or needs a variable that is not set.
	Pins settings.Pins `json:"pins"`
	// Text holds each value in canonical form, or as typed if it has a ${NAME}, so that it does not depend on the
	// environment.
	Text map[string]string `json:"text"`
}

// ReadWritten returns the task's settings, even if the rest of the task is invalid. It returns false if the file cannot
// be read.
func ReadWritten(input Input) (Written, bool) {
	l := &loader{input: input}
	if !l.read() {
		return Written{}, false
	}
	_, pins := l.settings()
	return l.written(pins), true
}

func (l *loader) written(pins settings.Pins) Written {
	written := Written{Pins: pins, Text: map[string]string{}}
	for _, setting := range settings.Table() {
		if typed := strings.Join(l.entries[setting.Key].values, ","); strings.Contains(typed, "${") {
			written.Text[setting.Key] = strings.Join(variable.FindAllString(typed, -1), "")
		} else if value, pinned := pins[setting.Key]; pinned {
			written.Text[setting.Key] = setting.Format(value)
		}
	}
	for _, key := range SelectionKeys {
		if typed := strings.Join(connector.SplitPatterns(strings.Join(l.entries[key].values, ",")), ","); typed != "" {
			written.Text[key] = typed
		}
	}
	return written
}

// ParseAssignments reads the KEY=VALUE arguments of the set command. It returns, by key, each value as
// Format writes it, or as table patterns with commas between them, or settings.Auto. Its error is an *Error.
func ParseAssignments(pairs []string) (map[string]string, error) {
	l, at := new(loader), place{flag: "set"}
	values := map[string]string{}
	for _, pair := range pairs {
		key, text, paired := strings.Cut(pair, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		setting, known := settings.Lookup(key)
		selects := slices.Contains(SelectionKeys, key)
		if selects {
			setting.Key, known = key, true
		}
		_, repeated := values[setting.Key]
		pins := settings.Pins{}
		switch {
		case !paired || !showable(key):
			l.fail(at, "", "takes KEY=VALUE").suggest("write it as in sink.workerNum=8")
		case !known && slices.Contains(Keys(), canonical(key)):
			l.fail(at, key, "is part of the task's definition, and cannot be changed with set").suggest("change the task file, and run the task again")
		case !known:
			l.fail(at, "", "unknown setting %q", key).suggest("did you mean %s?", strings.Join(nearestSettings(key), " or "))
		case repeated:
			l.fail(at, setting.Key, "is given twice")
		case strings.EqualFold(text, settings.Auto):
			values[setting.Key] = settings.Auto
		case selects:
			values[key] = l.selectionText(at, key, text)
		default:
			if err := pins.Set(key, text); err != nil {
				l.fail(at, key, "%v, or %s", err, settings.Auto)
			}
			values[setting.Key] = setting.Format(pins[setting.Key])
		}
	}
	if len(l.problems) > 0 {
		return nil, l.err()
	}
	return values, nil
}

func nearestSettings(path string) []string {
	return nearestAmong(path, slices.DeleteFunc(slices.Clone(acceptedKeys()), func(key string) bool {
		_, isSetting := settings.Lookup(key)
		return !isSetting && !slices.Contains(SelectionKeys, key)
	}))
}
