package taskfile

import (
	"millrace/internal/connector"
	"millrace/internal/format/avro"
)

// registry reads the URL of the schema registry for the queue at urlKey.
func (l *loader) registry(key, urlKey, messageFormat string) string {
	e, raw := l.single(key)
	if raw == "" {
		return ""
	}
	switch u, err := l.drivers.Parse(raw); {
	case err != nil:
		l.reject(e, "is not valid: %v", err).suggest("write it as http://registry:8081 or https://user:password@registry")
	case u.Scheme != "http" && u.Scheme != "https":
		l.reject(e, "must have the scheme http or https").suggest("write it as http://registry:8081")
	case !l.driver(urlKey).TakesRegistry:
		l.reject(e, "does not go with %s", l.scheme(urlKey)).suggest("leave it out")
	case messageFormat != "debezium" && messageFormat != plainFormat && messageFormat != unknownFormat:
		l.reject(e, "does not go with the format %s, which has no Avro form", messageFormat).
			suggest("use the format debezium, or json for plain rows")
	}
	l.confine(key, raw)
	return raw
}

func (l *loader) sinkRegistry(queue *connector.QueueOptions) {
	queue.Registry = l.registry(KeySinkRegistry, KeySinkURL, queue.Format)
	queue.Subjects = l.chooseIfGiven(KeySubjects, avro.ByTopic, avro.ByRecord, avro.ByTopicRecord)
	_, given := l.entries[KeySinkRegistry]
	if !given && queue.Subjects != "" {
		l.reject(l.entries[KeySubjects], "applies only to Avro").suggest("leave it out, or set %s", KeySinkRegistry)
	}
	if given && queue.NoSchemas {
		l.reject(l.entries[KeySchemas], "is false, and Avro always has a schema").suggest("leave it out, or leave out %s", KeySinkRegistry)
	}
}
