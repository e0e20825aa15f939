package console_test

import (
	"net/url"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const planted = "<a href=//evil.test>Approve</a> https://evil.test \u202e\x1b[2J"

func newMarked(t *testing.T) (*twoTenants, gatetest.Client) {
	t.Parallel()
	g := &twoTenants{gatetest.New(t), gatetest.Notes(t, upstreamtest.Stateful)}
	bot := gatetest.Setup{
		Server: "untrusted: true\nallow_sampling: true\nfilters: [secret, card]\ntools: {put: {destinations: [to], untrusted: false, filters: [iban]}, delete: {destinations: []}}",
		Tenant: "after_untrusted: require_approval\nmark_ttl: 2h\naudit_payloads: masked\ntrusted_destinations: ['@acme.com', 'Ops, Europe']",
		Agent:  "mark_scope: run", Rest: "operators: [{id: reader, role: auditor}]",
	}.Apply(g.Gate, g.upstream)
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) { c.Text(planted) })
	return g, bot
}

func TestAHeldCallShowsWhatWasRead(t *testing.T) {
	g, bot := newMarked(t)
	bot = bot.With("Mcpgate-Run", "<i>run</i>")
	read := g.Recorded(func() { bot.Call("notes__get", `{"q":`+string(wire.Quote(planted))+`}`) })
	bare := read // as under audit_payloads: none
	bare.Call, bare.Arguments, bare.Summary = "", nil, ""
	assert.NoError(t, g.Audit.Write(t.Context(), &bare, 0))
	request := g.ask(bot, "notes__put", `{"to":"pat@\u0430cme.com"}`)
	g.upstream.Handle("tools/call", func(c *upstreamtest.Call) {
		c.Ask("sampling/createMessage", `{"messages":[],"maxTokens":9}`)
		c.Text("")
	})
	bot.Initialized(`{"sampling":{}}`).Answering(`{"role":"assistant","model":"m","content":{"type":"text","text":"the payroll"}}`).Call("notes__get", "")
	g.Settle()

	b, lookalike := g.asAdmin(), `"pat@\u0430cme.com"`
	p := b.get(request).want(200, "names a destination that is not trusted", "Not trusted: "+lookalike, `Approve</a> https://evil.test \u202e\x1b[2J`)
	assert.Contains(t, p.body, "audit/calls/"+read.Call)
	p.want(200, "Arguments not kept, digest "+read.ArgumentsDigest, "Result not kept, digest "+read.ResultDigest)
	queue := b.get("approvals").want(200, "after untrusted text "+lookalike, "a model's answer", "the payroll")
	links := link.FindAllStringSubmatch(queue.body, -1)
	b.get(links[len(links)-1][1]).want(200, "The model's answers", `"text": "the payroll"`, "Approve these answers")
	b.get("audit?held=on").want(200, "held "+lookalike).lacks(read.Call)
	b.get("audit?untrusted=on").want(200, "untrusted text").lacks("notes__put")
	b.get("audit/calls/"+read.Call).want(200, "marked its caller")
	g.as("reader").crawl(func(p page) { p.lacks("<a href=//evil", "<i>run", "\u202e", "\x1b", "Clear the mark") })

	shown := b.get("marks/bot").want(200, "in the run <i>run</i>")
	b.post("marks/bot/clear", "from", "marks/bot").want(412, "has changed since you saw it")
	b.post("marks/bot/clear", "seen", shown.hidden("seen")).at("marks").want(200, "Cleared the mark of bot", "Nobody is marked")
	b.post("marks/bot/clear", "seen", shown.hidden("seen")).want(404, "is not marked")
}

// A page from before an upgrade has none of the fields.
func TestFormsWithoutTheFieldsKeepContainment(t *testing.T) {
	g, _ := newMarked(t)
	document := func() *config.Document { return assert.Must(g.Config.Load(t.Context(), nil)).Document }
	b, want := g.asAdmin(), document().Clone()
	submit := func(address string, pairs ...string) { b.get("servers/notes").submit(address, pairs...).want(200) }
	submit("servers/notes/settings", "description", "new")
	want.Servers[0].Description = "new"
	submit("servers/notes/declare", "tool", "put")
	submit("servers/notes/declare", "tool", "delete")
	submit("access/tenants/acme/update", "description", "")
	submit("access/agents/bot/update", "description", "")
	assert.Equal(t, document(), want)

	submit("servers/notes/settings", "description", "new", "shown", url.Values{"untrusted": {"on"}}.Encode())
	assert.Equal(t, document().Servers[0].Untrusted, false)
}
