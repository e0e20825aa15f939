package confirm_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

const confirms = "confirm_own_calls: true\n"

// A company has the person pat, who signs in at its issuer unless a test says otherwise.
type company struct {
	gatetest.Company
	pat gatetest.Client
}

func newCompany(t *testing.T, setup gatetest.Setup) company {
	t.Helper()
	c := setup.Company(gatetest.New(t))
	return company{c, c.Person("pat")}
}

// ask returns the id of the request that a call of notes__delete waits on.
func (c company) ask(client gatetest.Client, arguments string) string {
	c.Helper()
	return client.Call("notes__delete", arguments).Want(c, "approval_required").Refusal().Text("approval")
}

func (c company) link(id string) string { return c.URL + approval.ConfirmPath + id }

func (c company) show(id string) admin.Approval {
	c.Helper()
	return assert.OK(c.Admin.Approval(c.Context(), gatetest.Operator, admin.Ref{ID: id}))(c)
}

func (c company) extend(id string) error {
	_, err := c.Admin.Extend(c.Context(), gatetest.Operator, admin.ExtendInput{Decision: admin.Decision{ID: id}, For: config.Duration(10 * time.Minute)})
	return err
}

func (c company) status(id string) gatetest.Reply {
	return c.pat.Call("mcpgate__approval_status", `{"id":"`+id+`","wait_seconds":0}`)
}

func (c company) signInAs(name string) {
	c.Issuer.SignInAs(issuertest.Claims{"sub": "sub-" + name, "email": name + "@example.com"})
}

func (c company) suspend(name string) {
	live := assert.Must(c.Config.Load(c.Context(), nil))
	assert.Must(c.Config.Suspend(c.Context(), live, config.Suspension{Issuer: c.Issuer.URL, Subject: "sub-" + name, By: "tester"}))
	c.Forget()
}

// A tab is a page in a browser.
type tab struct {
	connecttest.Page
	browser *connecttest.Browser
	t       testing.TB
}

// review opens a request's link in a new browser, and signs in.
func (c company) review(id string) tab {
	b := connecttest.NewBrowser(c)
	return tab{b.Connect(c.link(id), ""), b, c}
}

func (p tab) press(decision string) tab {
	p.t.Helper()
	action, form := p.browser.Form(p.Page)
	form.Set("decision", decision)
	return tab{p.browser.Post(action, form), p.browser, p.t}
}

func (p tab) want(status int, texts ...string) tab {
	p.t.Helper()
	if assert.Contains(p.t, p.Body, texts...); p.Status != status {
		p.t.Fatalf("got %d, want %d: %s", p.Status, status, p.Body)
	}
	return p
}

func (c company) confirm(id string) {
	c.Helper()
	c.review(id).press("confirm").want(http.StatusOK, "You confirmed this call")
}

// instances returns four that take the same tokens.
func (c company) instances() []*gatetest.Gate {
	for range 3 {
		c.Instance(c.OneAddress)
	}
	return c.Instances(4)
}

func cookiesOf(b *connecttest.Browser, address string, prefix string) (found []*http.Cookie) {
	for _, cookie := range b.Client.Jar.Cookies(assert.Must(url.Parse(address))) {
		if strings.HasPrefix(cookie.Name, prefix) {
			found = append(found, cookie)
		}
	}
	return found
}
