package testserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const clientTimeout = 3 * time.Minute

// Python runs a script beside the SDKs of scripts/python.txt. The script reads input as JSON, and prints the JSON
// that goes into output. Without the SDKs the test skips, except under CI=true.
func Python(t testing.TB, script string, input, output any) {
	t.Helper()
	text, err := json.Marshal(input)
	require(t, err)
	printed := runClient(t, filepath.Join(cacheDir(), "python", "bin", "python"), text, "-B", script)
	if err := json.Unmarshal(printed, output); err != nil {
		t.Fatalf("%s printed %.500q: %v", script, printed, err)
	}
}

// PythonIn is like Python, for source code that runs in a folder and prints text.
func PythonIn(t testing.TB, dir, source string) string {
	t.Helper()
	source = "import os, sys; os.chdir(sys.argv[1])\n" + source
	return string(runClient(t, filepath.Join(cacheDir(), "python", "bin", "python"), []byte(source), "-B", "-", dir))
}

// DuckDB runs a query in an empty DuckDB, and returns its rows, with numbers as json.Number.
func DuckDB(t testing.TB, query string) (rows []map[string]any) {
	t.Helper()
	const offline = "SET autoinstall_known_extensions = false;\n"
	printed := runClient(t, filepath.Join(cacheDir(), "duckdb", "bin", "duckdb"), []byte(offline+query+"\n;"), "-json", "-bail")
	decoder := json.NewDecoder(bytes.NewReader(printed))
	decoder.UseNumber()
	// Some versions print no rows as "[{]".
	if trimmed := string(bytes.TrimSpace(printed)); trimmed != "" && trimmed != "[{]" {
		if err := decoder.Decode(&rows); err != nil {
			t.Fatalf("DuckDB printed %.500q: %v", printed, err)
		}
	}
	return rows
}

// runClient gives the program none of the environment, so that it finds no proxy and no credentials.
func runClient(t testing.TB, program string, input []byte, args ...string) []byte {
	t.Helper()
	if _, err := os.Stat(program); err != nil {
		require(t, fmt.Errorf("%w: no %s; \"make servers\" installs it", ErrNotInstalled, filepath.Base(program)))
	}
	ctx, cancel := context.WithTimeout(t.Context(), clientTimeout)
	defer cancel()
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Env = []string{"HOME=" + t.TempDir(), "TZ=UTC", "LANG=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true"}
	command.Stdin, command.Stderr = bytes.NewReader(input), &complaints
	DieWithParent(command)
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", filepath.Base(program), args, err, &complaints)
	}
	return printed
}
