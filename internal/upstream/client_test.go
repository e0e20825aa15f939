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
	"mcpgate/internal/secret"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/upstreamtest"
)

const callTool = wire.MethodCallTool

// A targetClient is one gateway instance's client, aimed at one upstream.
type targetClient struct {
	*storetest.Base
	client *upstream.Client
	target upstream.Target
}

// undetected returns a client for the server at url.
func undetected(t testing.TB, url string) *targetClient {
	cl := &targetClient{Base: storetest.New(t)}
	cl.target = upstream.Target{Caller: "acme/ci", Server: &config.Server{
		ID: "notes", URL: url, Network: config.NetworkPrivate, Timeout: config.Duration(20 * time.Second),
	}}
	return cl.instance()
}

// instance returns the client of another instance, which shares only the store.
func (cl *targetClient) instance() *targetClient {
	other := *cl
	other.client = &upstream.Client{Guard: new(egress.Guard), State: cl.StateTable, Now: cl.Clock.Now, Version: "1.2.3",
		Box: secret.NewBox(func(context.Context) ([]byte, error) { return []byte("a key of sixteen bytes"), nil })}
	cl.Cleanup(other.client.Guard.Client(true).CloseIdleConnections)
	return &other
}

// as returns the same instance's client for another caller.
func (cl *targetClient) as(caller string) *targetClient {
	other := *cl
	other.target.Caller = caller
	return &other
}

func (cl *targetClient) detect() (err error) {
	cl.target.Protocol, err = cl.client.Detect(cl.Context(), cl.target.Server, cl.target.Credential)
	return err
}

func (cl *targetClient) mustDetect() *targetClient {
	cl.Helper()
	assert.NoError(cl, cl.detect())
	return cl
}

// connect returns a client that has detected s, which has forgotten that.
func connect(t testing.TB, s *upstreamtest.Server) *targetClient {
	t.Helper()
	cl := undetected(t, s.URL).mustDetect()
	s.Reset()
	return cl
}

func start(t testing.TB, flavour upstreamtest.Flavour) (*upstreamtest.Server, *targetClient) {
	t.Helper()
	s := upstreamtest.New(t, flavour)
	return s, connect(t, s)
}

func toolCall(name, arguments string) *upstream.Request {
	params := wire.Object{}.With("name", wire.Quote(name)).With("arguments", jsontext.Value(arguments))
	return &upstream.Request{Method: callTool, Name: name, Params: params, Write: true}
}

func echo() *upstream.Request { return toolCall("echo", `{"n":1}`) }

func (cl *targetClient) send(request *upstream.Request) (*upstream.Reply, error) {
	return cl.client.Send(cl.Context(), cl.target, request)
}

func (cl *targetClient) reply(request *upstream.Request) *upstream.Reply {
	cl.Helper()
	reply, err := cl.send(request)
	assert.NoError(cl, err)
	return reply
}

// text returns the first text of the result of a call.
func (cl *targetClient) text(request *upstream.Request) string {
	cl.Helper()
	reply := cl.reply(request)
	defer reply.Release()
	return textOf(cl, reply)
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

func (cl *targetClient) tools(limit int) ([]jsontext.Value, error) {
	return cl.client.List(cl.Context(), cl.target, wire.MethodListTools, "tools", limit)
}

// fails makes a call that must fail in the given way.
func (cl *targetClient) fails(kind upstream.Kind, sent bool) *upstream.Failure {
	cl.Helper()
	_, err := cl.send(echo())
	return wantFailure(cl, err, kind, sent)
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
