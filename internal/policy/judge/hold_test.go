package judge_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// An office is a gateway in front of an untrusted mail server and a trusted one for notes.
type office struct {
	*gatetest.Gate
	upstream *upstreamtest.Server
}

func newOffice(t *testing.T, flavour upstreamtest.Flavour, tenant, rest string) office {
	o := office{gatetest.New(t), upstreamtest.New(t, flavour)}
	tools := []string{`{"name":"read","inputSchema":{"type":"object"}}`, `{"name":"contacts","inputSchema":{"type":"object"}}`}
	for _, name := range []string{"send", "reply", "fetch", "save", "delete"} {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object","properties":{"to":{},"url":{},"body":{}}}}`)
	}
	o.upstream.SetTools(tools...)
	o.upstream.SetList(wire.MethodListPrompts, `{"name":"triage"}`)
	o.upstream.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		switch arguments := string(c.Arguments()); {
		case strings.Contains(arguments, "fail"):
			c.Fail(-32000, "no such mail")
		case strings.Contains(arguments, "ask"):
			c.Ask(wire.MethodSample, `{"messages":[],"maxTokens":1}`)
			c.Text("done")
		default:
			c.Text("done")
		}
	})
	o.upstream.Handle(wire.MethodGetPrompt, func(c *upstreamtest.Call) { c.Reply(`{"messages":[]}`) })
	o.upstream.Handle(wire.MethodReadResource, func(c *upstreamtest.Call) { c.Reply(`{"contents":[]}`) })
	o.Apply("%s", o.file(tenant, rest))
	return o
}

func (o office) file(tenant, rest string) string {
	return fmt.Sprintf(`
servers:
  - id: mail
    url: %[1]q
    network: private
    enabled: true
    untrusted: true
    allow_sampling: true
    allow_tools: [read, contacts, send, reply]
    read_only_tools: [read, contacts]
    allow_prompts: [triage]
    allow_resources: ['mail://']
    tools: {contacts: {untrusted: false}, send: {destinations: [to]}}
  - id: notes
    url: %[1]q
    network: private
    enabled: true
    allow_tools: [fetch, save, delete]
    read_only_tools: [fetch]
    allow_resources: ['https://']
    tools: {fetch: {destinations: [url]}, save: {destinations: []}, delete: {effect: write}}
tenants: [{id: acme, allow_servers: [mail, notes], trusted_destinations: ["@acme.com", docs.acme.com], mark_ttl: 96m, %[2]s}]
workflows: [{id: digest, steps: [{id: look, tool: mail__read}, {id: tell, tool: mail__send, arguments: {to: "{{input.to}}"}}]}]
agents: [{id: bot, tenant: acme}, {id: fresh, tenant: acme, mark_scope: run}]
%[3]s`, o.upstream.URL, tenant, rest)
}

func (o office) plan(file string, period time.Duration) admin.Plan {
	o.Settle()
	o.Clock.Advance(time.Second)
	return assert.OK(o.Admin.Plan(o.Context(), gatetest.Operator, admin.PlanInput{File: admin.File{Name: "office.yaml", Data: []byte(file)}, Replay: config.Duration(period)}))(o)
}

func (o office) holds(tenant, rest string) *judge.Holds {
	return o.plan(o.file(tenant, rest), 30*24*time.Hour).Replay.AfterUntrusted
}

// work makes the calls that a seed gives. It approves and repeats one that waits, as the replay assumes.
func (o office) work(seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	clients := []gatetest.Client{o.Client("bot"), o.Client("fresh"), o.Client("fresh")}
	for i := range 70 {
		o.Clock.Advance(pick(r, time.Millisecond, time.Minute, 30*time.Second, 20*time.Minute, 48*time.Minute+10*time.Second))
		client := pick(r, clients...)
		if run := pick(r, "", "a", "b"); run != "" {
			client = client.With("Mcpgate-Run", run)
		}
		to, url := pick(r, "pat@acme.com", "eve@evil.test"), pick(r, "https://docs.acme.com/a", "https://evil.test/a")
		tool := func(name, arguments string) [2]string {
			return [2]string{wire.MethodCallTool, fmt.Sprintf(`{"name":%q,"arguments":{%s"n":%d}}`, name, arguments, i)}
		}
		request := pick(r,
			tool("mail__read", pick(r, "", `"body":"fail",`, `"body":"forbidden",`)), tool("mail__contacts", ""), tool("mail__reply", ""),
			tool("mail__send", `"to":"`+to+`",`), tool("notes__fetch", `"url":"`+url+`",`), tool("notes__save", `"body":"`+url+`",`),
			tool("notes__delete", ""), tool("notes__delete", ""), tool("mcpgate__digest", `"to":"`+to+`",`),
			[2]string{wire.MethodGetPrompt, `{"name":"mail__triage"}`}, [2]string{wire.MethodReadResource, fmt.Sprintf(`{"uri":"%s%d"}`, pick(r, url, "mail://"), i)},
		)
		if reply := client.Send(request[0], request[1]); reply.Outcome() == "approval_required" {
			o.Decide(reply.Refusal().Text("approval"), true, "")
			client.Send(request[0], request[1])
		}
		o.Settle()
	}
}

func TestAReplayCountsWhatTheGatewayThenHolds(t *testing.T) {
	const rule = `rules: [{id: r, cedar: 'forbid (principal, action, resource == Tool::"mail__read") when { context.arguments has body && context.arguments.body == "forbidden" };'}]`
	for seed, mode := range []string{"observe", "require_approval", "forbid", "observe", "require_approval", "forbid"} {
		t.Run(fmt.Sprint(mode, seed), func(t *testing.T) {
			t.Parallel()
			tenant := "after_untrusted: " + mode
			before, after := newOffice(t, upstreamtest.Stateless, "", ""), newOffice(t, upstreamtest.Stateless, tenant, rule)
			before.work(uint64(seed))
			after.work(uint64(seed))

			held, total := map[string]int{}, 0
			for _, r := range after.Records() {
				if r.Hold != "" && r.Phase == audit.PhaseOutcome && r.ApprovedBy == "" {
					if !strings.HasPrefix(r.Action, "mcp:call:") {
						r.Tool = r.Action
					}
					held[r.Agent+" "+r.Tool+" "+r.Hold]++
					total++
				}
			}
			foreseen, holds := map[string]int{}, before.holds(tenant, rule)
			for _, g := range holds.Groups {
				foreseen[fmt.Sprint(g.Agent, " ", g.Tool, " ", g.Reason)] = g.Calls
			}
			if total < 5 {
				t.Errorf("only %d calls were held", total)
			}
			assert.Equal(t, foreseen, held)
			assert.Equal(t, [3]int{holds.Held, holds.HeldLive, len(holds.Unjudged)}, [3]int{total, 0, 0})

			// The gateway's own records replay to the same, and change nothing.
			report := after.plan(after.file(tenant, rule), 30*24*time.Hour).Replay
			assert.Equal(t, [3]int{report.AfterUntrusted.Held, report.AfterUntrusted.HeldLive, report.Unchanged}, [3]int{total, total, report.Calls})
		})
	}
}

func summarizeHolds(holds *judge.Holds) (lines []string) {
	for _, g := range holds.Groups {
		lines = append(lines, fmt.Sprint(g.Calls, " ", g.Tool, " ", g.Reason))
	}
	for _, g := range holds.Unjudged {
		lines = append(lines, fmt.Sprint(g.Calls, " ", g.Tool, " unjudged"))
	}
	return lines
}

func TestAReplayOfMarksGoesByWhatARecordShows(t *testing.T) {
	t.Parallel()
	call := func(tool, arguments string, changes ...func(*audit.Record)) audit.Record {
		server, name, _ := strings.Cut(tool, "__")
		r := audit.Record{Action: "mcp:call:" + server + ":" + name, Server: server, Tool: tool, Name: name, Arguments: []byte(arguments), Outcome: audit.OutcomeOK, Sent: true}
		for _, change := range changes {
			change(&r)
		}
		return r
	}
	took := func(d time.Duration) func(*audit.Record) {
		return func(r *audit.Record) { r.DurationMS = float64(d.Milliseconds()) }
	}
	ended := func(outcome string) func(*audit.Record) { return func(r *audit.Record) { r.Outcome = outcome } }
	masked := func(r *audit.Record) { r.ArgumentsMasked = true }
	digestOnly := func(r *audit.Record) { r.Arguments, r.ArgumentsDigest = nil, wire.Digest([]byte(`{"a":1}`)) }
	task := func(r *audit.Record) { r.Subtask = "task" }
	asTask := func(r *audit.Record) { r.Subtask, r.Phase, r.Outcome, r.Sent = "task", audit.PhaseIntent, "", false }
	by := func(subject string) func(*audit.Record) {
		return func(r *audit.Record) { r.Issuer, r.Subject = "https://login.example", subject }
	}
	read, write := call("mail__read", "{}"), call("notes__delete", "{}")
	const rest = `issuers: [{url: 'https://login.example', tenant: acme}]
rules: [{id: r, cedar: 'forbid (principal, action, resource == Tool::"mail__read") when { context.arguments has token && context.arguments.token == "x" };'}]`

	for name, c := range map[string]struct {
		records []audit.Record // a minute apart
		want    []string
	}{
		"a write that began before the read ended": {[]audit.Record{read, call("notes__delete", "{}", took(61*time.Second))}, nil},
		"one that began after":                     {[]audit.Record{read, call("notes__delete", "{}", took(59*time.Second))}, []string{"1 notes__delete undeclared"}},
		"a read that got no answer":                {[]audit.Record{call("mail__read", "{}", ended("timeout")), call("mail__read", "{}", ended("upstream_error")), write}, nil},
		"a task marks as it begins":                {[]audit.Record{call("mail__reply", "{}", asTask), write, call("mail__reply", "{}", task, took(2*time.Minute))}, []string{"1 notes__delete undeclared"}},
		"each person has a mark":                   {[]audit.Record{call("mail__read", "{}", by("ann")), write, call("notes__delete", "{}", by("bob")), call("mail__reply", "{}", by("ann"))}, []string{"1 mail__reply undeclared"}},
		"a read that may be refused":               {[]audit.Record{call("mail__read", `{"token":"`+judge.UnknownRun+`"}`, masked), write}, []string{"1 notes__delete unjudged"}},
		"a masked destination":                     {[]audit.Record{read, call("mail__send", `{"to":"`+judge.UnknownRun+`"}`, masked)}, []string{"1 mail__send unjudged"}},
		"digests": {
			[]audit.Record{call("mail__send", "", digestOnly), call("mail__send", "", digestOnly), call("notes__delete", "", digestOnly)},
			[]string{"1 notes__delete undeclared", "1 mail__send unjudged"},
		},
		"a resource without its URI": {
			[]audit.Record{{Action: "mcp:read:mail", Server: "mail", Tool: "sha256:0123456789abcdef…", Outcome: audit.OutcomeOK, Sent: true}, write, {Action: "mcp:read:notes", Server: "notes", Outcome: audit.OutcomeOK, Sent: true}},
			[]string{"1 notes__delete undeclared", "1 mcp:read:notes unjudged"},
		},
	} {
		o := newOffice(t, upstreamtest.Stateless, "", rest)
		taskID := audit.NewID(o.Clock.Now())
		for _, r := range c.records {
			if r.Tenant, r.Agent = "acme", "bot"; r.Subtask != "" {
				r.Call, r.Deadline, r.Latest = taskID, o.Clock.Now().Add(time.Hour), o.Clock.Now().Add(time.Hour)
			}
			assert.NoError(t, o.Audit.Write(t.Context(), &r, time.Hour))
			o.Clock.Advance(time.Minute)
		}
		for _, mode := range []string{"observe", "require_approval"} {
			assert.Equal(t, summarizeHolds(o.holds("after_untrusted: "+mode, rest)), c.want, name, mode)
		}
	}
}

func TestAReplayReadsBackToTheMarksThatStillLast(t *testing.T) {
	t.Parallel()
	o := newOffice(t, upstreamtest.Stateless, "", "")
	bot := o.Client("bot")
	bot.Call("mail__read", "{}").Want(t, "ok")
	o.Settle()
	o.Clock.Advance(time.Hour)
	for _, to := range []string{"eve@evil.test", "pat@partner.test", "pat@partner.test", "pat@acme.com"} {
		bot.Call("mail__send", `{"to":"`+to+`"}`).Want(t, "ok")
	}
	report := o.plan(o.file("after_untrusted: require_approval", ""), time.Minute).Replay
	assert.Strings(t, summarize(report), "1 of 4 same", "approval 3 mail__send tenant.after_untrusted")
	assert.Equal(t, report.AfterUntrusted.Destinations, []judge.HeldDestination{{Tenant: "acme", Destination: "pat@partner.test", Calls: 2}, {Tenant: "acme", Destination: "eve@evil.test", Calls: 1}})

	unlabelled := strings.Replace(o.file("after_untrusted: forbid", ""), "untrusted: true", "untrusted: false", 1)
	assert.Strings(t, summarize(o.plan(unlabelled, time.Minute).Replay), "4 of 4 same")
	assert.Equal(t, o.plan(o.file("", ""), time.Minute).Replay.AfterUntrusted, nil)
}

func TestAReplayCountsAModelsAnswers(t *testing.T) {
	t.Parallel()
	o := newOffice(t, upstreamtest.Stateful, "", "")
	bot := o.Client("bot").Initialized(`{"sampling":{}}`).Answering(`{"role":"assistant","model":"m","content":{"type":"text","text":"hi"}}`)
	bot.Call("mail__contacts", `{"body":"ask"}`).Want(t, "ok")
	bot.Call("mail__read", `{"body":"ask"}`).Want(t, "ok") // Its own question marks the caller.
	assert.Strings(t, summarizeHolds(o.holds("after_untrusted: observe", "")), "1 mail__read sampling")
}

func TestAReplayMarksAsATaskBegins(t *testing.T) {
	t.Parallel()
	o := newOffice(t, upstreamtest.Modern, "", "")
	o.upstream.Intercept(func(c *upstreamtest.Call) bool {
		if c.Tool() == "read" {
			c.Reply(`{"resultType":"task","taskId":"theirs","status":"working"}`)
		}
		return c.Tool() == "read"
	})
	o.upstream.Handle(wire.MethodGetTask, func(c *upstreamtest.Call) {
		c.Reply(`{"taskId":"theirs","status":"completed","result":{"content":[]}}`)
	})
	bot := o.Client("bot").Modern(`{"extensions":{"` + wire.ExtensionTasks + `":{}}}`)
	task := bot.Call("mail__read", "{}").Want(t, "ok").Result.Text("taskId")
	o.Clock.Advance(time.Second)
	bot.Call("notes__delete", "{}").Want(t, "ok")
	o.Clock.Advance(time.Second)
	bot.Send(wire.MethodGetTask, fmt.Sprintf(`{"taskId":%q}`, task)).Want(t, "ok")
	report := o.plan(o.file("after_untrusted: require_approval", ""), time.Hour).Replay
	assert.Strings(t, summarize(report), "1 of 2 same", "approval 1 notes__delete tenant.after_untrusted")
}

func TestAPlanNoticesAChangeOfWhatIsHeld(t *testing.T) {
	t.Parallel()
	const held = "agent bot, tenant acme and agent fresh are held differently after untrusted text, by a change of "
	o := newOffice(t, upstreamtest.Stateless, "after_untrusted: require_approval", "")
	live := o.file("after_untrusted: require_approval", "")
	for _, c := range [][3]string{
		{"after_untrusted: require_approval", "after_untrusted: observe", "are no longer limited by tenant.after_untrusted in the use of the tools mail__reply, mail__send, notes__delete and 2 more"},
		{"after_untrusted: require_approval", "after_untrusted: forbid", held + "after_untrusted, in the use of the tools"},
		{`"@acme.com"`, `"@evil.test"`, held + "trusted_destinations, in the use of the tools mail__send, notes__fetch and notes__save"},
		{"delete: {effect: write}", "delete: {effect: write, destinations: []}", "since a write gains destinations, in the use of the tool notes__delete"},
		{"send: {destinations: [to]}", "send: {destinations: [to, url]}", held + "destinations, in the use of the tool mail__send"},
		{"contacts: {untrusted: false}", "read: {untrusted: false}", "are no longer marked by the tool mail__read"},
		{"contacts: {untrusted: false}", "read: {untrusted: false}", "are no longer marked by the workflow mcpgate__digest"},
		{"untrusted: true", "untrusted: false", "are no longer marked by the resources under mail:// of mail"},
		{"fetch: {destinations: [url]}, ", "", "no longer limited by tenant.after_untrusted in the use of the tool notes__fetch"},
		{"{id: bot, tenant: acme}", "{id: bot, tenant: acme, mark_scope: run}", "agent bot is held differently after untrusted text, by a change of mark_scope"},
	} {
		assert.Contains(t, strings.Join(sentences(o.plan(strings.Replace(live, c[0], c[1], 1), 0).Access), "\n"), c[2])
	}
	assert.Strings(t, sentences(o.plan(strings.Replace(live, `"@acme.com", docs.acme.com`, `docs.acme.com, "@acme.com"`, 1), 0).Access))
}

func TestAWorkflowsExplanationSaysWhyAStepIsHeld(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"require_approval", "forbid"} {
		o := newOffice(t, upstreamtest.Stateless, "", "")
		o.Apply("%s", strings.Replace(o.file("after_untrusted: "+mode, ""), `"{{input.to}}"`, "eve@evil.test", 1))
		detail := assert.OK(o.Admin.Tool(t.Context(), gatetest.Operator, admin.ToolRef{Name: "mcpgate__digest", Agent: "bot"}))(t)
		assert.Equal(t, detail.Explanation.Because().String(), "step tell: mail__send: after untrusted: an earlier step reads untrusted text, and it names a destination that is not trusted")
	}
}
