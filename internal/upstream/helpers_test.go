package upstream_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

const callTool = wire.MethodCallTool

// A rig is one gateway instance's client, aimed at one upstream.
type rig struct {
	t      testing.TB
	client *upstream.Client
	target upstream.Target
	clock  *storetest.Clock
	state  *storetest.Watched
}

// undetected returns a rig for the server at url.
func undetected(t testing.TB, url string) *rig {
	clock := storetest.NewClock()
	r := &rig{t: t, clock: clock, state: storetest.Watch(storetest.SQLite(t, clock.Now).State)}
	r.target = upstream.Target{Caller: "acme/ci", Server: &config.Server{
		ID: "notes", URL: url, Network: config.NetworkPrivate, Timeout: config.Duration(20 * time.Second),
	}}
	return r.instance()
}

// instance returns the rig of another instance, which shares only the store.
func (r *rig) instance() *rig {
	other := *r
	other.client = &upstream.Client{Guard: new(egress.Guard), State: r.state, Now: r.clock.Now, Version: "1.2.3"}
	r.t.Cleanup(other.client.Guard.Client(true).CloseIdleConnections)
	return &other
}

// as returns the same instance's rig for another caller.
func (r *rig) as(caller string) *rig {
	other := *r
	other.target.Caller = caller
	return &other
}

func (r *rig) detect() (err error) {
	r.target.Protocol, err = r.client.Detect(r.t.Context(), r.target.Server, r.target.Credential)
	return err
}

func (r *rig) mustDetect() *rig {
	r.t.Helper()
	assert.NoError(r.t, r.detect())
	return r
}

// connect returns a rig that has detected s, which has forgotten that.
func connect(t testing.TB, s *upstreamtest.Server) *rig {
	t.Helper()
	r := undetected(t, s.URL).mustDetect()
	s.Reset()
	return r
}

func start(t testing.TB, flavour upstreamtest.Flavour) (*upstreamtest.Server, *rig) {
	t.Helper()
	s := upstreamtest.New(t, flavour)
	return s, connect(t, s)
}

func toolCall(name, arguments string) *upstream.Request {
	params := wire.Object{}.With("name", wire.Quote(name)).With("arguments", jsontext.Value(arguments))
	return &upstream.Request{Method: callTool, Name: name, Params: params, Write: true}
}

func echo() *upstream.Request { return toolCall("echo", `{"n":1}`) }

func (r *rig) send(request *upstream.Request) (*upstream.Reply, error) {
	return r.client.Send(r.t.Context(), r.target, request)
}

func (r *rig) reply(request *upstream.Request) *upstream.Reply {
	r.t.Helper()
	reply, err := r.send(request)
	assert.NoError(r.t, err)
	return reply
}

// text returns the first text of the result of a call.
func (r *rig) text(request *upstream.Request) string {
	r.t.Helper()
	reply := r.reply(request)
	defer reply.Release()
	return textOf(r.t, reply)
}

func textOf(t testing.TB, reply *upstream.Reply) string {
	t.Helper()
	content, err := wire.ParseArray(reply.Result.Get("content"))
	if err != nil || len(content) == 0 {
		t.Fatalf("no content in result %s, error %v", reply.Result.JSON(), reply.Error)
	}
	first, _ := wire.ParseObject(content[0])
	return first.Text("text")
}

func (r *rig) tools(limit int) ([]jsontext.Value, error) {
	return r.client.List(r.t.Context(), r.target, wire.MethodListTools, "tools", limit)
}

// fails makes a call that must fail in the given way.
func (r *rig) fails(kind upstream.Kind, sent bool) *upstream.Failure {
	r.t.Helper()
	_, err := r.send(echo())
	return wantFailure(r.t, err, kind, sent)
}

func wantFailure(t testing.TB, err error, kind upstream.Kind, sent bool) *upstream.Failure {
	t.Helper()
	var failure *upstream.Failure
	if !errors.As(err, &failure) {
		t.Fatalf("got error %v, want a failure of kind %s", err, kind)
	}
	if failure.Kind != kind || failure.Sent != sent {
		t.Fatalf("got %s with Sent %t (%v), want %s with Sent %t", failure.Kind, failure.Sent, failure, kind, sent)
	}
	return failure
}

// transcript names each request that s has received by its JSON-RPC method, or else its HTTP method.
func transcript(s *upstreamtest.Server) string {
	var names []string
	for _, r := range s.Requests() {
		if r.Method == "" {
			r.Method = r.HTTPMethod
		}
		names = append(names, r.Method)
	}
	return strings.Join(names, " ")
}

// A deadline passes when the test says so, however slow the machine is.
type deadline struct {
	context.Context
	passed chan struct{}
}

func newDeadline() *deadline { return &deadline{context.Background(), make(chan struct{})} }

func (d *deadline) pass()                       { close(d.passed) }
func (d *deadline) Deadline() (time.Time, bool) { return time.Now().Add(time.Hour), true }
func (d *deadline) Done() <-chan struct{}       { return d.passed }

func (d *deadline) Err() error {
	select {
	case <-d.passed:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

// A token is "Bearer old" until it has been renewed, and "Bearer new" after.
type token struct {
	renewable bool
	signErr   error
	renewErr  error
	renewals  atomic.Int32
}

func (c *token) Sign(r *http.Request, _ []byte) error {
	r.Header.Set("X-Signed-Path", r.URL.Path)
	r.Header.Set("Authorization", "Bearer old")
	if c.renewable && c.renewals.Load() > 0 {
		r.Header.Set("Authorization", "Bearer new")
	}
	return c.signErr
}

func (c *token) Renew(context.Context, int, http.Header) (bool, error) {
	c.renewals.Add(1)
	return c.renewable, c.renewErr
}
