package settings

import (
	"maps"
	"slices"
)

// Auto is the value that unpins a setting.
const Auto = "auto"

// Steering is what an operator has asked of a task with set, pause and resume.
type Steering struct {
	Paused bool `json:"paused,omitempty"`
	// Set is by key, never by an older name.
	Set map[string]Assignment `json:"set,omitempty"`
}

// Assignment is one value given with set.
type Assignment struct {
	// Value is as Format writes it, or Auto.
	Value string `json:"value"`
	// Over is what the task file said at the time; empty for nothing.
	Over string `json:"over,omitempty"`
}

// Over returns the file's pins with the assignments on top. One that this version does not take is left out.
func (s Steering) Over(file Pins) Pins {
	pins := Pins{}
	maps.Copy(pins, file)
	for key, assignment := range s.Set {
		if assignment.Value == Auto {
			delete(pins, key)
		} else {
			_ = pins.Set(key, assignment.Value) // an error changes nothing
		}
	}
	return pins
}

// Yield removes the assignments that must give way to the task file, and returns their keys: those of which the
// file now says something else, and then those in a conflict.
func (s Steering) Yield(file Pins, written map[string]string) []string {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(s.Set)) {
		if s.Set[key].Over != written[key] {
			delete(s.Set, key)
			keys = append(keys, key)
		}
	}
	_, conflicts := s.Over(file).Resolve()
	for _, conflict := range conflicts {
		for _, key := range []string{conflict.Key, conflict.With} {
			if _, set := s.Set[key]; set {
				delete(s.Set, key)
				keys = append(keys, key)
			}
		}
	}
	return keys
}
