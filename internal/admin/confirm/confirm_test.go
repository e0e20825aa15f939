package confirm_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/confirm"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func TestAPersonConfirmsTheirOwnCall(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms})
	const arguments = `{"note":"<b>a\u202eb</b>","token":"hunter2","a":"[REDACTED]"}`
	refused := c.pat.Call("notes__delete", arguments).Want(t, "approval_required")
	id := refused.Refusal().Text("approval")
	assert.Equal(t, refused.Refusal().Text("link"), c.link(id))
	assert.Contains(t, refused.Text(), c.link(id))
	assert.Contains(t, c.status(id).Text(), c.link(id))
	assert.Equal(t, c.show(id).Confirmable, true)

	page := c.review(id).want(http.StatusOK, "notes__delete", `&lt;b&gt;a\u202eb`, "[REDACTED 7 bytes #", "looks like a masked value")
	assert.NotContains(t, page.Body, "hunter2", "\u202e", c.Notes.URL)
	assert.Equal(t, c.show(id).Status, approval.Pending)
	page.press("confirm").want(http.StatusOK, "You confirmed this call")
	page.press("decline").want(http.StatusConflict, "Nothing was changed", "You confirmed this call")
	assert.Contains(t, c.status(id).Text(), "confirmed by the user")

	c.instances()
	assert.Equal(t, c.Race(c.pat, 16, func(pat gatetest.Client) gatetest.Reply { return pat.Call("notes__delete", arguments) }), map[string]int{"ok": 1, "approval_required": 15})
	gatetest.WantCalls(t, c.Notes, 1)
	for _, r := range c.RecordsOf("mcp:call:notes") {
		assert.Equal(t, r.SelfConfirmed, r.Sent)
		assert.Equal(t, r.ApprovedBy == "pat@example.com", r.Sent)
	}
	assert.Equal(t, c.show(id).DecidedByCaller, true)
	record := c.RecordsOf("admin:approval:confirm")[0]
	assert.Strings(t, []string{record.Outcome, record.Tenant, record.Subject, record.Operator, record.Approval}, "ok", "acme", "sub-pat", "", id)
}

func TestAPersonDeclines(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms, Rest: "settings: {approvals: {ttl: 2m}}"})
	c.review(c.ask(c.pat, `{}`)).press("decline").want(http.StatusOK, "You declined")
	assert.Contains(t, c.pat.Call("notes__delete", `{}`).Want(t, "approval_denied").Text(), "declined by the user")

	c.Clock.Advance(2 * time.Minute)
	id := c.ask(c.pat, `{}`)
	assert.Equal(t, c.show(id).Confirmable, true, "their own no is theirs to change")
	c.Decide(id, false, "no")
	c.Clock.Advance(2 * time.Minute)
	c.review(c.ask(c.pat, `{}`)).want(http.StatusOK, "an operator has said no to the same call")
}

func TestTheLinkShowsAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms})
	id := c.ask(c.pat, `{"note":"private"}`)
	absent := id[:len(id)-4] + "0000"
	b := connecttest.NewBrowser(t)
	c.Settle()
	c.ResetCounts()
	assert.Equal(t, strings.ReplaceAll(b.Open(c.link(absent)).Body, absent, id), b.Open(c.link(id)).Body)
	_, writes := c.Counts()
	assert.Equal(t, writes, 0)
	assert.Equal(t, b.Open(c.link(id)+".").Status, http.StatusNotFound)

	c.signInAs("sam")
	assert.NotContains(t, c.review(id).want(http.StatusForbidden, "no such request").Body, "private", "pat")
	c.review(absent).want(http.StatusForbidden, "no such request")
}

func TestOnlyAFreshSignInForThatRequestConfirms(t *testing.T) {
	t.Parallel()
	post := func(c company, b *connecttest.Browser, id string, change func(*http.Request)) int {
		_, form := b.Form(b.Open(c.link(id[:len(id)-4] + "0000"))) // for its form token
		form.Set("decision", "confirm")
		form.Set("seen", c.show(id).Version)
		form.Set("credential", c.pat.Key)
		request := assert.Must(http.NewRequest(http.MethodPost, c.link(id), strings.NewReader(form.Encode())))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		change(request)
		response, err := b.Client.Do(request)
		assert.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	asIs := func(*http.Request) {}
	c := newCompany(t, gatetest.Setup{Tenant: confirms})
	other := c.ask(c.pat, `{"n":"other"}`)
	for name, try := range map[string]func(id string) int{
		"a pasted or a bearer token": func(id string) int {
			return post(c, connecttest.NewBrowser(t), id, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+c.pat.Key) })
		},
		"a sign-in for another request": func(id string) int { return post(c, c.review(other).browser, id, asIs) },
		"that sign-in's cookie, renamed": func(id string) int {
			b := c.review(other).browser
			proof := cookiesOf(b, c.URL, "mcpgate-confirm-"+other)[0]
			return post(c, b, id, func(r *http.Request) { r.AddCookie(&http.Cookie{Name: "mcpgate-confirm-" + id, Value: proof.Value}) })
		},
		"a sign-in in another browser": func(id string) int {
			proof := cookiesOf(c.review(id).browser, c.URL, "mcpgate-confirm-"+id)[0]
			return post(c, connecttest.NewBrowser(t), id, func(r *http.Request) { r.AddCookie(proof) })
		},
		"a form of another site": func(id string) int {
			return post(c, c.review(id).browser, id, func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") })
		},
		"a form with no token": func(id string) int {
			return c.review(id).browser.Post(c.link(id), url.Values{"decision": {"confirm"}, "seen": {c.show(id).Version}}).Status
		},
		"a sign-in five minutes ago": func(id string) int {
			page := c.review(id)
			c.Clock.Advance(5 * time.Minute)
			return page.press("confirm").Status
		},
		"the issuer's own older session": func(id string) int {
			c.Clock.Advance(time.Minute)
			b := connecttest.NewBrowser(t)
			b.StopAt = func(to *url.URL) bool { return to.Path == "/authorize" }
			link := strings.TrimPrefix(b.Connect(c.link(id), "").Header.Get("Refresh"), "0; url=")
			tab{b.Open(strings.Replace(link, "prompt=login", "", 1)), b, t}.want(http.StatusForbidden, "takes a fresh one")
			return post(c, b, id, asIs)
		},
	} {
		id := c.ask(c.pat, `{"n":"`+name+`"}`)
		assert.Equal(t, try(id), http.StatusForbidden, name)
		assert.Equal(t, c.show(id).Status, approval.Pending, name)
	}
	assert.Equal(t, post(c, c.review(other).browser, other, asIs), http.StatusOK, "the same form, after a sign-in for it")
}

func TestWhatChangesWhileThePageIsOpen(t *testing.T) {
	t.Parallel()
	marks := gatetest.Setup{Tenant: confirms + "after_untrusted: require_approval", Server: "untrusted: true"}
	for name, test := range map[string]struct {
		change func(c company, id string)
		status int
		text   string
	}{
		"the key is turned off":   {func(c company, _ string) { c.Reapply(gatetest.Setup{}) }, http.StatusConflict, "does not set confirm_own_calls"},
		"the person is suspended": {func(c company, _ string) { c.suspend("pat") }, http.StatusForbidden, "is suspended"},
		"the caller is marked":    {func(c company, _ string) { c.pat.Call("notes__get", "").Want(c, "ok") }, http.StatusConflict, "held by tenant.after_untrusted"},
		"an operator denies it":   {func(c company, id string) { c.Decide(id, false, "") }, http.StatusConflict, "An operator denied"},
		"the tool is revoked": {func(c company, _ string) {
			assert.Must(c.Admin.RevokeTools(c.Context(), gatetest.Operator, admin.RevokeInput{Tools: []string{"notes__delete"}}))
		}, http.StatusConflict, "the tool has been revoked"},
		"the log cannot be written": {func(c company, _ string) {
			c.FailStore(func(_ storetest.Op, key store.Key) error {
				if strings.HasPrefix(key.Partition, "audit#") {
					return storetest.ErrDown
				}
				return nil
			})
		}, http.StatusServiceUnavailable, "could not finish"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, marks)
			id := c.ask(c.pat, `{}`)
			page := c.review(id)
			test.change(c, id)
			page.press("confirm").want(test.status, test.text)
			c.FailStore(nil)
			assert.Equal(t, c.show(id).DecidedByCaller, false)
		})
	}
}

func TestAConfirmationEndsWithTheTenantsKey(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms})
	id := c.ask(c.pat, `{}`)
	c.confirm(id)
	c.Reapply(gatetest.Setup{})
	assert.Equal(t, c.show(id).Ended, approval.ConfirmationVoid)
	assert.Contains(t, c.status(id).Text(), "no longer counts")
	again := c.pat.Call("notes__delete", `{}`).Want(t, "approval_required")
	assert.NotContains(t, again.Body, id, approval.ConfirmPath)
	gatetest.WantCalls(t, c.Notes, 0)
}

func TestAnOwnersNameIsNoProof(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms, Agent: "owner: pat@example.com"})
	refused := c.Bot.Call("notes__delete", `{}`).Want(t, "approval_required")
	assert.NotContains(t, refused.Body, approval.ConfirmPath)
	c.review(refused.Refusal().Text("approval")).want(http.StatusForbidden, "no such request")
}

func TestOfRacingDecisionsOneStands(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms})
	id := c.ask(c.pat, `{}`)
	var racers sync.WaitGroup
	var won atomic.Int32
	for i, g := range c.instances() {
		racers.Go(func() {
			if _, err := g.Admin.DecideOwn(c.Context(), admin.OwnRef{ID: id, Issuer: c.Issuer.URL, Subject: "sub-pat"}, i%2 == 0, nil); err == nil {
				won.Add(1)
			}
		})
		racers.Go(func() {
			if _, err := g.Admin.Deny(c.Context(), gatetest.Operator, admin.Decision{ID: id}); err == nil {
				won.Add(1)
			}
		})
	}
	racers.Wait()
	assert.Equal(t, won.Load(), 1)
}

func TestOtherCallbacksArePassedOn(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Tenant: confirms})
	b := connecttest.NewBrowser(t)
	b.StopAt = func(to *url.URL) bool { return to.Path == "/me/callback" }
	callback := b.Connect(c.link(c.ask(c.pat, `{}`)), "").Header.Get("Location")

	passed := 0
	handler := confirm.Handler(c.Admin, secret.NewBox(c.SealKey), c.View, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		passed++
		assert.Equal(t, len(w.Header()), 0)
	}))
	for _, address := range []string{c.URL + "/me/", c.URL + "/me/callback", c.URL + "/me/callback?state=other&code=c", callback} {
		request := httptest.NewRequest(http.MethodGet, address, nil)
		for _, cookie := range cookiesOf(b, c.URL, "") {
			request.AddCookie(cookie)
		}
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
	assert.Equal(t, passed, 3)
}
