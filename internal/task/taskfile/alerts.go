package taskfile

import (
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"millrace/internal/lib/units"
	"millrace/internal/settings"
)

// The keys of the alerts.
const (
	KeyWebhook             = "alerts.webhook"
	KeyAlertHeaders        = "alerts.headers"
	KeyAlertLatency        = "alerts.latency"
	KeyAlertLatencyFor     = "alerts.latencyFor"
	KeyAlertNoHeartbeat    = "alerts.noHeartbeat"
	KeyAlertFailovers      = "alerts.failovers"
	KeyAlertFailoverWindow = "alerts.failoverWindow"
	KeyAlertDDL            = "alerts.ddl"
	KeyAlertBadRows        = "alerts.badRows"
	KeyAlertQuiet          = "alerts.quietPeriod"
)

var alertKeys = []string{
	KeyWebhook, KeyAlertHeaders, KeyAlertLatency, KeyAlertLatencyFor, KeyAlertNoHeartbeat,
	KeyAlertFailovers, KeyAlertFailoverWindow, KeyAlertDDL, KeyAlertBadRows, KeyAlertQuiet,
}

const longestAlertSpan = 30 * 24 * time.Hour

func (l *loader) alerts() settings.Alerts {
	first := slices.IndexFunc(alertKeys, func(key string) bool { return l.entries[key].key != "" })
	if first < 0 {
		return settings.Alerts{}
	}
	if alertKeys[first] != KeyWebhook {
		l.fail(l.entries[alertKeys[first]].place, KeyWebhook, "is missing").suggest("add the URL that takes the messages")
	}
	rules := settings.DefaultAlerts()
	rules.Webhook, rules.Headers = l.webhook(), l.alertHeaders()
	l.alertSpan(KeyAlertLatency, "off", &rules.Latency)
	l.alertSpan(KeyAlertLatencyFor, "0s", &rules.LatencyFor)
	l.alertSpan(KeyAlertNoHeartbeat, "off", &rules.NoHeartbeat)
	l.alertSpan(KeyAlertFailoverWindow, "", &rules.FailoverWindow)
	l.alertSpan(KeyAlertQuiet, "", &rules.Quiet)
	l.alertCount(KeyAlertFailovers, &rules.Failovers)
	l.alertCount(KeyAlertBadRows, &rules.BadRows)
	rules.DDL = l.toggle(KeyAlertDDL, rules.DDL)
	return rules
}

func isOff(text string) bool {
	on, err := settings.Setting{Kind: settings.Switch}.Parse(text)
	return err == nil && on == 0
}

// webhook reads the webhook's URL. Its problems never quote the URL, or the parser's error, which contains the URL.
func (l *loader) webhook() string {
	e, raw := l.single(KeyWebhook)
	u, err := url.Parse(raw)
	if raw != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
		l.reject(e, "must be an http:// or https:// URL").suggest("write it as in https://chat.example.com/hooks/${TOKEN}")
	}
	return raw
}

func (l *loader) alertHeaders() map[string]string {
	e, ok := l.expanded(KeyAlertHeaders)
	if !ok {
		return nil
	}
	headers := map[string]string{}
	for i, line := range e.values {
		name, value, _ := strings.Cut(line, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch {
		case value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			l.reject(e, "has no valid header as its item %d", i+1).suggest("write each on one line, as in Authorization: Bearer ${TOKEN}")
		case headers[name] != "":
			l.reject(e, "repeats a header as its item %d", i+1)
		}
		headers[name] = value
	}
	return headers
}

// alertSpan reads a duration, if the key is given. For an optional duration, it returns zero to mean none.
func (l *loader) alertSpan(key, zero string, span *time.Duration) {
	e, text := l.single(key)
	parsed, err := units.ParseDuration(text)
	switch {
	case text == "":
	case zero == "off" && isOff(text), zero == "0s" && err == nil && parsed == 0:
		*span = 0
	case err == nil && parsed >= time.Second && parsed <= longestAlertSpan:
		*span = parsed
	case zero == "":
		l.reject(e, "must be a time from 1s to 720h").suggest("write it as in 90s or 5m")
	default:
		l.reject(e, "must be a time from 1s to 720h, or %s", zero).suggest("write it as in 90s or 5m")
	}
}

func (l *loader) alertCount(key string, count *int) {
	e, text := l.single(key)
	parsed, err := settings.Setting{Kind: settings.Count, Min: 1, Max: math.MaxInt32}.Parse(text)
	switch {
	case text == "":
	case isOff(text):
		*count = 0
	case err == nil:
		*count = int(parsed)
	default:
		l.reject(e, "must be a whole number from 1 up, or off")
	}
}
