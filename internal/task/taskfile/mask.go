package taskfile

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/connector"
	"millrace/internal/lib/endpoint"
)

// mask stands for a secret.
const mask = "***"

var (
	keysWithSecrets = []string{
		KeySourceURL, KeySinkURL, KeySourceRegistry, KeySinkRegistry, KeyWebhook, KeyAlertHeaders, KeyCascadeSecret, KeyTransforms,
	}
	// onlyVariable matches a value that names a secret and does not hold it.
	onlyVariable = regexp.MustCompile(`^(?:(?:Bearer|Basic) +)?\$\{\w+\}$`)
)

// Masked is a task file with *** in place of each secret.
type Masked struct {
	Text string `json:"text"`
	// Secrets names the masked values, as in "source.url password".
	Secrets []string `json:"secrets"`
}

// Mask hides the secrets in a task file's text, and passes each comment through hide. Only the file's syntax and its keys must
// be valid. Its error is an *Error.
func Mask(text string, hide CommentMask, drivers connector.Drivers) (Masked, error) {
	l, err := readForMasks(Input{Text: text}, drivers)
	if err != nil {
		return Masked{}, err
	}
	secrets := l.secrets()
	if l, err = l.withSecrets(func(_, _, _ string) string { return mask }); err != nil {
		return Masked{}, err
	}
	if text, err = l.withComments(hide); err != nil {
		return Masked{}, err
	}
	return Masked{text, slices.Sorted(maps.Keys(secrets))}, nil
}

// Unmask fills in the masks of a draft. Each takes the secret of its name from typed, or else from the stored text, which
// may be empty. A stored secret is used only for the login that it was stored for, so whoever may edit a task cannot have
// its secrets sent to a server of their own. Each numbered comment takes the stored one. Its error is an *Error.
func Unmask(draft Input, typed map[string]string, stored string, drivers connector.Drivers) (string, error) {
	l, err := readForMasks(draft, drivers)
	if err != nil {
		return "", err
	}
	old, _ := l.reread(plainLines(stored))
	known, kept := old.secrets(), map[string]string{}
	filled, err := l.withSecrets(func(key, name, secret string) string {
		switch {
		case secret != mask:
			return secret
		case typed[name] == "":
			kept[name] = key
			return cmp.Or(known[name], mask)
		case isURLKey(key) && name != key && !onlyVariable.MatchString(typed[name]):
			return strings.ReplaceAll(url.QueryEscape(typed[name]), "+", "%20")
		default:
			return typed[name]
		}
	})
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		if at := l.entries[kept[name]].place; known[name] == "" {
			l.fail(at, name, "is only a mask, and none is stored").suggest("type it again")
		} else if !filled.sameRecipient(old, kept[name]) {
			l.fail(at, name, "was stored for another address, user or connection option").suggest("type it again")
		}
	}
	if len(l.problems) > 0 {
		return "", l.err()
	}
	return filled.withComments(old.restoreComments())
}

func plainLines(text string) string { return lineEnds.Replace(Decode([]byte(text))) }

func readForMasks(input Input, drivers connector.Drivers) (*loader, error) {
	// Each secret costs a pass of the parser.
	const mostValues = 100
	l, _ := (&loader{input: input, drivers: drivers}).reread(plainLines(input.Text))
	for _, key := range keysWithSecrets {
		if len(l.entries[key].values) > mostValues && key != KeyTransforms { // maxKeys bounds the masks
			l.reject(l.entries[key], "has more than %d items", mostValues)
		}
	}
	if len(l.problems) > 0 {
		return nil, l.err()
	}
	return l, nil
}

// secrets returns the file's secrets as they were typed, by name.
func (l *loader) secrets() map[string]string {
	secrets := map[string]string{}
	for _, key := range keysWithSecrets {
		for _, value := range l.entries[key].values {
			l.replaceSecrets(key, value, func(_, name, secret string) string {
				secrets[name] = secret
				return secret
			})
		}
	}
	return secrets
}

// withSecrets returns a loader of the same text, with each secret passed through replace.
func (l *loader) withSecrets(replace func(key, name, secret string) string) (*loader, error) {
	for _, key := range keysWithSecrets {
		for i, value := range l.entries[key].values {
			replaced := l.replaceSecrets(key, value, replace)
			if replaced == value {
				continue
			}
			next := l.withValue(key, i, replaced)
			if next == nil {
				l.reject(l.entries[key], "is written in a way in which its secret cannot be masked").suggest("write it on one line")
				return nil, l.err()
			}
			l = next
		}
	}
	return l, nil
}

// replaceSecrets passes each secret in one value of a key through replace. All of a value that is malformed counts as a
// secret.
func (l *loader) replaceSecrets(key, value string, replace func(key, name, secret string) string) string {
	part := func(name, text string) string {
		secret := strings.TrimSpace(text)
		if secret == "" || onlyVariable.MatchString(secret) {
			return text
		}
		return strings.Replace(text, secret, replace(key, strings.TrimSpace(key+" "+name), secret), 1)
	}
	if name, text, named := strings.Cut(value, ":"); named && (key == KeyAlertHeaders || key == KeyTransforms) {
		return name + ":" + part(name, text)
	}
	// A digit may stand wherever a variable usually does, even for a port.
	if _, err := l.drivers.Parse(variable.ReplaceAllString(value, "1")); err == nil && isURLKey(key) {
		return endpoint.ReplaceSecrets(value, part)
	}
	return part("", value)
}

// sameRecipient reports whether the secrets of a key go to the same place in both files.
func (l *loader) sameRecipient(old *loader, key string) bool {
	switch key {
	case KeyCascadeSecret, KeyTransforms:
		return true // they are sent nowhere
	case KeyAlertHeaders:
		key = KeyWebhook
	}
	mine, _ := l.expand(key, strings.Join(l.entries[key].values, ""))
	theirs, _ := old.expand(key, strings.Join(old.entries[key].values, ""))
	if mine == theirs || !isURLKey(key) {
		return mine == theirs
	}
	now, err := l.drivers.Parse(mine)
	before, oldErr := l.drivers.Parse(theirs)
	return err == nil && oldErr == nil && now.SameLogin(before)
}
