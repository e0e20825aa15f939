package fuzz

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const capabilities = `{"elicitation":{},"extensions":{"` + wire.ExtensionTasks + `":{}}}`

func postForm(t *testing.T, g *gatetest.Gate, path string, form url.Values) gatetest.Reply {
	return gatetest.NewClient(t, g.URL, "").At(path).With("Authorization", "").With("Content-Type", "application/x-www-form-urlencoded").Do(http.MethodPost, form.Encode())
}

// sameBytes reports whether two texts may be spellings of the same base64, which passes over line breaks and has spare bits at its end.
func sameBytes(a, b string) bool {
	a = strings.NewReplacer("\r", "", "\n", "").Replace(a)
	return len(a) == len(b) && a[:len(a)-1] == b[:len(b)-1]
}

// Each run issues other values, so an input is an edit of one: which, where, how much goes, and what comes.
func FuzzOnlyWhatWasIssuedOpens(f *testing.F) {
	company := gatetest.Setup{}.Company(gatetest.New(f))
	g, client := company.Gate, company.Register("Editor")
	company.Notes = gatetest.Notes(f, upstreamtest.Modern)
	company.Notes.Handle(wire.MethodCallTool, func(c *upstreamtest.Call) {
		company.Notes.Reset()
		switch {
		case c.Tool() == "put":
			c.Reply(`{"resultType":"task","taskId":"its own","status":"working"}`)
		case c.Params.Get("requestState") == nil:
			c.Reply(`{"resultType":"input_required","requestState":"its own"}`)
		default:
			c.Text("done")
		}
	})
	company.Notes.Handle(wire.MethodGetTask, func(c *upstreamtest.Call) { c.Reply(`{"status":"working"}`) })
	bot := company.Reapply(gatetest.Setup{Server: "allow_elicitation: true\nsession: client", Rest: "settings: {sign_in: {metadata_hosts: []}}"})
	tokens := client.SignIn()
	as := func(t *testing.T, key string) gatetest.Client {
		return gatetest.NewClient(t, g.URL, key).Modern(capabilities)
	}
	refresh := func(t *testing.T, id, token string) gatetest.Reply {
		return postForm(t, g, identity.TokenPath, url.Values{"grant_type": {"refresh_token"}, "client_id": {id}, "refresh_token": {token}})
	}
	issued := []struct {
		value    string
		inHeader bool
		use      func(t *testing.T, value string) gatetest.Reply
	}{
		{bot.Modern(capabilities).Call("notes__get", "").Result.Text("requestState"), false, func(t *testing.T, state string) gatetest.Reply {
			return as(t, bot.Key).Send(wire.MethodCallTool, fmt.Sprintf(`{"name":"notes__get","requestState":%s}`, wire.Quote(state)))
		}},
		{bot.Modern(capabilities).Call("notes__put", "").Result.Text("taskId"), false, func(t *testing.T, id string) gatetest.Reply {
			return as(t, bot.Key).Send(wire.MethodGetTask, fmt.Sprintf(`{"taskId":%s}`, wire.Quote(id)))
		}},
		{bot.Initialized("").Header.Get(wire.HeaderSession), true, func(t *testing.T, id string) gatetest.Reply {
			return gatetest.NewClient(t, g.URL, bot.Key).With(wire.HeaderSession, id).Call("notes__get", "")
		}},
		{tokens.AccessToken, true, func(t *testing.T, token string) gatetest.Reply { return as(t, token).Send(wire.MethodListTools, "") }},
		{tokens.RefreshToken, false, func(t *testing.T, token string) gatetest.Reply { return refresh(t, client.ID, token) }},
		{client.ID, false, func(t *testing.T, id string) gatetest.Reply { return refresh(t, id, tokens.RefreshToken) }},
	}
	for which := range uint8(len(issued)) {
		f.Add(which, uint16(0), uint8(0), "")
		f.Add(which, uint16(20), uint8(1), "_.")
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint16, cut uint8, text string) {
		kind := issued[int(which)%len(issued)]
		from := int(at) % (len(kind.value) + 1)
		edited := kind.value[:from] + text + kind.value[min(len(kind.value), from+int(cut)):]
		if !utf8.ValidString(edited) || kind.inHeader && (edited == "" || !httpguts.ValidHeaderFieldValue(edited) || strings.TrimSpace(edited) != edited) {
			return
		}
		reply := kind.use(t, edited)
		opened := reply.Status == http.StatusOK && reply.Error == nil && reply.Refusal() == nil
		if reply.Failure != nil || reply.Status >= 500 || reply.Outcome() == "-32603" ||
			opened && !sameBytes(edited, kind.value) || !opened && edited == kind.value {
			t.Fatalf("%q, edited to %q, got %d %s %v", kind.value, edited, reply.Status, reply.Body, reply.Failure)
		}
	})
}

func FuzzACursorIsFollowedOrRefused(f *testing.F) {
	g, _, bot := gatetest.Setup{}.Start(f)
	bot.With("Mcpgate-Run", "r").Call("notes__put", "")
	bot.Call("notes__delete", "")
	paths := []string{"runs", "approvals", "extensions", "executions", "marks", "people", "keys", "agents", "operator/events", "notices"}
	methods := []string{wire.MethodListTools, wire.MethodListResources, wire.MethodListTasks}
	for which := range uint8(len(paths) + len(methods) + 1) {
		f.Add(which, "after:acme/\xff", which%2 == 0)
	}
	f.Fuzz(func(t *testing.T, which uint8, cursor string, encode bool) {
		if encode {
			cursor = base64.RawURLEncoding.EncodeToString([]byte(cursor))
		}
		switch n := int(which) % (len(paths) + len(methods) + 1); {
		case n < len(paths):
			reply := gatetest.NewClient(t, g.URL, gatetest.AdminToken).At("/v1/"+paths[n]+"?cursor="+url.QueryEscape(cursor)).Do(http.MethodGet, "")
			if reply.Status != http.StatusOK && reply.Status != http.StatusBadRequest {
				t.Fatalf("%s from %q got %d %s", paths[n], cursor, reply.Status, reply.Body)
			}
		case n < len(paths)+len(methods):
			method := methods[n-len(paths)]
			reply := gatetest.NewClient(t, g.URL, bot.Key).Send(method, fmt.Sprintf(`{"cursor":%s}`, wire.Quote(cursor)))
			if outcome := reply.Outcome(); outcome != "ok" && outcome != "-32602" {
				t.Fatalf("%s from %q got %s", method, cursor, reply.Body)
			}
		default:
			if _, err := api.Records(t.Context(), g.API(gatetest.AdminToken), admin.RecordQuery{Paging: admin.Paging{Cursor: cursor}}); err != nil && !errors.Is(err, admin.ErrInvalid) {
				t.Fatalf("records from %q: %v", cursor, err)
			}
		}
	})
}
