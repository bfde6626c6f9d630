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

// shortestTelltale is the length from which a secret is also masked wherever a comment repeats it. A shorter one may be
// an ordinary word, which the mask would give away.
const shortestTelltale = 8

var (
	keysWithSecrets = []string{KeySourceURL, KeySinkURL, KeySourceRegistry, KeySinkRegistry, KeyWebhook, KeyAlertHeaders}
	// onlyVariable matches a value that names a secret and does not hold it.
	onlyVariable = regexp.MustCompile(`^(?:(?:Bearer|Basic) +)?\$\{\w+\}$`)
	// These match the secrets of lines that have been commented out.
	commentedLogin = regexp.MustCompile(`(://[^\s:/]*:)(.+)(@)`)
	commentedKey   = regexp.MustCompile(`(?i)([\s#{,?&"'](?:alerts\.)?(?:password|passwd|pwd|secret|token|webhook|headers|authorization|x-[\w-]+)["']?\s*[:=]\s*)(\S.*)()`)
)

// Masked is a task file with *** in place of each secret.
type Masked struct {
	Text string `json:"text"`
	// Secrets names the masked values, as in "source.url password".
	Secrets []string `json:"secrets"`
}

// Mask hides the secrets in a task file's text. Only its syntax and its keys must be valid. Its error is an *Error.
func Mask(text string, drivers connector.Drivers) (Masked, error) {
	l, err := readForMasks(Input{Text: text}, drivers)
	if err != nil {
		return Masked{}, err
	}
	secrets := l.secrets()
	if l, err = l.withSecrets(func(_, _, _ string) string { return mask }); err != nil {
		return Masked{}, err
	}
	text, ok := l.withComments(func(comment string) string { return maskComment(comment, secrets) })
	if !ok {
		l.fail(place{}, "", "a comment holds a secret that cannot be masked").suggest("remove the comment")
		return Masked{}, l.err()
	}
	return Masked{text, slices.Sorted(maps.Keys(secrets))}, nil
}

// Unmask fills in the masks of a draft. Each takes the secret of its name from typed, or else from the stored text, which
// may be empty. A stored secret is used only for the login that it was stored for, so whoever may edit a task cannot have
// its secrets sent to a server of their own. Its error is an *Error.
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
	return filled.withCommentsOf(old), nil
}

func plainLines(text string) string { return lineEnds.Replace(Decode([]byte(text))) }

func readForMasks(input Input, drivers connector.Drivers) (*loader, error) {
	// Each secret costs a pass of the parser.
	const mostValues = 100
	l, _ := (&loader{input: input, drivers: drivers}).reread(plainLines(input.Text))
	for _, key := range keysWithSecrets {
		if len(l.entries[key].values) > mostValues {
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
	if header, text, named := strings.Cut(value, ":"); key == KeyAlertHeaders && named {
		return header + ":" + part(header, text)
	}
	// A digit may stand wherever a variable usually does, even for a port.
	if _, err := l.drivers.Parse(variable.ReplaceAllString(value, "1")); err == nil && isURLKey(key) {
		return endpoint.ReplaceSecrets(value, part)
	}
	return part("", value)
}

// sameRecipient reports whether the secrets of a key go to the same place in both files.
func (l *loader) sameRecipient(old *loader, key string) bool {
	if key == KeyAlertHeaders {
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

func maskComment(comment string, secrets map[string]string) string {
	for _, pattern := range []*regexp.Regexp{commentedLogin, commentedKey} {
		if found := pattern.FindStringSubmatch(comment); found != nil && !onlyVariable.MatchString(found[2]) {
			comment = pattern.ReplaceAllString(comment, "${1}"+mask+"${3}")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if len(secrets[name]) >= shortestTelltale {
			comment = strings.ReplaceAll(comment, secrets[name], mask)
		}
	}
	return comment
}

// withCommentsOf returns the text with the old file's comments in place of their masked forms. A comment that Mask would
// no longer hide stays masked.
func (l *loader) withCommentsOf(old *loader) string {
	originals, secrets := map[string][]string{}, l.secrets()
	old.withComments(func(comment string) string {
		masked := maskComment(comment, secrets)
		originals[masked] = append(originals[masked], comment)
		return comment
	})
	text, ok := l.withComments(func(comment string) string {
		if queue := originals[comment]; len(queue) > 0 {
			originals[comment] = queue[1:]
			return queue[0]
		}
		return comment
	})
	if !ok {
		return l.input.Text
	}
	return text
}
