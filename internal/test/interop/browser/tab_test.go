//go:build interop

package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// patience only ends a test that hangs.
const patience = 3 * time.Minute

// A tab is headless Chromium, used as a person would: by what is written on the page.
type tab struct {
	t   *testing.T
	ctx context.Context
	// complaints gets each warning, error and policy violation that the browser logs.
	complaints chan string
}

func openTab(t *testing.T) *tab {
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("%v; install Chromium, or name it in CHROMIUM", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	// chromedp turns the sandbox off only for root, as whom Chromium would not start with it.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	b := &tab{t, ctx, make(chan string, 1000)}
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning {
				b.complaints <- message.String()
			}
		}
	}()
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func (b *tab) text() string {
	b.t.Helper()
	return evaluate[string](b, `document.body.innerText`)
}

// find returns the first visible element of a kind whose text or label starts with label. It does not wait for one.
func (b *tab) find(kind, label string) chromedp.JSPath {
	b.t.Helper()
	path := fmt.Sprintf(`[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && (e.ariaLabel ?? (e.labels?.[0] ?? e).innerText).trim().startsWith(%q))`, kind, label)
	if !evaluate[bool](b, "!!"+path) {
		b.t.Fatalf("no %s is labelled %q on this page:\n%s", kind, label, b.text())
	}
	return chromedp.JSPath(path)
}

// arrive waits for the page that step leads to.
func (b *tab) arrive(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, step)
	if err != nil {
		b.t.Fatal(err)
	}
	if response.Status != 200 {
		b.t.Fatalf("%s has status %d:\n%s", response.URL, response.Status, b.text())
	}
	if evaluate[bool](b, `!!document.querySelector("main img[onerror], main script, main .planted")`) {
		b.t.Fatalf("outside text became markup on %s", response.URL)
	}
}

func (b *tab) open(address string) { b.t.Helper(); b.arrive(chromedp.Navigate(address)) }

func (b *tab) press(label string) { b.t.Helper(); b.arrive(chromedp.Click(b.find("a, button", label))) }

func (b *tab) tick(label string) { b.t.Helper(); b.do(chromedp.Click(b.find("input, summary", label))) }

func (b *tab) fill(label, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(b.find("input, textarea", label), text))
}

func (b *tab) shows(texts ...string) {
	b.t.Helper()
	page := b.text()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			b.t.Errorf("the page lacks %q:\n%s", text, page)
		}
	}
}

// wantNoComplaints ends with a violation of its own. That shows the policy to be in force, and that all before it has been heard.
func (b *tab) wantNoComplaints() {
	b.t.Helper()
	evaluate[bool](b, `new Image().src = "data:,the-last-violation", true`)
	for {
		select {
		case complaint := <-b.complaints:
			if strings.Contains(complaint, "Content Security Policy") && strings.Contains(complaint, "the-last-violation") {
				return
			}
			b.t.Errorf("the browser logged %s", complaint)
		case <-b.ctx.Done():
			b.t.Fatal("the browser did not enforce the content policy")
		}
	}
}
