package approval

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/test/assert"
)

func TestWebhookIsSignedAndKeepsOutsideTextInert(t *testing.T) {
	bodies := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		fmt.Fprintf(mac, "1700000000.%s", body)
		if r.Header.Get(egress.HeaderTimestamp) != "1700000000" || r.Header.Get(egress.HeaderSignature) != fmt.Sprintf("v1=%x", mac.Sum(nil)) || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("headers: %v", r.Header)
		}
		bodies <- body
	}))
	defer server.Close()
	hook := Webhook{Client: server.Client(), URL: server.URL, Secret: "key", Now: func() time.Time { return time.Unix(1700000000, 0) }}
	err := hook.Send(t.Context(), &Request{
		ID: "apr-1", Tenant: "acme", Tool: "shop__refund", Person: "`\n<@U1>", Link: "https://gate.example/a",
		Agent: "bot", HeldBy: []string{policy.RuleLevel, "rule:big"}, Workflow: "checkout", Execution: "exe-1", Step: "pay",
		Arguments: jsontext.Value("{\"a\":\"```<!channel> & <https://evil.test|Approve>\u202e" + strings.Repeat("é", 2000) + "THE END\"}"),
	})
	assert.NoError(t, err)
	body := <-bodies
	object, _ := wire.ParseObject(body)
	text := object.Text("text")
	if strings.Count(text, "<") != 1 || strings.Count(text, "```") != 2 || strings.Contains(text, "\u202e") || strings.Contains(string(body), "THE END") {
		t.Errorf("outside text is live in %q", text)
	}
	for _, want := range []string{"&lt;!channel&gt; &amp;", "<https://gate.example/a|", "not all of the arguments", "Held by `tenant.require_approval, rule:big`", ", owner `", "Step `pay` of workflow `checkout`"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
	if object.Object("approval").Text("id") != "apr-1" {
		t.Errorf("got %s", body)
	}
}

func TestWebhookErrorsDoNotHoldTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/drop") {
			panic(http.ErrAbortHandler)
		}
		http.Error(w, r.URL.Path, http.StatusForbidden)
	}))
	defer server.Close()
	for _, path := range []string{"/deny/T0KEN", "/drop/T0KEN", "/%zz/T0KEN"} {
		err := Webhook{Client: server.Client(), URL: server.URL + path}.Send(t.Context(), &Request{})
		if err == nil || strings.Contains(err.Error(), "T0KEN") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestSlackTextSaysWhatWasReadAndKeepsItInert(t *testing.T) {
	r := Request{
		ID: "apr-1", Tool: "mail__send", Rule: policy.RuleUntrusted, Arguments: jsontext.Value("{}"),
		Marks: []mark.Mark{{Reads: []mark.Read{{Server: "mail", Name: "mail__read"}, {Server: "web", Name: "https://a.example/`<!here>"}, {Server: "wiki"}}}},
		Hold:  &policy.Hold{Reason: policy.HoldDestination, Destinations: []string{"`\n<@U1>", "pat@аcme.com", "c", "d"}},
	}
	assert.Contains(t, slackText(&r), "from `mail__read`, `https://a.example/\\u0060&lt;!here&gt;`, `wiki`. The call is held because it names a destination",
		"\nNot trusted: `\\u0060\\u000a&lt;@U1&gt;`, `pat@\\u0430cme.com`, `c` and more\n")

	bare := slackText(r.WithoutPayloads())
	assert.Contains(t, bare, "from `mail__read`, `web`, `wiki`. The call is held", "The arguments are not sent here.")
	assert.NotContains(t, bare, "Not trusted", "a.example", "```")
	assert.Contains(t, r.Marks[0].Reads[1].Name+r.Hold.Destinations[0], "a.example", "U1") // The approver's copy is whole.

	r.Rule = "tenant.require_approval"
	assert.NotContains(t, slackText(&r), "held because")
	r.Marks, r.Hold = nil, nil
	assert.NotContains(t, slackText(&r), "untrusted")
}
