package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/audit"
	"mcpgate/internal/audit/sink"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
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
	g := newRoutedGate(t, openSQLite(t, path, clock.Now), clock)
	g.demandCredentials(t)
	ctx, operator := t.Context(), g.API(gatetest.AdminToken)

	g.sealWithAFastClock(t)
	s.AdminToken = assert.OK(api.RotateAdminToken(ctx, operator))(t).Secret
	operator.Token = s.AdminToken
	assert.OK(api.SetSecret(ctx, operator, admin.SetSecretInput{Name: "notes", Value: notesSecret}))(t)
	issuer, channel := g.startCompany(t, operator)
	assert.OK(api.Apply(ctx, operator, admin.ApplyInput{File: admin.File{Data: fmt.Appendf(nil, configuration, issuer.URL, storeShop(t, operator))}, Confirm: true}))(t)
	assert.OK(api.Repair(ctx, operator, admin.RepairInput{RestoredTo: clock.Now(), Tables: []string{"state"}}))(t)
	assert.OK(api.SetSwitch(ctx, operator, admin.SwitchInput{Off: new(false)}))(t)
	assert.OK(api.RemoveServer(ctx, operator, admin.EditRef{ID: "gone"}))(t)
	pasted := config.Server{ID: "pasted", URL: "https://mcp.example.com/mcp"}
	assert.OK(api.AddServers(ctx, operator, admin.AddServersInput{Servers: []config.Server{pasted}, Pasted: admin.Pasted{Token: "a-pasted-token"}}))(t)
	s.Key = assert.OK(api.CreateKey(ctx, operator, admin.CreateKeyInput{Agent: "bot", Note: "in use"}))(t).Secret
	revoked := assert.OK(api.CreateKey(ctx, operator, admin.CreateKeyInput{Agent: "bot"}))(t)
	assert.OK(api.RevokeKey(ctx, operator, admin.Ref{ID: revoked.Key.ID}))(t)
	s.RevokedKey, s.Provider = revoked.Secret, g.provider.URL
	g.logIn(t, operator, true)
	g.RunJobs()
	g.Discover("linked")

	s.makeCalls(t, g)
	clock.Advance(audit.Window + audit.SealDelay + time.Second)
	assert.OK(g.Seal(ctx))(t)
	g.Sealer.Sink = archive
	assert.OK(g.Sealer.Send(ctx, assert.OK(sink.Open(t.TempDir(), sink.Options{}))(t)))(t)

	// What lasts only minutes comes last.
	s.makePeople(t, g, issuer, channel)
	assert.NoError(t, g.Fleet.Tick(ctx))
	g.Fleet.Enqueue = func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
	_ = g.Fleet.Tick(ctx) // It stores that as the gateway's own fault.
	g.Fleet.Enqueue = g.Enqueue
	assert.NoError(t, discoveryapp.FindAnnounced(g.App)(ctx))
	g.Discover("locked")
	g.Gateway.Rediscover(ctx, "notes")
	g.Gateway.Recheck(ctx, "notes", 0)
	s.Login = g.logIn(t, operator, false)
	view := assert.OK(g.View(ctx))(t)
	s.Question = assert.OK(g.Gateway.Questions.Open(ctx, identity.AgentCaller(view, view.Agent("bot")).ID(), time.Minute))(t)
	consoleLink := func() string {
		return strings.TrimPrefix(assert.OK(console.SignInLink(ctx, nil, g.URL, s.AdminToken))(t), g.URL)
	}
	s.ConsoleLink = consoleLink()
	_, s.EndedSession = g.browse(t, http.MethodGet, consoleLink(), "")
	g.browse(t, http.MethodPost, console.Path+"sign-out", s.EndedSession)
	// A credential too long for a cookie is kept in the store, as a person's claims are.
	_, s.StoredSession = g.browse(t, http.MethodPost, console.Path+"sign-in", "", "credential="+s.AdminToken+strings.Repeat("+", identity.MaxKeyLength))
	g.browse(t, http.MethodPost, console.Path+"access/tenants", s.StoredSession, sentForm(assert.OK(api.Status(ctx, operator))(t).Config.Version))
	gatetest.NewClient(t, g.URL, s.Key).Call("notes__get", `{"name":"not yet sealed"}`).Want(t, "ok")

	s.Time, s.Config, s.Records = clock.Now(), assert.OK(api.Export(ctx, operator))(t).YAML, len(g.Records())
	s.dump(t, path)
	return s
}

// sealWithAFastClock leaves a sealed record in the future, which the next seal must hold until its time comes.
func (g *routedGate) sealWithAFastClock(t *testing.T) {
	right := g.Clock.Now()
	defer g.Clock.Set(right)
	g.Clock.Advance(3 * time.Hour)
	early := audit.Record{Call: audit.NewID(g.Clock.Now()), Phase: audit.PhaseOutcome, Action: "admin:secret:set", Outcome: audit.OutcomeOK}
	assert.NoError(t, g.Audit.Write(t.Context(), &early, 24*time.Hour))
	g.Clock.Advance(audit.Window + audit.SealDelay + time.Second)
	assert.OK(g.Seal(t.Context()))(t)
}

func (s *set) makeCalls(t *testing.T, g *routedGate) {
	bot := gatetest.NewClient(t, g.URL, s.Key)
	bot.Send("logging/setLevel", `{"level":"warning"}`).Want(t, "ok")
	bot.Call("notes__get", `{"n":9007199254740993,"password":"masked"}`).Want(t, "ok")
	s.Session = lastCall(t, g.notes).Session
	bot.Call("notes__scarce", "").Want(t, "ok")
	bot.Call("linked__echo", "").Want(t, "ok")
	s.AccessToken = lastCall(t, g.linked).Header.Get("Authorization")

	approval := func(tool, arguments string) string {
		return bot.Call(tool, arguments).Want(t, "approval_required").Refusal().Text("approval")
	}
	s.Pending = approval("notes__delete", `{"name":"pending"}`)
	g.Decide(approval("notes__delete", `{"name":"approved"}`), true, "")
	g.Decide(approval("notes__delete", `{"name":"denied"}`), false, "not that one")
	g.Decide(approval("mcpgate__tidy", `{"name":"paused"}`), true, "")
	g.Decide(approval("notes__delete", `{"name":"used"}`), true, "")
	bot.Call("notes__delete", `{"name":"used"}`).Want(t, "ok")

	inRun := bot.With("Mcpgate-Run", "nightly").With("Mcpgate-Flow", "tidying")
	inRun.Call("notes__put", "").Want(t, "ok")
	g.notes.Handle(wire.MethodCallTool, (*upstreamtest.Call).Drop)
	inRun.Call("notes__put", "").Want(t, "outcome_unknown")
	g.notes.Handle(wire.MethodCallTool, nil)

	g.broken.Intercept(func(c *upstreamtest.Call) bool { c.Status(http.StatusServiceUnavailable, ""); return true })
	bot.Call("broken__echo", "").Want(t, "upstream_error")

	g.asker.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Reply(`{"resultType":"input_required","requestState":"its own"}`) })
	s.RequestState = bot.Modern("").Call("asker__put", "").Want(t, "input_required").Result.Text("requestState")
	g.asker.Handle(wire.MethodCallTool, nil)
	bot.Modern("").Send(wire.MethodCallTool, secondRound(s.RequestState)).Want(t, "ok")

	s.ClientSession = bot.Initialized("").Header.Get(wire.HeaderSession)
	g.asker.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) { c.Reply(`{"resultType":"task","taskId":"its own","status":"working"}`) })
	s.Task = bot.Modern(hasTasks).Call("asker__put", "").Want(t, "ok").Result.Text("taskId")
	s.pollTask(t, g)
	asTask := bot.With(wire.HeaderSession, s.ClientSession).Send(wire.MethodCallTool, `{"name":"notes__get","arguments":{"name":"kept"},"task":{}}`)
	s.FinishedTask = asTask.Want(t, "ok").Result.Object("task").Text("taskId")
	other := gatetest.NewClient(t, g.URL, assert.OK(api.CreateKey(t.Context(), g.API(s.AdminToken), admin.CreateKeyInput{Agent: "other"}))(t).Secret)
	other.Initialized("").Send("logging/setLevel", `{"level":"error"}`).Want(t, "ok")

	s.MarkedKey = assert.OK(api.CreateKey(t.Context(), g.API(s.AdminToken), admin.CreateKeyInput{Agent: "reader"}))(t).Secret
	reader := gatetest.NewClient(t, g.URL, s.MarkedKey)
	reader.With("Mcpgate-Run", "reading").Call("notes__get", "").Want(t, "ok")
	g.Decide(reader.Call("notes__put", toOutsider).Want(t, "approval_required").Refusal().Text("approval"), true, "")

	g.notes.SetTools(notesTools("string")...)
	g.Discover("notes")
	g.Settle()
}

// archive is what the sink's cursor is known by, wherever the files go.
const archive = "s3://archive"

const toOutsider = `{"n":"eve@evil.test","text":"from EMP-1"}`

// logIn takes the operator's login to linked as far as the provider's page, or to its end.
func (g *routedGate) logIn(t *testing.T, operator *api.Client, finish bool) (id string) {
	const browser = "a browser's cookie"
	ctx := t.Context()
	login, view := assert.OK(api.StartLogin(ctx, operator, admin.Ref{ID: "linked"}))(t), assert.OK(g.Config.Load(ctx, nil))(t).View
	_, token, _ := strings.Cut(login.Link, "?link=")
	page := assert.OK(g.Credentials.Begin(ctx, view, token, identity.Caller{}, browser))(t)
	if finish {
		response, err := g.Guard.Client(true).Get(page)
		assert.NoError(t, err)
		defer response.Body.Close()
		assert.OK(g.Credentials.Finish(ctx, view, assert.OK(response.Location())(t).Query(), browser))(t)
	}
	return login.ID
}

func sentForm(version int) string { return fmt.Sprintf("id=by-form&once=a-token&version=%d", version) }
