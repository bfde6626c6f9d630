package taskfile

import (
	"cmp"
	"encoding/hex"
	"math"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/format"
	"millrace/internal/format/avro"
	"millrace/internal/lib/endpoint"
	"millrace/internal/lib/typo"
)

const (
	formatOption = "format"
	plainFormat  = "json"
	// unknownFormat stands for the format of a URL that could not be read. No key is refused for not going with it.
	unknownFormat   = "?"
	maxPartitions   = 100_000
	defaultBadLimit = 1000
)

var formats = []string{"debezium", "canal", "maxwell", "oms", "dataworks", plainFormat, "oms-extended", "shareplex", "debezium-flatten", "debezium-smt"}

// driver returns the driver for the source's or the sink's URL, or the zero Driver if no driver has that scheme in that
// role. Only the scheme needs to be valid.
func (l *loader) driver(urlKey string) connector.Driver {
	return l.driversFor(urlKey).ByScheme(l.scheme(urlKey))
}

func (l *loader) driversFor(urlKey string) connector.Drivers {
	if urlKey == KeySourceURL {
		return l.drivers.Sources()
	}
	return l.drivers.Sinks()
}

func (l *loader) queueSource() bool { return l.driver(KeySourceURL).Kind == connector.KindQueue }

func (l *loader) scheme(urlKey string) string {
	e, given := l.entries[urlKey]
	if !given && urlKey == KeySinkURL {
		return endpoint.Scheme(l.drivers.DefaultSink(defaultName))
	}
	if len(e.values) != 1 {
		return ""
	}
	raw, _ := l.expand(urlKey, e.values[0])
	return endpoint.Scheme(raw)
}

func (l *loader) sourceQueue(source *Source) {
	if !l.queueSource() {
		l.refuseKeys(KeySourceURL, connector.KindQueue, "messages",
			KeySourceFormat, KeySourceRegistry, KeyTable, KeyColumns, KeyKey, KeyGroup, KeyTimeZone, KeyPlaceholder, KeyKeyEncoding, KeyOmitted)
		return
	}
	l.refuseForShards(KeySourceURL, KeyGroup, "the task stores its position only in its checkpoint")
	queue := &source.Queue
	queue.Format = l.format(KeySourceFormat, KeySourceURL, &source.URL)
	queue.Registry = l.registry(KeySourceRegistry, KeySourceURL, queue.Format)
	_, queue.Table = l.single(KeyTable)
	_, queue.Group = l.single(KeyGroup)
	queue.TimeZone = l.timeZone(queue.Format)
	queue.Placeholder = l.placeholder(queue.Format)
	queue.KeyEncoding = l.chooseIfGiven(KeyKeyEncoding, avro.FramedKeys, avro.PlainKeys)
	queue.Omitted = l.chooseIfGiven(KeyOmitted, connector.OmitsNulls, connector.OmitsDefaults, connector.OmitsUnchanged)
	queue.Columns = l.columns()
	e, key, given := l.several(KeyKey)
	queue.Key = key
	if given && len(key) == 0 {
		l.reject(e, "names no column").suggest("name the key's columns, or leave it out")
	}
}

func (l *loader) sinkQueue(sink *Sink) {
	if l.driver(KeySinkURL).Kind != connector.KindQueue {
		l.refuseKeys(KeySinkURL, connector.KindQueue, "messages",
			KeySinkFormat, KeyPartitioning, KeyCompression, KeyPartitions, KeyReplicas, KeySchemas, KeyExactlyOnce,
			KeySinkRegistry, KeySubjects)
		return
	}
	l.refuseForShards(KeySinkURL, KeyReplicas, "the service keeps its own replicas")
	sink.Queue = connector.QueueOptions{
		Format:       l.format(KeySinkFormat, KeySinkURL, &sink.URL),
		Partitioning: l.chooseIfGiven(KeyPartitioning, connector.ByKey, connector.ByTable, connector.Single),
		Compression:  l.chooseIfGiven(KeyCompression, l.driver(KeySinkURL).Compressions...),
		Partitions:   int(l.count(KeyPartitions, maxPartitions)),
		Replicas:     int(l.count(KeyReplicas, math.MaxInt16)),
		NoSchemas:    !l.toggle(KeySchemas, true),
		ExactlyOnce:  l.exactlyOnce(),
	}
	l.sinkRegistry(&sink.Queue)
}

func (l *loader) exactlyOnce() bool {
	on := l.toggle(KeyExactlyOnce, false)
	if on && !l.driver(KeySinkURL).Transactions {
		l.reject(l.entries[KeyExactlyOnce], "does not go with %s: it needs Kafka's transactions", l.scheme(KeySinkURL)).suggest("leave it out")
	}
	return on
}

// refuseKeys refuses keys that apply only to another kind of connector. It reports nothing if the URL's scheme is
// unknown, because the user may have meant that kind.
func (l *loader) refuseKeys(urlKey string, kind connector.Kind, about string, keys ...string) {
	actual := l.driver(urlKey).Kind
	for _, key := range keys {
		if e, given := l.entries[key]; given && actual != "" {
			l.reject(e, "is about a %s's %s, and %s is a %s (%s)", kind, about, urlKey, actual, l.scheme(urlKey)).
				suggest("leave it out, or give %s the scheme %s", urlKey, strings.Join(l.driversFor(urlKey).OfKind(kind).Schemes(), " or "))
		}
	}
}

// refuseForShards refuses a Kafka key that does not apply to a hosted queue, such as DataHub.
func (l *loader) refuseForShards(urlKey, key, why string) {
	if e, given := l.entries[key]; given && l.driver(urlKey).Hosted {
		l.reject(e, "does not go with %s: %s", l.scheme(urlKey), why).suggest("leave it out")
	}
}

// format reads the message format from the key or from the URL's format option, and removes that option from the URL.
func (l *loader) format(key, urlKey string, raw *string) string {
	formats := formats
	if key == KeySinkFormat {
		formats = slices.Concat(formats, l.driver(urlKey).SinkFormats)
	}
	format := l.chooseIfGiven(key, formats...)
	u, err := l.drivers.Parse(*raw)
	if (*raw == "" || err != nil) && format == "" {
		return unknownFormat
	}
	if err != nil || !u.Query.Has(formatOption) {
		return cmp.Or(format, l.driver(urlKey).Format)
	}
	option, distance := typo.Nearest(u.Query.Get(formatOption), formats)
	switch e, given := l.entries[key]; {
	case distance > 0 || len(u.Query[formatOption]) > 1:
		l.reject(l.entries[urlKey], "must have one format, of %s", strings.Join(formats, ", ")).suggest("did you mean %s?", option)
	case given && format != "" && format != option:
		l.reject(e, "is %s, and %s says %s", format, urlKey, option).suggest("keep one of the two")
	}
	address := strings.LastIndex(*raw, "@") + 1
	*raw = (*raw)[:address+strings.Index((*raw)[address:], "?")]
	if u.Query.Del(formatOption); len(u.Query) > 0 {
		*raw += "?" + u.Query.Encode()
	}
	return option
}

func (l *loader) timeZone(messageFormat string) string {
	e, name := l.single(KeyTimeZone)
	switch _, known := format.ParseZone(name); {
	case name == "":
	case !known:
		l.reject(e, "is not a time zone").suggest("write it as Asia/Shanghai, +08:00 or UTC")
	case messageFormat != "dataworks" && messageFormat != unknownFormat:
		l.reject(e, "applies only to the format dataworks").suggest("leave it out, or set source.format: dataworks")
	}
	return name
}

func (l *loader) placeholder(messageFormat string) string {
	e, text := l.single(KeyPlaceholder)
	digits, isHex := strings.CutPrefix(text, "hex:")
	switch _, err := hex.DecodeString(digits); {
	case text == "":
	case isHex && err != nil:
		l.reject(e, "has no hexadecimal bytes after hex:").suggest("copy the connector's unavailable.value.placeholder")
	case !slices.Contains([]string{"debezium", "debezium-flatten", plainFormat, unknownFormat}, messageFormat):
		l.reject(e, "applies only to the formats debezium, debezium-flatten and json").suggest("leave it out")
	}
	return text
}

func (l *loader) columns() []string {
	e, ok := l.expanded(KeyColumns)
	if !ok {
		return nil
	}
	columns := e.values
	if !e.list || e.flow {
		columns = splitDeclarations(strings.Join(columns, ","))
	}
	if len(columns) == 0 {
		l.reject(e, "names no column").suggest("leave it out to take the columns from the messages")
	}
	for i, column := range columns {
		if len(strings.Fields(column)) < 2 {
			l.reject(e, "lacks a name or a type in its item %d", i+1).suggest("write it as in: total decimal(12,2)")
		}
	}
	return columns
}

// splitDeclarations splits at the commas that are outside brackets and quotes.
func splitDeclarations(text string) (items []string) {
	var quote rune
	depth, start := 0, 0
	for i, r := range text + "," {
		switch {
		case i == len(text), r == ',' && quote == 0 && depth == 0:
			if item := strings.TrimSpace(text[start:i]); item != "" {
				items = append(items, item)
			}
			start = i + 1
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '\'', r == '"', r == '`':
			quote = r
		case r == '(':
			depth++
		case r == ')':
			depth--
		}
	}
	return items
}

func (l *loader) badRows() BadRows {
	return BadRows{
		Keep:  choose(l, KeyBadAction, "fail", "keep") == "keep",
		Limit: cmp.Or(int(l.count(KeyBadLimit, math.MaxInt32)), defaultBadLimit),
	}
}

func (l *loader) chooseIfGiven(key string, choices ...string) string {
	if _, given := l.entries[key]; !given {
		return ""
	}
	return choose(l, key, choices...)
}
