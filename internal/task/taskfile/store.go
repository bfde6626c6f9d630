package taskfile

import (
	"math"
	"time"

	"millrace/internal/engine/store"
	"millrace/internal/lib/units"
	"millrace/internal/settings"
)

// The keys of the Store. KeyStore is their section, which takes on or off in their place.
const (
	KeyStore          = "store"
	KeyStoreMaxSize   = "store.maxSize"
	KeyStoreRetention = "store.retention"
)

const smallestStore = 1 << 20

func (l *loader) store() Store {
	e, size := l.single(KeyStoreMaxSize)
	return Store{Off: !l.toggle(KeyStore, true), Limits: store.Limits{
		MaxBytes:  l.parse(e, size, settings.Setting{Kind: settings.Size, Min: smallestStore, Max: math.MaxInt64}),
		Retention: l.storeRetention(),
	}}
}

func (l *loader) storeRetention() time.Duration {
	e, text := l.single(KeyStoreRetention)
	retention, err := units.ParseDuration(text)
	if text != "" && (err != nil || retention < time.Second) {
		l.reject(e, "must be a time of 1s or more").suggest("write it as in 90m, 24h or 7d; to keep no log, write store: off")
	}
	return retention
}
