package upgrade

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/console"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/host/local"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

func TestEverySetOpensWhole(t *testing.T) {
	eachSet(t, func(t *testing.T, s set) {
		s.onEach(t, func(t *testing.T, g *routedGate) {
			if s.isNewest(t) {
				defer s.noteUse(t, g)()
			}
			s.readAsOperator(t, g)
			s.openConsole(t, g)
			s.goOnInTheBackground(t, g)
			s.callAsAgent(t, g)

			// The chain goes on from the old seals.
			g.Settle()
			g.Clock.Advance(audit.Window + audit.SealDelay + time.Second)
			assert.OK(g.Seal(t.Context()))(t)
			shows(t, assert.OK(api.Verify(t.Context(), g.API(s.AdminToken), admin.VerifyInput{}))(t), `"intact":true`, `"unsealed":0`)
		})
	})
}

func (s set) readAsOperator(t *testing.T, g *routedGate) {
	ctx, operator := t.Context(), g.API(s.AdminToken)
	if _, err := api.WhoAmI(ctx, g.API(gatetest.AdminToken)); err == nil {
		t.Error("the admin token that was rotated out works again")
	}
	then := assert.OK(configfile.Parse("then.yaml", []byte(s.Config), config.Environment{}))(t)
	shows(t, assert.OK(api.Export(ctx, operator))(t), string(wire.MustMarshal(then)), `"edited":true`)
	shows(t, assert.OK(api.Status(ctx, operator))(t), `"pending_approvals":1`, `"state":"ready"`, `"enabled_by":"admin"`)
	shows(t, assert.OK(api.Server(ctx, operator, admin.Ref{ID: "notes"}))(t),
		`"state":"served"`, `"state":"changed"`, `"original":"misshapen"`, `"name":"triage"`, `note://first`, `note://{name}`, `"last_call"`)
	shows(t, assert.OK(api.ServerState(ctx, operator, admin.Ref{ID: "locked"}))(t).Credential, "mcpgate secrets set notes")
	shows(t, assert.OK(api.Keys(ctx, operator, admin.KeyQuery{}))(t), `"note":"in use"`, `"state":"active"`, `"state":"revoked"`)
	shows(t, assert.OK(api.ListSecrets(ctx, operator, admin.Paging{}))(t), `"name":"notes","updated":"2026-`)
	shows(t, assert.OK(api.Tokens(ctx, operator, admin.ServerQuery{}))(t), `"server":"linked"`, `"server":"machine"`)
	shows(t, assert.OK(api.Login(ctx, operator, admin.Ref{ID: s.Login}))(t), `"state":"started"`)
	shows(t, assert.OK(api.ListApprovals(ctx, operator, admin.ApprovalQuery{}))(t),
		`"status":"pending"`, `"status":"approved"`, `"status":"used"`, `"reason":"not that one"`, `{"name":"denied"}`)
	shows(t, assert.OK(api.Run(ctx, operator, admin.RunRef{Run: "nightly"}))(t), `"fenced":true`, `"outcome":"ok"`, `"outcome":"outcome_unknown"`)
	shows(t, assert.OK(api.Events(ctx, operator, admin.EventQuery{}))(t), "tool.changed", "breaker.state", "approval.requested")
	shows(t, assert.OK(api.Events(ctx, operator, admin.EventQuery{Server: "broken"}))(t), "breaker.state")
	shows(t, assert.OK(api.Announced(ctx, operator))(t), "there is no Cloud Map")

	shows(t, assert.OK(api.Records(ctx, operator, admin.RecordQuery{}))(t), `"n":9007199254740993`, `"flow":"tidying"`, `"action":"admin:`, "not yet sealed")
	if got := len(g.Records()); got != s.Records {
		t.Errorf("the log lists %d calls, and held %d", got, s.Records)
	}
	if got := assert.OK(api.Rollups(ctx, operator, admin.RollupQuery{}))(t).Sum().Total.Calls; got != s.Records {
		t.Errorf("the rollups count %d calls, and the log held %d", got, s.Records)
	}
	if verified := assert.OK(api.Verify(ctx, operator, admin.VerifyInput{}))(t); !verified.Intact || verified.Records < s.Records {
		t.Errorf("verify found %+v", verified)
	}
}

func (s set) openConsole(t *testing.T, g *routedGate) {
	_, session := g.browse(t, http.MethodGet, s.ConsoleLink, "")
	for cookie, want := range map[string]int{session: http.StatusOK, s.EndedSession: http.StatusSeeOther} {
		if status, _ := g.browse(t, http.MethodGet, console.Path, cookie); status != want {
			t.Errorf("the console answered the cookie %.40q with %d, want %d", cookie, status, want)
		}
	}
	if s.StoredSession == "" {
		return
	}
	// Acting again would be refused, since the form's version is no longer live.
	sentAt := assert.OK(api.Status(t.Context(), g.API(s.AdminToken)))(t).Config.Version - 1
	status, notice := g.browse(t, http.MethodPost, console.Path+"access/tenants", s.StoredSession, sentForm(sentAt))
	assert.Equal(t, status, http.StatusSeeOther, "the answer to a form that was already sent")
	assert.Contains(t, notice, "notice")
	shows(t, assert.OK(api.ListSecrets(t.Context(), g.API(s.AdminToken), admin.Paging{}))(t), `"pasted":true`)
}

func (s set) callAsAgent(t *testing.T, g *routedGate) {
	bot := gatetest.NewClient(t, g.URL, s.Key)
	if status := gatetest.NewClient(t, g.URL, s.RevokedKey).Call("notes__get", "").Status; status != 401 {
		t.Errorf("the revoked key got HTTP %d", status)
	}
	shows(t, bot.Send(wire.MethodListTools, "").Result.JSON(), `"maximum":9007199254740993`, "mcpgate__tidy")

	bot.Call("notes__get", "").Want(t, "ok")
	if first := g.notes.Requests()[0]; first.Session != s.Session || first.Header.Get("X-Api-Key") != notesSecret {
		t.Errorf("the first request had %v, want the stored session and secret", first.Header)
	}
	if levels := g.notes.Requests("logging/setLevel"); len(levels) == 0 || levels[0].Params.Text("level") != "warning" {
		t.Error("the new session did not get the caller's log level")
	}
	for tool, outcome := range map[string]string{"notes__scarce": "rate_limited", "notes__fickle": "definition_changed", "broken__echo": "circuit_open"} {
		bot.Call(tool, "").Want(t, outcome)
	}
	bot.Call("notes__put", `{"draft":true}`).Want(t, "policy_denied")
	bot.With("Mcpgate-Run", "nightly").Call("notes__put", "").Want(t, "run_fenced")
	shows(t, bot.Modern("").Send(wire.MethodCallTool, secondRound(s.RequestState)).Error, "already used")

	if s.Task != "" {
		s.pollTask(t, g)
		bot.Respond(wire.Message{ID: wire.Quote(s.Question)}, "{}").WantStatus(t, http.StatusAccepted)
		// Only the session's revision has this method.
		bot.With(wire.HeaderSession, s.ClientSession).With(wire.HeaderRevision, "").Send(wire.MethodListTasks, "").Want(t, "ok")
	}

	if s.FinishedTask != "" {
		result := bot.Send(wire.MethodTaskResult, fmt.Sprintf(`{"taskId":%q}`, s.FinishedTask)).Want(t, "ok")
		assert.Equal(t, result.Text(), `{"name":"kept"}`)
	}

	s.callAsPeople(t, g)
	if s.MarkedKey != "" {
		reader := gatetest.NewClient(t, g.URL, s.MarkedKey)
		reader.Call("notes__put", toOutsider).Want(t, "ok")
		reader.Call("notes__put", `{"n":"mallory@evil.test"}`).Want(t, "approval_required")
	}

	bot.Call("notes__delete", `{"name":"denied"}`).Want(t, "approval_denied")
	bot.Call("notes__delete", `{"name":"used"}`).Want(t, "approval_required")
	bot.Call("notes__delete", `{"name":"approved"}`).Want(t, "ok")
	bot.Call("notes__delete", `{"name":"approved"}`).Want(t, "approval_required")
	assert.OK(api.Approve(t.Context(), g.API(s.AdminToken), admin.Decision{ID: s.Pending}))(t)
	bot.Call("notes__delete", `{"name":"pending"}`).Want(t, "ok")

	g.notes.Reset()
	resumed := bot.Call("mcpgate__tidy", `{"name":"paused"}`).Want(t, "ok")
	if sent := g.notes.Count(wire.MethodCallTool); sent != 1 || resumed.Text() != `{"found":"paused"}` {
		t.Errorf("the paused workflow made %d calls, and gave %s", sent, resumed.Text())
	}

	bot.Call("linked__echo", "").Want(t, "ok")
	if got := lastCall(t, g.linked).Header.Get("Authorization"); got != s.AccessToken {
		t.Errorf("linked was sent %q, want the stored token", got)
	}
	g.routeAs(t, s.Provider, g.provider.URL)
	g.Clock.Advance(oauthtest.Life)
	bot.Call("linked__echo", "") // This provider never issued the tokens. What counts is that they are offered.
	if asked := g.provider.Requests("refresh_token"); len(asked) == 0 || asked[0].Get("refresh_token") == "" {
		t.Errorf("the stored refresh token was not offered: %v", asked)
	}
	if s.has("approval#rejection", "") { // The denial has ended by now.
		assert.Contains(t, bot.Call("notes__delete", `{"name":"denied"}`).Want(t, "approval_required").Text(), "was denied", "not that one")
	}
}

// A data directory has its keys in files, and is opened on the real clock.
func TestEverySetOpensAsADataDirectory(t *testing.T) {
	open := func(t *testing.T, s facts, data string, g *routedGate) {
		// A real server dials what its configuration says, so that must first name only a server of this test's.
		g.routeAs(t, g.notes.URL, g.notes.URL)
		file := admin.File{Data: fmt.Appendf(nil, `
servers:
  - {id: notes, url: %q, network: private, enabled: true, headers: {X-Api-Key: "${secret:notes}"}, allow_tools: [get]}
tenants: [{id: acme, allow_servers: [notes]}]
agents: [{id: bot, tenant: acme}]`, g.notes.URL)}
		assert.OK(api.Apply(t.Context(), g.API(s.AdminToken), admin.ApplyInput{File: file, Force: true, Confirm: true}))(t)
		g.Clock.Advance(time.Second)
		g.RunJobs()

		ctx, stop := context.WithCancel(t.Context())
		server := assert.OK(local.Start(ctx, local.Options{Listen: "127.0.0.1:0", Data: data, Logger: slog.New(slog.DiscardHandler)}))(t)
		defer func() {
			stop()
			assert.NoError(t, server.Wait())
		}()
		gatetest.NewClient(t, server.URL, s.Key).Call("notes__get", "").Want(t, "ok")
		if got := lastCall(t, g.notes).Header.Get("X-Api-Key"); got != notesSecret {
			t.Errorf("notes was sent %q", got)
		}
		assert.OK(api.Status(ctx, &api.Client{URL: server.URL, Token: s.AdminToken}))(t)
	}
	eachSet(t, func(t *testing.T, s set) {
		data, clock := t.TempDir(), clockAt(s.Time)
		assert.NoError(t, os.WriteFile(filepath.Join(data, "encryption.key"), []byte(encryptionKey+"\n"), 0o600))
		assert.NoError(t, os.WriteFile(filepath.Join(data, "seal.key"), []byte(sealKey+"\n"), 0o600))
		open(t, s.facts, data, newRoutedGate(t, s.onSQLite(t, filepath.Join(data, "mcpgate.db"), clock.Now), clock))
	})
	eachFolder(t, func(t *testing.T, f folder, data string, g *routedGate) {
		open(t, facts{AdminToken: f.AdminToken, Key: f.Key}, data, g)
	})
}

// After a downgrade, an item of a later format must not pass for an absent one: no fence, no limit, no pin.
func TestALaterFormatIsRefused(t *testing.T) {
	newest := readSet(t, slices.Max(setPaths(t)))
	for _, kind := range []struct{ partition, tool, arguments string }{
		{"config", "notes__put", ""}, {"blob#", "notes__put", ""}, {"key", "notes__put", ""}, {"secret#", "notes__put", ""},
		{"catalog#heads", "notes__put", ""}, {"breaker#", "broken__echo", ""}, {"run#", "notes__put", ""}, {"rate#", "notes__scarce", ""},
		{"approval#request", "notes__delete", `{"name":"approved"}`}, {"credential#token", "linked__echo", ""},
	} {
		t.Run(kind.partition, func(t *testing.T) {
			s := set{newest.facts, slices.Clone(newest.items)}
			for i := range s.items {
				if strings.HasPrefix(s.items[i].Partition, kind.partition) {
					s.items[i].Format = store.Format + 1
				}
			}
			s.onEach(t, func(t *testing.T, g *routedGate) {
				bot := gatetest.NewClient(t, g.URL, s.Key)
				if kind.partition == "run#" {
					bot = bot.With("Mcpgate-Run", "nightly")
				}
				reply := bot.Call(kind.tool, kind.arguments)
				if g.notes.Count(wire.MethodCallTool)+g.linked.Count()+g.broken.Count() > 0 || reply.Outcome() == "ok" {
					t.Errorf("the call was sent, and gave %s", reply.Body)
				}
				shows(t, fmt.Sprint(g.Logs(), g.Records()), store.ErrFormat.Error())
			})
		})
	}
}

// shows fails unless the value, as JSON, holds each part.
func shows(t *testing.T, value any, parts ...string) {
	t.Helper()
	assert.Contains(t, string(wire.MustMarshal(value)), parts...)
}
