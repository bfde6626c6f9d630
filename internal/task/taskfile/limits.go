package taskfile

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"millrace/internal/lib/endpoint"
)

// fileOptions are the options of a URL that name a file.
var fileOptions = []string{"tls-ca", "tls-cert", "tls-key", "sslrootcert", "sslcert", "sslkey", endpoint.PasswordFile, endpoint.TokenFile}

// Limits restrict what a task submitted over the network may access. A nil Limits allows everything.
type Limits struct {
	// Env holds patterns of the variables that it may read.
	Env []string
	// Folders hold the files that it may use. A sink's relative path starts in the first.
	Folders []string
	// IAMHosts holds patterns of the hosts and buckets at which it may use the server's cloud identity.
	IAMHosts []string
}

func (l *Limits) allowsEnv(name string) bool { return l == nil || matchesAny(l.Env, name) }

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // a malformed pattern allows nothing
		return matches
	})
}

// Getenv returns nothing for a variable that the task may not read.
func (l *Limits) Getenv(name string) string {
	if !l.allowsEnv(name) {
		return ""
	}
	return os.Getenv(name)
}

// lookup gives the same error for a forbidden variable whether or not it is set.
func (l *Limits) lookup(name string) (string, error) {
	if !l.allowsEnv(name) {
		return "", errors.New("the server does not let tasks read; start it with --allow-env " + name)
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", errors.New("is not set")
	}
	return value, nil
}

func (l *Limits) allowsFile(file string) bool {
	// The operating system resolves a symbolic link before a ".." that follows it, but filepath does not.
	if slices.Contains(strings.Split(filepath.ToSlash(file), "/"), "..") {
		return false
	}
	file, err := resolve(file)
	return err == nil && slices.ContainsFunc(l.Folders, func(folder string) bool {
		folder, err := resolve(folder)
		inside, unrelated := filepath.Rel(folder, file)
		return err == nil && unrelated == nil && filepath.IsLocal(inside)
	})
}

// resolve follows the symbolic links in the part of a path that exists. A dangling link is an error.
func resolve(file string) (string, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return filepath.EvalSymlinks(file)
	}
	parent, err := resolve(filepath.Dir(file))
	return filepath.Join(parent, filepath.Base(file)), err
}

// confine refuses a URL that names a file beyond the limits, or would use the server's AWS identity beyond them.
func (l *loader) confine(key, raw string) {
	limits := l.input.Limits
	u, err := l.drivers.Parse(raw)
	if limits == nil || err != nil {
		return
	}
	forbidden := slices.DeleteFunc(u.IdentityUses(), func(place string) bool { return matchesAny(limits.IAMHosts, place) })
	if len(forbidden) > 0 && !u.UsesIAM() {
		l.fail(l.entries[key].place, key, "may use the server's cloud identity, and the server does not let tasks use it there").
			suggest("start the server with --allow-iam %s; or put a bucket's own keys in its URL", strings.Join(forbidden, " --allow-iam "))
	} else if len(forbidden) > 0 {
		l.fail(l.entries[key].place, key, "has auth=aws-iam, and the server does not let tasks use its AWS identity at that host").
			suggest("start the server with --allow-iam HOST")
	}
	var files []string
	if u.IsFile() {
		files = append(files, u.Path)
	}
	for _, option := range fileOptions {
		for _, file := range u.Query[option] {
			if file != "" && (option != "sslrootcert" || file != "system") {
				files = append(files, file)
			}
		}
	}
	if slices.ContainsFunc(files, func(file string) bool { return !limits.allowsFile(file) }) {
		problem := l.fail(l.entries[key].place, key, "names a file outside the folders that the server lets tasks use")
		if problem.suggest("start every node with --allow-dir, naming a folder that they share"); len(limits.Folders) > 0 {
			problem.suggest("use a path under %s, or start the server with --allow-dir", strings.Join(limits.Folders, " or "))
		}
	}
}
