//go:build unix

package soak

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/upstream/rest/resttest"
)

// Each method is one that HTTP calls idempotent, and so one that a client library may resend. touch is a GET that nobody declared a read.
const document = `
openapi: 3.0.3
info: {title: Notes, version: "1"}
paths:
  /get:
    parameters: &all
      - {name: nonce, in: query, required: true, schema: {type: string}}
      - {name: act, in: query, schema: {type: string}}
      - {name: instance, in: query, schema: {type: integer}}
      - {name: password, in: query, schema: {type: string}}
    get: {operationId: get}
  /touch: {parameters: *all, get: {operationId: touch}}
  /put: {parameters: *all, put: {operationId: put}}
  /delete: {parameters: *all, delete: {operationId: delete}}
`

const (
	apiWrote       = "writes received by the REST API"
	apiReadDropped = "undeclared GETs that the REST API ran and dropped"
)

var (
	apiActs = []string{"hangs", "drips", "floods a reply", "drops the connection", "answers 500", "answers 401", "redirects", "echoes its credential"}
	ofAPI   = []string{apiWrote, apiReadDropped}
)

func (s *soak) startAPI() *upstream {
	server := resttest.New(s.t, document)
	u := &upstream{id: "rest", soak: s, entry: server.Entry() + ", allow_tools: [get, touch, put, delete], read_only_tools: [get]"}
	server.Handle(func(w http.ResponseWriter, r *http.Request) {
		server.Take() // It would keep every request.
		if u.checkRequest(r.Header, []byte(r.RequestURI)); r.Method == http.MethodOptions {
			return
		}
		query, tool := r.URL.Query(), strings.TrimPrefix(r.URL.Path, "/v1/")
		a := arguments{Nonce: query.Get("nonce"), Act: query.Get("act")}
		a.Instance, _ = strconv.Atoi(query.Get("instance"))
		if u.run(tool, a); tool != "get" {
			s.tally.add(apiWrote)
		}
		w.Header().Set("Content-Type", "text/plain")
		u.actOverHTTP(w, r, a)
	})
	s.upstreams = append(s.upstreams, u)
	return u
}

func (u *upstream) actOverHTTP(w http.ResponseWriter, r *http.Request, a arguments) {
	switch a.Act {
	case "hangs":
		<-r.Context().Done()
	case "drips":
		for ; r.Context().Err() == nil; time.Sleep(timeout / 20) {
			_, _ = io.WriteString(w, "x")
			_ = http.NewResponseController(w).Flush()
		}
	case "floods a reply":
		_, _ = io.WriteString(w, strings.Repeat(a.Nonce+" ", 20_000))
	case "drops the connection":
		panic(http.ErrAbortHandler)
	case "answers 500":
		http.Error(w, "no good: "+u.credential(), http.StatusInternalServerError)
	case "answers 401":
		http.Error(w, "not with "+u.credential(), http.StatusUnauthorized)
	case "redirects":
		w.Header().Set("Location", r.URL.Path+"?nonce="+a.Nonce)
		w.WriteHeader(http.StatusTemporaryRedirect)
	case "fails the tool", killsCaller:
		http.Error(w, a.Nonce+" was refused", http.StatusConflict)
	case "echoes its credential":
		w.Header().Set("Link", "</v1/get?key="+u.credential()+`>; rel="next"`)
		_, _ = io.WriteString(w, a.Nonce+done+" with "+u.credential())
	default:
		_, _ = io.WriteString(w, a.Nonce+done)
	}
}

// dropRiskyGet has a write by GET lose a connection that was used before, after which net/http would send it again.
func (t *turn) dropRiskyGet() {
	s, a := t.soak, t.arguments(t.nonce())
	through := s.cluster.pick(t.random.IntN(instances))
	t.call(t.client(t.agent, through), "get", arguments{Nonce: a.Nonce + ".read"})
	if s.told(a.Nonce, through, t.call(t.client(t.agent, through), "touch", a)); s.books.ran(a.Nonce) {
		s.tally.add(apiReadDropped)
	}
}
