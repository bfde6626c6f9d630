package schemainfer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/fault"
	"millrace/internal/format"
	"millrace/internal/format/formats"
	"millrace/internal/format/message"
	"millrace/internal/record"
)

// Sample is a message that `millrace check` has read.
type Sample struct {
	Message message.Message
	Origin  *record.Origin
}

// DryRun takes the samples as a run from the tables and the State would, and changes nothing. It returns the problem at which
// that run would stop, with the settings that suit the samples better, or nil.
func (in *Intake) DryRun(ctx context.Context, samples []Sample, tables []*record.Table, state json.RawMessage) *fault.Problem {
	configured, best := cmp.Or(in.config.Options.Format, formats.Default), in.bestFormat(samples)
	stop, unreadable := in.tryFormat(ctx, configured, samples, tables, state)
	switch {
	case stop == nil && (configured != "json" || best == "" || best == configured):
		return nil
	case stop == nil:
		return fault.New("source.format", "it is json, which takes each message for a row, but the topic's messages are changes in the format %s", best).
			WithFix("set\n%s", settingLines("format: "+best)).AsWarning()
	case unreadable && best != "" && best != configured:
		problem := fault.New("source.format", "%s cannot read the topic's messages, and %s can (%s: %s)", configured, best, stop.Where, stop.What)
		lines := []string{"format: " + best}
		next, _ := in.tryFormat(ctx, best, samples, tables, state)
		if key := in.keyLine(best, samples, next); key != "" {
			lines = append(lines, key)
		} else if next != nil {
			return problem.WithFix("set\n%s\nand then mend this: %v", settingLines(lines...), next)
		}
		return problem.WithFix("set\n%s", settingLines(lines...))
	}
	if key := in.keyLine(configured, samples, stop); key != "" {
		return stop.WithFix("if that is the key, set\n%s", settingLines(key))
	}
	return stop
}

func settingLines(lines ...string) string { return "  source:\n    " + strings.Join(lines, "\n    ") }

// firstBad is a Quarantine that refuses the first bad message.
type firstBad struct{}

func (firstBad) Reject(_ context.Context, bad *connector.BadMessage) error {
	cause := *fault.From("", bad.Err)
	cause.Where = strings.TrimSuffix(bad.Origin.String()+": "+cause.Where, ": ")
	return &cause
}

// tryFormat returns the problem at which a run with the format would stop, and whether that is a message that it cannot decode.
func (in *Intake) tryFormat(ctx context.Context, name string, samples []Sample, tables []*record.Table, state json.RawMessage) (_ *fault.Problem, unreadable bool) {
	config, states := in.config, map[record.TableName]*connector.TableState{}
	config.Options.Format, config.Quarantine, config.Metrics, config.Log = name, firstBad{}, nil, slog.New(slog.DiscardHandler)
	for _, table := range tables {
		states[table.TableName] = &connector.TableState{Name: table.TableName, Table: table}
	}
	trial, err := New(config)
	if err == nil {
		trial.partitions.Store(in.partitions.Load())
		err = trial.Resume(states, state)
	}
	// After a DDL step, the sink's tables would differ from those that it has now.
	for i := 0; i < len(samples) && err == nil && len(trial.ddl.Steps) == 0; i++ {
		var p Parsed
		trial.Parse(&p, &samples[i].Message, samples[i].Origin)
		for declare := new(record.Declare); declare != nil && err == nil; {
			_, declare, err = trial.Take(ctx, &p, nil)
		}
		unreadable = p.err != nil
	}
	if err != nil {
		return fault.From("source", err), unreadable
	}
	return nil, false
}

// bestFormat returns the format that decodes every sample and finds the most in them, or "". A format of bare rows reads any
// object, so one that finds a table's name or a statement comes first.
func (in *Intake) bestFormat(samples []Sample) (best string) {
	most := 0
	for _, name := range formats.Names {
		// Its messages look like the far more common unwrapped rows of Debezium itself, whose values are spelled otherwise.
		if name == "debezium-smt" && name != in.config.Options.Format {
			continue
		}
		score := 0
		for _, p := range in.decodeAs(name, samples) {
			if p.err != nil {
				score = 0
				break
			}
			if len(p.events) > 0 {
				score++
			}
			if p.statement != nil || p.truncates || len(p.events) > 0 && p.events[0].Table != in.tableName(record.TableName{}) {
				score += 2
			}
		}
		if score > most || score == most && score > 0 && name == in.config.Options.Format {
			best, most = name, score
		}
	}
	return best
}

func (in *Intake) decodeAs(name string, samples []Sample) []Parsed {
	config := in.config
	config.Options.Format = name
	trial, err := New(config)
	if err != nil {
		return nil
	}
	parsed := make([]Parsed, len(samples))
	for i := range samples {
		trial.Parse(&parsed[i], &samples[i].Message, samples[i].Origin)
	}
	return parsed
}

// keyLine returns a setting of source.key for a problem that asks for one, if the samples suggest a key: the fields of a
// message's key, or else one named id.
func (in *Intake) keyLine(name string, samples []Sample, problem *fault.Problem) string {
	if problem == nil || len(in.config.Options.Key) > 0 || !strings.Contains(problem.Error(), "source.key") {
		return ""
	}
	for _, p := range in.decodeAs(name, samples) {
		var key map[string]json.RawMessage
		_ = json.Unmarshal(p.message.Key, &key) // a key that is no object names no columns
		for _, names := range [][]string{slices.Sorted(maps.Keys(key)), {"id"}} {
			if len(names) > 0 && slices.ContainsFunc(p.events, func(e format.Event) bool {
				return !slices.ContainsFunc(names, func(name string) bool { return findField(e.After, name) == nil })
			}) {
				list, _ := json.Marshal(names)
				return fmt.Sprintf("key: %s", list)
			}
		}
	}
	return ""
}
