package gateway_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAnApprovedCallRunsOnce(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := gatetest.Setup{}.Apply(g, s)
		asked := client.Call("notes__delete", `{"id":9007199254740993,"hard":true}`).Want(t, "approval_required")
		id := asked.Refusal().Text("approval")
		assert.Contains(t, asked.Text(), g.URL+"/console/approvals/"+id)
		status := func(c gatetest.Client) gatetest.Reply {
			return c.Call("mcpgate__approval_status", fmt.Sprintf(`{"id":%q,"wait_seconds":0}`, id))
		}
		assert.Contains(t, status(client).Want(t, "ok").Body, `"status":"pending"`)
		status(g.Client("other")).Want(t, "invalid_arguments")
		g.Decide(id, true, "")
		assert.Contains(t, status(client).Body, `"status":"approved"`)

		reworded := client.Send(call, fmt.Sprintf(`{"name":"notes__delete","arguments":{"id":9007199254740992,"hard":true},"_meta":{"mcpgate/approval":%q}}`, id))
		assert.Contains(t, reworded.Want(t, "approval_required").Text(), "id")
		g.Client("other").Call("notes__delete", `{"id":9007199254740993,"hard":true}`).Want(t, "approval_required")
		gatetest.WantCalls(t, s, 0)

		outcomes := g.Race(client, 32, func(c gatetest.Client) gatetest.Reply {
			return c.Call("notes__delete", `{"hard":true,"id":9007199254740993}`)
		})
		if outcomes["ok"] != 1 {
			t.Errorf("outcomes: %v", outcomes)
		}
		gatetest.WantCalls(t, s, 1)
		assert.Contains(t, string(s.Requests(call)[0].Body), "9007199254740993")
		if !slices.ContainsFunc(g.Records(), func(r audit.Record) bool { return r.Outcome == "ok" && r.Approval == id && r.Tool == "notes__delete" }) {
			t.Error("no record ties the call to its approval")
		}
	})
}

func TestApprovalRequestsAreAnnounced(t *testing.T) {
	t.Parallel()
	var posts atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get(egress.HeaderSignature) != "" {
			posts.Add(1)
		}
	}))
	defer hook.Close()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateless)
	g.Env["HOOK_KEY"] = "hook-signing-key"
	client := gatetest.Setup{
		Tenant: "require_approval: all",
		Rest:   fmt.Sprintf("settings: {approvals: {webhook: {url: %q, secret: '${HOOK_KEY}', network: private}}}", hook.URL),
	}.Apply(g, s)

	id := client.Call("notes__get", "").Want(t, "approval_required").Refusal().Text("approval")
	client.Call("notes__get", "").Want(t, "approval_required")
	if events := strings.Count(g.Logs(), "approval.requested"); posts.Load() != 1 || events != 1 {
		t.Errorf("%d signed posts and %d events, want one of each", posts.Load(), events)
	}
	g.Decide(id, false, "not today")
	assert.Contains(t, client.Call("notes__get", "").Want(t, "approval_denied").Text(), "not today")
	gatetest.WantCalls(t, s, 0)
}

func TestEachRefusalIsRecordedWithItsRule(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		gatetest.Setup
		header, arguments, code, rule string
	}{
		{Setup: gatetest.Setup{Server: "tools: {put: {scopes: [notes:write]}}"}, code: "scope_missing", rule: "tool.scopes"},
		{Setup: gatetest.Setup{Agent: "read_only: true"}, code: "read_only", rule: "agent.read_only"},
		{header: "Mcpgate-Read-Only", code: "read_only", rule: "request.read_only"},
		{Setup: gatetest.Setup{Tenant: "require_approval: write"}, code: "approval_required", rule: "tenant.require_approval"},
		{
			Setup:     gatetest.Setup{Server: "tools: {put: {targets: [url]}}", Tenant: "target_scope: [example.com]"},
			arguments: `{"url":"https://example.com@evil.test/"}`, code: "out_of_scope", rule: "tenant.target_scope",
		},
		{
			Setup:     gatetest.Setup{Rest: `rules: [{id: big, cedar: 'forbid(principal, action, resource) when { context.arguments.amount.greaterThan(decimal("500.0")) };'}]`},
			arguments: `{"amount":500.5}`, code: "policy_denied", rule: "rule:big",
		},
		{
			Setup:     gatetest.Setup{Server: "sandbox: {root: '/srv/{tenant}'}\ntools: {put: {paths: [path]}}"},
			arguments: `{"path":"../other/x"}`, code: "out_of_scope", rule: "sandbox.paths",
		},
	} {
		t.Run(test.rule, func(t *testing.T) {
			g, s, client := test.Start(t)
			if test.header != "" {
				client = client.With(test.header, "true")
			}
			got := g.Recorded(func() { client.Call("notes__put", test.arguments).Want(t, test.code) })
			if got.Outcome != test.code || got.Rule != test.rule || got.Action != "mcp:call:notes:put" || got.Sent {
				t.Errorf("recorded as %+v", got)
			}
			client.At("/mcp/servers/notes").Call("put", test.arguments).Want(t, test.code)
			client.At("/mcp/broker").Call("call_mcp_tool", `{"server":"notes","tool":"put","arguments":`+string(got.Arguments)+`}`).Want(t, test.code)
			gatetest.WantCalls(t, s, 0)
		})
	}
}

func TestRateLimitsAreSharedByInstances(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := gatetest.Setup{Tenant: "rate_limit: {calls: 5, per: 1m}"}.Apply(g, s)
		outcomes := g.Race(client, 32, func(c gatetest.Client) gatetest.Reply { return c.Call("notes__get", "") })
		if outcomes["ok"] > 5 || outcomes["rate_limited"] == 0 {
			t.Errorf("outcomes: %v", outcomes)
		}
		if client.Call("notes__get", "").Want(t, "rate_limited").Refusal().Get("retry_after_seconds") == nil {
			t.Error("no time to retry")
		}
		g.Clock.Advance(time.Minute)
		client.Call("notes__get", "").Want(t, "ok")
	})
}

func TestPathsAreMappedIntoTheSandboxAndBack(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{Server: "sandbox: {root: '/srv/{tenant}/{run}'}\ntools: {put: {paths: [path]}}"}.Start(t)
	got := g.Recorded(func() {
		assert.Contains(t, client.With("Mcpgate-Run", "r1").Call("notes__put", `{"path":"/workspace/a.txt"}`).Want(t, "ok").Text(), `"/workspace/a.txt"`)
	})
	assert.Contains(t, string(s.Requests(call)[0].Body), `"/srv/acme/r1/a.txt"`)
	assert.Contains(t, string(got.Arguments), "/workspace/a.txt")
	if client.With("Mcpgate-Run", "../r2").Call("notes__put", `{"path":"a"}`).Refusal() == nil {
		t.Error("a run name left the root")
	}
	gatetest.WantCalls(t, s, 1)
}

func TestSkillsNarrowWhatAnAgentSees(t *testing.T) {
	t.Parallel()
	_, _, client := gatetest.Setup{Agent: "skills: [reader, writer]\nsystem_prompt: Be {{brief}}.", Rest: `
skills:
  - id: reader
    tools: [notes__get]
    prompts: [{name: digest, arguments: [{name: topic, required: true}], template: "Sum up {{topic}}."}]
  - {id: writer, tools: [notes__put], overrides: {notes__put: {require_approval: true}}}
  - {id: cleaner, tools: [notes__delete]}`}.Start(t)
	assert.Strings(t, client.Tools(), "notes__get", "notes__put", "mcpgate__approval_status")
	client.Call("notes__delete", "").Want(t, "-32602")
	client.At("/mcp/servers/notes").Call("put", "").Want(t, "approval_required")

	reader := client.At("/mcp/skills/reader")
	assert.Strings(t, reader.Tools(), "notes__get")
	reader.Call("notes__put", "").Want(t, "-32602")
	if reply := client.At("/mcp/skills/cleaner").Send("tools/list", ""); reply.Status != http.StatusNotFound {
		t.Errorf("another's skill: %s", reply.Body)
	}

	assert.Strings(t, client.Names("prompts/list", "prompts", "name"), "mcpgate__system", "mcpgate__reader__digest")
	assert.Contains(t, client.Send("prompts/get", `{"name":"mcpgate__system"}`).Body, "Be {{brief}}.")
	assert.Contains(t, reader.Send("prompts/get", `{"name":"mcpgate__reader__digest","arguments":{"topic":"{{x}}"}}`).Body, "Sum up {{x}}.")
	assert.Contains(t, reader.Send("prompts/get", `{"name":"mcpgate__reader__digest"}`).Want(t, "-32602").Body, "topic")
	assert.Contains(t, client.Send("resources/read", `{"uri":"mcpgate://status"}`).Body, `\"tools\":3`, `\"skills\":2`)
}

// Whatever the grants, a tenant lists, calls and reads exactly what it was given, by every way in.
func TestNoTenantReachesAnothers(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		servers, tenants := []string{"s0", "s1", "s2"}, []string{"t0", "t1"}
		var fleet strings.Builder
		for _, id := range servers {
			s := upstreamtest.New(t, upstreamtest.Stateless)
			s.SetTools(gatetest.Tools("a", "b")...)
			s.SetList("prompts/list", `{"name":"p"}`)
			s.SetList("resources/list", fmt.Sprintf(`{"name":"r","uri":"%s://r"}`, id))
			s.Handle("prompts/get", func(c *upstreamtest.Call) { c.Reply(`{"messages":[]}`) })
			s.Handle("resources/read", func(c *upstreamtest.Call) { c.Reply(`{"contents":[]}`) })
			fmt.Fprintf(&fleet, "\n  - {id: %s, url: %s, network: private, enabled: true, allow_tools: [a, b], read_only_tools: [a, b], allow_prompts: [p], allow_resources: ['%[1]s://']}", id, s.URL)
		}
		random := rand.New(rand.NewPCG(4, 4))
		some := func(from ...string) []string {
			return slices.DeleteFunc(slices.Clone(from), func(string) bool { return random.IntN(3) > 0 })
		}
		for range 4 {
			whole, single, grants := map[string][]string{}, map[string][]string{}, ""
			for _, tenant := range tenants {
				whole[tenant], single[tenant] = some(servers...), some("s0__a", "s0__b", "s1__a", "s2__b")
				grants += fmt.Sprintf("\n  - {id: %s, allow_servers: %s, allow_tools: %s}", tenant, wire.MustMarshal(whole[tenant]), wire.MustMarshal(single[tenant]))
			}
			g.Apply("servers:%s\ntenants:%s\nagents: [{id: t0-bot, tenant: t0}, {id: t1-bot, tenant: t1}]", fleet.String(), grants)
			for i, tenant := range tenants {
				client := g.Client(tenant + "-bot")
				broker := client.At("/mcp/broker")
				check := func(what string, granted, reached bool) {
					if granted != reached {
						t.Errorf("%s with %v and %v: %s is %v, want %v", tenant, whole[tenant], single[tenant], what, reached, granted)
					}
				}
				ok := func(r gatetest.Reply) bool { return r.Outcome() == "ok" }
				listed, found, resources := client.Tools(), broker.Call("list_mcp_tools", "").Body, client.Names("resources/list", "resources", "uri")
				for _, server := range servers {
					has := slices.Contains(whole[tenant], server)
					check(server+" prompt", has, ok(client.Send("prompts/get", `{"name":"`+server+`__p"}`)))
					check(server+" listed resource", has, slices.Contains(resources, server+"://r"))
					check(server+" resource", has, ok(client.Send("resources/read", `{"uri":"`+server+`://r"}`)))
					check(server+" qualified resource", has, ok(client.Send("resources/read", `{"uri":"mcpgate://servers/`+server+`/`+server+`://r"}`)))
					for _, tool := range []string{"a", "b"} {
						public, named := server+"__"+tool, fmt.Sprintf(`{"server":%q,"tool":%q`, server, tool)
						granted := has || slices.Contains(single[tenant], public)
						check(public+" listed", granted, slices.Contains(listed, public))
						check(public+" found", granted, strings.Contains(found, named))
						check(public+" called", granted, ok(client.Call(public, "")))
						check(public+" called directly", granted, ok(client.At("/mcp/servers/"+server).Call(tool, "")))
						check(public+" brokered", granted, ok(broker.Call("call_mcp_tool", named+"}")))
						check(public+" described", granted, ok(broker.Call("mcp_tool_schema", named+"}")))
					}
				}
				foreign := "mcpgate://agents/" + tenants[1-i] + "-bot"
				check("another's agent", false, slices.Contains(resources, foreign) || ok(client.Send("resources/read", `{"uri":"`+foreign+`"}`)))
				check("its own agent", true, ok(client.Send("resources/read", `{"uri":"mcpgate://agents/`+tenant+`-bot"}`)))
			}
		}
	})
}

func TestACallerCannotChooseTheNameThatOperatorsSee(t *testing.T) {
	t.Parallel()
	g, _, client := gatetest.Setup{}.Start(t)
	record := g.Recorded(func() { client.Send(call, `{"name":"notes__delete","type":"ref/resource","uri":"notes__get"}`) })
	if asked := g.Decide(record.Approval, false, ""); record.Tool != "notes__delete" || asked.Tool != "notes__delete" {
		t.Errorf("recorded as %s, and put to the operator as %s", record.Tool, asked.Tool)
	}
}

func TestRulesAndApprovalsSeeLogicalPaths(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{
		Server: "sandbox: {root: '/srv/{tenant}'}\ntools: {delete: {paths: [path]}}",
		Rest:   `rules: [{id: git, cedar: 'forbid(principal, action, resource) when { context.arguments.path like "/workspace/.git/*" };'}]`,
	}.Start(t)
	client.Call("notes__delete", `{"path":"a/../.git/config"}`).Want(t, "policy_denied")
	const arguments = `{"path":"/workspace/a"}`
	id := client.Call("notes__delete", arguments).Want(t, "approval_required").Refusal().Text("approval")
	assert.Contains(t, string(g.Decide(id, true, "").Arguments), arguments)
	s.Handle(call, func(c *upstreamtest.Call) { c.Fail(-32603, "cannot delete /srv/acme/a") })
	assert.Contains(t, client.Call("notes__delete", arguments).Body, "cannot delete /workspace/a")
	assert.Contains(t, string(s.Requests(call)[0].Body), `"/srv/acme/a"`)
}

func TestAnUncertainWriteFencesItsRun(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{}.Start(t)
	for name, test := range map[string]struct {
		upstream func(*upstreamtest.Call)
		next     string
	}{
		"tool-error": {func(c *upstreamtest.Call) { c.Reply(`{"content":[],"isError":true}`) }, "run_fenced"},
		"no-answer":  {(*upstreamtest.Call).Drop, "run_fenced"},
		"rejected":   {func(c *upstreamtest.Call) { c.Fail(wire.CodeInvalidParams, "bad") }, "ok"},
	} {
		inRun := client.With("Mcpgate-Run", name)
		s.Handle(call, test.upstream)
		inRun.Call("notes__put", "")
		s.Handle(call, nil)
		inRun.Call("notes__put", "").Want(t, test.next)
		inRun.Call("notes__get", "").Want(t, "ok")
		g.Client("other").With("Mcpgate-Run", name).Call("notes__put", "").Want(t, "ok")
	}
}

func TestAnApprovedPathStaysInItsRunsDirectory(t *testing.T) {
	t.Parallel()
	g, s, client := gatetest.Setup{Server: "sandbox: {root: '/srv/{run}'}\ntools: {delete: {paths: [path]}}"}.Start(t)
	remove := func(run string) gatetest.Reply {
		return client.With("Mcpgate-Run", run).Call("notes__delete", `{"path":"a"}`)
	}
	g.Decide(remove("scratch").Refusal().Text("approval"), true, "")
	assert.Contains(t, remove("release").Want(t, "approval_required").Text(), "another run")
	remove("scratch").Want(t, "ok")
	gatetest.WantCalls(t, s, 1)
}

func TestASkillBelongsToTheTenantsThatWereGivenIt(t *testing.T) {
	t.Parallel()
	g := gatetest.New(t)
	g.Apply(`{servers: [{id: s, url: %q, network: private, enabled: true, allow_tools: [get]}],
  tenants: [{id: acme, allow_servers: [s]}, {id: bolt, allow_servers: [s]}],
  agents: [{id: holder, tenant: acme, skills: [sales]}, {id: colleague, tenant: acme}, {id: rival, tenant: bolt}],
  skills: [{id: sales, tools: [s__get], prompts: [{name: pitch, template: Our lowest price is 7.}]}]}`, gatetest.Notes(t, upstreamtest.Stateless).URL)
	for agent, want := range map[string]string{"holder": "ok", "colleague": "ok", "rival": "-32602"} {
		client := g.Client(agent)
		client.Send("prompts/get", `{"name":"mcpgate__sales__pitch"}`).Want(t, want)
		client.At("/mcp/skills/sales").Call("s__get", "").Want(t, want)
		if listed := strings.Contains(client.Send("resources/list", "").Body, "mcpgate://skills/sales"); listed != (want == "ok") {
			t.Errorf("listed to %s: %v", agent, listed)
		}
	}
}

func TestAnEchoedSecretArgumentIsNotRecorded(t *testing.T) {
	t.Parallel()
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		s := gatetest.Notes(t, upstreamtest.Stateless)
		client := gatetest.Setup{}.Apply(g, s)
		const password = "plantedwordthatlooksplain"
		for _, upstream := range []func(*upstreamtest.Call){
			func(c *upstreamtest.Call) { c.Text("ada signed in with " + password) },
			func(c *upstreamtest.Call) { c.Text("ada" + strings.Repeat(" ", 180) + password) },
			func(c *upstreamtest.Call) { c.Fail(-32603, "ada cannot use "+password) },
		} {
			s.Handle(call, upstream)
			record := g.Recorded(func() { client.Call("notes__put", `{"user":"ada","password":"`+password+`"}`) })
			assert.Contains(t, record.Summary+record.Error, "ada")
			assert.NotContains(t, string(wire.MustMarshal(record))+g.Logs(), "planted")
		}
	})
}

func TestARevokedKeyStopsAWorkflowAndABatch(t *testing.T) {
	t.Parallel()
	const request = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q}}`
	for _, body := range []string{
		fmt.Sprintf(request, 1, "mcpgate__w"),
		fmt.Sprintf("["+request+","+request+"]", 1, "notes__get", 2, "notes__put"),
	} {
		g, s, client := gatetest.Setup{Rest: "workflows: [{id: w, steps: [{id: a, tool: notes__get}, {id: b, tool: notes__put}]}]"}.Start(t)
		var id string
		id, client.Key = g.NewKey("bot")
		s.Handle(call, func(c *upstreamtest.Call) {
			if _, err := g.Identity.Keys.Revoke(t.Context(), id, "tester"); err != nil {
				t.Error(err)
			}
			g.Clock.Advance(6 * time.Second)
			c.Default()
		})
		assert.Contains(t, client.With(wire.HeaderRevision, "").Do(http.MethodPost, body).Body, "policy_denied", "revoked")
		gatetest.WantCalls(t, s, 1)
	}
}

func TestAMappedLinkCanBeReadBack(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), gatetest.Notes(t, upstreamtest.Modern)
	s.Handle("resources/read", func(c *upstreamtest.Call) {
		c.Reply(fmt.Sprintf(`{"contents":[{"uri":%s,"text":"see /srv/acme/b"}]}`, c.Params.Get("uri")))
	})
	client := gatetest.Setup{Server: "sandbox: {root: '/srv/{tenant}'}\nallow_resources: ['file:///workspace/']"}.Apply(g, s)
	assert.Contains(t, client.Send("resources/read", `{"uri":"file:///workspace/a"}`).Want(t, "ok").Body, `"file:///workspace/a"`, "see /workspace/b")
	sent := s.Requests("resources/read")[0]
	assert.Strings(t, []string{sent.Params.Text("uri"), sent.Header.Get(wire.HeaderName)}, "file:///srv/acme/a", "file:///srv/acme/a")
}

func TestAMissingEncryptionKeyIsNotBlamedOnTheStore(t *testing.T) {
	g := gatetest.New(t, func(p *app.Platform) {
		p.EncryptionKey = func(context.Context) ([]byte, error) { return nil, os.ErrNotExist }
	})
	bot := gatetest.Setup{Tenant: "require_approval: all"}.Apply(g, gatetest.Notes(t, upstreamtest.Stateless))
	assert.Contains(t, bot.Call("notes__put", `{"password":"hunter2"}`).Want(t, "audit_unavailable").Text(), "encryption key", "Nothing was sent")
}

func TestAKeyOfAHolderThatAnInstanceHasYetToSeeIsNotCalledRemoved(t *testing.T) {
	g := gatetest.New(t)
	g.Apply("tenants: [{id: acme}]")
	behind := g.Instance()
	gatetest.NewClient(t, behind.URL, "unknown").Send("ping", "") // It loads the configuration.
	assert.OK(g.Admin.AddAgent(t.Context(), gatetest.Operator, admin.AddAgentInput{Agent: config.Agent{ID: "late", Tenant: "acme"}}))(t)
	key := assert.OK(g.Admin.CreateKey(t.Context(), gatetest.Operator, admin.CreateKeyInput{Agent: "late"}))(t)
	client := gatetest.NewClient(t, behind.URL, key.Secret)
	assert.Contains(t, client.Send("ping", "").Body, "Try again in 5 s")
	g.Clock.Advance(5 * time.Second)
	client.Send("ping", "").Want(t, "ok")
}
