package control

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"millrace/internal/lib/units"
	"millrace/internal/lib/version"
	"millrace/internal/metrics"
	"millrace/internal/observe/history"
	"millrace/internal/task/statedir"
)

// bundleFile is one file of the archive: its text, then a line for each sample.
type bundleFile struct {
	name, text string
	samples    []metrics.Sample
}

// write encodes one sample at a time, because a day of samples is hundreds of megabytes of JSON.
func (f bundleFile) write(out io.Writer) (size int64, err error) {
	n, err := io.WriteString(out, history.Redact(f.text))
	size = int64(n)
	var line bytes.Buffer
	for i := 0; i < len(f.samples) && err == nil; i++ {
		line.Reset()
		if err = WriteJSON(&line, &f.samples[i], ""); err == nil {
			n, err = io.WriteString(out, history.Redact(line.String()))
			size += int64(n)
		}
	}
	return size, err
}

// Bundle implements Records.
func (l *Local) Bundle(ctx context.Context, span Span, zip bool) ([]byte, error) {
	done, err := l.w.longReads.enter(ctx, span)
	if err != nil {
		return nil, err
	}
	defer done()
	window, _, err := l.window(span)
	if err != nil {
		return nil, err
	}
	files, err := l.gatherBundle(window)
	if err != nil {
		return nil, err
	}
	for i := range files {
		files[i].name = l.folder.Name() + "/" + files[i].name
	}
	pack := packTar
	if zip {
		pack = packZip
	}
	var archive bytes.Buffer
	err = pack(&archive, files)
	return archive.Bytes(), err
}

func (l *Local) gatherBundle(window metrics.Window) ([]bundleFile, error) {
	store, status, report := l.folder.History(), l.folder.Status(), l.diagnose(window, nil)
	entries, logErr := store.Log(history.LogFilter{Start: window.Start, End: window.End, Level: slog.LevelDebug})
	failovers, failoverErr := store.Failovers(time.Time{}, time.Time{})
	run, _ := store.LastRun()
	view := NewMetrics(status, window.Samples, run)
	current := l.listSettings(l.writtenNow())
	errs := []error{logErr, failoverErr}
	asJSON := func(value any) string {
		var text strings.Builder
		errs = append(errs, WriteJSON(&text, value, "  "))
		return text.String()
	}
	files := []bundleFile{
		{name: "summary.txt", text: summarize(status, window, view, current)},
		{name: "report.txt", text: report.Text(l.command("set"))}, {name: "report.json", text: asJSON(report)},
		{name: "metrics.txt", text: view.Text()}, {name: "metrics.json", text: asJSON(view)},
		{name: "status.json", text: asJSON(status)}, {name: "settings.json", text: asJSON(current)},
		{name: "gc.txt", text: formatGC(window.Samples)}, {name: "samples.jsonl", samples: window.Samples},
		{name: "task.log", text: FormatLog(entries...)}, {name: "failovers.json", text: asJSON(failovers)},
		{name: "version.json", text: asJSON(version.Current())},
	}
	return files, errors.Join(errs...)
}

// summarize answers the questions that OceanBase Migration Service (OMS) support asks about latency, in the same order.
func summarize(status statedir.Status, window metrics.Window, view Metrics, current Settings) string {
	const unknown = "unknown"
	sinkType, _, _ := strings.Cut(status.Sink, ":")
	store, rate, queues, gc := unknown, unknown, unknown, unknown
	if f := view.Figures; f != nil {
		store = fmt.Sprintf("%s of a latency of %s is spent in the source's log; the reader's delay is %.0fms",
			units.Seconds(f.Latency.Source), units.Seconds(f.Latency.Total), f.Source.DelayMs)
		rate = fmt.Sprintf("sink.rps %.1f, sink_execute_time %.3fms/record", f.Sink.RPS, f.Sink.ExecuteMsPerRecord)
		queues = fmt.Sprintf("ready_execute_batch_size %d, wait_dispatch_record_size %d", f.Dispatcher.ReadyBatches, f.Dispatcher.WaitRecords)
		for _, queue := range f.Queues {
			queues += fmt.Sprintf("; %s batchAccumulate %d, recordAccumulate %d", queue.Name, queue.BatchAccumulate, queue.RecordAccumulate)
		}
		gc = fmt.Sprintf("%d collections and %.0fms of pauses in the latest run; gc.txt has each second", f.Process.GCCount, f.Process.GCPauseMs)
	}
	return fmt.Sprintf(`Task %s (%s), from %s to %s: %d samples. Figures are of the last one.

1. Link type: %s, from %s
2. Destination type: %s, at %s
3. Store latency: %s
4. Configured parameters:
   %s
5. Current RPS: %s
6. Intermediate queues: %s
7. GC: %s
`, status.Name, status.State, window.Start.Format(time.RFC3339), window.End.Format(time.RFC3339), len(window.Samples),
		cmp.Or(string(status.Mode), unknown), cmp.Or(status.Source, unknown), cmp.Or(sinkType, unknown), cmp.Or(status.Sink, unknown),
		store, strings.ReplaceAll(strings.TrimSpace(FormatSettings(current.Settings)), "\n", "\n   "), rate, queues, gc)
}

func formatGC(samples []metrics.Sample) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%-23s %9s %12s %6s %9s %7s\n", "time", "heap(MiB)", "resident(MiB)", "count", "pause(ms)", "cpu(%)")
	for i := range samples {
		p := samples[i].Process
		fmt.Fprintf(&text, "%s %9d %13d %6d %9.2f %7.1f\n", samples[i].Time.Local().Format(units.MilliTime), p.HeapBytes/mebibyte,
			p.ResidentBytes/mebibyte, p.GCCount, milli*p.GCPause, percent*per(p.GCCPU, samples[i].Seconds))
	}
	return text.String()
}

func packTar(out io.Writer, files []bundleFile) error {
	packed := gzip.NewWriter(out)
	archive := tar.NewWriter(packed)
	for _, file := range files {
		size, err := file.write(io.Discard) // the tar header needs the size first
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: file.name, Mode: 0o644, Size: size, ModTime: time.Now().Truncate(time.Second)})
		}
		if err == nil {
			_, err = file.write(archive)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close())
}

func packZip(out io.Writer, files []bundleFile) error {
	archive := zip.NewWriter(out)
	for _, file := range files {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: file.name, Method: zip.Deflate, Modified: time.Now()})
		if err == nil {
			_, err = file.write(entry)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// WriteJSON writes value as JSON, without HTML escaping.
func WriteJSON(out io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
