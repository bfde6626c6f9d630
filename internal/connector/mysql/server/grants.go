package server

import (
	"regexp"
	"slices"
	"strings"
)

var grantLine = regexp.MustCompile("^GRANT (.+?) ON (\\*|`(?:[^`]|``)+`)\\.(\\*|`)")

// Gives reports whether a line of SHOW GRANTS gives the privilege on the database.
// It takes a grant on single tables to cover their database; a write that it does not cover says so itself.
func Gives(grant, privilege, db string) bool {
	parts := grantLine.FindStringSubmatch(grant)
	if parts == nil || parts[1] != "ALL PRIVILEGES" && !slices.Contains(strings.Split(parts[1], ", "), privilege) {
		return false
	}
	if parts[2] == "*" {
		return true
	}
	like := strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*", "``", "`").
		Replace(regexp.QuoteMeta(parts[2][1 : len(parts[2])-1]))
	matched, _ := regexp.MatchString("^"+like+"$", db)
	return matched
}
