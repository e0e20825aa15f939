package upgrade

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/audit"
	"mcpgate/internal/host/app/discoveryapp"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// makeSet uses today's gateway until it has stored an item of every kind.
func makeSet(t *testing.T) (s set) {
	path, clock := filepath.Join(t.TempDir(), "mcpgate.db"), clockAt(time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC))
	w := newWorld(t, openSQLite(t, path, clock.Now), clock)
	w.demandCredentials(t)
	ctx, operator := t.Context(), w.API(gatetest.AdminToken)

	s.AdminToken = assert.OK(api.RotateAdminToken(ctx, operator))(t).Secret
	operator.Token = s.AdminToken
	assert.OK(api.SetSecret(ctx, operator, admin.SetSecretInput{Name: "notes", Value: notesSecret}))(t)
	assert.OK(api.Apply(ctx, operator, admin.ApplyInput{File: admin.File{Data: []byte(configuration)}, Confirm: true}))(t)
	assert.OK(api.RemoveServer(ctx, operator, admin.EditRef{ID: "gone"}))(t)
	s.Key = assert.OK(api.CreateKey(ctx, operator, admin.CreateKeyInput{Agent: "bot", Note: "in use"}))(t).Secret
	revoked := assert.OK(api.CreateKey(ctx, operator, admin.CreateKeyInput{Agent: "bot"}))(t)
	assert.OK(api.RevokeKey(ctx, operator, admin.Ref{ID: revoked.Key.ID}))(t)
	s.RevokedKey, s.Provider = revoked.Secret, w.provider.URL
	w.logIn(t, operator, true)
	w.RunJobs()
	w.Discover("linked")

	s.makeCalls(t, w)
	clock.Advance(audit.Window + audit.SealDelay + time.Second)
	assert.OK(w.Seal(ctx))(t)

	// What lasts only minutes comes last.
	assert.NoError(t, w.Fleet.Tick(ctx))
	assert.NoError(t, discoveryapp.FindAnnounced(w.App)(ctx))
	w.Discover("locked")
	w.Gateway.Rediscover(ctx, "notes")
	s.Login = w.logIn(t, operator, false)
	consoleLink := func() string {
		return strings.TrimPrefix(assert.OK(console.SignInLink(ctx, nil, w.URL, s.AdminToken))(t), w.URL)
	}
	s.ConsoleLink = consoleLink()
	_, s.EndedSession = w.browse(t, http.MethodGet, consoleLink(), "")
	w.browse(t, http.MethodPost, console.Path+"sign-out", s.EndedSession)
	gatetest.NewClient(t, w.URL, s.Key).Call("notes__get", `{"name":"not yet sealed"}`).Want(t, "ok")

	s.Time, s.Config, s.Records = clock.Now(), assert.OK(api.Export(ctx, operator))(t).YAML, len(w.Records())
	s.dump(t, path)
	return s
}

func (s *set) makeCalls(t *testing.T, w *world) {
	bot := gatetest.NewClient(t, w.URL, s.Key)
	bot.Send("logging/setLevel", `{"level":"warning"}`).Want(t, "ok")
	bot.Call("notes__get", `{"n":9007199254740993,"password":"masked"}`).Want(t, "ok")
	s.Session = lastCall(t, w.notes).Session
	bot.Call("notes__scarce", "").Want(t, "ok")
	bot.Call("linked__echo", "").Want(t, "ok")
	s.AccessToken = lastCall(t, w.linked).Header.Get("Authorization")

	approval := func(tool, arguments string) string {
		return bot.Call(tool, arguments).Want(t, "approval_required").Refusal().Text("approval")
	}
	s.Pending = approval("notes__delete", `{"name":"pending"}`)
	w.Decide(approval("notes__delete", `{"name":"approved"}`), true, "")
	w.Decide(approval("notes__delete", `{"name":"denied"}`), false, "not that one")
	w.Decide(approval("mcpgate__tidy", `{"name":"paused"}`), true, "")
	w.Decide(approval("notes__delete", `{"name":"used"}`), true, "")
	bot.Call("notes__delete", `{"name":"used"}`).Want(t, "ok")

	inRun := bot.With("Mcpgate-Run", "nightly").With("Mcpgate-Flow", "tidying")
	inRun.Call("notes__put", "").Want(t, "ok")
	w.notes.Handle(wire.MethodCallTool, (*upstreamtest.Call).Drop)
	inRun.Call("notes__put", "").Want(t, "outcome_unknown")
	w.notes.Handle(wire.MethodCallTool, nil)

	w.broken.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Status(http.StatusInternalServerError, "") })
	bot.Call("broken__echo", "").Want(t, "upstream_error")

	w.asker.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Reply(`{"resultType":"input_required","requestState":"its own"}`) })
	s.RequestState = bot.Modern("").Call("asker__put", "").Want(t, "input_required").Result.Text("requestState")
	w.asker.Handle(wire.MethodCallTool, nil)
	bot.Modern("").Send(wire.MethodCallTool, secondRound(s.RequestState)).Want(t, "ok")

	w.notes.SetTools(notesTools("string")...)
	w.Discover("notes")
	w.Settle()
}

// logIn takes the operator's login to linked as far as the provider's page, or to its end.
func (w *world) logIn(t *testing.T, operator *api.Client, finish bool) (id string) {
	const browser = "a browser's cookie"
	ctx := t.Context()
	login, view := assert.OK(api.StartLogin(ctx, operator, admin.Ref{ID: "linked"}))(t), assert.OK(w.Config.Load(ctx, nil))(t).View
	_, token, _ := strings.Cut(login.Link, "?link=")
	page := assert.OK(w.Credentials.Begin(ctx, view, token, identity.Caller{}, browser))(t)
	if finish {
		response, err := w.Guard.Client(true).Get(page)
		assert.NoError(t, err)
		defer response.Body.Close()
		assert.OK(w.Credentials.Finish(ctx, view, assert.OK(response.Location())(t).Query(), browser))(t)
	}
	return login.ID
}
