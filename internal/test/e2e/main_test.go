package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/internal/test/testserver"
)

// patience bounds every wait. It is there to end a hang, and says nothing about speed.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	if flag.Parse(); *onlyFlavor != "" {
		testserver.Flavors = []string{*onlyFlavor}
	}
	testserver.Main(m)
}

var binary = testserver.Program

// racedBinary returns the build with the race detector that MILLRACE_RACE names, or else the usual binary.
func racedBinary() (string, error) {
	if path := os.Getenv("MILLRACE_RACE"); path != "" {
		return filepath.Abs(path)
	}
	return binary()
}

// eachFlavor runs a test once for every kind of server, alongside other tests.
func eachFlavor(t *testing.T, test func(t *testing.T, flavor string)) {
	t.Parallel()
	for _, flavor := range inTurn(t, testserver.Flavors) {
		t.Run(flavor, func(t *testing.T) {
			t.Parallel()
			test(t, flavor)
		})
	}
}

// eventually repeats a check until it returns nil.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(pause)
	}
}

// numbers is a derived table whose column n runs from 1 to count.
func numbers(count int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 " +
		"UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "1", []string{}
	for scale := 1; scale <= count; scale *= 10 {
		sum += fmt.Sprintf(" + %d * d%[1]d.d", scale)
		from = append(from, fmt.Sprintf("%s d%d", digits, scale))
	}
	return fmt.Sprintf("(SELECT %s AS n FROM %s WHERE %[1]s <= %[3]d) numbers", sum, strings.Join(from, ", "), count)
}
