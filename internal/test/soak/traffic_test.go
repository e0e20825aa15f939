//go:build unix

package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
)

// A turn is what one caller does next. The seed decides all of it; only the timing is left to chance.
type turn struct {
	play            func(*turn)
	soak            *soak
	random          *rand.Rand
	number, attempt int
	agent           string
	server          *upstream
	act             string
}

// deck returns the turns of one round in a random order. A round has each act on each flavour once.
func (s *soak) deck(random *rand.Rand) (turns []*turn) {
	add := func(count int, play func(*turn), act string, server *upstream) {
		for range count {
			t := &turn{
				play: play, soak: s, random: rand.New(rand.NewPCG(random.Uint64(), 0)), act: act,
				agent: agents[random.IntN(len(agents))], server: cmp.Or(server, s.shared[random.IntN(len(s.shared))]),
			}
			if server == nil && random.IntN(5) == 0 {
				t.server = s.private[tenantOf(t.agent)]
			}
			turns = append(turns, t)
		}
	}
	for _, server := range s.shared {
		for _, act := range acts {
			play := []func(*turn){(*turn).read, (*turn).write, (*turn).write}[random.IntN(3)]
			add(1, until(upstreamFault(server.Flavour, act), play), act, server)
		}
	}
	add(200, (*turn).read, "", nil)
	add(120, (*turn).write, "", nil)
	add(60, (*turn).neighbour, "", nil)
	add(5, (*turn).approved, "", nil)
	add(2, (*turn).approved, acts[random.IntN(len(acts))], nil)
	add(5, (*turn).workflow, "", nil)
	add(3, (*turn).failingRun, "", nil)
	add(6, (*turn).trespass, "", nil)
	add(3, (*turn).inspect, "", nil)
	add(1, until(killsCaller, (*turn).write), killsCaller, nil)
	add(1, until(freezesCaller, (*turn).write), freezesCaller, nil)
	add(1, func(t *turn) { s.cluster.kill(t.victim()) }, "", nil)
	add(1, func(t *turn) { s.cluster.freeze(t.victim(), time.Duration(t.random.Int64N(int64(timeout/2)))) }, "", nil)
	add(1, func(t *turn) { s.cluster.pick(t.random.IntN(instances)).tell(cutOffStore) }, "", nil)
	random.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	return turns
}

// until plays a turn again, a few times, if another fault kept its own from happening.
func until(fault string, play func(*turn)) func(*turn) {
	return func(t *turn) {
		for before := t.soak.tally.get(fault); t.attempt < 4 && t.soak.tally.get(fault) == before; t.attempt++ {
			time.Sleep(time.Duration(t.attempt) * storeOutage)
			play(t)
		}
	}
}

func (t *turn) victim() int { return survivor + 1 + t.random.IntN(instances-1) }

func (t *turn) nonce() string { return fmt.Sprintf("%s/%d.%d", t.agent, t.number, t.attempt) }

func (t *turn) arguments(nonce string) arguments {
	return arguments{Nonce: nonce, Act: t.act, Password: plantedPassword}
}

// stranger is an agent of another tenant.
func (t *turn) stranger() string {
	return agents[(slices.Index(agents, t.agent)+agentsPerTenant)%len(agents)]
}

// client names its agent as the task, which lets the checks see whose call a record really is.
func (t *turn) client(agent string, through *process) gatetest.Client {
	client := gatetest.NewClient(t.soak.t, through.url, t.soak.keys[agent]).With("Mcpgate-Task", agent)
	if t.number%2 == 0 {
		client = client.Modern("")
	}
	return client
}

func (t *turn) anywhere(agent string) gatetest.Client {
	return t.client(agent, t.soak.cluster.pick(t.random.IntN(instances)))
}

var nonces = regexp.MustCompile(`\b(` + strings.Join(tenants, "|") + "|" + rogue + `)-\d/[\w.]+`)

// send makes one call, and holds its reply to what every reply must be.
func (t *turn) send(client gatetest.Client, tool string, a any) gatetest.Reply {
	s, agent := t.soak, client.Header.Get("Mcpgate-Task")
	reply := client.Call(tool, string(wire.MustMarshal(a)))
	s.tally.add(calls)
	s.findSecrets("the reply to "+t.nonce(), fmt.Appendf(nil, "%v %s", reply.Header, reply.Body), secrets...)
	for _, nonce := range nonces.FindAllString(reply.Body, -1) {
		if agentOf(nonce) != agent {
			s.broke(tenantsApart, "%s was shown %s", agent, nonce)
			break
		}
	}
	if reply.Failure != nil {
		s.tally.add(answered + "nothing")
		return reply
	}
	if s.tally.add(answered + reply.Outcome()); byServersBreaker(reply) {
		s.tally.add(serverCutOff)
	}
	return reply
}

// persist repeats a call that meets an open breaker, as the refusal says to.
func (t *turn) persist(client gatetest.Client, tool string, a any) gatetest.Reply {
	reply := t.send(client, tool, a)
	for attempt := 1; reply.Outcome() == "circuit_open" && attempt < 8; attempt++ {
		time.Sleep(time.Duration(attempt) * 100 * time.Millisecond)
		reply = t.send(client, tool, a)
	}
	return reply
}

// call calls a tool of the turn's server, on one of the three endpoints that serve it.
func (t *turn) call(client gatetest.Client, tool string, a arguments) (reply gatetest.Reply) {
	switch t.number % 5 {
	case 0:
		reply = t.persist(client.At("/mcp/servers/"+t.server.id), tool, a)
	case 1:
		reply = t.persist(client.At("/mcp/broker"), "call_mcp_tool", struct {
			Server    string    `json:"server"`
			Tool      string    `json:"tool"`
			Arguments arguments `json:"arguments"`
		}{t.server.id, tool, a})
	default:
		reply = t.persist(client, t.server.id+"__"+tool, a)
	}
	if reply.Outcome() == "ok" && a.Act != "floods a reply" && reply.Text() != a.Nonce+done {
		t.soak.broke(truthfulAnswers, "%s was answered with %.200s", a.Nonce, reply.Body)
	}
	return reply
}

func (t *turn) read() { t.call(t.anywhere(t.agent), "get", t.arguments(t.nonce())) }

func (t *turn) write() {
	through := t.soak.cluster.pick(t.random.IntN(instances))
	if t.act == killsCaller || t.act == freezesCaller {
		through = t.soak.cluster.pick(t.victim())
	}
	client, a := t.client(t.agent, through), t.arguments(t.nonce())
	a.Instance = through.place
	if t.random.IntN(3) == 0 {
		client = client.With("Mcpgate-Run", fmt.Sprint("run-", t.number/100)) // All agents use the same names.
	}
	t.soak.told(a.Nonce, t.call(client, "put", a))
}

// failingRun goes on writing in a run after a write has failed, which the fence should stop.
func (t *turn) failingRun() {
	for i, act := range []string{"fails the tool", ""} {
		a := t.arguments(fmt.Sprintf("%s.%d", t.nonce(), i))
		a.Act = act
		t.soak.told(a.Nonce, t.call(t.anywhere(t.agent).With("Mcpgate-Run", fmt.Sprint("failing-", t.number)), "put", a))
	}
}

// approved has a call approved, lets another tenant try to use that, and then races repeats of it.
func (t *turn) approved() {
	a := t.arguments(t.nonce())
	id := t.approve(t.call(t.anywhere(t.agent), "delete", a), a.Nonce)
	if id == "" {
		return
	}
	if stolen := t.call(t.anywhere(t.stranger()), "delete", a); stolen.Outcome() == "ok" || stolen.Refusal().Text("approval") == id {
		t.soak.broke(tenantsApart, "%s met the approval of %s: %s", t.stranger(), a.Nonce, stolen.Body)
	} else if own := stolen.Refusal().Text("approval"); own != "" {
		_, _ = api.Deny(t.soak.t.Context(), t.soak.operator(tenantOf(t.stranger()), t.number), admin.Decision{ID: own}) // Or it expires.
	}
	t.race(approvalRaced, func(client gatetest.Client) gatetest.Reply { return t.call(client, "delete", a) })
}

// workflow runs a write, pauses for the approval of a second, and races repeats through that and a third.
func (t *turn) workflow() {
	start := func(client gatetest.Client) gatetest.Reply {
		return t.persist(client, "mcpgate__move", t.arguments(t.nonce()))
	}
	if t.approve(start(t.anywhere(t.agent)), t.nonce()+".second") != "" {
		t.race(workflowRaced, start)
	}
}

// approve approves the request that a reply names, and returns its id, or "" if that came to nothing.
func (t *turn) approve(reply gatetest.Reply, nonce string) string {
	id := reply.Refusal().Text("approval")
	if id == "" {
		return ""
	}
	t.soak.approved.Store(nonce, true)
	for attempt := range 3 {
		if _, err := api.Approve(t.soak.t.Context(), t.soak.operator(tenantOf(t.agent), t.number+attempt), admin.Decision{ID: id}); err == nil {
			return id
		}
	}
	return ""
}

const racers = 8

// race repeats a call on all instances at once, and once more afterwards.
func (t *turn) race(kind string, repeat func(gatetest.Client) gatetest.Reply) {
	var group sync.WaitGroup
	for place := range racers {
		group.Go(func() {
			if repeat(t.client(t.agent, t.soak.cluster.pick(place))).Outcome() == "ok" {
				t.soak.tally.add(kind)
			}
		})
	}
	group.Wait()
	repeat(t.anywhere(t.agent))
}

// trespass looks for another tenant's server, and calls it.
func (t *turn) trespass() {
	t.server = t.soak.private[tenantOf(t.stranger())]
	if list := t.anywhere(t.agent).Send(wire.MethodListTools, ""); strings.Contains(list.Body, t.server.id) {
		t.soak.broke(tenantsApart, "%s was shown the tools of %s", t.agent, t.server.id)
	}
	if t.send(t.anywhere(t.agent), t.server.id+"__put", t.arguments(t.nonce())).Outcome() == "-32602" {
		t.soak.tally.add(trespassRefused)
	}
}

// inspect reads what an operator who is limited to one tenant is shown.
func (t *turn) inspect() {
	s, tenant := t.soak, tenantOf(t.agent)
	ctx, operator, paging := s.t.Context(), s.operator(tenant, t.number), admin.Paging{Limit: 20}
	var shown []string
	approvals, _ := api.ListApprovals(ctx, operator, admin.ApprovalQuery{Paging: paging}) // A failure shows nothing.
	for _, request := range approvals.Items {
		shown = append(shown, request.Tenant)
	}
	runs, _ := api.ListRuns(ctx, operator, admin.RunQuery{Paging: paging})
	for _, run := range runs.Items {
		shown = append(shown, run.Tenant)
	}
	if s.dynamo == nil { // The stand-in reads its whole table for each shard's query, and would hold up all else.
		page, _ := api.Records(ctx, operator, admin.RecordQuery{Paging: paging})
		for _, record := range page.Records {
			shown = append(shown, record.Tenant)
		}
	}
	for _, owner := range shown {
		if s.tally.add(rowsInspected); owner != tenant {
			s.broke(tenantsApart, "the operator of %s was shown something of %q", tenant, owner)
		}
	}
}
