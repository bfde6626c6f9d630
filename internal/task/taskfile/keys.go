package taskfile

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"millrace/internal/engine/ddlpolicy"
	"millrace/internal/lib/typo"
	"millrace/internal/settings"
)

// The keys that define a task. All other keys are settings.
const (
	KeyName        = "name"
	KeyMode        = "mode"
	KeySourceURL   = "source.url"
	KeyTables      = "source.tables"
	KeyExclude     = "source.exclude"
	KeyStart       = "source.start"
	KeyServerID    = "source.serverId"
	KeyCascades    = "source.cascades"
	KeySinkURL     = "sink.url"
	KeyBookkeeping = "sink.bookkeeping"
	KeyOnNotEmpty  = "sink.onNotEmpty"
	KeyTransforms  = "transforms"
	KeyDDL         = "ddl"
	KeyBadAction   = "badRows.action"
	KeyBadLimit    = "badRows.limit"
)

// KeyCascadeSecret is the key of the secret that protects the index of cascades.
const KeyCascadeSecret = "source.cascadeSecret"

// The keys of a queue.
const (
	KeySourceFormat = "source.format"
	KeyTable        = "source.table"
	KeyColumns      = "source.columns"
	KeyKey          = "source.key"
	KeyGroup        = "source.group"
	KeyTimeZone     = "source.timeZone"
	KeyPlaceholder  = "source.placeholder"
	KeyKeyEncoding  = "source.keyEncoding"
	KeyOmitted      = "source.omitted"
	KeySinkFormat   = "sink.format"
	KeyPartitioning = "sink.partitioning"
	KeyCompression  = "sink.compression"
	KeyPartitions   = "sink.partitions"
	KeyReplicas     = "sink.replicas"
	KeySchemas      = "sink.schemas"
	KeyExactlyOnce  = "sink.exactlyOnce"
)

// The keys of a schema registry.
const (
	KeySourceRegistry = "source.registry"
	KeySinkRegistry   = "sink.registry"
	KeySubjects       = "sink.subjects"
)

// The keys of a warehouse.
const (
	KeyPartitionBy = "sink.partitionBy"
	KeyChangeLog   = "sink.changeLog"
)

// keyBadRows is a section. Given a plain value instead, it is short for KeyBadAction.
const keyBadRows = "badRows"

// Keys returns every key of a task, as section.key, without the older names.
func Keys() []string {
	keys := []string{
		KeyName, KeyMode, KeySourceURL, KeyTables, KeyExclude, KeyStart, KeyServerID, KeyCascades, KeyCascadeSecret,
		KeySinkURL, KeyBookkeeping, KeyOnNotEmpty, KeyTransforms, KeyDDL, KeyBadAction, KeyBadLimit,
		KeySourceFormat, KeyTable, KeyColumns, KeyKey, KeyGroup, KeyTimeZone, KeyPlaceholder, KeyKeyEncoding, KeyOmitted,
		KeySinkFormat, KeyPartitioning, KeyCompression, KeyPartitions, KeyReplicas, KeySchemas, KeyExactlyOnce,
		KeySourceRegistry, KeySinkRegistry, KeySubjects,
		KeyPartitionBy, KeyChangeLog, KeyStore, KeyStoreMaxSize, KeyStoreRetention,
		KeyTypes, KeyCutoverRole, KeyCutoverForeignKeys,
	}
	keys = append(keys, alertKeys...)
	for _, kind := range ddlpolicy.Kinds {
		keys = append(keys, ddlpolicy.Key(kind))
	}
	for _, setting := range settings.Table() {
		keys = append(keys, setting.Key)
	}
	return keys
}

var acceptedKeys = sync.OnceValue(func() []string {
	keys := append(Keys(), keyBadRows)
	for _, alias := range settings.Aliases() {
		keys = append(keys, alias.Name)
	}
	return keys
})

func isKey(path string) bool { return slices.Contains(acceptedKeys(), path) }

func isSection(path string) bool {
	return slices.ContainsFunc(acceptedKeys(), func(key string) bool { return strings.HasPrefix(key, path+".") })
}

func isURLKey(key string) bool {
	return key == KeySourceURL || key == KeySinkURL || key == KeySourceRegistry || key == KeySinkRegistry
}

// isSecretKey reports whether any part of a key's value may be a secret.
func isSecretKey(key string) bool {
	return key == KeyWebhook || key == KeyAlertHeaders || key == KeyCascadeSecret
}

func canonical(key string) string {
	if key == keyBadRows {
		return KeyBadAction
	}
	if setting, ok := settings.Lookup(key); ok {
		return setting.Key
	}
	return key
}

func lastPart(path string) string { return path[strings.LastIndex(path, ".")+1:] }

var keyPattern = regexp.MustCompile(`^[\pL\pN\pZ\p{Cf}_.-]+$`)

// showable reports whether text looks like a mistyped key, and so is safe to quote in an error. Other text may be part
// of a URL with a password.
func showable(text string) bool {
	return utf8.RuneCountInString(text) <= 100 && keyPattern.MatchString(text)
}

// urlParts are keys that other tools use for values that millrace takes in the URL.
var urlParts = []string{"host", "port", "user", "username", "password", "database", "db"}

func (l *loader) unknownKey(at place, path string) {
	if !showable(path) {
		l.strayText(at)
		return
	}
	problem := l.fail(at, "", "unknown key %q", path)
	if slices.Contains(urlParts, lastPart(path)) {
		problem.suggest("put it in the url, as in mysql://user:password@host:3306/database")
		return
	}
	problem.suggest("did you mean %s?", strings.Join(nearestKeys(path), " or "))
}

func (l *loader) strayText(at place) {
	l.fail(at, "", "found other text where a key should be").
		suggest(`write "key: value" with a space after the colon, and put a URL in single quotes`)
}

// nearestKeys returns the keys that path may have meant: the same word in another section, or else
// the closest spelling.
func nearestKeys(path string) []string {
	return nearestAmong(path, slices.Concat(acceptedKeys(), []string{"source", "sink", "coordinator"}))
}

func nearestAmong(path string, candidates []string) []string {
	closest, distance := typo.Nearest(path, candidates)
	if distance <= 2 {
		return []string{closest}
	}
	words := make([]string, len(candidates))
	for i, key := range candidates {
		words[i] = lastPart(key)
	}
	word, distance := typo.Nearest(lastPart(path), words)
	if distance > len(word)/4 {
		return []string{closest}
	}
	var keys []string
	for _, key := range candidates {
		if lastPart(key) == word && !slices.Contains(keys, canonical(key)) {
			keys = append(keys, canonical(key))
		}
	}
	return keys
}
