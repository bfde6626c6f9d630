// Package taskfile reads and checks a task's description.
package taskfile

import (
	"millrace/internal/connector"
	"millrace/internal/engine/ddlpolicy"
	"millrace/internal/engine/store"
	"millrace/internal/engine/transform"
	"millrace/internal/settings"
)

// Mode says whether a task imports, streams, or does both.
type Mode string

// The modes.
const (
	FullIncremental Mode = "full+incremental"
	Full            Mode = "full"
	Incremental     Mode = "incremental"
)

// NotEmpty says what a first run does with a sink table that has rows.
type NotEmpty string

// The choices for sink.onNotEmpty.
const (
	Fail     NotEmpty = "fail"
	Keep     NotEmpty = "keep"
	Truncate NotEmpty = "truncate"
)

// Spec is a valid task, with every default filled in.
type Spec struct {
	Name       string
	Mode       Mode
	Source     Source
	Sink       Sink
	Transforms []transform.Rule
	Types      []connector.TypeRule
	Cutover    connector.CutoverOptions
	DDL        ddlpolicy.Policy
	BadRows    BadRows
	Alerts     settings.Alerts
	Store      Store
	Settings   settings.Values
	// Pinned holds the settings that the user gave.
	Pinned settings.Pins
	// PinnedAs is Written.Text. It shows whether the pinned settings have changed since the last `millrace set`.
	PinnedAs map[string]string
	// Limits is a copy of Input.Limits.
	Limits *Limits

	// FromFile is the task as its file describes it. It is nil unless WithOverrides has made this Spec.
	FromFile *Spec
}

// Source is the source section of a task file.
type Source struct {
	URL string
	// TypedURL is the URL as it was written, with its variables.
	TypedURL string
	Tables   []string
	Exclude  []string
	Start    string
	ServerID uint32
	Queue    connector.QueueOptions
	// IgnoreCascades accepts that a sink that cannot cascade does not get the changes that foreign keys make.
	IgnoreCascades bool
	// CascadeSecret protects the masked or dropped values that the index of cascades needs.
	CascadeSecret transform.Secret
}

// Sink is the sink section of a task file.
type Sink struct {
	URL, TypedURL string
	Bookkeeping   string
	OnNotEmpty    NotEmpty
	Queue         connector.QueueOptions
	Warehouse     connector.WarehouseOptions
}

// Store is the store section of a task file.
type Store struct {
	Off bool
	store.Limits
}

// BadRows is the badRows section of a task file.
type BadRows struct {
	// Keep sets a bad row aside. Without it, the task stops.
	Keep bool
	// Limit is the most bad rows that may be kept at once.
	Limit int
}
