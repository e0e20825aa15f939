// Package slacktest stands in for Slack, as docs.slack.dev describes it: one app's incoming webhook, the channel
// that it posts to, and the signed requests that clicks make. It shares no code with what it tests.
package slacktest

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// What the app was given. Token is the part of the webhook's URL that is a credential.
const (
	SigningSecret = "stand-in-signing-secret"
	Workspace     = "T0ACME"
	Token         = "hookT0KENxyz"
)

// A Server is the stand-in.
type Server struct {
	WebhookURL string

	t   testing.TB
	url string
	now func() time.Time

	mu        sync.Mutex
	channel   []Message
	ephemeral map[string][]string // by user
	posts     int
	clicks    int
	failure   func(http.ResponseWriter)
}

// Start serves until the test ends.
func Start(t testing.TB, now func() time.Time) *Server {
	s := &Server{t: t, now: now, ephemeral: map[string][]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /services/"+Token, s.post)
	mux.HandleFunc("POST /actions/{message}/{user}", s.respond)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url, s.WebhookURL = server.URL, server.URL+"/services/"+Token
	return s
}

// Fail has the webhook refuse posts with a status and a body, and any headers given as pairs. The status 0 mends it.
func (s *Server) Fail(status int, body string, header ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure = nil; status != 0 {
		s.failure = func(w http.ResponseWriter) {
			for pair := range slices.Chunk(header, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
}

func (s *Server) post(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.posts++; s.failure != nil {
		s.failure(w)
	} else if m, ok := s.read(w, r); ok {
		m.index = len(s.channel)
		s.channel = append(s.channel, m)
	}
}

// respond serves a response_url. One for a click replaces the message unless it is told not to.
func (s *Server) respond(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m, ok := s.read(w, r); {
	case !ok:
	case m.replaces:
		m.index, _ = strconv.Atoi(r.PathValue("message"))
		s.channel[m.index] = m
	case m.inChannel:
		m.index = len(s.channel)
		s.channel = append(s.channel, m)
	default:
		s.ephemeral[r.PathValue("user")] = append(s.ephemeral[r.PathValue("user")], m.Shown)
	}
}

func (s *Server) read(w http.ResponseWriter, r *http.Request) (Message, bool) {
	body, _ := io.ReadAll(r.Body)
	m, err := render(body)
	if err != nil {
		s.t.Errorf("Slack would refuse this message: %v\n%s", err, body)
		http.Error(w, "invalid_blocks", http.StatusBadRequest)
	}
	return m, err == nil
}

// Channel returns the messages that everyone sees.
func (s *Server) Channel() []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.channel)
}

// Posts counts the posts to the webhook, taken or not.
func (s *Server) Posts() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.posts
}

// Told returns what a user alone has been shown since it was last asked.
func (s *Server) Told(user string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.ephemeral, user)
	return strings.Join(s.ephemeral[user], "\n")
}

// A Click is a person pressing a button.
type Click struct {
	Message     Message
	Button      Button
	User, Name  string
	Workspace   string // the person's own, if that is not the app's
	ResponseURL string // in place of the stand-in's
}

// A Request is what Slack sends to an app's request URL.
type Request struct {
	Body, Timestamp, Signature string
}

// Request returns the signed request that a click makes.
func (s *Server) Request(c Click) Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clicks++
	type object = map[string]any
	payload, err := json.Marshal(object{
		"type": "block_actions", "api_app_id": "A0GATE", "trigger_id": strconv.Itoa(s.clicks),
		"team":         object{"id": Workspace, "domain": "acme"},
		"user":         object{"id": c.User, "username": c.Name, "name": c.Name, "team_id": cmp.Or(c.Workspace, Workspace)},
		"message":      object{"type": "message", "subtype": "bot_message", "blocks": c.Message.blocks},
		"response_url": cmp.Or(c.ResponseURL, fmt.Sprintf("%s/actions/%d/%s", s.url, c.Message.index, c.User)),
		"actions": []object{{
			"type": "button", "action_id": c.Button.ActionID, "value": c.Button.Value,
			"text": object{"type": "plain_text", "text": c.Button.Label, "emoji": true},
		}},
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return Sign(url.Values{"payload": {string(payload)}}.Encode(), SigningSecret, s.now())
}

// Sign signs a body as Slack does.
func Sign(body, secret string, at time.Time) Request {
	timestamp, mac := strconv.FormatInt(at.Unix(), 10), hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + timestamp + ":" + body))
	return Request{body, timestamp, fmt.Sprintf("v0=%x", mac.Sum(nil))}
}

// Send posts the request, and returns the status of the answer.
func (r Request) Send(t testing.TB, requestURL string) int {
	t.Helper()
	post, err := http.NewRequestWithContext(t.Context(), http.MethodPost, requestURL, strings.NewReader(r.Body))
	if err != nil {
		t.Fatal(err)
	}
	post.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	post.Header.Set("X-Slack-Request-Timestamp", r.Timestamp)
	post.Header.Set("X-Slack-Signature", r.Signature)
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
