package taskfile

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// Ends says where a task reads and where it writes.
type Ends struct {
	Source, Sink endpoint.URL
	drivers      connector.Drivers
}

// ReadEnds reads a task's source and sink. Only the task's name and the addresses in its URLs must be valid, so a
// password's variable need not be set. A URL that cannot be read becomes the zero URL, which matches no other.
func ReadEnds(input Input, drivers connector.Drivers) Ends {
	l := &loader{input: input, drivers: drivers}
	if !l.read() {
		return Ends{}
	}
	raw := func(key string) (text string) {
		if e := l.entries[key]; len(e.values) == 1 {
			text, _ = l.expand(key, e.values[0])
		}
		return text
	}
	source, _ := l.drivers.Parse(raw(KeySourceURL))
	sink, _ := l.drivers.Parse(l.anchoredSink(raw(KeySinkURL), l.name()))
	return Ends{source, sink, drivers}
}

// Differences lists the ends that differ between the two tasks: "source", "sink", both or neither.
func (e Ends) Differences(other Ends) (ends []string) {
	if !e.samePlace(e.Source, other.Source) {
		ends = append(ends, "source")
	}
	if !e.samePlace(e.Sink, other.Sink) {
		ends = append(ends, "sink")
	}
	return ends
}

// samePlace reports whether two URLs lead to the same data, whatever account and connection options they use. Two lists
// of hosts count as the same cluster if they have a host in common.
func (e Ends) samePlace(a, b endpoint.URL) bool {
	driver := e.drivers.ByScheme(a.Scheme)
	theirs := addresses(b, driver)
	return slices.Contains(driver.Schemes, b.Scheme) && location(a, driver) == location(b, driver) &&
		slices.ContainsFunc(addresses(a, driver), func(address string) bool { return slices.Contains(theirs, address) })
}

func addresses(u endpoint.URL, driver connector.Driver) []string {
	list := u.Addresses(driver.Port)
	for i := range list {
		list[i] = strings.ToLower(list[i])
	}
	return list
}

// location returns the parts of a URL that select data within a server.
func location(u endpoint.URL, driver connector.Driver) [5]string {
	path, tenant := u.Path, ""
	if u.IsFile() {
		path = filepath.Clean(path)
	}
	if driver.Tenant != nil {
		tenant = driver.Tenant(u)
	}
	return [5]string{path, tenant, u.Query.Get("schema"), u.Query.Get("cluster"), u.Service()}
}

// anchoredSink returns the sink's URL, or the default URL if raw is empty. A relative path is resolved against the
// task's base directory.
func (l *loader) anchoredSink(raw, name string) string {
	dir := l.input.Dir
	if limits := l.input.Limits; limits != nil && len(limits.Folders) > 0 {
		dir = limits.Folders[0]
	}
	return l.anchor(cmp.Or(raw, l.drivers.DefaultSink(name)), dir)
}
