package taskfile

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/internal/connector"
	"millrace/internal/engine/transform"
	"millrace/internal/lib/typo"
	"millrace/internal/settings"
)

const (
	defaultName        = "millrace"
	defaultBookkeeping = "_millrace"
	nameRule           = `up to 64 letters, digits, "_", "-" and ".", and not start with "-" or "."`
)

var (
	namePattern        = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.-]*$`)
	bookkeepingPattern = regexp.MustCompile(`^[A-Za-z_]\w{0,47}$`)
)

// ValidName reports whether the name is valid for a task. The task's folder gets the same name.
func ValidName(name string) bool {
	const mostBytes = 3 * 64 // a file name has at most 255 bytes, and some files add a suffix to the task's name
	return utf8.RuneCountInString(name) <= 64 && len(name) <= mostBytes && namePattern.MatchString(name)
}

func (l *loader) build() *Spec {
	spec := &Spec{Name: l.name(), Mode: choose(l, KeyMode, FullIncremental, Full, Incremental)}
	spec.Source = Source{
		URL:      l.sourceURL(),
		Tables:   l.patterns(KeyTables),
		Exclude:  l.patterns(KeyExclude),
		Start:    l.start(spec.Mode),
		ServerID: uint32(l.count(KeyServerID, math.MaxUint32)),

		IgnoreCascades: choose(l, KeyCascades, "follow", "ignore", "fail") == "ignore",
		CascadeSecret:  l.secret(KeyCascadeSecret),
	}
	spec.Sink = Sink{
		URL:         l.sinkURL(spec.Name),
		Bookkeeping: l.bookkeeping(),
		OnNotEmpty:  choose(l, KeyOnNotEmpty, Fail, Keep, Truncate),
	}
	spec.Source.TypedURL, spec.Sink.TypedURL = strings.Join(l.entries[KeySourceURL].values, ""), strings.Join(l.entries[KeySinkURL].values, "")
	spec.Types, spec.Cutover = l.types(), l.cutover()
	spec.Limits = l.input.Limits
	l.confine(KeySourceURL, spec.Source.URL)
	l.confine(KeySinkURL, spec.Sink.URL)
	l.sourceQueue(&spec.Source)
	l.sinkQueue(&spec.Sink)
	spec.Sink.Warehouse = l.warehouse(spec.Source)
	spec.Transforms, spec.DDL, spec.BadRows = l.transforms(), l.ddl(), l.badRows()
	spec.Alerts, spec.Store = l.alerts(), l.store()
	spec.Settings, spec.Pinned = l.settings()
	spec.PinnedAs = l.written(spec.Pinned).Text
	return spec
}

// name returns "" if the name, or the URL that it comes from, has a problem.
func (l *loader) name() string {
	if _, given := l.entries[KeyName]; given {
		e, name := l.single(KeyName)
		if name != "" && !ValidName(name) {
			l.reject(e, "must have %s", nameRule)
			return ""
		}
		return name
	}
	source := l.entries[KeySourceURL]
	if len(source.values) != 1 {
		return ""
	}
	// An unset variable matters here only if it is in the host or the database name.
	raw, unset := l.expand(KeySourceURL, source.values[0])
	u, err := l.drivers.Parse(raw)
	if err != nil || (len(unset) > 0 && strings.Contains(u.Path+u.Host, "${")) {
		return ""
	}
	name := u.Path
	if l.drivers.ByScheme(u.Scheme).Hosted {
		name = name[strings.LastIndex(name, "/")+1:] // without the project
	}
	if name == "" && l.input.File != "" {
		name = strings.TrimSuffix(filepath.Base(l.input.File), filepath.Ext(l.input.File))
	}
	if name == "" && l.input.Text != "" {
		l.fail(source.place, KeyName, "is needed, since the source's URL names no database").suggest("add name: to the file")
		return ""
	}
	if name = cmp.Or(name, defaultName); !ValidName(name) {
		l.fail(source.place, KeyName, "is needed: the default, which is the name of the database, topic or task file, is not safe for a folder").
			suggest("give the task a name of %s", nameRule)
		return ""
	}
	return name
}

func (l *loader) secret(key string) transform.Secret {
	_, text := l.single(key)
	return transform.Secret(text)
}

func (l *loader) sourceURL() string {
	if _, given := l.entries[KeySourceURL]; !given {
		l.fail(l.sections["source"], KeySourceURL, "is missing").
			suggest("add it, as in mysql://user:password@host:3306/database")
	}
	return l.url(KeySourceURL, l.drivers.Sources())
}

func (l *loader) sinkURL(task string) string {
	_, given := l.entries[KeySinkURL]
	if !given && l.drivers.DefaultSink(task) == "" {
		l.fail(l.sections["sink"], KeySinkURL, "is missing").suggest("add the URL of the sink")
	}
	raw := l.url(KeySinkURL, l.drivers.Sinks())
	if given && raw == "" {
		return "" // the default sink must not stand in for a URL that could not be read
	}
	return l.anchoredSink(raw, task)
}

func (l *loader) url(key string, drivers connector.Drivers) string {
	schemes := slices.Sorted(slices.Values(drivers.Schemes()))
	e, raw := l.single(key)
	if raw == "" {
		return ""
	}
	u, err := l.drivers.Parse(raw)
	if err != nil {
		problem := l.reject(e, "is not valid: %v", err)
		if e.line > 0 {
			problem.suggest(`if the password holds " #", put the URL in single quotes`)
		}
	} else if !slices.Contains(schemes, u.Scheme) {
		closest, _ := typo.Nearest(u.Scheme, schemes)
		if key == KeySinkURL && slices.Contains([]string{"s3", "gs", "azblob"}, u.Scheme) {
			closest = fmt.Sprintf("iceberg:%s:// or parquet:%[1]s://", u.Scheme)
		}
		l.reject(e, "has the scheme %q, and must have %s", u.Scheme, strings.Join(schemes, " or ")).
			suggest("did you mean %s?", closest)
	}
	return raw
}

// anchor resolves the relative path in a file URL against dir.
func (l *loader) anchor(raw, dir string) string {
	u, err := l.drivers.Parse(raw)
	if err != nil || dir == "" || !u.IsFile() || filepath.IsAbs(u.Path) {
		return raw
	}
	anchored := u.Scheme + ":" + filepath.Join(dir, u.Path)
	if len(u.Query) > 0 {
		anchored += "?" + u.Query.Encode()
	}
	return anchored
}

func (l *loader) patterns(key string) []string {
	e, patterns, ok := l.several(key)
	if ok {
		l.checkPatterns(e, key, patterns)
	}
	return patterns
}

func (l *loader) checkPatterns(e entry, key string, patterns []string) {
	if key == KeyTables && len(patterns) == 0 {
		l.reject(e, "names no table").suggest("leave it out, or write *, to take every table")
	}
	for i, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			l.reject(e, "has a malformed pattern as its item %d", i+1).
				suggest(`close each [ with ], and write \[ or \\ for the plain character`)
		}
	}
}

func (l *loader) start(mode Mode) string {
	e, start := l.single(KeyStart)
	if l.queueSource() || l.driver(KeySourceURL).Kind == "" { // a URL with no known scheme may be meant as a queue's
		return start
	}
	if mode == Incremental {
		return cmp.Or(start, connector.StartNow)
	}
	if start != "" && mode != "" {
		l.reject(e, "needs mode %s, and the mode is %s", Incremental, mode).
			suggest("set the mode to %s, or leave the start out: an import chooses its own start position", Incremental)
	}
	return ""
}

func (l *loader) bookkeeping() string {
	e, name := l.single(KeyBookkeeping)
	if name != "" && !bookkeepingPattern.MatchString(name) {
		l.reject(e, `must have up to 48 ASCII letters, digits and "_", and not start with a digit`)
	}
	return cmp.Or(name, defaultBookkeeping)
}

func (l *loader) settings() (settings.Values, settings.Pins) {
	pins := settings.Pins{}
	for _, setting := range settings.Table() {
		e, text := l.single(setting.Key)
		if text == "" {
			continue
		}
		if err := pins.Set(e.key, text); err != nil {
			problem := l.reject(e, "%v", err)
			if word, _ := typo.Nearest(text, setting.Choices); word != "" {
				problem.suggest("did you mean %s?", word)
			}
		}
	}
	values, conflicts := pins.Resolve()
	for _, conflict := range conflicts {
		l.reject(l.entries[conflict.Key], "of %s", conflict.What).suggest("lower the first, or raise the second")
	}
	return values, pins
}
