package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A transcript is all that a gateway has stored, published, observed or posted, by where it went.
type transcript struct {
	mu    sync.Mutex
	texts map[string]string
}

func (k *transcript) add(place string, text []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.texts[place] += string(text) + "\n"
}

func (k *transcript) of(place string) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.texts[place]
}

type tappedTable struct {
	store.Table
	tap func(store.Item)
}

func (t tappedTable) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	t.tap(item)
	return t.Table.Put(ctx, item, cond)
}

func (k *transcript) tap(p *app.Platform) {
	p.Tables.Audit = tappedTable{p.Tables.Audit, func(item store.Item) { k.add("audit", fmt.Appendf(nil, "%v %s", item.Key, item.Value)) }}
	p.Tables.State = tappedTable{p.Tables.State, func(item store.Item) {
		// An approver must see the request, and what its caller has read.
		if !strings.HasPrefix(item.Partition, "approval") {
			k.add("state", fmt.Appendf(nil, "%v %s", item.Key, item.Value))
		}
	}}
	p.Observe = func(r *audit.Record) { k.add("observed", wire.MustMarshal(r)) }
	log := p.Publish
	p.Publish = func(ctx context.Context, e event.Event) error {
		k.add("events", wire.MustMarshal(e))
		return log(ctx, e)
	}
}

const payloadConfig = `
settings:
  audit_payloads: %s
  approvals: {webhook: {url: %s, network: private}}
servers:
  - id: notes
    url: %s
    network: private
    enabled: true
    untrusted: true
    allow_tools: [get, put, delete, hidden]
    read_only_tools: [get, hidden]
    allow_prompts: [triage]
    allow_resources: ["file:///docs/", "https://"]
    allow_elicitation: true
    allow_sampling: true
    breaker: {threshold: 2}
    tools: {hidden: {targets: [host]}, put: {destinations: [to]}}
  - {id: other, url: %[3]s, network: private, enabled: true, allow_tools: [get]}
tenants:
  - {id: acme, allow_servers: [notes], allow_workflows: [copy], target_scope: ["*.acme.example"], after_untrusted: require_approval, %s}
agents: [{id: bot, tenant: acme}]
operators: [{id: local, role: admin, tenant: acme}]
rules:
  - {id: faulty, cedar: 'forbid (principal, action, resource == Tool::"notes__get") when { context.arguments has ip && ip(context.arguments.ip).isLoopback() };'}
workflows:
  - id: copy
    tenants: [acme]
    steps:
      - {id: read, tool: notes__get, arguments: {a: "{{input.a}}"}}
      - {id: write, tool: notes__put, arguments: {to: "{{input.a}}"}}
`

type payloadGate struct {
	*gatetest.Gate
	kept   *transcript
	server *upstreamtest.Server
	client gatetest.Client
	apply  func(settings, tenant string)
}

func startPayloads(t *testing.T, flavour upstreamtest.Flavour, settings, tenant string) *payloadGate {
	kept := &transcript{texts: map[string]string{}}
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		kept.add("webhook", body)
	}))
	t.Cleanup(hook.Close)
	g := &payloadGate{Gate: gatetest.New(t, kept.tap), kept: kept, server: resourceServer(t, flavour, "notes")}
	g.apply = func(settings, tenant string) { g.Apply(payloadConfig, settings, hook.URL, g.server.URL, tenant) }
	g.apply(settings, tenant)
	if g.client = g.Client("bot"); flavour == upstreamtest.Modern {
		g.client = g.client.Modern(canDoAll)
	} else {
		g.client = g.client.Initialized(canDoAll)
	}
	return g
}

// answering has the server answer one call of notes__get in some way.
func (g *payloadGate) answering(answer func(*upstreamtest.Call)) gatetest.Reply {
	g.server.Handle(call, answer)
	defer g.server.Handle(call, nil)
	return g.client.Call("notes__get", "")
}

// asking has the server ask one question, which the client answers.
func (g *payloadGate) asking(method, params, answer string) {
	askOnce(g.server, method, params)
	defer g.server.Handle(call, nil)
	if reply := g.client.Answering(answer).Call("notes__get", ""); reply.Outcome() == "input_required" {
		g.client.Send(call, fmt.Sprintf(`{"name":"notes__get","inputResponses":{"q":%s},"requestState":%s}`, answer, reply.Result.Get("requestState")))
	}
}

func (g *payloadGate) held(reply gatetest.Reply) admin.Decision {
	return admin.Decision{ID: reply.Want(g, "approval_required").Refusal().Text("approval")}
}

// payloadCases each pass a word of their own through the gateway, in order.
var payloadCases = []struct {
	name string
	pass func(g *payloadGate, word string)
}{
	{"argument", func(g *payloadGate, w string) { g.client.Call("notes__get", `{"a":"`+w+`"}`).Want(g, "ok") }},
	{"member", func(g *payloadGate, w string) { g.client.Call("notes__put", `{"`+w+`":1}`).Want(g, "ok") }},
	{"long", func(g *payloadGate, w string) {
		g.client.Call("notes__get", `{"a":"`+strings.Repeat(w+" ", 2000)+`"}`).Want(g, "ok")
	}},
	{"result", func(g *payloadGate, w string) { g.answering(func(c *upstreamtest.Call) { c.Text(w) }).Want(g, "ok") }},
	{"toolerror", func(g *payloadGate, w string) {
		g.answering(func(c *upstreamtest.Call) { c.Reply(`{"isError":true,"content":[{"type":"text","text":"` + w + `"}]}`) }).Want(g, "tool_error")
	}},
	{"rpcerror", func(g *payloadGate, w string) {
		g.answering(func(c *upstreamtest.Call) { c.Fail(4711, w) }).Want(g, "4711")
	}},
	{"target", func(g *payloadGate, w string) {
		g.client.Call("notes__hidden", `{"host":"`+w+`.acme.example"}`).Want(g, "ok")
	}},
	{"scope", func(g *payloadGate, w string) {
		g.client.Call("notes__hidden", `{"host":"`+w+`.example"}`).Want(g, "out_of_scope")
	}},
	{"rule", func(g *payloadGate, w string) { g.client.Call("notes__get", `{"ip":"`+w+`"}`).Want(g, "policy_denied") }},
	{"shape", func(g *payloadGate, w string) { g.client.Call("notes__get", `["`+w+`"]`) }},
	{"tool", func(g *payloadGate, w string) { g.client.Call(w, "").Want(g, "-32602") }},
	{"servertool", func(g *payloadGate, w string) { g.client.At("/mcp/servers/notes").Call(w, "").Want(g, "-32602") }},
	{"owntool", func(g *payloadGate, w string) { g.client.Call("mcpgate__"+w, "").Want(g, "-32602") }},
	{"brokertool", func(g *payloadGate, w string) { g.client.At("/mcp/broker").Call(w, "").Want(g, "-32602") }},
	{"brokercall", func(g *payloadGate, w string) {
		g.client.At("/mcp/broker").Call("call_mcp_tool", `{"server":"`+w+`","tool":"`+w+`"}`)
	}},
	{"brokersearch", func(g *payloadGate, w string) { g.client.At("/mcp/broker").Call("list_mcp_tools", `{"query":"`+w+`"}`) }},
	{"prompt", func(g *payloadGate, w string) {
		g.client.Send(getPrompt, `{"name":"notes__triage","arguments":{"a":"`+w+`"}}`).Want(g, "ok")
	}},
	{"promptname", func(g *payloadGate, w string) { g.client.Send(getPrompt, `{"name":"notes__`+w+`"}`).Want(g, "-32602") }},
	{"uri", func(g *payloadGate, w string) { readOf(g.client, "file:///docs/"+w).Want(g, "ok") }},
	{"unknownuri", func(g *payloadGate, w string) { readOf(g.client, "mcpgate://"+w) }},
	{"completion", func(g *payloadGate, w string) {
		completionOf(g.client, `{"type":"ref/resource","uri":"file:///docs/`+w+`/{page}"}`).Want(g, "ok")
	}},
	{"question", func(g *payloadGate, w string) { g.asking(wire.MethodElicit, `{"message":"`+w+`"}`, accepted) }},
	{"answer", func(g *payloadGate, w string) {
		g.asking(wire.MethodElicit, `{}`, `{"action":"accept","content":{"a":"`+w+`"}}`)
	}},
	{"method", func(g *payloadGate, w string) { g.asking(w, `{}`, `{}`) }},
	{"sampling", func(g *payloadGate, w string) {
		g.asking(wire.MethodSample, `{"systemPrompt":"`+w+`"}`, `{"model":"`+w+`"}`)
	}},
	{"destination", func(g *payloadGate, w string) {
		arguments := `{"to":"` + w + `@evil.example","` + w + `_password":"hunter2hunter2"}`
		decision := g.held(g.client.Call("notes__put", arguments))
		shown := assert.OK(api.Approve(g.Context(), g.API(gatetest.AdminToken), decision))(g)
		assert.Contains(g, string(shown.Arguments)+" and "+shown.Hold.Destinations[0], `"to":"`+w, "and "+w)
		g.client.Call("notes__put", arguments).Want(g, "ok")
	}},
	{"helduri", func(g *payloadGate, w string) {
		assert.OK(api.Deny(g.Context(), g.API(gatetest.AdminToken), g.held(readOf(g.client, "https://"+w+".example/"))))(g)
	}},
	{"workflow", func(g *payloadGate, w string) { g.held(g.client.Call("mcpgate__copy", `{"a":"`+w+`"}`)) }},
	{"lost", func(g *payloadGate, w string) {
		g.Settle()
		g.AuditTable.Fail(storetest.Down)
		g.client.Call("notes__put", `{"a":"`+w+`"}`).Want(g, "audit_unavailable")
		g.FailStore(nil)
	}},
	{"body", func(g *payloadGate, w string) {
		g.answering(func(c *upstreamtest.Call) { c.Send(w) }).Want(g, "upstream_error")
		g.answering(func(c *upstreamtest.Call) { c.Status(http.StatusInternalServerError, w) }).Want(g, "upstream_error")
		g.client.Call("notes__get", "").Want(g, "circuit_open")
	}},
}

// passPayloads runs the cases and the seal job, and returns all that was kept or sent out.
func (g *payloadGate) passPayloads() string {
	for _, c := range payloadCases {
		c.pass(g, "canary"+c.name+"x")
	}
	g.Settle()
	g.Clock.Advance(10 * time.Minute)
	assert.OK(g.Seal(g.Context()))(g)
	all := g.Logs()
	for _, place := range []string{"audit", "state", "observed", "events", "webhook"} {
		assert.Equal(g, g.kept.of(place) != "", true, place)
		all += g.kept.of(place)
	}
	return all
}

func TestNoPayloadIsKeptOrSentOut(t *testing.T) {
	t.Parallel()
	for flavour, setting := range map[upstreamtest.Flavour][2]string{
		upstreamtest.Stateful: {"none", ""},
		upstreamtest.Modern:   {"masked", "audit_payloads: none"},
	} {
		t.Run(string(flavour), func(t *testing.T) {
			g := startPayloads(t, flavour, setting[0], setting[1])
			for line := range strings.Lines(g.passPayloads()) {
				if strings.Contains(line, "canary") {
					t.Errorf("a payload is in %.1500s", line)
				}
			}
			for _, r := range g.Records() {
				if !r.PayloadsOmitted || r.Arguments != nil || r.ArgumentsDigest == "" {
					t.Errorf("%+v does not show that its arguments were left out", r)
				}
			}
			assert.Contains(t, g.kept.of("audit"), `"tool":"notes__put"`, `"tool":"notes__triage"`, `"tool":"mcpgate__copy"`, `"rule":"rule:faulty"`,
				"JSON-RPC error 4711", "the server answered HTTP 500", "the store is down", "seal#tool#notes",
				`"destinations":["`+audit.ShortDigest("canarydestinationx@evil.example"), audit.ShortDigest("file:///docs/canaryurix"))
			assert.Contains(t, g.Logs(), "audit write lost")
			assert.Contains(t, g.kept.of("webhook"), `"payloads_omitted":true`, "untrusted text from `notes", "held because it names a destination")
		})
	}
}

// This also shows that each case above would find its word.
func TestATenantMayKeepPayloadsThatTheSettingsOmit(t *testing.T) {
	t.Parallel()
	g := startPayloads(t, upstreamtest.Stateful, "none", "audit_payloads: masked")
	all := g.passPayloads()
	for _, c := range payloadCases {
		assert.Equal(t, strings.Contains(all, "canary"+c.name+"x"), true, c.name)
	}
	assert.Equal(t, strings.Contains(all, "payloads_omitted"), false)
	assert.Contains(t, g.kept.of("webhook"), "Not trusted: `canarydestinationx@evil.example`")
}

func TestALimitedRoleNeitherRestoresPayloadsNorLearnsOfTools(t *testing.T) {
	t.Parallel()
	g := startPayloads(t, upstreamtest.Stateful, "none", "")
	holder, _ := identity.FindHolder(assert.OK(g.Live(t.Context()))(t).View, identity.KindOperator, "local")
	_, key, err := g.Identity.Keys.Create(t.Context(), holder, identity.KeyOptions{})
	assert.NoError(t, err)

	file := admin.File{Name: "a.yaml", Data: []byte("tenants: [{id: acme, audit_payloads: masked}]")}
	_, err = api.Apply(t.Context(), g.API(key), admin.ApplyInput{File: file, Force: true})
	assert.Contains(t, fmt.Sprint(err), "concerns every tenant")
	_, err = api.UpdateTenant(t.Context(), g.API(key), admin.UpdateTenantInput{ID: "acme"})
	assert.Contains(t, fmt.Sprint(err), "concerns every tenant")

	for _, name := range []string{"other__get", "other__guess"} {
		assert.Equal(t, g.Recorded(func() { g.client.Call(name, "") }).Tool, audit.ShortDigest(name))
	}
}

func TestATaskOmitsPayloadsIfEitherOfItsEndsDoes(t *testing.T) {
	for _, order := range [][2]string{{"none", "masked"}, {"masked", "none"}} {
		t.Run(order[0], func(t *testing.T) {
			inEachEra(t, func(t *testing.T, g *taskGate) {
				apply := func(value string) {
					gatetest.Setup{Server: taskSetup, Tenant: "audit_payloads: " + value}.Apply(g.Gate, g.server.Server)
				}
				apply(order[0])
				id := g.start("put")
				apply(order[1])
				g.server.setStatus("completed")
				assert.Contains(t, g.result(id).Text(), "done with")
				g.Settle()
				records := assert.OK(g.Audit.Call(g.Context(), id))(g)
				end := records[len(records)-1]
				assert.Contains(t, string(wire.MustMarshal(end)), `"outcome":"ok"`, `"payloads_omitted":true`, `"tool":"notes__put"`, "result_digest")
				assert.NotContains(t, string(wire.MustMarshal(end)), "password", "done with")
			})
		})
	}
}

func TestTheRestOfAWorkflowWhoseTenantIsRemovedKeepsNoPayload(t *testing.T) {
	t.Parallel()
	g := startPayloads(t, upstreamtest.Stateful, "masked", "audit_payloads: none")
	g.server.Handle(call, func(c *upstreamtest.Call) {
		g.Apply("tenants: [{id: another}]")
		c.Default()
	})
	g.client.Call("mcpgate__copy", `{"a":"canary"}`)
	g.Settle()
	assert.NotContains(t, g.kept.of("audit"), "canary")
	assert.Contains(t, g.kept.of("audit"), `"rule":"credential"`)
}

func TestARefusedApprovalIsRecordedWithoutItsObstacle(t *testing.T) {
	t.Parallel()
	g := startPayloads(t, upstreamtest.Stateful, "none", "")
	g.client.Call("notes__get", "").Want(t, "ok")
	decision := g.held(readOf(g.client, "https://canary.example/"))
	g.Apply("{settings: {audit_payloads: none}, tenants: [{id: acme}], agents: [{id: bot, tenant: acme}]}")
	_, err := api.Approve(t.Context(), g.API(gatetest.AdminToken), decision)
	assert.Contains(t, fmt.Sprint(err), "can no longer run")
	record := g.RecordsOf("admin:approval:approve")[0]
	assert.Equal(t, fmt.Sprint(record.Outcome, record.Error, record.PayloadsOmitted), fmt.Sprint(string(admin.ErrConflict), "", true))
}

func TestOddRequestsAndRepliesKeepNoPayload(t *testing.T) {
	t.Parallel()
	g := startPayloads(t, upstreamtest.Modern, "none", "")
	for _, path := range []string{"/mcp/servers/unknown", "/mcp/skills/unknown"} {
		g.client.At(path).Call("canary", "")
	}
	g.client.With(wire.HeaderName, "canary").Call("notes__get", "")
	g.client.Call("mcpgate__approval_status", `{"id":"canary"}`)
	g.client.Send(call, `{"name":"notes__put","requestState":"canary","_meta":{"mcpgate/approval":"canary"}}`)
	g.client.Send(complete, `{"ref":{"type":"canary","name":"canary"}}`)
	readOf(g.client, "file:///docs/../canary")
	for _, answer := range []func(*upstreamtest.Call){
		func(c *upstreamtest.Call) { c.Reply(`{"resultType":"canary"}`) },
		func(c *upstreamtest.Call) { c.Status(http.StatusForbidden, "canary") },
		func(c *upstreamtest.Call) { c.Progress(`"progress":1,"message":"canary"`); c.Drop() },
		func(c *upstreamtest.Call) {
			c.Writer.Header().Set("Location", "/canary")
			c.Status(http.StatusTemporaryRedirect, "canary")
		},
		func(c *upstreamtest.Call) {
			c.Writer.Header().Set("WWW-Authenticate", `Bearer error_description="canary"`)
			c.Status(http.StatusUnauthorized, "canary")
		},
	} {
		g.answering(answer)
		g.answering((*upstreamtest.Call).Default).Want(t, "ok") // which keeps the breaker closed
	}
	assert.OK(api.SetSwitch(t.Context(), g.API(gatetest.AdminToken), admin.SwitchInput{Off: new(true)}))(t)
	g.client.Call("notes__canary", `{"a":"canary"}`).Want(t, "server_unavailable")
	readOf(g.client, "file:///docs/canary").Want(t, "server_unavailable")
	for line := range strings.Lines(g.Logs() + g.kept.of("audit") + g.kept.of("state") + g.kept.of("events")) {
		assert.NotContains(t, line, "canary")
	}
}
