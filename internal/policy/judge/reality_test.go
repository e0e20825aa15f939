package judge_test

import (
	"cmp"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// A request is one thing that an agent tries.
type request struct {
	agent, endpoint, run string
	kind                 judge.Kind
	name                 string // as /mcp has it
	arguments            string
}

func drawRequest(r *rand.Rand) request {
	q := request{agent: pick(r, agentIDs...), endpoint: pick(r, endpoints...), run: pick(r, "", "r1", "r1", "ci:42"), kind: judge.Tool}
	switch kind := r.IntN(10); {
	case kind < 3 && q.endpoint != "/mcp/servers/a":
		q.name = "mcpgate__" + pick(r, workflowIDs...)
		q.arguments = pick(r, `{"path":"a"}`, `{"path":"a","amount":5}`, `{"path":".git/x"}`, `{"path":"../x"}`, `{"path":7}`)
	case kind < 7 || q.endpoint == "/mcp/broker":
		q.name = pick(r, publicTools()...)
		q.arguments = fmt.Sprintf(`{"amount":%d,"path":%q,"url":%q%s}`, pick(r, 5, 900), pick(r, "a", "./.git/x", "../x"),
			pick(r, "https://example.com", "https://other.test"), pick(r, "", `,"token":"hunter2"`))
	case kind < 8:
		q.kind, q.name = judge.Prompt, pick(r, append(prompts, "mcpgate__s__tone", "mcpgate__t__tone")...)
	default:
		q.kind, q.name = judge.Resource, pick(r, resources...)
	}
	return q
}

// served is the request's name on its endpoint.
func (q request) served() string {
	if q.endpoint == "/mcp/servers/a" && q.kind != judge.Resource {
		return strings.TrimPrefix(q.name, "a__")
	}
	return q.name
}

// A trial is a real gateway on which requests are tried.
type trial struct {
	*gatetest.Gate
	clients map[string]gatetest.Client
	mu      sync.Mutex
	records []audit.Record
}

func (x *trial) send(q request) gatetest.Reply {
	client := x.clients[q.agent].At(q.endpoint)
	if q.run != "" {
		client = client.With("Mcpgate-Run", q.run)
	}
	server, tool, _ := strings.Cut(q.name, "__")
	switch {
	case q.kind == judge.Prompt:
		return client.Send(wire.MethodGetPrompt, fmt.Sprintf(`{"name":%q}`, q.served()))
	case q.kind == judge.Resource:
		return client.Send(wire.MethodReadResource, fmt.Sprintf(`{"uri":%q}`, q.name))
	case q.endpoint == "/mcp/broker":
		return client.Call("call_mcp_tool", fmt.Sprintf(`{"server":%q,"tool":%q,"arguments":%s}`, server, tool, q.arguments))
	}
	return client.Call(q.served(), q.arguments)
}

// try makes a request to its end, with every approval given. It returns how it fared, and its records.
func (x *trial) try(q request) (policy.Verdict, []audit.Record) {
	x.Clock.Advance(24 * time.Hour) // Nothing of an earlier request is left.
	for verdict := policy.Allowed; ; verdict = policy.NeedsApproval {
		x.send(q)
		x.Settle()
		x.mu.Lock()
		last := x.records[len(x.records)-1]
		x.mu.Unlock()
		if last.Outcome == "approval_required" {
			x.Decide(last.Approval, true, "")
			continue
		}
		if last.Outcome == audit.OutcomeNotFound && last.Rule == judge.RuleAllowlist {
			verdict = policy.Hidden
		} else if last.Outcome != audit.OutcomeOK {
			verdict = policy.Refused
		}
		records := x.records
		x.records = nil
		return verdict, records
	}
}

// shown returns what `agents show` says of a request.
func (x *trial) shown(q request) policy.Verdict {
	ref := admin.AgentRef{ID: q.agent, Endpoint: q.endpoint}
	if q.kind == judge.Resource {
		ref.Resource = q.name
	}
	detail := assert.OK(x.Admin.Agent(x.Context(), gatetest.Operator, ref))(x)
	verdict := policy.Hidden
	for _, a := range detail.Abilities {
		if q.kind == judge.Tool && a.Tool == q.name {
			verdict = a.Verdict
		}
	}
	for _, a := range detail.Others {
		if q.kind == judge.Resource && a.Kind == "resource" && uri.Under(a.Name, assert.Must(uri.Normal(q.name))) || a.Name == q.served() {
			verdict = a.Verdict
		}
	}
	// The answer for one URI must be one that the line for its prefix leaves open.
	if e := detail.Explanation; e != nil {
		if noSuchOwn := strings.HasPrefix(q.name, policy.OwnScheme) && e.Verdict == policy.Hidden; !fits(verdict, e.Verdict) && !noSuchOwn {
			x.Errorf("%+v: the prefix is %s, and the URI %s", q, verdict, e.Verdict)
		}
		return e.Verdict
	}
	return verdict
}

// fits reports whether what happened is what a verdict on unknown arguments allows.
func fits(shown, got policy.Verdict) bool {
	return shown == got || shown == policy.Depends && got != policy.Hidden || shown == policy.NeedsApproval && got == policy.Refused
}

// replayed returns the lists of a replay that have any of the records.
func (x *trial) replayed(live, proposed *config.View, records ...audit.Record) (lists []string) {
	all := func(yield func(audit.Record, error) bool) {
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
	}
	report := assert.OK(judge.Replay(x.Context(), live, proposed, x.Gateway.Catalogs, time.Time{}, func(audit.Filter) iter.Seq2[audit.Record, error] { return all }))(x)
	for name, groups := range map[string][]judge.Group{
		"refused": report.NowRefused, "allowed": report.NewlyAllowed, "approval": report.NowNeedApproval, "no approval": report.NoLongerNeedApproval, "unjudged": report.Unjudged,
	} {
		if len(groups) > 0 {
			lists = append(lists, name)
		}
	}
	return lists
}

// listFor names the list of a replay that a change from one verdict to another belongs in, or is "".
func listFor(before, after policy.Verdict) string {
	stopped := func(v policy.Verdict) bool { return v == policy.Refused || v == policy.Hidden }
	switch {
	case before == after || stopped(before) && stopped(after):
		return ""
	case stopped(after):
		return "refused"
	case stopped(before):
		return "allowed"
	case after == policy.NeedsApproval:
		return "approval"
	}
	return "no approval"
}

// usable returns the tools, workflows and prompts that `agents show` gives each agent.
func (x *trial) usable() map[string]bool {
	all := map[string]bool{}
	for _, agent := range agentIDs {
		detail := assert.OK(x.Admin.Agent(x.Context(), gatetest.Operator, admin.AgentRef{ID: agent}))(x)
		for _, a := range detail.Abilities {
			all["agent "+agent+" "+a.Tool] = a.Verdict != policy.Refused
		}
		for _, a := range detail.Others {
			all["agent "+agent+" "+a.Name] = a.Verdict != policy.Refused && a.Kind != "resource"
		}
	}
	maps.DeleteFunc(all, func(_ string, usable bool) bool { return !usable })
	return all
}

// withChanges returns what would be usable after a plan's gains and losses.
func withChanges(usable map[string]bool, changes []judge.AccessChange) map[string]bool {
	for _, c := range changes {
		for _, who := range c.Who {
			for _, name := range c.Names {
				if key := who + " " + name; c.Change == judge.Loses {
					delete(usable, key)
				} else if c.Change == judge.Gains && strings.HasPrefix(who, "agent") && slices.Contains([]string{"tool", "workflow", "prompt"}, c.Kind) {
					usable[key] = true
				}
			}
		}
	}
	return usable
}

var seeds = flag.Uint64("seeds", 3, "how many companies to draw")

func TestExplanationsAndReplaysAgreeWithTheGateway(t *testing.T) {
	t.Parallel()
	const edits, requests = 10, 30
	seen := map[string]int{}
	for seed := range *seeds {
		r := rand.New(rand.NewPCG(seed, 0))
		c := &company{url: shopServer(t).URL}
		for i := range c.seeds {
			c.seeds[i] = r.Uint64()
		}
		x := &trial{Gate: gatetest.New(t), clients: map[string]gatetest.Client{}}
		x.Gateway.Observe = func(record *audit.Record) {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.records = append(x.records, *record)
		}
		discovered := c.document()
		discovered.Servers[0].Enabled, discovered.Servers[1].Enabled = true, true
		x.Apply("%s", wire.MustMarshal(discovered))
		for _, agent := range agentIDs {
			x.clients[agent] = x.Client(agent)
		}
		for range edits {
			for range 1 + r.IntN(4) {
				c.seeds[r.IntN(len(c.seeds))] = r.Uint64()
			}
			tried := make([]request, requests)
			for i := range tried {
				tried[i] = drawRequest(r)
			}
			x.checkEdit(c.document(), tried, seen)
			if t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		}
	}
	t.Log(seen)
	for _, kind := range []string{"shown allowed", "shown depends", "shown needs_approval", "shown refused", "shown hidden", "replay refused", "replay allowed", "replay approval", "replay no approval"} {
		if seen[kind] == 0 {
			t.Errorf("no case of %s", kind)
		}
	}
}

// checkEdit tries requests before and after an edit, and holds the explanations of both to what happens.
func (x *trial) checkEdit(doc *config.Document, requests []request, seen map[string]int) {
	file := wire.MustMarshal(doc)
	live := assert.OK(x.Config.Load(x.Context(), nil))(x)
	before, first, all := make([]policy.Verdict, len(requests)), make([][]string, len(requests)), make([][]string, len(requests))
	for i, q := range requests {
		var records []audit.Record
		before[i], records = x.try(q)
		first[i], all[i] = x.replayed(live.View, live.Next(doc), records[len(records)-1]), x.replayed(live.View, live.Next(doc), records...)
	}
	plan := assert.OK(x.Admin.Plan(x.Context(), gatetest.Operator, admin.PlanInput{File: admin.File{Data: file}}))(x)
	foretold := withChanges(x.usable(), plan.Access)

	x.Apply("%s", file)
	assert.Equal(x, x.usable(), foretold, "who gains and who loses")
	for i, q := range requests {
		shown := x.shown(q)
		after, records := x.try(q)
		if wrongType := strings.Contains(q.arguments, `"path":7`) && records[len(records)-1].Rule == "schema"; !fits(shown, after) && !wrongType {
			x.Errorf("%+v is shown as %s, and was %s: %+v\n%s", q, shown, after, records[len(records)-1], file)
		}
		// A workflow's change may show in the records of its steps, where it turns on their results.
		// The last record of one that such a step had wait does not show that it waited.
		want, byResult := listFor(before[i], after), q.name == "mcpgate__pay" && after == policy.NeedsApproval && slices.Equal(first[i], []string{"approval"})
		if agrees := slices.Contains(all[i], want) || want == "" && (first[i] == nil || byResult); !agrees && !slices.Contains(all[i], "unjudged") {
			x.Errorf("%+v went from %s to %s, and the replay said %q: %+v\n%s", q, before[i], after, all[i], records[len(records)-1], file)
		}
		seen["shown "+string(shown)]++
		seen["replay "+cmp.Or(append(first[i], "same")...)]++
	}
}
