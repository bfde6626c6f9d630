//go:build bench

package bench

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"millrace/internal/test/testserver"
)

var (
	runs   = flag.Int("runs", 3, "runs of each race")
	binary = flag.String("millrace", "../../../millrace", "the program to measure")
	extra  = flag.String("set", "", "settings to try, as KEY=VALUE with commas")
)

// cost is what one side spent on one run.
type cost struct {
	seconds float64
	// machine is the processor time of all processes, servers included, and own that of the side's own, if it has one.
	machine, own float64
	peakMiB      float64
}

type race struct {
	work, peer   string
	target       float64
	theirs, ours []cost
	// memoryShare, unless it is 0, is the share of the peer's memory that millrace may take.
	memoryShare float64
}

var races []*race

func TestMain(m *testing.M) {
	testserver.Main(m)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tPEER\tRATIO\tRANGE\tTARGET\tSECONDS\tCPU, ALL\tCPU, OWN\tPEAK MiB")
	for _, r := range races {
		var ratios []float64
		for i := range r.ours {
			ratios = append(ratios, r.theirs[i].seconds/r.ours[i].seconds)
		}
		pair := func(format string, of func(cost) float64) string {
			return strings.ReplaceAll(fmt.Sprintf(" "+format+" / "+format, medianOf(r.theirs, of), medianOf(r.ours, of)), " 0 /", " - /")[1:]
		}
		fmt.Fprintf(table, "%s\t%s\t%.2f\t%.2f-%.2f\t%s\t%s\t%s\t%s\t%s\n", r.work, r.peer, median(ratios), slices.Min(ratios), slices.Max(ratios), r.verdict(median(ratios)),
			pair("%.3g", func(c cost) float64 { return c.seconds }), pair("%.3g", func(c cost) float64 { return c.machine }),
			pair("%.3g", func(c cost) float64 { return c.own }), pair("%.0f", func(c cost) float64 { return c.peakMiB })+r.memoryVerdict())
	}
	table.Flush()
	fmt.Printf("Medians of %d runs on %d cores. A pair is the peer's figure, then millrace's; the ratio is that of their times.\n", *runs, runtime.NumCPU())
}

func (r *race) verdict(ratio float64) string {
	switch {
	case r.target == 0:
		return "-"
	case ratio < r.target:
		return fmt.Sprintf("%.3g MISSED", r.target)
	default:
		return fmt.Sprintf("%.3g", r.target)
	}
}

func (r *race) memoryVerdict() string {
	peak := func(c cost) float64 { return c.peakMiB }
	if most := r.memoryShare * medianOf(r.theirs, peak); r.memoryShare != 0 && medianOf(r.ours, peak) > most {
		return fmt.Sprintf(", %.0f MISSED", most)
	}
	return ""
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func medianOf(costs []cost, of func(cost) float64) float64 {
	var values []float64
	for _, c := range costs {
		values = append(values, of(c))
	}
	return median(values)
}

// record notes one run, of which both copies have been found right.
func record(t *testing.T, work, peer string, target float64, theirs, ours cost) *race {
	t.Helper()
	i := slices.IndexFunc(races, func(r *race) bool { return r.work == work })
	if i < 0 {
		i, races = len(races), append(races, &race{work: work, peer: peer, target: target})
	}
	races[i].theirs, races[i].ours = append(races[i].theirs, theirs), append(races[i].ours, ours)
	t.Logf("%s: %.2fx; %s %+.3g, millrace %+.3g", work, theirs.seconds/ours.seconds, peer, theirs, ours)
	return races[i]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func machineTime(t *testing.T) float64 {
	times, err := cpu.Times(false)
	must(t, err)
	return times[0].User + times[0].Nice + times[0].System + times[0].Irq + times[0].Softirq
}

// settle waits a while for the servers to finish what the last run left them, such as flushing.
func settle(t *testing.T) {
	const glance = 250 * time.Millisecond
	for range 40 {
		before := machineTime(t)
		if time.Sleep(glance); machineTime(t)-before < 0.2*glance.Seconds() {
			return
		}
	}
}

// measure times work, which adds the cost of the processes that it runs.
func measure(t *testing.T, work func(*cost)) (c cost) {
	settle(t)
	machine, began := machineTime(t), time.Now()
	work(&c)
	c.seconds, c.machine = time.Since(began).Seconds(), machineTime(t)-machine
	return c
}

func command(program string, args ...any) *exec.Cmd {
	c := exec.Command(program)
	for _, arg := range args {
		c.Args = append(c.Args, fmt.Sprint(arg))
	}
	testserver.DieWithParent(c)
	return c
}

// run runs a program to its end.
func (c *cost) run(t *testing.T, program *exec.Cmd) {
	t.Helper()
	var output bytes.Buffer
	program.Stdout, program.Stderr = &output, &output
	must(t, program.Start())
	if err := c.wait(program); err != nil {
		t.Fatalf("%s: %v\n%s", program.Path, err, output.Bytes()[max(0, output.Len()-3000):])
	}
}

// wait watches the program's memory as it runs, since the peak reported at its end may be that of its parent.
func (c *cost) wait(program *exec.Cmd) error {
	ended := make(chan error)
	go func() { ended <- program.Wait() }()
	for {
		c.peakMiB = max(c.peakMiB, statusMiB(program.Process.Pid, "VmHWM:"))
		select {
		case err := <-ended:
			c.own += (program.ProcessState.UserTime() + program.ProcessState.SystemTime()).Seconds()
			return err
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// statusMiB is 0 for a process that has ended.
func statusMiB(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field)
	var kiB float64
	_, _ = fmt.Sscan(rest, &kiB)
	return kiB / 1024
}

func run(t *testing.T, program string, args ...any) {
	t.Helper()
	new(cost).run(t, command(program, args...))
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
