package gateway_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// A filterService finds a name, as docs/filters.md says that one may, unless it is told to answer otherwise.
type filterService struct {
	mu     sync.Mutex
	bodies []string
	answer http.HandlerFunc
}

func (s *filterService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	mac := hmac.New(sha256.New, []byte("signing-key"))
	fmt.Fprintf(mac, "%s.%s", r.Header.Get("Mcpgate-Timestamp"), body)
	s.mu.Lock()
	s.bodies = append(s.bodies, fmt.Sprint(r.Header, string(body)))
	answer := s.answer
	s.mu.Unlock()
	var request struct {
		Texts []string `json:"texts"`
	}
	switch {
	case r.Header.Get("Mcpgate-Signature") != fmt.Sprintf("v1=%x", mac.Sum(nil)) || wire.Unmarshal(body, &request) != nil:
		w.WriteHeader(http.StatusUnauthorized)
	case answer != nil:
		answer(w, r)
	default:
		var findings []string
		for i, text := range request.Texts {
			if strings.Contains(text, "zora é") {
				findings = append(findings, fmt.Sprintf(`{"text":%d,"value":"zora é","kind":"name"}`, i))
			}
		}
		fmt.Fprintf(w, `{"findings":[%s]}`, strings.Join(findings, ","))
	}
}

// set changes the answer, and returns the requests so far.
func (s *filterService) set(answer http.HandlerFunc) (bodies []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bodies, s.bodies, s.answer = s.bodies, nil, answer
	return bodies
}

func replying(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func hanging(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func withService(t *testing.T, server, timeout string) (*filterGate, *filterService) {
	service := new(filterService)
	listening := httptest.NewServer(service)
	t.Cleanup(listening.Close)
	return filtering(t, gatetest.Setup{
		Server: server + "\nheaders: {X-Key: '${KEY}'}",
		Rest: fmt.Sprintf("filters: [{id: dlp, url: %s, secret: '${FILTER_KEY}', network: private, timeout: %s}]", listening.URL, timeout) +
			"\nrules: [{id: no, cedar: 'forbid (principal, action, resource) when { context.arguments has forbidden };'}]" + `
workflows: [{id: flow, tenants: [acme], input_schema: {type: object, properties: {who: {type: string}}}, steps: [{id: a, tool: notes__put, arguments: {x: "{{input.who}}"}}]}]`,
	}), service
}

func TestAServiceNamesWhatIsRedacted(t *testing.T) {
	t.Parallel()
	g, service := withService(t, "filters: [dlp, card]\nargument_filters: [dlp]", "5s")
	g.server.Handle(call, func(c *upstreamtest.Call) {
		c.Reply(`{"content":[{"type":"text","text":"\/ zora \u00e9, zora é, ` + card + `, secret-of-notes"}],"structuredContent":` + string(c.Arguments()) + `}`)
	})
	reply, record := g.call("put", `{"who":"zora é"}`)
	assert.Contains(t, reply.Want(t, "ok").Body, `"\/ [REDACTED], [REDACTED], [REDACTED], [REDACTED]"}],"structuredContent":{"who":"[REDACTED]"}`)
	assert.Equal(t, record.Findings(), "arguments:dlp:name:1 result:card:card:1 result:dlp:name:2")
	asked := service.set(nil)
	assert.Contains(t, asked[0], `{"filter":"dlp","in":"arguments","call":"`+record.Call+`","tenant":"acme","agent":"bot","server":"notes","tool":"notes__put","texts":["who","zora é"]}`)
	assert.NotContains(t, asked[1], "secret-of-notes", "4242")

	g.client.Call("notes__put", `{"forbidden":true}`).Want(t, "policy_denied")
	assert.Equal(t, len(service.set(replying(`{"findings":[],"block":true}`))), 0)
	assert.Contains(t, g.client.Call("notes__put", `{"who":"zora"}`).Want(t, "policy_denied").Text(), "The filter dlp blocks")
	_, record = g.call("put", "")
	assert.Equal(t, record.Outcome+" "+record.Rule, "filtered filter:dlp")
	assert.Equal(t, record.Class(), audit.Refused)
	assert.NotContains(t, g.Logs(), "a filter failed")
	service.set(replying(`{"findings":[{"text":0,"value":"zora","kind":"zora"}]}`))
	_, record = g.call("put", "")
	assert.Equal(t, record.Findings(), "result:card:card:1 result:dlp:other:2")
	g.wantNoTrace()
}

func TestAServiceThatFailsLetsNothingThrough(t *testing.T) {
	t.Parallel()
	for cause, answer := range map[string]http.HandlerFunc{
		"status 500":        func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "zora", http.StatusInternalServerError) },
		"deadline exceeded": hanging,
		"is not JSON":       replying(`{"texts":["zora"]}`),
		"names no text":     replying(`{"findings":[{"text":0,"value":"quux"}]}`),
		"finding 0":         replying(`{"findings":[{"text":7,"value":"zora"}]}`),
		"status 307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/other", http.StatusTemporaryRedirect)
		},
		"has a member": replying(`{"findings":[],"zora":true}`),
		"is over":      replying(`{"findings":[]}` + strings.Repeat(" ", 1<<20)),
	} {
		timeout := "30s"
		if cause == "deadline exceeded" {
			timeout = "200ms"
		}
		g, service := withService(t, "breaker: {threshold: 1}\nfilters: [dlp]\ntools: {get: {argument_filters: [dlp]}}", timeout)
		g.client = g.client.With("Mcpgate-Run", "r")
		g.server.Handle(call, func(c *upstreamtest.Call) {
			for range 3 {
				c.Notify("notifications/message", `{"level":"error","data":"zora"}`)
			}
			c.Text("zora")
		})
		service.set(answer)
		reply, record := g.call("put", "")
		assert.Contains(t, reply.Want(t, "filtered").Text(), "The filter dlp could not check", "The call ran")
		assert.Contains(t, record.Error, cause)
		assert.Equal(t, record.Rule, "filter_failed:dlp")
		assert.Equal(t, record.Class(), audit.Faulted)
		assert.Contains(t, g.Logs(), "a filter failed", cause)
		assert.Contains(t, assert.OK(g.Fleet.OwnFaults(t.Context()))(t)[0].Message, "the filter dlp", cause)
		if asked := len(service.set(answer)); asked > 2 {
			t.Errorf("%s: asked %d times, and not just about the first notification and the result", cause, asked)
		}

		g.server.Reset()
		unsent, record := g.call("get", `{"a":"zora"}`)
		assert.Contains(t, unsent.Want(t, "server_unavailable").Text(), "Nothing was sent")
		assert.Equal(t, record.Class(), audit.Faulted)
		gatetest.WantCalls(t, g.server, 0)
		g.wantNoTrace(reply.Body)
		g.client.Call("notes__put", "").Want(t, "filtered") // It meets no open breaker, and no fence.
	}
}

func TestAWorkflowsRecordHoldsNothingThatAStepsServiceWouldFind(t *testing.T) {
	t.Parallel()
	g, service := withService(t, "argument_filters: [dlp]", "5s")
	g.answers("done")
	for outcome, answer := range map[string]http.HandlerFunc{"ok": nil, "policy_denied": replying(`{"findings":[],"block":true}`), "server_unavailable": replying("")} {
		service.set(answer)
		g.client.Call("mcpgate__flow", `{"who":"zora é `+outcome+`"}`).Want(t, outcome)
	}
	g.Settle()
	for _, item := range g.stored { // Intents are among them. An execution is encrypted.
		assert.NotContains(t, string(item.Value), "zora")
	}
}

func TestAServiceLeavesTimeToRecord(t *testing.T) {
	t.Parallel()
	g, service := withService(t, "filters: [dlp]", "30s")
	service.set(hanging)
	g.answers("zora")
	late := make(chan error, 1)
	g.client.Base = g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), app.Reserve+3*time.Second)
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
		late <- ctx.Err()
	})
	_, record := g.call("put", "")
	assert.Equal(t, record.Outcome, "filtered")
	assert.NoError(t, <-late)
}
