package maxcomputetest

import (
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
)

const (
	// instancesPerPage is small, so that a client has to follow the marker.
	instancesPerPage = 1
	// An instance that nobody polls ends once it has been listed this often, so a client has to keep asking.
	listingsToEnd = 7
)

func (i *instance) status() string {
	switch {
	case i.ended:
		return "Terminated"
	case i.suspended:
		return "Suspended"
	default:
		return "Running"
	}
}

func (s *Server) finish(i *instance) {
	if !i.ended {
		i.ended = true
		i.output, i.failure = s.run(i.query, func(name string) bool { return strings.EqualFold(fmt.Sprint(i.settings[name]), "true") })
	}
}

// RunQueued runs the statements that have not ended, as the service does sooner or later, and returns their number.
func (s *Server) RunQueued() (count int) {
	defer s.lock()()
	for _, id := range slices.Sorted(maps.Keys(s.instances)) {
		if i := s.instances[id]; !i.ended && !i.endless {
			s.finish(i)
			count++
		}
	}
	return count
}

// SuspendQueued gives the statements that have not ended the status Suspended.
func (s *Server) SuspendQueued() {
	defer s.lock()()
	for _, i := range s.instances {
		i.suspended = true
	}
}

// StartEndlessJob adds another program's instance, which never ends.
func (s *Server) StartEndlessJob(name string) {
	defer s.lock()()
	s.instances[s.newID("instance")] = &instance{job: name, task: "report", query: "SELECT 1;", endless: true}
}

// listInstances takes a job name for a prefix, since the service does not say how it matches one.
func (s *Server) listInstances(c *call) ([]byte, *Fault) {
	var page []byte
	last, marker, count := "", "", 0
	for _, id := range slices.Sorted(maps.Keys(s.instances)) {
		i := s.instances[id]
		if id <= c.query.Get("marker") || !strings.HasPrefix(i.job, c.query.Get("jobname")) || c.query.Has("status") && c.query.Get("status") != i.status() {
			continue
		} else if count == instancesPerPage {
			marker = last
			break
		}
		page = fmt.Appendf(page, "<Instance><Name>%s</Name><Owner>%s</Owner><Status>%s</Status></Instance>", id, ID, i.status())
		last, count = id, count+1
		i.listings++
		if i.listings == listingsToEnd && !i.endless {
			s.finish(i)
		}
	}
	return fmt.Appendf(nil, "<Instances><Marker>%s</Marker><MaxItems>%d</MaxItems>%s</Instances>", marker, instancesPerPage, page), nil
}

func (i *instance) source() []byte {
	return fmt.Appendf(nil, "<Job><Name>%s</Name><Tasks><SQL><Name>%s</Name><Query>%s</Query></SQL></Tasks></Job>",
		html.EscapeString(i.job), html.EscapeString(i.task), html.EscapeString(i.query))
}
