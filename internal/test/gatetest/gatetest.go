// Package gatetest builds the real gateway for tests: real HTTP on loopback, a
// real store, and a clock that moves only when told to.
package gatetest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/local"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
)

// AdminToken opens the admin API of every Gate.
const AdminToken = "test-admin-token-0123456789abcdef"

// A Gate is one running instance.
type Gate struct {
	*local.Parts
	*deployment
	// URL is the base of both the MCP endpoints and the admin API.
	URL string

	handler http.Handler
	serving sync.RWMutex // read-locked by each request in progress
}

// A deployment is what the instances of one gateway share.
type deployment struct {
	*storetest.Base
	// Env is what ${VAR} resolves to. Fill it before Apply.
	Env map[string]string

	mu        sync.Mutex
	instances []*Gate
	jobs      []fleet.Job
	logs      bytes.Buffer
}

// An Option changes an instance's platform before it is built.
type Option func(*app.Platform)

// Buffered stands the instance behind a front door that does not stream.
func Buffered(p *app.Platform) { p.Door.Streams = false }

// New starts a gateway on SQLite.
func New(t testing.TB, options ...Option) *Gate { return start(storetest.New(t), options...) }

// Each runs a subtest against a gateway on each store.
func Each(t *testing.T, test func(t *testing.T, g *Gate)) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) { test(t, start(base)) })
}

// On starts a gateway on the given tables.
func On(t testing.TB, tables store.Tables, clock *storetest.Clock, options ...Option) *Gate {
	return start(storetest.On(t, tables, clock), options...)
}

func start(base *storetest.Base, options ...Option) *Gate {
	d := &deployment{Base: base, Env: map[string]string{}}
	return d.Instance(options...)
}

// Instance starts one more instance, which shares nothing with the others but the store.
func (d *deployment) Instance(options ...Option) *Gate {
	server := httptest.NewUnstartedServer(nil)
	g := &Gate{deployment: d, URL: "http://" + server.Listener.Addr().String()}
	logger := slog.New(redact.Handler(slog.NewJSONHandler(d, nil)))
	base := func(context.Context) (string, error) { return g.URL, nil }
	key := func(text string) func(context.Context) ([]byte, error) {
		return func(context.Context) ([]byte, error) { return []byte(text), nil }
	}
	platform := app.Platform{
		Tables:        d.Tables(),
		Guard:         &egress.Guard{},
		Secrets:       &secret.Resolver{Getenv: d.getenv, Now: d.Clock.Now},
		EncryptionKey: key("test-encryption-key-0123456789ab"),
		SealKey:       key("test-seal-key-0123456789abcdefgh"),
		AuthKey:       key("test-auth-key-0123456789abcdefgh"),
		AdminToken:    func(context.Context) (string, error) { return AdminToken, nil },
		Publish:       event.Log(logger),
		Enqueue:       d.enqueue,
		Addresses:     config.Addresses{Gateway: base, Admin: base},
		Door:          app.Door{Streams: true},
		Logger:        logger, Now: d.Clock.Now,
	}
	for _, option := range options {
		option(&platform)
	}
	g.Parts = local.NewParts(platform)

	handler := g.Handler()
	g.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.serving.RLock()
		defer g.serving.RUnlock()
		handler.ServeHTTP(w, r)
	})
	server.Config.Handler = g.handler
	server.Start()
	d.Cleanup(server.Close)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.instances = append(d.instances, g)
	return g
}

// API returns a client of the instance's admin API.
func (g *Gate) API(token string) *api.Client { return &api.Client{URL: g.URL, Token: token} }

// Behind returns the URL of a front door that passes requests on to the instance as it sees fit.
func (g *Gate) Behind(door func(next http.Handler, w http.ResponseWriter, r *http.Request)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { door(g.handler, w, r) }))
	g.Cleanup(server.Close)
	return server.URL
}

// Instances returns n instances in all, starting those that are missing.
func (d *deployment) Instances(n int) []*Gate {
	for len(d.all()) < n {
		d.Instance()
	}
	return d.all()[:n]
}

func (d *deployment) all() []*Gate {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.instances)
}

// Settle waits for the requests in progress to end. A read's record is stored just after its reply is sent.
func (d *deployment) Settle() {
	for _, g := range d.all() {
		func() {
			g.serving.Lock()
			defer g.serving.Unlock()
		}()
	}
}

// Pause lets time pass between requests. What one has left running would otherwise refresh a cache at the later time.
func (d *deployment) Pause(length time.Duration) {
	d.Settle()
	d.Clock.Advance(length)
}

// ResetCounts zeroes the tables' counts of operations.
func (d *deployment) ResetCounts() {
	d.Settle()
	for _, table := range d.watched() {
		table.Reset()
	}
}

// Counts returns the reads and writes of all three tables since ResetCounts.
func (d *deployment) Counts() (reads, writes int) {
	d.Settle()
	for _, table := range d.watched() {
		reads, writes = reads+table.Reads(), writes+table.Writes()
	}
	return reads, writes
}

// FailStore makes all three tables fail as fault says. Nil mends them.
func (d *deployment) FailStore(fault storetest.Fault) {
	d.Settle()
	for _, table := range d.watched() {
		table.Fail(fault)
	}
}

func (d *deployment) watched() []*storetest.Watched {
	return []*storetest.Watched{d.ConfigTable, d.StateTable, d.AuditTable}
}

func (d *deployment) getenv(name string) (string, bool) {
	value, ok := d.Env[name]
	return value, ok
}

func (d *deployment) enqueue(_ context.Context, jobs ...fleet.Job) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.jobs = append(d.jobs, jobs...)
	return nil
}

// TakeJobs empties the queue, and returns what was in it.
func (d *deployment) TakeJobs() (jobs []fleet.Job) {
	d.mu.Lock()
	defer d.mu.Unlock()
	jobs, d.jobs = d.jobs, nil
	return jobs
}

// RunJobs runs the queued jobs, and those that they queue, whether or not they are due. It returns how many ran.
func (g *Gate) RunJobs() (ran int) {
	g.Helper()
	g.Settle()
	for jobs := g.TakeJobs(); len(jobs) > 0; jobs = g.TakeJobs() {
		for _, job := range jobs {
			ran++
			if err := g.Fleet.Run(g.Context(), job); err != nil && !errors.Is(err, context.Canceled) {
				g.Fatalf("job %+v: %v", job, err)
			}
		}
	}
	return ran
}

func (d *deployment) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs.Write(line)
}

// Logs returns all that the instances have logged.
func (d *deployment) Logs() string {
	d.Settle()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs.String()
}
