package metrics

import "fmt"

// Rename is a table's name at the source, and the name that a transform gives it.
type Rename struct {
	Table  string `json:"table"`
	Target string `json:"target"`
}

// Label names a table for someone who must find it in the sink.
func (p *SinkProbe) Label(table string) string {
	for _, renamed := range p.Renamed {
		if renamed.Table == table {
			return table + " (" + renamed.Target + " in the sink)"
		}
	}
	return table
}

// Holder describes who holds the lock.
func (l Lock) Holder() string {
	switch {
	case l.Process != "":
		return l.Process
	case l.Connection == "":
		return "a lock whose holder the server does not name to the task"
	default:
		return fmt.Sprintf("connection %s (user %s, %s)", l.Connection, l.User, l.Doing)
	}
}

// Majority finds the item that has over half of some weight, in constant space, by Boyer and Moore's vote. If no item has, Leader
// is one of them.
type Majority[T comparable] struct {
	Leader T
	lead   int64
}

// Add counts weight for an item.
func (m *Majority[T]) Add(item T, weight int64) {
	switch {
	case item == m.Leader:
		m.lead += weight
	case weight < m.lead:
		m.lead -= weight
	default:
		m.Leader, m.lead = item, weight-m.lead
	}
}
