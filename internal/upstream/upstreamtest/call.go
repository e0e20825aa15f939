package upstreamtest

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// A Call is a request being answered. A reply goes as JSON, unless a stream has been started or the server is legacy SSE.
type Call struct {
	Request
	// Writer is the HTTP response, for what the methods do not cover.
	Writer http.ResponseWriter

	server  *Server
	ctx     context.Context
	feed    chan []byte // the session's stream, under legacy SSE
	started bool        // the HTTP status has been written
}

// Context ends when the client leaves or the server closes.
func (c *Call) Context() context.Context { return c.ctx }

// Tool returns the name in the params.
func (c *Call) Tool() string { return c.Params.Text("name") }

// Arguments returns the arguments in the params, or nil.
func (c *Call) Arguments() jsontext.Value { return c.Params.Get("arguments") }

// Reply answers with a result, given as a JSON object.
func (c *Call) Reply(result string) {
	object := mustObject(result)
	if c.server.Flavour == Modern && object.Get("resultType") == nil {
		object = object.With("resultType", wire.Quote("complete"))
	}
	c.Send(c.encode(wire.Message{Result: object}))
}

// Text answers with a tool result that holds one text.
func (c *Call) Text(text string) {
	c.Reply(`{"content":[{"type":"text","text":` + string(wire.Quote(text)) + `}]}`)
}

// Fail answers with a JSON-RPC error.
func (c *Call) Fail(code int64, message string) {
	body := c.encode(wire.Message{Error: &wire.Error{Code: code, Message: message}})
	if c.server.Flavour == Modern && code == wire.CodeMethodNotFound && !c.started {
		c.Status(http.StatusNotFound, body)
		return
	}
	c.Send(body)
}

func (c *Call) encode(response wire.Message) string {
	response.ID = c.ID
	return string(response.Append(nil))
}

// Send answers with exactly this text in place of a JSON-RPC message.
func (c *Call) Send(text string) {
	if c.started || c.feed != nil {
		c.Event(text)
		return
	}
	c.Status(http.StatusOK, text)
}

// Status answers with an HTTP status and a body.
func (c *Call) Status(status int, body string) {
	if strings.HasPrefix(body, "{") {
		c.Writer.Header().Set("Content-Type", "application/json")
	}
	c.started = true
	c.Writer.WriteHeader(status)
	_, _ = io.WriteString(c.Writer, body)
}

// Stream writes raw text to the event stream, starting it if need be, and flushes.
func (c *Call) Stream(text string) {
	if c.feed != nil {
		c.toFeed(append([]byte{}, text...))
		return
	}
	c.started = true
	c.Writer.Header().Set("Content-Type", sse.ContentType)
	_, _ = io.WriteString(c.Writer, text)
	_ = http.NewResponseController(c.Writer).Flush()
}

func (c *Call) toFeed(text []byte) {
	c.accept()
	select {
	case c.feed <- text:
	case <-c.ctx.Done():
	}
}

// accept completes the HTTP response with a 202, unless it has a status.
func (c *Call) accept() {
	if !c.started {
		if c.feed != nil { // The handler goes on, and would hold up the connection's next request.
			c.Writer.Header().Set("Connection", "close")
		}
		c.Writer.Header().Set("Content-Length", "0")
		c.Status(http.StatusAccepted, "")
		_ = http.NewResponseController(c.Writer).Flush()
	}
}

// Event streams one event with this data.
func (c *Call) Event(data string) {
	c.Stream(string(sse.Event{Name: "message", Data: []byte(data)}.Append(nil)))
}

// Notify streams a notification, with params given as a JSON object.
func (c *Call) Notify(method, params string) {
	m := wire.Message{Method: method, Params: mustObject(params)}
	c.Event(string(m.Append(nil)))
}

// Progress streams a notification of progress with the request's token, and these further members.
func (c *Call) Progress(members string) {
	if token := c.Params.Object("_meta").Get("progressToken"); token != nil {
		c.Notify("notifications/progress", `{"progressToken":`+string(token)+`,`+members+`}`)
	}
}

// Ask streams a request to the client, and returns its response, or the zero Message if the client leaves.
func (c *Call) Ask(method, params string) wire.Message { return c.ask(method, params, c.Event) }

// AskStandalone is Ask on the session's GET stream. As on real servers, the request is lost if none is open.
func (c *Call) AskStandalone(method, params string) wire.Message {
	return c.ask(method, params, func(data string) {
		var open *session
		if c.server.locked(func() { open = c.server.sessions[c.Session] }); open == nil || open.feed == nil {
			return
		}
		select {
		case open.feed <- sse.Event{Name: "message", Data: []byte(data)}.Append(nil):
		case <-open.ctx.Done():
		}
	})
}

func (c *Call) ask(method, params string, send func(data string)) wire.Message {
	m := wire.Message{ID: wire.Quote(rand.Text()), Method: method, Params: mustObject(params)}
	answer := make(chan wire.Message, 1)
	c.server.locked(func() { c.server.waiting[string(m.ID)] = answer })
	defer c.server.locked(func() { delete(c.server.waiting, string(m.ID)) })
	send(string(m.Append(nil)))
	select {
	case response := <-answer:
		return response
	case <-c.ctx.Done():
		return wire.Message{}
	}
}

// Hang waits until the client leaves or the server closes.
func (c *Call) Hang() {
	if c.feed != nil {
		c.accept()
	}
	<-c.ctx.Done()
}

// Drop breaks the connection that the reply would come on. It does not return.
func (c *Call) Drop() {
	if c.feed != nil {
		c.toFeed(nil)
	}
	panic(http.ErrAbortHandler)
}

func mustObject(json string) wire.Object {
	object, err := wire.ParseObject([]byte(json))
	if err != nil {
		panic("upstreamtest: the script's JSON is not an object: " + err.Error())
	}
	return object
}
