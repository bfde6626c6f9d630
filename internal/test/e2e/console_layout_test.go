package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save every page of the console in this folder, wide and narrow, in both themes")

// phoneFaults is an expression that lists what is wrong with the page on a screen 360 px wide. Only a table may be wider, inside
// its own box. A link within a sentence cannot be as large as a finger.
const phoneFaults = `[...document.querySelectorAll("body *")].filter(e => e.checkVisibility()).flatMap(e => {
	const box = e.getBoundingClientRect();
	const boxed = e.parentElement.closest(".scroll, .chart");
	const scrolls = e.scrollWidth > e.clientWidth + 1 && /auto|scroll/.test(getComputedStyle(e).overflowX);
	const control = e.matches("button, .button, summary, select, nav a, input:not([type=checkbox], [type=radio])");
	return [
		!boxed && (box.left < 0 || box.right > 360.5) && "leaves the screen",
		scrolls && !e.matches(".scroll") && "scrolls sideways",
		control && Math.min(box.width, box.height) < 43.5 && "is too small to touch",
	].filter(Boolean).map(fault => e.cloneNode().outerHTML + e.textContent.slice(0, 30) + " " + fault);
}).concat(document.documentElement.scrollWidth > 360 ? ["the page scrolls sideways"] : []).slice(0, 5)`

// visit goes to an address within the console, and waits until all of the page has loaded.
func (b *browser) visit(hash string) {
	b.t.Helper()
	b.await(`location.hash = "#/none"`) // so that the previous page cannot be taken for the next
	b.sees("main > .empty", "no such page")
	b.await("location.hash = " + scriptString(hash))
	b.await(`document.querySelector("main h1") && !document.querySelector("main").innerText.includes("Loading…")`)
}

// saveScreenshot saves the whole page, if the flag asks for it.
func (b *browser) saveScreenshot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.MkdirAll(*screenshots, 0o750)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// eachPage shows every page, and calls look with its name. It takes a task's tabs from the page, so none can be left out.
func (s busyShop) eachPage(look func(name string)) {
	s.visit("#/")
	look("tasks")
	s.visit("#/new")
	look("new-task")
	s.visit("#/tasks/shop/running")
	for _, link := range evaluate[[]string](s.browser, `[...document.querySelectorAll(".tabs a")].map(a => a.hash)`) {
		name := strings.TrimPrefix(link, "#/tasks/shop/")
		s.visit(link + "?start=2m")
		if name == "tables" {
			s.await(`document.querySelector(".meter")`)
		}
		look(name)
	}
	s.visit("#/tasks/shop/logs")
	s.press("main", "Remove")
	look("remove")
	s.press("dialog", "Cancel")
	s.press("main", "Custom range")
	look("custom-range")
	s.await(`dispatchEvent(new Event("unauthorized"))`)
	look("sign-in")
}

func (s busyShop) fitsEveryScreen() {
	s.visit("#/tasks/shop/diagnosis")
	s.await(`document.querySelector(".finding")`)
	s.visit("#/")
	s.await(`document.querySelector(".finding-link")`)
	s.sees("tr[data-key=shop]", "1 bad row") // which the finding must not hide
	s.await(`(document.querySelector(".toast")?.remove(), true)`)
	saveBothThemes := func(name string) {
		if *screenshots == "" {
			return
		}
		for _, theme := range []string{"light", "dark"} {
			s.saveScreenshot(name + "-" + theme)
			s.switchTheme()
		}
	}

	s.do(chromedp.EmulateViewport(360, 740, chromedp.EmulatePortrait, chromedp.EmulateMobile, chromedp.EmulateTouch))
	s.eachPage(func(name string) {
		for _, fault := range evaluate[[]string](s.browser, phoneFaults) {
			s.t.Errorf("%s on a phone: %s", name, fault)
		}
		saveBothThemes(name + "-narrow")
	})
	s.do(chromedp.EmulateViewport(1360, 900))
	if *screenshots != "" {
		s.eachPage(func(name string) { saveBothThemes(name + "-wide") })
	}
}

// switchTheme also waits for the charts, which take their new colours when their next figures arrive.
func (b *browser) switchTheme() {
	b.t.Helper()
	b.await(`(performance.clearResourceTimings(), document.getElementById("theme").click(), true)`)
	b.await(`!document.querySelector(".chart") || performance.getEntriesByType("resource").some(e => e.name.includes("/series"))`)
}
