package gatetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// A Client sends raw JSON, so that a test decides every byte. Its methods that return a Client return a changed copy.
type Client struct {
	Base, Path, Key string
	Revision        wire.Revision
	Capabilities    string // declared under 2026-07-28
	Header          http.Header
	Context         context.Context

	asked func(question wire.Message)
	t     testing.TB
}

// Client returns a 2025-11-25 client of /mcp with a new key of the agent's.
func (g *Gate) Client(agent string) Client {
	g.Helper()
	_, key := g.NewKey(agent)
	return NewClient(g.TB, g.URL, key)
}

// NewClient returns a 2025-11-25 client of any gateway's /mcp.
func NewClient(t testing.TB, base, key string) Client {
	return Client{Base: base, Path: "/mcp", Key: key, Revision: wire.Revision20251125, Context: t.Context(), t: t}
}

// On sends to another instance.
func (c Client) On(g *Gate) Client { c.Base = g.URL; return c }

// At sends to another endpoint.
func (c Client) At(path string) Client { c.Path = path; return c }

// Modern speaks 2026-07-28, with the given capabilities.
func (c Client) Modern(capabilities string) Client {
	c.Revision, c.Capabilities = wire.Revision20260728, capabilities
	return c
}

// Initialized makes the handshake with the given capabilities, and sends the session id that it got from then on.
func (c Client) Initialized(capabilities string) Client {
	c.t.Helper()
	reply := c.Send("initialize", fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s}`, c.Revision, cmp.Or(capabilities, "{}"))).Want(c.t, "ok")
	return c.With(wire.HeaderSession, reply.Header.Get(wire.HeaderSession))
}

// OnQuestion has each request that the gateway streams given to asked, as it arrives.
func (c Client) OnQuestion(asked func(question wire.Message)) Client { c.asked = asked; return c }

// Answering answers each question with the same result.
func (c Client) Answering(result string) Client {
	return c.OnQuestion(func(question wire.Message) { c.Respond(question, result).WantStatus(c.t, http.StatusAccepted) })
}

// Respond sends the result of a question.
func (c Client) Respond(question wire.Message, result string) Reply {
	return c.Do(http.MethodPost, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, question.ID, result))
}

// With sets a header, overriding the client's own. An empty value leaves the header out.
func (c Client) With(name, value string) Client {
	if c.Header = c.Header.Clone(); c.Header == nil {
		c.Header = http.Header{}
	}
	c.Header.Set(name, value)
	return c
}

// A Reply is an HTTP response, and the JSON-RPC messages in it.
type Reply struct {
	wire.Message                 // the response, if there is one
	Notifications []wire.Message // and questions
	Status        int
	Header        http.Header
	Body          string
	Failure       error // why there was no HTTP response
}

// Call calls a tool.
func (c Client) Call(tool, arguments string) Reply {
	return c.Send(wire.MethodCallTool, fmt.Sprintf(`{"name":%s,"arguments":%s}`, wire.Quote(tool), cmp.Or(arguments, "{}")))
}

// Send sends a request with id 1, adding what the client's revision requires.
func (c Client) Send(method, params string) Reply {
	message := wire.Message{ID: jsontext.Value("1"), Method: method}
	var err error
	if message.Params, err = wire.ParseObject([]byte(cmp.Or(params, "{}"))); err != nil {
		c.t.Errorf("params %s: %v", params, err)
	}
	if c.Revision.Modern() {
		meta := message.Params.Object("_meta").
			With(wire.MetaRevision, wire.Quote(string(c.Revision))).
			With(wire.MetaCapabilities, jsontext.Value(cmp.Or(c.Capabilities, "{}")))
		message.Params = message.Params.With("_meta", meta.JSON())
		for name, value := range map[string]string{
			wire.HeaderMethod: method,
			wire.HeaderName:   wire.EncodeHeader(cmp.Or(message.Params.Text("name"), message.Params.Text("uri"), message.Params.Text("taskId"))),
		} {
			if c.Header[name] == nil {
				c = c.With(name, value)
			}
		}
	}
	return c.Do(http.MethodPost, string(message.Append(nil)))
}

// Do sends body exactly as it is.
func (c Client) Do(method, body string) Reply {
	request, err := http.NewRequestWithContext(c.Context, method, c.Base+c.Path, strings.NewReader(body))
	if err != nil {
		return Reply{Failure: err}
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + c.Key}, "Content-Type": {"application/json"},
		"Accept": {"application/json, text/event-stream"}, wire.HeaderRevision: {string(c.Revision)},
	}
	for name, values := range c.Header {
		if request.Header[name] = values; values[0] == "" {
			delete(request.Header, name)
		}
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Reply{Failure: err}
	}
	defer response.Body.Close()
	var text strings.Builder
	reply := Reply{Status: response.StatusCode, Header: response.Header}
	if response.Header.Get("Content-Type") == sse.ContentType {
		reply.readStream(io.TeeReader(response.Body, &text), c.asked)
	} else {
		_, reply.Failure = io.Copy(&text, response.Body)
		reply.Message, _ = wire.ParseReply([]byte(text.String()))
	}
	reply.Body = text.String()
	return reply
}

var transport = &http.Transport{MaxIdleConnsPerHost: 64}

// CloseIdleConnections closes those that Clients keep for their next requests.
func CloseIdleConnections() { transport.CloseIdleConnections() }

func (r *Reply) readStream(stream io.Reader, asked func(wire.Message)) {
	for events := sse.NewReader(stream, nil, math.MaxInt32); ; {
		next, err := events.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				r.Failure = err
			}
			return
		}
		if message, _ := wire.ParseReply([]byte(string(next.Data))); message.Method != "" {
			if r.Notifications = append(r.Notifications, message); message.ID != nil && asked != nil {
				asked(message)
			}
		} else {
			r.Message = message
		}
	}
}

// Names returns one field of each entry that a list method gives, over all its pages.
func (c Client) Names(method, list, field string) []string {
	c.t.Helper()
	names := []string{}
	for params := ""; ; {
		reply := c.Send(method, params)
		entries, err := wire.ParseArray(reply.Result.Get(list))
		if err != nil {
			c.t.Fatalf("%s: %d %s %v", method, reply.Status, reply.Body, reply.Failure)
		}
		for _, entry := range entries {
			object, _ := wire.ParseObject(entry)
			names = append(names, object.Text(field))
		}
		if reply.Result.Get("nextCursor") == nil {
			return names
		}
		params = fmt.Sprintf(`{"cursor":%s}`, reply.Result.Get("nextCursor"))
	}
}

// Tools returns the names in tools/list.
func (c Client) Tools() []string {
	c.t.Helper()
	return c.Names(wire.MethodListTools, "tools", "name")
}

// Text returns the text of a tool's result.
func (r Reply) Text() string { return content.ResultText(r.Result) }

// Refusal returns _meta["mcpgate/error"], or the same from a JSON-RPC error's data.
func (r Reply) Refusal() wire.Object {
	holder := r.Result.Object("_meta")
	if r.Error != nil {
		holder, _ = wire.ParseObject(r.Error.Data)
	}
	return holder.Object("mcpgate/error")
}

// Outcome says in a word how a request ended: ok, tool_error, input_required, a
// refusal's code, a JSON-RPC error's code, or the HTTP status.
func (r Reply) Outcome() string {
	switch {
	case r.Failure != nil:
		return r.Failure.Error()
	case r.Result.Text("resultType") == "input_required":
		return "input_required"
	case r.Refusal() != nil:
		return r.Refusal().Text("code")
	case r.Error != nil:
		return fmt.Sprint(r.Error.Code)
	case r.Result.True("isError"):
		return "tool_error"
	case r.Result != nil:
		return "ok"
	}
	return fmt.Sprint("HTTP ", r.Status)
}

// Want fails the test unless the request had that Outcome.
func (r Reply) Want(t testing.TB, outcome string) Reply {
	t.Helper()
	if got := r.Outcome(); got != outcome {
		t.Fatalf("got %s, want %s: HTTP %d %.2000s", got, outcome, r.Status, r.Body)
	}
	return r
}
