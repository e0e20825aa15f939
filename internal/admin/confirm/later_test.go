package confirm_test

import (
	"errors"
	"net/http"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func (c company) extensionObstacle() string {
	c.Helper()
	return assert.OK(c.Admin.ListExtensions(c.Context(), gatetest.Operator, admin.ExtensionQuery{}))(c).Items[0].Obstacle
}

// No call is repeated here, so the stored requests know nothing of the hold.
func TestARequestIsToldOfAsItStandsNow(t *testing.T) {
	t.Parallel()
	all := holds()
	all["a rule on the person"] = hold{ruled(`principal.person == "pat@example.com" && principal.subject == "sub-pat"`), false, "rule:big", ""}
	for name, h := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCompany(t, asProfile(gatetest.Setup{}))
			pending, confirmed, extended := c.ask(c.pat, `{"n":2}`), c.ask(c.pat, `{"n":3}`), c.ask(c.pat, `{"n":0}`)
			c.confirm(confirmed)
			open := c.review(pending)
			assert.NoError(t, c.extend(extended))
			assert.Contains(t, c.status(pending).Text(), "is covered")
			assert.Equal(t, c.show(pending).CoveredBy, extended)
			h.impose(c)

			assert.NotContains(t, c.status(pending).Body+c.status(confirmed).Body, approval.ConfirmPath, "is covered", "will run")
			assert.NotContains(t, open.press("confirm").want(http.StatusConflict).Body+c.review(confirmed).Body, "runs once")
			assert.Equal(t, c.show(pending).CoveredBy, "")
			if h.rule == "" {
				assert.Contains(t, c.status(pending).Text(), "would now be refused")
				return
			}
			assert.Contains(t, c.status(pending).Text(), "waiting for an operator", "cannot confirm it, because it is held by "+h.rule)
			assert.Contains(t, c.status(confirmed).Text(), "no longer counts", h.rule)
			c.review(confirmed).want(http.StatusOK, "no longer counts", h.rule)
			assert.Equal(t, c.show(confirmed).Ended, approval.ConfirmationVoid)
			shown := c.show(pending)
			assert.Strings(t, shown.HeldBy, "tenant.require_approval", h.rule)
			assert.Equal(t, shown.Confirmable || shown.MaxExtension != 0, false)
			err := c.extend(pending)
			assert.Equal(t, errors.Is(err, admin.ErrConflict), true)
			assert.Contains(t, err.Error(), "held by "+h.rule)

			if name == "a rule" { // It turns on the arguments, so the extension is still of use.
				assert.Equal(t, c.extensionObstacle(), "")
				c.pat.Call("notes__delete", `{"n":1}`).Want(t, "ok")
			} else {
				assert.Equal(t, c.extensionObstacle(), "every call is held by "+h.rule)
				assert.NotContains(t, c.status(extended).Body, "also covers", "extended_until")
			}
			assert.OK(c.Admin.Approve(c.Context(), gatetest.Operator, admin.Decision{ID: pending, Seen: admin.Seen{shown.Version}}))(t)
			assert.Contains(t, c.status(pending).Text(), "It will run once.")
			c.pat.Call("notes__delete", `{"n":2}`).Want(t, "ok")
		})
	}
}

func TestALaterRuleThatDoesNotHoldACallChangesNothing(t *testing.T) {
	t.Parallel()
	for _, condition := range []string{`principal.person != "pat@example.com"`, `principal.subject != "sub-pat"`, `context.arguments.n > 5`} {
		c := newCompany(t, asProfile(gatetest.Setup{}))
		id := c.ask(c.pat, `{"n":2}`)
		hold{setup: ruled(condition)}.impose(c)
		assert.Contains(t, c.status(id).Text(), approval.ConfirmPath)
		c.confirm(id)
		assert.Contains(t, c.status(id).Text(), "It will run once.")
		c.pat.Call("notes__delete", `{"n":2}`).Want(t, "ok")
	}
}

func TestWhatCannotBeJudgedIsNotPromised(t *testing.T) {
	t.Parallel()
	c := newCompany(t, asProfile(gatetest.Setup{}))
	id := c.ask(c.pat, `{"n":2,"password":"hunter2hunter2"}`)
	hold{setup: ruled("context.arguments.n > 1")}.impose(c)
	c.review(id).press("confirm").want(http.StatusOK, "If a rule turns out to hold it")
	assert.Contains(t, c.status(id).Text(), "unless a rule then holds it")

	id = c.ask(c.pat, `{"n":0}`)
	hold{setup: ruled("principal.scopes.isEmpty()")}.impose(c)
	c.review(id).want(http.StatusOK, "If a rule turns out to hold it")
	assert.Contains(t, c.status(id).Text(), "held by rule:big") // The gateway has the token.
}

func TestAMarkInOneRunLeavesAnExtensionToTheOthers(t *testing.T) {
	t.Parallel()
	c := newCompany(t, gatetest.Setup{Server: "untrusted: true", Tenant: "after_untrusted: require_approval", Agent: "mark_scope: run"})
	inA := c.Bot.With("Mcpgate-Run", "a")
	pending := c.ask(inA, `{"n":1}`)
	assert.NoError(t, c.extend(c.ask(inA, `{}`)))
	inA.Call("notes__get", "").Want(t, "ok")
	assert.Equal(t, c.extensionObstacle(), "")
	inB := c.Bot.With("Mcpgate-Run", "b")
	assert.Contains(t, inB.Call("mcpgate__approval_status", `{"id":"`+pending+`","wait_seconds":0}`).Text(), "waiting for an operator")
	inB.Call("notes__delete", `{"n":2}`).Want(t, "ok")
}
