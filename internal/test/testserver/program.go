package testserver

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// programDir is removed by Main.
var programDir string

// Program returns the millrace binary that MILLRACE names, or else builds one. The test's package must be three folders
// below the project's root.
var Program = sync.OnceValues(func() (path string, err error) {
	if path = os.Getenv("MILLRACE"); path != "" {
		return filepath.Abs(path)
	}
	// "go test" caches a result until a folder that the test read changes, and cannot see into the build.
	for _, sources := range []string{"../../../cmd", "../../../internal"} {
		if err = filepath.WalkDir(sources, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	if programDir, err = os.MkdirTemp("", "millrace-program-"); err != nil {
		return "", err
	}
	path = filepath.Join(programDir, "millrace")
	build := exec.Command("go", "build", "-o", path, "millrace/cmd/millrace")
	// A test under the race detector has cgo on, which would compile most of the program's libraries once more.
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build millrace: %w\n%s", err, output)
	}
	return path, nil
})
