package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
)

// browser is a headless Chromium. A test fails if it leaves an error in the browser's console.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	errors []string
}

func newBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("chromium is not on PATH; scripts/install.sh chromium installs it")
	} else if err != nil {
		t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1360, 1000), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// No name resolves, so the browser reaches loopback only.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
	)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, quit := chromedp.NewContext(allocator)
	b := &browser{t: t, ctx: ctx}
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleException {
				b.mu.Lock()
				b.errors = append(b.errors, message.Text+" "+message.URL)
				b.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			t.Logf("the page reads:\n%s", text)
		}
		quit()
		release()
		listening.Wait()
		for _, text := range b.errors {
			t.Errorf("in the browser's console: %s", text)
		}
	})
	return b
}

// expectComplaint takes off the console's list the errors with these words, which the test has provoked.
func (b *browser) expectComplaint(words string) {
	b.t.Helper()
	eventually(b.t, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		before := len(b.errors)
		b.errors = slices.DeleteFunc(b.errors, func(text string) bool { return strings.Contains(text, words) })
		if len(b.errors) == before {
			return fmt.Errorf("the browser has not complained of %q", words)
		}
		return nil
	})
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func scriptString(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// await waits for an expression to be true.
func (b *browser) await(expression string) {
	b.t.Helper()
	eventually(b.t, func() error {
		if !evaluate[bool](b, "Boolean("+expression+")") {
			return fmt.Errorf("still false: %s", expression)
		}
		return nil
	})
}

// sees waits for an element that matches a CSS selector to show the text.
func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%s)].some(e => e.innerText.includes(%s))", scriptString(selector), scriptString(text)))
}

// press works, by keyboard, the link or button of that label within what a CSS selector matches.
func (b *browser) press(within, label string) {
	b.t.Helper()
	control := fmt.Sprintf("[...document.querySelectorAll(%s)].find(e => e.checkVisibility() && !e.ariaBusy && e.firstChild?.textContent === %s)",
		scriptString(within+" :is(a, button, summary)"), scriptString(label))
	b.await(control)
	b.do(chromedp.Focus(chromedp.JSPath(control)), chromedp.KeyEvent("\r"))
}

// fill replaces the text of a field by typing.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	field := "document.querySelector(" + scriptString(selector) + ")"
	b.await(field)
	b.await(fmt.Sprintf("(%[1]s.focus(), %[1]s.select(), true)", field))
	b.do(chromedp.KeyEvent(text))
}

// dragOver drags over the first chart, between two shares of its width.
func (b *browser) dragOver(from, to float64) {
	b.t.Helper()
	b.await(`document.querySelector(".chart .u-legend .u-value")?.innerText.includes(":")`)
	box := evaluate[struct{ X, Y, Width float64 }](b, `(() => {
		const plot = document.querySelector(".u-over");
		plot.scrollIntoView({block: "center"});
		return plot.getBoundingClientRect().toJSON();
	})()`)
	b.do(chromedp.DragAndDropXY(box.X+from*box.Width, box.Y+50, box.X+to*box.Width, box.Y+50))
}
