package fleet_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	token    = "plain-words-that-open-the-door"
	interval = 30 * time.Second
)

// A rig is a Fleet of real parts, with a fake clock and a queue that the test drains.
type rig struct {
	*testing.T
	fleet         *fleet.Fleet
	clock         *storetest.Clock
	config, state *storetest.Watched

	mu    sync.Mutex
	queue []fleet.Job
}

func rigOn(t *testing.T, tables store.Tables, clock *storetest.Clock) *rig {
	r := &rig{T: t, clock: clock, config: storetest.Watch(tables.Config), state: storetest.Watch(tables.State)}
	guard, events := new(egress.Guard), &event.Bus{State: r.state, Now: clock.Now}
	box := secret.NewBox(func(context.Context) ([]byte, error) { return make([]byte, 32), nil })
	secrets := &secret.Resolver{Getenv: func(name string) (string, bool) { return map[string]string{"TOKEN": token}[name], name == "TOKEN" }, Now: clock.Now}
	r.fleet = &fleet.Fleet{
		Config:      &config.Store{Table: r.config, Now: clock.Now},
		Catalogs:    &catalog.Store{Table: r.config, Now: clock.Now},
		State:       r.state,
		Breakers:    breaker.New(r.state, events, clock.Now),
		Upstream:    &upstream.Client{Guard: guard, State: r.state, Now: clock.Now},
		Credentials: &credential.Source{Secrets: secrets, Box: box, State: r.state, Guard: guard, Now: clock.Now},
		Events:      events,
		Enqueue:     r.enqueue,
		Now:         clock.Now,
	}
	return r
}

// newRig configures one server, "a", which allows the tool "echo".
func newRig(t *testing.T, up *upstreamtest.Server) *rig {
	clock := storetest.NewClock()
	r := rigOn(t, storetest.SQLite(t, clock.Now), clock)
	server := up.Config("a")
	server.AllowTools, server.Headers = []string{"echo"}, map[string]string{"Authorization": "Bearer ${TOKEN}"}
	r.configure(func(doc *config.Document) { doc.Servers = []config.Server{server} })
	return r
}

// readyRig is newRig with a server that has been discovered.
func readyRig(t *testing.T, flavour upstreamtest.Flavour) (*rig, *upstreamtest.Server) {
	up := upstreamtest.New(t, flavour)
	r := newRig(t, up)
	r.discover()
	up.Reset()
	return r, up
}

func (r *rig) live() *config.Live {
	r.Helper()
	live, err := r.fleet.Config.Load(r.Context(), nil)
	assert.NoError(r, err)
	return live
}

func (r *rig) server() *config.Server { return r.live().View.Server("a") }

func (r *rig) configure(edit func(*config.Document)) {
	r.Helper()
	live := r.live()
	doc := live.Document.Clone()
	edit(doc)
	_, err := r.fleet.Config.Save(r.Context(), live, doc, "test", false)
	assert.NoError(r, err)
}

func (r *rig) edit(edit func(*config.Server)) {
	r.configure(func(doc *config.Document) { edit(&doc.Servers[0]) })
}

func (r *rig) enqueue(_ context.Context, jobs ...fleet.Job) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = append(r.queue, jobs...)
	return nil
}

func (r *rig) take() (jobs []fleet.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	jobs, r.queue = r.queue, nil
	return jobs
}

// drain runs the queued jobs and those that they queue, each at its time, and counts the discoveries among them.
func (r *rig) drain() (discoveries int) {
	r.Helper()
	for jobs := r.take(); len(jobs) > 0; jobs = append(jobs[1:], r.take()...) {
		slices.SortStableFunc(jobs, func(a, b fleet.Job) int { return a.Due.Compare(b.Due) })
		r.clock.Advance(max(jobs[0].Due.Sub(r.clock.Now()), 0))
		assert.NoError(r, r.fleet.Run(r.Context(), jobs[0]))
		if jobs[0].Kind == fleet.JobDiscover {
			discoveries++
		}
	}
	return discoveries
}

// check lets an interval pass, checks "a" as a role that cannot write the config table, and drains the queue.
func (r *rig) check() (discoveries int) {
	r.Helper()
	r.clock.Advance(interval)
	writes := r.config.Writes()
	assert.NoError(r, r.fleet.Run(r.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a"}}))
	if r.config.Writes() != writes {
		r.Fatal("a check wrote the config table")
	}
	return r.drain()
}

func (r *rig) discover() *catalog.Catalog {
	r.Helper()
	report, err := r.fleet.Discover(r.Context(), "a")
	assert.NoError(r, err)
	return report.Catalog
}

func (r *rig) statuses() []fleet.Status {
	r.Helper()
	statuses, err := r.fleet.Status(r.Context(), r.live().View)
	assert.NoError(r, err)
	return statuses
}

func (r *rig) expect(state fleet.State, phase breaker.Phase, served int) fleet.Status {
	r.Helper()
	s := r.statuses()[0]
	if s.State != state || s.Breaker.Phase != phase || s.Tools.Served != served {
		r.Fatalf("the status is %s; want %s, %s and %d served", wire.MustMarshal(s), state, phase, served)
	}
	return s
}

// events returns those of a type, oldest first.
func (r *rig) events(eventType string) []event.Event {
	r.Helper()
	events, err := r.fleet.Events.History(r.Context(), event.Filter{Type: eventType, Limit: 1000})
	assert.NoError(r, err)
	slices.Reverse(events)
	return events
}

func (r *rig) expectStates(want string) {
	r.Helper()
	var states []string
	for _, e := range r.events(event.ServerState) {
		detail, _ := wire.ParseObject(e.Detail)
		states = append(states, detail.Text("to"))
	}
	if got := strings.Join(states, " "); got != want {
		r.Errorf("the states were %q, want %q", got, want)
	}
}

func answerAll(up *upstreamtest.Server, status int) {
	up.Intercept(func(c *upstreamtest.Call) bool { c.Status(status, "no"); return true })
}

func tool(name, more string) string {
	return `{"name":"` + name + `","inputSchema":{"type":"object"}` + more + `}`
}
