package fleet_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	token    = "plain-words-that-open-the-door"
	interval = 30 * time.Second
)

// A steppedFleet is a gateway whose fleet runs only the jobs that the test takes from the queue.
type steppedFleet struct{ *gatetest.Gate }

// newFleet configures one server, "a", which allows the tool "echo".
func newFleet(t *testing.T, up *upstreamtest.Server) *steppedFleet {
	return fleetOn(gatetest.New(t), up)
}

func fleetOn(g *gatetest.Gate, up *upstreamtest.Server) *steppedFleet {
	f := &steppedFleet{g}
	f.Env["TOKEN"] = token
	server := up.Config("a")
	server.AllowTools, server.Headers = []string{"echo"}, map[string]string{"Authorization": "Bearer ${TOKEN}"}
	f.configure(func(doc *config.Document) { doc.Servers = []config.Server{server} })
	return f
}

// readyFleet is newFleet with a server that has been discovered.
func readyFleet(t *testing.T, flavour upstreamtest.Flavour) (*steppedFleet, *upstreamtest.Server) {
	up := upstreamtest.New(t, flavour)
	f := newFleet(t, up)
	f.discover()
	up.Reset()
	return f, up
}

func (f *steppedFleet) live() *config.Live {
	f.Helper()
	live, err := f.Fleet.Config.Load(f.Context(), nil)
	assert.NoError(f, err)
	return live
}

func (f *steppedFleet) server() *config.Server { return f.live().View.Server("a") }

func (f *steppedFleet) configure(edit func(*config.Document)) {
	f.Helper()
	live := f.live()
	doc := live.Document.Clone()
	edit(doc)
	_, err := f.Fleet.Config.Save(f.Context(), live, doc, "test", false)
	assert.NoError(f, err)
}

func (f *steppedFleet) edit(edit func(*config.Server)) {
	f.configure(func(doc *config.Document) { edit(&doc.Servers[0]) })
}

// drain runs the queued jobs and those that they queue, each at its time, and counts the discoveries among them.
func (f *steppedFleet) drain() (discoveries int) {
	f.Helper()
	for jobs := f.TakeJobs(); len(jobs) > 0; jobs = append(jobs[1:], f.TakeJobs()...) {
		slices.SortStableFunc(jobs, func(a, b fleet.Job) int { return a.Due.Compare(b.Due) })
		f.Clock.Advance(max(jobs[0].Due.Sub(f.Clock.Now()), 0))
		assert.NoError(f, f.Fleet.Run(f.Context(), jobs[0]))
		if jobs[0].Kind == fleet.JobDiscover {
			discoveries++
		}
	}
	return discoveries
}

// minutes runs the schedule as AWS does, and counts the discoveries.
func (f *steppedFleet) minutes(n int) (discoveries int) {
	f.Helper()
	for range n {
		next := f.Clock.Now().Add(time.Minute)
		assert.NoError(f, f.Fleet.Tick(f.Context()))
		discoveries += f.drain()
		f.Clock.Set(next)
	}
	return discoveries
}

// check lets an interval pass, checks "a" as a role that cannot write the config table, and drains the queue.
func (f *steppedFleet) check() (discoveries int) {
	f.Helper()
	f.Clock.Advance(interval)
	writes := f.ConfigTable.Writes()
	assert.NoError(f, f.Fleet.Run(f.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a"}}))
	if f.ConfigTable.Writes() != writes {
		f.Fatal("a check wrote the config table")
	}
	return f.drain()
}

func (f *steppedFleet) discover() *catalog.Catalog {
	f.Helper()
	report, err := f.Fleet.Discover(f.Context(), "a")
	assert.NoError(f, err)
	return report.Catalog
}

func (f *steppedFleet) statuses() []fleet.Status {
	f.Helper()
	statuses, err := f.Fleet.Status(f.Context(), f.live().View)
	assert.NoError(f, err)
	return statuses
}

func (f *steppedFleet) expect(state fleet.State, phase breaker.Phase, served int) fleet.Status {
	f.Helper()
	s := f.statuses()[0]
	if s.State != state || s.Breaker.Phase != phase || s.Tools.Served != served {
		f.Fatalf("the status is %s; want %s, %s and %d served", wire.MustMarshal(s), state, phase, served)
	}
	return s
}

// events returns those of a type, oldest first.
func (f *steppedFleet) events(eventType string) []event.Event {
	f.Helper()
	events, err := f.Fleet.Events.History(f.Context(), event.Filter{Type: eventType, Limit: 1000})
	assert.NoError(f, err)
	slices.Reverse(events)
	return events
}

func (f *steppedFleet) expectStates(want string) {
	f.Helper()
	var states []string
	for _, e := range f.events(event.ServerState) {
		detail, _ := wire.ParseObject(e.Detail)
		states = append(states, detail.Text("to"))
	}
	if got := strings.Join(states, " "); got != want {
		f.Errorf("the states were %q, want %q", got, want)
	}
}

func answerAll(up *upstreamtest.Server, status int) {
	up.Intercept(func(c *upstreamtest.Call) bool { c.Status(status, "no"); return true })
}

func tool(name, more string) string {
	return `{"name":"` + name + `","inputSchema":{"type":"object"}` + more + `}`
}
