package cli

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"millrace/internal/state"
)

const (
	defaultStateDir = ".millrace"
	milliTime       = "2006-01-02 15:04:05.000"
)

func formatSeconds(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch {
	case seconds < 2*minute:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("%.1f h", seconds/hour)
	default:
		return fmt.Sprintf("%.1f days", seconds/day)
	}
}

func formatBytes(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

var plainWord = regexp.MustCompile(`^[\pL\pN_./-]+$`)

// commandLine returns a command on the task, ready to be pasted into a shell. A state folder other
// than the default is made absolute.
func (a *app) commandLine(verb string, folder *state.Folder) string {
	line := "millrace " + verb + " " + folder.Name()
	if a.stateDir == defaultStateDir {
		return line
	}
	dir, err := filepath.Abs(a.stateDir)
	if err != nil {
		dir = a.stateDir
	}
	if !plainWord.MatchString(dir) {
		dir = "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	}
	return line + " --state " + dir
}
