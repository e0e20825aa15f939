package upstreamtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// A session has a feed under legacy SSE, and while its standalone stream is open.
type session struct {
	feed chan []byte // nil on it drops the stream
	ctx  context.Context
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	message, err := wire.ParseReply(body)
	c := &Call{server: s, Writer: w, ctx: r.Context(), Request: Request{
		Message: message, HTTPMethod: r.Method, Path: r.URL.RequestURI(), Header: r.Header, Body: body,
		Session: cmp.Or(r.Header.Get(wire.HeaderSession), r.URL.Query().Get("session")),
	}}
	var intercept func(*Call) bool
	var open *session
	s.locked(func() {
		s.requests = append(s.requests, c.Request)
		intercept, open = s.intercept, s.sessions[c.Session]
	})
	switch {
	case intercept != nil && intercept(c):
	case s.Flavour == LegacySSE:
		s.serveLegacy(c, open)
	case s.Flavour == Stateful && r.Method != http.MethodGet && c.Method != "initialize" && c.Session == "":
		c.Status(http.StatusBadRequest, "Mcp-Session-Id is required")
	case s.Flavour == Stateful && c.Session != "" && open == nil:
		c.Status(http.StatusNotFound, "session not found")
	case s.Flavour == Stateful && r.Method == http.MethodDelete:
		s.locked(func() { delete(s.sessions, c.Session) })
	case s.Flavour == Stateful && r.Method == http.MethodGet && open != nil:
		s.serveStandalone(c)
	case r.Method != http.MethodPost:
		c.Status(http.StatusMethodNotAllowed, "only POST is served")
	case err != nil:
		c.Status(http.StatusBadRequest, "the body is not JSON-RPC")
	case s.Flavour == Modern && !mirrored(c.Request):
		c.Status(http.StatusBadRequest, c.encode(wire.Message{Error: wire.HeaderMismatch("a header", "the body")}))
	default:
		s.dispatch(c)
	}
}

// mirrored reports whether a request has the _meta and the headers that 2026-07-28 requires.
func mirrored(r Request) bool {
	const revision = string(wire.Revision20260728)
	meta := r.Params.Object("_meta")
	name, _ := wire.DecodeHeader(r.Header.Get(wire.HeaderName))
	named := r.Method == wire.MethodCallTool || r.Method == wire.MethodGetPrompt || r.Method == wire.MethodReadResource || strings.HasPrefix(r.Method, "tasks/")
	return meta.Text(wire.MetaRevision) == revision && meta.Object(wire.MetaCapabilities) != nil &&
		r.Header.Get(wire.HeaderRevision) == revision && r.Header.Get(wire.HeaderMethod) == r.Method &&
		(!named || name == cmp.Or(r.Params.Text("name"), r.Params.Text("uri"), r.Params.Text("taskId")))
}

func (s *Server) openSession(open *session) string {
	id := rand.Text()
	s.locked(func() { s.sessions[id] = open })
	return id
}

func (s *Server) serveLegacy(c *Call, open *session) {
	switch {
	case c.HTTPMethod == http.MethodGet:
		s.serveFeed(c)
	case c.Session == "":
		c.Status(http.StatusMethodNotAllowed, "open the stream with GET")
	case open == nil:
		c.Status(http.StatusNotFound, "session not found")
	default:
		c.feed, c.ctx = open.feed, open.ctx
		s.dispatch(c)
		c.accept()
	}
}

func (s *Server) serveFeed(c *Call) {
	feed := make(chan []byte)
	id := s.openSession(&session{feed: feed, ctx: c.ctx})
	defer s.locked(func() { delete(s.sessions, id) })
	c.Stream(string(sse.Event{Name: "endpoint", Data: []byte("/messages?session=" + id)}.Append(nil)))
	c.copyFeed(feed)
}

// serveStandalone holds a session's GET stream, of which it has one at a time.
func (s *Server) serveStandalone(c *Call) {
	feed, busy := make(chan []byte), false
	s.locked(func() {
		if held := s.sessions[c.Session]; held != nil && held.feed != nil && held.ctx.Err() == nil {
			busy = true
		} else if held != nil {
			s.sessions[c.Session] = &session{feed: feed, ctx: c.ctx}
		}
	})
	if busy {
		c.Status(http.StatusConflict, "the session has a stream")
		return
	}
	c.Stream("")
	c.copyFeed(feed)
}

func (c *Call) copyFeed(feed chan []byte) {
	for {
		select {
		case text := <-feed:
			if text == nil {
				c.Drop()
			}
			c.Stream(string(text))
		case <-c.ctx.Done():
			return
		}
	}
}

func (s *Server) dispatch(c *Call) {
	var handler func(*Call)
	var waiter chan wire.Message
	s.locked(func() {
		handler, waiter = s.handlers[c.Method], s.waiting[string(c.ID)]
		delete(s.waiting, string(c.ID))
	})
	if s.Flavour == Stateful && c.Method == "initialize" {
		c.Session = s.openSession(new(session))
		c.Writer.Header().Set(wire.HeaderSession, c.Session)
	}
	switch {
	case handler != nil:
		handler(c)
	case c.Method != "" && c.ID != nil:
		c.Default()
	case waiter != nil:
		waiter <- c.Message
		c.accept()
	default:
		c.accept()
	}
}
