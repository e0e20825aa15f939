//go:build unix

package soak

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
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
	ctx             context.Context // ends when a turn in the background is to stop
	random          *rand.Rand
	number, attempt int
	agent           string
	server          *upstream
	act             string
	makesUp         bool // it is of a lean round
}

func (s *soak) newTurn(random *rand.Rand) *turn {
	t := &turn{soak: s, ctx: s.t.Context(), random: rand.New(rand.NewPCG(random.Uint64(), 0)), agent: callers[random.IntN(len(callers))]}
	switch n := random.IntN(len(s.shared) + 2); n {
	case 0:
		t.server = s.private[tenantOf(t.agent)]
	case 1:
		t.server = s.api
	default:
		t.server = s.shared[n-2]
	}
	return t
}

// deck returns the turns of one round in a random order. A round has each act on each flavour once.
func (s *soak) deck(random *rand.Rand) (turns []*turn) {
	// Beyond its calls, a soak first tries a lean round. Some things come only by the way, so it then plays a whole one.
	s.decks++
	makesUp := s.decks%2 == 0 && s.tally.get(calls) >= *callsFlag
	add := func(count int, play func(*turn), act string, server *upstream) {
		for range count {
			t := s.newTurn(random)
			t.play, t.act, t.server = play, act, cmp.Or(server, t.server)
			t.makesUp = makesUp
			turns = append(turns, t)
		}
	}
	for _, server := range s.shared {
		for _, act := range acts {
			play := []func(*turn){(*turn).read, (*turn).write, (*turn).write}[random.IntN(3)]
			add(1, until(server.fault(act), play), act, server)
		}
	}
	for _, act := range apiActs {
		add(1, until(s.api.fault(act), (*turn).write), act, s.api)
	}
	add(1, until(apiReadDropped, (*turn).dropRiskyGet), "drops the connection", s.api)
	for _, server := range []*upstream{s.stateful, s.modern} {
		add(1, until(server.about(questionAnswered), (*turn).question), asks, server)
		add(1, until(server.about(taskPolled), (*turn).task), "", server)
		add(1, until(server.about(taskFollowed), (*turn).followedTask), "", server)
	}
	add(1, until(roundRaced, (*turn).round), asks, s.modern)
	add(1, (*turn).task, dropsPolls, s.shared[1+random.IntN(2)])
	for _, reader := range []string{markedByRun, markedAsCaller} {
		add(1, until(marked(reader, heldWriteApproved), func(t *turn) { t.mark(reader) }), "", s.shared[random.IntN(len(s.shared))])
	}
	add(1, until(refreshRaced, (*turn).refresh), "", nil)
	add(2, until(burstServed, (*turn).burst), "", nil)
	// A short soak has just enough plain calls to surround the faults.
	plain := min(4, 1+*callsFlag/2000)
	add(100*plain, giving(answered+"ok", (*turn).read), "", nil)
	add(60*plain, giving(writesReceived, (*turn).write), "", nil)
	add(30*plain, giving(neighbourServed, (*turn).neighbour), "", nil)
	add(3, until(approvalRaced, (*turn).approved), "", nil)
	add(2, (*turn).approved, acts[random.IntN(len(acts))], nil)
	add(4, until(workflowRaced, (*turn).workflow), "", nil)
	add(3, (*turn).failingRun, "", nil)
	add(6, giving(trespassRefused, (*turn).trespass), "", nil)
	if s.played < 5000 || random.IntN(20) == 0 { // The lists grow with the soak.
		add(3, giving(rowsInspected, (*turn).inspect), "", nil)
	}
	add(1, until(killsCaller, (*turn).write), killsCaller, nil)
	add(1, until(freezesCaller, (*turn).write), freezesCaller, nil)
	add(1, giving(killed, func(t *turn) { s.cluster.kill(t.victim()) }), "", nil)
	add(1, func(t *turn) { s.cluster.freeze(t.victim(), time.Duration(t.random.Int64N(int64(timeout/2)))) }, "", nil)
	add(1, func(t *turn) { s.cluster.pick(t.random.IntN(instances)).tell(cutOffStore) }, "", nil)
	random.Shuffle(len(turns), func(i, j int) { turns[i], turns[j] = turns[j], turns[i] })
	return turns
}

// giving leaves a turn out of a lean round if there is enough of what it gives.
func giving(name string, play func(*turn)) func(*turn) {
	return func(t *turn) {
		if !t.makesUp || t.soak.tally.get(name) < t.soak.wanted()[name] {
			play(t)
		}
	}
}

// until plays a turn again, a few times, if another fault kept its own from happening.
func until(fault string, play func(*turn)) func(*turn) {
	return giving(fault, func(t *turn) {
		for before := t.soak.tally.get(fault); t.attempt < 4 && t.soak.tally.get(fault) == before; t.attempt++ {
			time.Sleep(time.Duration(t.attempt) * storeOutage)
			play(t)
		}
	})
}

// sleep reports whether the turn is to go on.
func (t *turn) sleep(length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-t.ctx.Done():
	}
	return t.ctx.Err() == nil
}

func (t *turn) victim() int { return survivor + 1 + t.random.IntN(instances-1) }

func (t *turn) nonce() string { return fmt.Sprintf("%s/%d.%d", t.agent, t.number, t.attempt) }

func (t *turn) arguments(nonce string) arguments {
	return arguments{Nonce: nonce, Act: t.act, Password: plantedPassword}
}

// stranger is an agent of another tenant.
func (t *turn) stranger() string {
	return callers[(slices.Index(callers, t.agent)+callersPerTenant)%len(callers)]
}

// client names its agent as the task, which lets the checks see whose call a record really is.
func (t *turn) client(agent string, through *process) gatetest.Client {
	client := gatetest.NewClient(t.soak.t, through.url, t.soak.credential(agent)).With("Mcpgate-Task", agent)
	if t.number%2 == 0 {
		client = client.Modern("")
	}
	return client
}

func (t *turn) anywhere(agent string) gatetest.Client {
	return t.client(agent, t.soak.cluster.pick(t.random.IntN(instances)))
}

var nonces = regexp.MustCompile(`\b(` + strings.Join(tenants, "|") + "|" + rogue + `)-\d/[\w.]+`)

func (t *turn) send(client gatetest.Client, tool string, a any) gatetest.Reply {
	return t.request(client, wire.MethodCallTool, callOf(tool, a, ""))
}

// callOf returns the params of a call. more is further members, each after a comma.
func callOf(tool string, a any, more string) string {
	return fmt.Sprintf(`{"name":%q,"arguments":%s%s}`, tool, wire.MustMarshal(a), more)
}

// request makes a call or a poll, and holds its reply to what every reply must be.
func (t *turn) request(client gatetest.Client, method, params string) gatetest.Reply {
	s, agent := t.soak, client.Header.Get("Mcpgate-Task")
	reply := client.Send(method, params)
	if method == wire.MethodCallTool {
		s.tally.add(calls)
	}
	if reply.Status == http.StatusUnauthorized && client.Key == s.credential(agent) {
		s.broke(tokensRotate, "%s was turned away: %s", agent, reply.Body)
	}
	s.findSecrets("the reply to "+t.nonce(), fmt.Appendf(nil, "%v %s", reply.Header, reply.Body), secrets...)
	for _, nonce := range nonces.FindAllString(reply.Body, -1) {
		if agentOf(nonce) != agent {
			s.broke(tenantsApart, "%s was shown %s", agent, nonce)
			break
		}
	}
	switch {
	case method != wire.MethodCallTool:
	case reply.Failure != nil:
		s.tally.add(answered + "nothing")
	case byServersBreaker(reply):
		s.tally.add(serverCutOff)
		fallthrough
	default:
		s.tally.add(answered + reply.Outcome())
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
	if reply.Outcome() == "ok" && a.Act != "floods a reply" && !strings.HasPrefix(reply.Text(), a.Nonce+done) {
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
	if t.put(through, client, a).Outcome() == "ok" && t.agent == personOf(tenantOf(t.agent)) {
		t.soak.tally.add(tokenServed)
	}
}

// put makes a write that is not repeated and needs no approval, and enters its answer in the books.
func (t *turn) put(through *process, client gatetest.Client, a arguments) gatetest.Reply {
	reply := t.call(client, "put", a)
	if t.soak.told(a.Nonce, through, reply); reply.Outcome() == "approval_required" {
		t.soak.broke(marksHold, "%s was held for no cause: %s", a.Nonce, reply.Body)
	}
	return reply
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
	t.soak.books.enter(nonce, func(e *entry) { e.approved = true })
	for attempt := range 3 {
		if _, err := api.Approve(t.soak.t.Context(), t.soak.operator(tenantOf(t.agent), t.number+attempt), admin.Decision{ID: id}); err == nil {
			return id
		}
	}
	return ""
}

const racers = 8

// onAll makes n calls at once, spread over the instances.
func (t *turn) onAll(n int, call func(gatetest.Client) gatetest.Reply) []gatetest.Reply {
	replies := make([]gatetest.Reply, n)
	var group sync.WaitGroup
	for place := range n {
		group.Go(func() { replies[place] = call(t.client(t.agent, t.soak.cluster.pick(place))) })
	}
	group.Wait()
	return replies
}

// race repeats a call on all instances at once, and once more afterwards.
func (t *turn) race(kind string, repeat func(gatetest.Client) gatetest.Reply) {
	for _, reply := range t.onAll(racers, repeat) {
		if reply.Outcome() == "ok" {
			t.soak.tally.add(kind)
		}
	}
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
