//go:build interop

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// An office is a gateway with two admins, each in a browser of their own.
type office struct {
	*gatetest.Gate
	root          string
	first, second *tab
	// While slow is set, the next form is handled and its answer held back, until the browser gives up on it.
	slow    atomic.Bool
	handled chan struct{}
	edits   int
}

// newOffice applies a file that lists no operators.
func newOffice(t *testing.T, file string, args ...any) *office {
	o := &office{Gate: gatetest.New(t), handled: make(chan struct{}, 1)}
	o.Apply(file+"\noperators: [{id: first, role: admin}, {id: second, role: admin}]", args...)
	o.root = o.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/handled" {
			<-o.handled
			return
		}
		if r.Method != http.MethodPost || !o.slow.Swap(false) {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		o.handled <- struct{}{}
		<-r.Context().Done()
	}) + "/console/"
	o.first, o.second = o.signIn(t, "first"), o.signIn(t, "second")
	return o
}

func (o *office) signIn(t *testing.T, operator string) *tab {
	b := openTab(t)
	b.open(o.root)
	b.fill("Operator key", assert.Must(o.Admin.CreateKey(t.Context(), gatetest.Operator, admin.CreateKeyInput{Operator: operator})).Secret)
	b.press("Sign in")
	return b
}

func (o *office) version() int { return assert.Must(o.Config.Load(o.Context(), nil)).Version }

// doubleClick presses a button again while the answer to the first press is on its way.
func (o *office) doubleClick(b *tab, label string) {
	b.t.Helper()
	// Chromium holds a test's commands back while a page loads, so the page itself presses again.
	o.slow.Store(true)
	evaluate[bool](b, fmt.Sprintf(`{
		const button = %s;
		button.click();
		fetch("/handled").then(() => button.click());
		document.body.toggleAttribute("data-left");
	}`, b.find("button", label)))
	b.do(chromedp.WaitReady(chromedp.CSS("body:not([data-left]) footer")))
}

// refused presses a button whose form is to be refused with a status.
func (b *tab) refused(label string, status int, texts ...string) {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, chromedp.Click(b.find("button", label)))
	if err != nil || int(response.Status) != status {
		b.t.Fatalf("%s gave %v, %v, and not status %d:\n%s", label, response, err, status, b.text())
	}
	b.shows(texts...)
}

func (b *tab) choose(label, value string) {
	b.t.Helper()
	evaluate[string](b, fmt.Sprintf("%s.value = %q", b.find("select", label), value))
}

// A job is one edit of the configuration, as an operator makes it.
type job struct {
	page   string
	open   string // the summary that hides the form, if any
	fill   func(*tab)
	button string
	done   string // what the next page says
}

// run does a job from a stale page, again with a double click, and then as a second operator who had the page open all along.
func (o *office) run(j job) {
	o.Helper()
	reveal := func(b *tab) {
		if j.open != "" && !evaluate[bool](b, string(b.find("summary", j.open))+".parentNode.open") {
			b.tick(j.open)
		}
	}
	for _, b := range []*tab{o.first, o.second} {
		b.open(o.root + j.page)
		if reveal(b); j.fill != nil {
			j.fill(b)
		}
	}
	o.edits++
	other := config.Tenant{ID: fmt.Sprint("other-", o.edits)}
	assert.Must(o.Admin.AddTenant(o.Context(), gatetest.Operator, admin.AddTenantInput{Tenant: other}))
	before := o.version()
	o.first.refused(j.button, http.StatusPreconditionFailed, "has changed since you saw it", "nothing was done")

	reveal(o.first) // Nothing is typed again.
	o.doubleClick(o.first, j.button)
	o.first.shows("sent twice, and acted once", j.done)

	o.second.refused(j.button, http.StatusPreconditionFailed, "saved by first")
	assert.Equal(o, o.version(), before+1, "the version after "+j.button)
}
