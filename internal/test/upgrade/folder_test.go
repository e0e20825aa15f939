package upgrade

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

// A folder is what the users of a data folder know about it. A released binary wrote the folder, in writeFolder.
type folder struct {
	Time time.Time `json:"time"`

	// The addresses that it names, where nothing listens any more.
	Notes    string `json:"notes"`
	Linked   string `json:"linked"`
	Provider string `json:"provider"`

	AdminToken         string `json:"admin_token"`
	Key                string `json:"key"`
	RevokedKey         string `json:"revoked_key"`
	OperatorKey        string `json:"operator_key"`
	RevokedOperatorKey string `json:"revoked_operator_key"`

	ClientID string `json:"client_id"` // as registered at the provider
	Pending  string `json:"pending_approval"`
	Calls    int    `json:"calls"`
	Sealed   sealed `json:"sealed"`
}

// sealed is part of the answer to a verification of the log.
type sealed struct {
	Intact   bool `json:"intact"`
	Seals    int  `json:"seals"`
	Records  int  `json:"records"`
	Unsealed int  `json:"unsealed"`
}

// eachFolder runs a subtest with a gateway on a copy of each folder, and the clock where it stood.
func eachFolder(t *testing.T, test func(t *testing.T, f folder, data string, g *routedGate)) {
	paths, _ := filepath.Glob("testdata/*/facts.json")
	if len(paths) == 0 {
		t.Fatal("testdata has no data folder")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			var f folder
			assert.NoError(t, wire.Unmarshal(assert.OK(os.ReadFile(path))(t), &f))
			data, clock := t.TempDir(), clockAt(f.Time)
			assert.NoError(t, os.CopyFS(data, os.DirFS(filepath.Join(filepath.Dir(path), "data"))))
			encryption, seal := readKey(t, data, "encryption.key"), readKey(t, data, "seal.key")
			g := newRoutedGate(t, openSQLite(t, filepath.Join(data, "mcpgate.db"), clock.Now), clock, func(p *app.Platform) {
				p.EncryptionKey = func(context.Context) ([]byte, error) { return []byte(encryption), nil }
				p.SealKey = func(context.Context) ([]byte, error) { return []byte(seal), nil }
				p.AdminToken = func(context.Context) (string, error) { return f.AdminToken, nil }
			})
			g.routeAs(t, f.Notes, g.notes.URL)
			g.routeAs(t, f.Linked, g.linked.URL)
			g.routeAs(t, f.Provider, g.provider.URL)
			test(t, f, data, g)
		})
	}
}

func readKey(t *testing.T, data, name string) string {
	return strings.TrimSpace(string(assert.OK(os.ReadFile(filepath.Join(data, name)))(t)))
}

func TestEveryReleasedFolderStaysInUse(t *testing.T) {
	if *folderFlag != "" {
		writeFolder(t, *binaryFlag, filepath.Join("testdata", *folderFlag))
	}
	for name, use := range map[string]func(folder, *testing.T, *routedGate){
		"keys": folder.useKeys, "secret": folder.useSecret, "tokens": folder.useTokens, "pins": folder.usePins,
		"approvals": folder.useApprovals, "run": folder.useRun, "log": folder.useLog,
	} {
		t.Run(name, func(t *testing.T) {
			eachFolder(t, func(t *testing.T, f folder, _ string, g *routedGate) { use(f, t, g) })
		})
	}
}

// request calls the admin API as an outside client would.
func request(t *testing.T, base, key, method, path, body string) gatetest.Reply {
	return gatetest.NewClient(t, base, key).At(path).Do(method, body)
}

func verify(t *testing.T, base, key string) (s sealed) {
	reply := request(t, base, key, http.MethodGet, "/v1/audit/verification", "").WantStatus(t, http.StatusOK)
	assert.NoError(t, wire.Unmarshal([]byte(reply.Body), &s))
	return s
}

func (f folder) useKeys(t *testing.T, g *routedGate) {
	gatetest.NewClient(t, g.URL, f.Key).Call("notes__get", "").Want(t, "ok")
	gatetest.NewClient(t, g.URL, f.RevokedKey).Call("notes__get", "").WantStatus(t, http.StatusUnauthorized)
	whoami := func(key string) gatetest.Reply {
		return request(t, g.URL, key, http.MethodGet, "/v1/operator/whoami", "")
	}
	assert.Contains(t, whoami(f.OperatorKey).WantStatus(t, http.StatusOK).Body, `"olga"`, `"role":"operator"`)
	whoami(f.RevokedOperatorKey).WantStatus(t, http.StatusUnauthorized)
}

func (f folder) useSecret(t *testing.T, g *routedGate) {
	gatetest.NewClient(t, g.URL, f.Key).Call("notes__get", "").Want(t, "ok")
	if got := lastCall(t, g.notes).Header.Get("X-Api-Key"); got != notesSecret {
		t.Errorf("notes was sent %q, want the stored secret", got)
	}
}

func (f folder) useTokens(t *testing.T, g *routedGate) {
	wantSent := func(token string) {
		t.Helper()
		gatetest.NewClient(t, g.URL, f.Key).Call("linked__echo", "").Want(t, "ok")
		if got := lastCall(t, g.linked).Header.Get("Authorization"); got != "Bearer "+token {
			t.Errorf("linked was sent %q, want %s", got, token)
		}
	}
	issueTokens(g.provider, "second")
	wantSent("first-access-token")
	g.Clock.Advance(oauthtest.Life)
	wantSent("second-access-token")
	asked := g.provider.Requests("refresh_token")
	if len(asked) != 1 || asked[0].Get("refresh_token") != "first-refresh-token" || asked[0].Get("client_id") != f.ClientID {
		t.Errorf("the provider was asked %v, want the stored refresh token and client, once", asked)
	}
}

// issueTokens has the provider answer any grant with tokens of known names.
func issueTokens(provider *oauthtest.Provider, prefix string) {
	provider.Set(func(s *oauthtest.Settings) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path != "/token" {
				return false
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"token_type":"Bearer","access_token":"%s-access-token","refresh_token":"%[1]s-refresh-token","expires_in":%.0f}`,
				prefix, oauthtest.Life.Seconds())
			return true
		}
	})
}

// Today's digests must agree with the stored pins: on what is the same, and on what has changed.
func (f folder) usePins(t *testing.T, g *routedGate) {
	bot := gatetest.NewClient(t, g.URL, f.Key)
	bot.Call("notes__fickle", "").Want(t, "definition_changed")
	for _, step := range []struct{ fickleType, outcome string }{{"string", "definition_changed"}, {"object", "ok"}} {
		// A definition with the very bytes of its pin would pass whatever the digests.
		tools := notesTools(step.fickleType)
		tools[0] = strings.Replace(tools[0], "Works on notes.", "Gets a note.", 1)
		g.notes.SetTools(tools...)
		g.Discover("notes")
		bot.Call("notes__get", "").Want(t, "ok")
		bot.Call("notes__fickle", "").Want(t, step.outcome)
	}
}

func (f folder) useApprovals(t *testing.T, g *routedGate) {
	bot := gatetest.NewClient(t, g.URL, f.Key)
	// The upstream rejects the stored session, so the first call reaches it twice.
	bot.Call("notes__get", "").Want(t, "ok")
	g.notes.Reset()
	if id := bot.Call("notes__delete", `{"name":"pending"}`).Want(t, "approval_required").Refusal().Text("approval"); id != f.Pending {
		t.Errorf("the waiting call has the approval %s, and had %s", id, f.Pending)
	}
	request(t, g.URL, f.OperatorKey, http.MethodPost, "/v1/approvals/"+f.Pending+"/approve", "{}").WantStatus(t, http.StatusOK)
	for _, arguments := range []string{`{"name":"pending"}`, `{"name":"approved"}`} {
		bot.Call("notes__delete", arguments).Want(t, "ok")
		bot.Call("notes__delete", arguments).Want(t, "approval_required")
	}
	gatetest.WantCalls(t, g.notes, 2)
}

func (f folder) useRun(t *testing.T, g *routedGate) {
	inRun := gatetest.NewClient(t, g.URL, f.Key).With("Mcpgate-Run", "nightly")
	inRun.Call("notes__put", "").Want(t, "run_fenced")
	gatetest.WantCalls(t, g.notes, 0)
	request(t, g.URL, f.OperatorKey, http.MethodPost, "/v1/runs/clear", `{"run":"nightly"}`).WantStatus(t, http.StatusOK)
	inRun.Call("notes__put", "").Want(t, "ok")
}

func (f folder) useLog(t *testing.T, g *routedGate) {
	if got := len(g.Records()); got != f.Calls {
		t.Errorf("the log lists %d calls, and held %d", got, f.Calls)
	}
	if got := verify(t, g.URL, f.OperatorKey); got != f.Sealed {
		t.Errorf("verifying finds %+v, and found %+v", got, f.Sealed)
	}
	gatetest.NewClient(t, g.URL, f.Key).Call("notes__get", "").Want(t, "ok")
	g.Settle()
	g.Clock.Advance(time.Hour)
	assert.OK(g.Seal(t.Context()))(t)
	want := f.Sealed.Records + f.Sealed.Unsealed + 1
	if got := verify(t, g.URL, f.OperatorKey); !got.Intact || got.Seals <= f.Sealed.Seals || got.Records != want || got.Unsealed > 0 {
		t.Errorf("after another seal, verifying finds %+v, want %d records in one intact chain", got, want)
	}
}
