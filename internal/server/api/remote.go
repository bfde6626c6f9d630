package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"millrace/internal/engine/badrows"
	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/task/control"
)

// remote is the control.Controls of a task on a server.
type remote struct {
	client *Client
	path   string
}

func read[R any](ctx context.Context, r remote, what string, query url.Values) (R, error) {
	return ask[R](ctx, r.client, http.MethodGet, r.path+"/"+what, query, nil)
}

func act[R any](ctx context.Context, r remote, what string, body any) (R, error) {
	return ask[R](ctx, r.client, http.MethodPost, r.path+"/"+what, nil, body)
}

// during returns the query parameters for a span. Further parameters follow as name, value, name, value.
func during(span control.Span, more ...string) url.Values {
	query := url.Values{}
	for name, moment := range map[string]time.Time{"start": span.Start, "end": span.End} {
		if !moment.IsZero() {
			query.Set(name, moment.UTC().Format(time.RFC3339Nano))
		}
	}
	for i := 0; i < len(more); i += 2 {
		query.Set(more[i], more[i+1])
	}
	return query
}

func (r remote) Status(ctx context.Context) (control.Status, error) {
	return read[control.Status](ctx, r, "status", nil)
}

func (r remote) Summary(ctx context.Context) (control.Summary, error) {
	return read[control.Summary](ctx, r, "summary", nil)
}

func (r remote) Metrics(ctx context.Context) (control.Metrics, error) {
	return read[control.Metrics](ctx, r, "metrics", nil)
}

func (r remote) Series(ctx context.Context, span control.Span, points int) (history.Series, error) {
	return read[history.Series](ctx, r, "series", during(span, "points", strconv.Itoa(points)))
}

func (r remote) Diagnose(ctx context.Context, span control.Span) (control.Diagnosis, error) {
	return read[control.Diagnosis](ctx, r, "diagnose", during(span))
}

func (r remote) Logs(ctx context.Context, query control.LogQuery) ([]metrics.LogEntry, error) {
	return read[[]metrics.LogEntry](ctx, r, "logs", during(query.Span, "level", query.Level, "grep", query.Text, "lines", strconv.Itoa(query.Last)))
}

func (r remote) Failovers(ctx context.Context, span control.Span) ([]metrics.Failover, error) {
	return read[[]metrics.Failover](ctx, r, "failovers", during(span))
}

func (r remote) BadRows(ctx context.Context, ids []int64, values bool) ([]badrows.Row, error) {
	query := url.Values{"values": {strconv.FormatBool(values)}}
	for _, id := range ids {
		query.Add("id", strconv.FormatInt(id, 10))
	}
	return read[[]badrows.Row](ctx, r, "bad-rows", query)
}

func (r remote) Bundle(ctx context.Context, span control.Span, zip bool) ([]byte, error) {
	return r.client.send(ctx, http.MethodGet, r.path+"/bundle", during(span, "zip", strconv.FormatBool(zip)), nil)
}

func (r remote) Set(ctx context.Context, values map[string]string) (control.Settings, error) {
	if len(values) == 0 {
		return read[control.Settings](ctx, r, "settings", nil)
	}
	return act[control.Settings](ctx, r, "set", values)
}

func (r remote) SetPaused(ctx context.Context, paused bool) (control.Paused, error) {
	if paused {
		return act[control.Paused](ctx, r, "pause", nil)
	}
	return act[control.Paused](ctx, r, "resume", nil)
}

func (r remote) Check(ctx context.Context) (control.Checked, error) {
	return act[control.Checked](ctx, r, "check", nil)
}

func (r remote) Reset(ctx context.Context) (control.WasReset, error) {
	return act[control.WasReset](ctx, r, "reset", nil)
}

func (r remote) Resync(ctx context.Context, patterns []string) (control.Resynced, error) {
	return act[control.Resynced](ctx, r, "resync", Tables{patterns})
}

func (r remote) Verify(ctx context.Context, request control.VerifyRequest) (control.Verified, error) {
	return act[control.Verified](ctx, r, "verify", request)
}

func (r remote) StartVerification(ctx context.Context, request control.VerifyRequest) (control.Verification, error) {
	return act[control.Verification](ctx, r, "verification", request)
}

func (r remote) Verification(ctx context.Context) (control.Verification, error) {
	return read[control.Verification](ctx, r, "verification", nil)
}

func (r remote) CancelVerification(ctx context.Context) (control.Verification, error) {
	return act[control.Verification](ctx, r, "verification/cancel", nil)
}

func (r remote) Cutover(ctx context.Context, request control.CutoverRequest) (control.Cutover, error) {
	return act[control.Cutover](ctx, r, "cutover", request)
}

func (r remote) SettleBadRows(ctx context.Context, request badrows.Request) ([]badrows.Row, error) {
	what := "bad-rows/replay"
	if request.Drop {
		what = "bad-rows/drop"
	}
	return act[[]badrows.Row](ctx, r, what, Rows{IDs: request.IDs, All: len(request.IDs) == 0})
}
