package connector

import (
	"context"
	"slices"

	"millrace/internal/lib/endpoint"
)

// Kind is the family of a connector, which decides the keys that its task file takes.
type Kind string

// The kinds of connector. Messages put "a" before them.
const (
	KindDatabase  Kind = "database"
	KindQueue     Kind = "queue"
	KindWarehouse Kind = "warehouse"
)

// Span says how many databases or schemas a source's URL covers.
type Span int

// The spans.
const (
	OneDatabase Span = iota
	ManyDatabases
	// EverySchema is like ManyDatabases, except that an existing task may write all its tables to one schema or database.
	// See Head.SchemasApart.
	EverySchema
)

// Driver is all that the rest of millrace knows about a connector. Only cmd/millrace lists drivers.
type Driver struct {
	// Schemes holds the URL scheme, followed by any other names for it.
	Schemes []string
	Kind    Kind
	// Title is the name that the console shows, and Example is a URL without its scheme and its login.
	Title, Example string
	// OpenSource is nil if the connector cannot be a source, and OpenSink if it cannot be a sink.
	OpenSource func(context.Context, SourceConfig) (Source, error)
	OpenSink   func(context.Context, SinkConfig) (Sink, error)

	// URLForm is the syntax of the connector's URLs.
	URLForm endpoint.Form
	// DefaultSink, if it is set, returns the sink URL for a task that names no sink.
	DefaultSink func(task string) string
	// Port is the default port, if the connector has one.
	Port string
	// Tenant, if it is set, returns the tenant in a URL's user name, for a server on which each tenant has its own
	// data.
	Tenant func(endpoint.URL) string
	// Span, if it is set, says how much a source's URL covers. By default a URL covers one database, or many if its
	// path is empty.
	Span func(endpoint.URL) Span
	// PostgresDatabase, if it is set, returns the database of a PostgreSQL source's URL.
	PostgresDatabase func(endpoint.URL) string
	// Folder is set if a URL's path is a folder. SingleWriter is set if only one process at a time can write to the
	// sink.
	Folder, SingleWriter bool
	// BatchSize, if it is set, is the sink's own default for coordinator.shuffleMaxBatchSize.
	BatchSize int
	// Capacity, if it is set, is the sink's own default for coordinator.maxRecordCapacity.
	Capacity int
	// TypeWords is set if type rules may name the connector's types.
	TypeWords TypeWords
	// CurrentRows is set for a warehouse that can hold a database's current rows.
	CurrentRows bool
	// ReadsBack is set for a warehouse whose sink has an Auditor, unless it only appends.
	ReadsBack bool
	// HasSlot is set if the source has a SlotOwner. A reset connects to the source only in that case.
	HasSlot bool
	// Divisible is set if the source has that capability, which coordinator.distributed needs.
	Divisible bool
	// NeedsMerge is set for a sink that has no transactions, and so needs coordinator.hotKeyMerge.
	NeedsMerge bool

	// Format is a queue's default message format. It is empty if the service says which format a topic has.
	Format string
	// Compressions lists the values of sink.compression.
	Compressions []string
	// SinkFormats are the values of sink.format that only this queue takes.
	SinkFormats []string
	// Transactions is set for a queue that takes sink.exactlyOnce.
	Transactions bool
	// TakesRegistry is set for a queue whose keys and values may be any bytes, as Avro needs.
	TakesRegistry bool
	// Hosted is set for a cloud queue service. Its URL's path is PROJECT/TOPIC, and it has no options for consumer
	// groups or replicas.
	Hosted bool
}

// SpanOf returns how much a source's URL covers.
func (d Driver) SpanOf(url endpoint.URL) Span {
	switch {
	case d.Span != nil:
		return d.Span(url)
	case url.Path == "":
		return ManyDatabases
	default:
		return OneDatabase
	}
}

// Drivers is the connectors that a program has.
type Drivers []Driver

// ByScheme returns the zero Driver for a scheme that none has.
func (drivers Drivers) ByScheme(scheme string) Driver {
	for _, driver := range drivers {
		if slices.Contains(driver.Schemes, scheme) {
			return driver
		}
	}
	return Driver{}
}

// ByURL returns the driver for a URL's scheme, even if the rest of the URL is malformed.
func (drivers Drivers) ByURL(raw string) Driver { return drivers.ByScheme(endpoint.Scheme(raw)) }

// Parse reads a URL in the form that its driver declares.
func (drivers Drivers) Parse(raw string) (endpoint.URL, error) {
	return drivers.ByURL(raw).URLForm.Parse(raw)
}

// Redact returns a URL with its secrets masked.
func (drivers Drivers) Redact(raw string) string { return drivers.ByURL(raw).URLForm.Redact(raw) }

// DefaultSink returns the sink URL for a task that names no sink, or "" if no driver offers one.
func (drivers Drivers) DefaultSink(task string) string {
	for _, driver := range drivers {
		if driver.DefaultSink != nil {
			return driver.DefaultSink(task)
		}
	}
	return ""
}

// Sources returns the drivers that can be a source.
func (drivers Drivers) Sources() Drivers {
	return slices.DeleteFunc(slices.Clone(drivers), func(d Driver) bool { return d.OpenSource == nil })
}

// Sinks returns the drivers that can be a sink.
func (drivers Drivers) Sinks() Drivers {
	return slices.DeleteFunc(slices.Clone(drivers), func(d Driver) bool { return d.OpenSink == nil })
}

// OfKind returns the drivers of one kind.
func (drivers Drivers) OfKind(kind Kind) Drivers {
	return slices.DeleteFunc(slices.Clone(drivers), func(d Driver) bool { return d.Kind != kind })
}

// Schemes returns every scheme, in the order of the drivers.
func (drivers Drivers) Schemes() (schemes []string) {
	for _, driver := range drivers {
		schemes = append(schemes, driver.Schemes...)
	}
	return schemes
}

// Names returns the first scheme of each driver.
func (drivers Drivers) Names() (names []string) {
	for _, driver := range drivers {
		names = append(names, driver.Schemes[0])
	}
	return names
}
