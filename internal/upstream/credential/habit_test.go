package credential_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

// A habit stands in front of the strict provider, and makes it behave as some real one does.
type habit func(w http.ResponseWriter, r *http.Request, strict http.Handler)

const metadataPath = "/.well-known/oauth-authorization-server"

// rewriting changes the provider's successful replies at a path.
func rewriting(path string, change func(r *http.Request, reply wire.Object) string) habit {
	return func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
		recorded := httptest.NewRecorder()
		strict.ServeHTTP(recorded, r)
		if reply, err := wire.ParseObject(recorded.Body.Bytes()); err == nil && r.URL.Path == path && recorded.Code/100 == 2 {
			recorded.Body.Reset()
			recorded.Body.WriteString(change(r, reply))
		}
		maps.Copy(w.Header(), recorded.Header())
		w.WriteHeader(recorded.Code)
		_, _ = io.Copy(w, recorded.Body)
	}
}

// setting gives members of the replies at a path other JSON values. An empty one is left out.
func setting(path string, members map[string]string) habit {
	return rewriting(path, func(_ *http.Request, reply wire.Object) string {
		for name, value := range members {
			if reply = reply.Without(name); value != "" {
				reply = reply.With(name, []byte(value))
			}
		}
		return string(reply.JSON())
	})
}

func refusing(status int, body string, when func(r *http.Request) bool) habit {
	return func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
		switch {
		case !when(r):
			strict.ServeHTTP(w, r)
		case r.URL.Path == "/authorize":
			http.Redirect(w, r, r.Form.Get("redirect_uri")+"?"+body+"&"+url.Values{"state": r.Form["state"], "iss": {"http://" + r.Host}}.Encode(), http.StatusFound)
		default:
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
}

func resourceIn(step string) func(*http.Request) bool {
	return func(r *http.Request) bool {
		return r.Form.Has("resource") && cmp.Or(r.Form.Get("grant_type"), r.URL.Path) == step
	}
}

func registeredScopes(r *http.Request) []string {
	body, _ := io.ReadAll(r.Body)
	metadata, _ := wire.ParseObject(body)
	return strings.Fields(metadata.Text("scope"))
}

// onlyRegisteredScopes offers offline_access, and refuses a login any scope that its client was not registered with.
func onlyRegisteredScopes(neverGranted string) habit {
	var granted []string
	return func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
		switch r.URL.Path {
		case "/register":
			granted = slices.DeleteFunc(registeredScopes(r), func(scope string) bool { return scope == neverGranted })
			setting("/register", map[string]string{"scope": `"` + strings.Join(granted, " ") + `"`})(w, r, strict)
		case "/authorize":
			refusing(0, "error=invalid_scope", func(r *http.Request) bool { return r.Form.Get("scope") != strings.Join(granted, " ") })(w, r, strict)
		default:
			setting(metadataPath, map[string]string{"scopes_supported": `["offline_access"]`})(w, r, strict)
		}
	}
}

func refreshOnlyOffline() habit {
	offline := false
	return func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
		if offline = offline || r.Form.Get("access_type") == "offline"; offline {
			strict.ServeHTTP(w, r)
		} else {
			setting("/token", map[string]string{"refresh_token": ""})(w, r, strict)
		}
	}
}

// oneRefreshToken takes the first refresh token for good, and never sends another.
func oneRefreshToken() habit {
	var first, present string
	return func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
		if first != "" && r.PostForm.Get("refresh_token") == first {
			r.PostForm.Set("refresh_token", present)
		}
		rewriting("/token", func(_ *http.Request, reply wire.Object) string {
			if present = reply.Text("refresh_token"); first != "" {
				reply = reply.Without("refresh_token")
			}
			first = cmp.Or(first, present)
			return string(reply.JSON())
		})(w, r, strict)
	}
}

// loginAndUse logs in, and then calls across two refreshes. It returns what an operator is told of the first failure.
func (src serverSource) loginAndUse() string {
	token := src.link(nil)
	id, _, _ := strings.Cut(token, ".")
	if _, err := src.begin(src.link(nil), nil); err != nil {
		return err.Error()
	}
	if err := src.finish(src.approve(token, nil)); err != nil {
		return err.Error()
	}
	login, err := src.Login(src.Context(), id)
	assert.NoError(src, err)
	for range 3 {
		if _, err := src.call(alice); err != nil {
			return login.Warning + "\n" + src.Status(src.Context(), src.server).Problem
		}
		src.Clock.Advance(oauthtest.Life)
	}
	return login.Warning
}

func TestLoginsAtServersWithHabits(t *testing.T) {
	omit := func(a *config.Auth) { a.OmitResource = true }
	withSecret := func(a *config.Auth) { a.ClientID, a.ClientSecret = "gate", "${secret:client}" }
	const entra = `AADSTS901002: The 'resource' request parameter is not supported.`
	basic := func(r *http.Request) bool { return r.Header.Get("Authorization") != "" }
	for name, c := range map[string]struct {
		habit habit
		auth  func(*config.Auth)
		// A failure must have the advice, and mend must then make it work.
		advice string
		mend   func(*config.Auth)
	}{
		"a form as the reply": {habit: rewriting("/token", func(_ *http.Request, reply wire.Object) string {
			return url.Values{"access_token": {reply.Text("access_token")}, "refresh_token": {reply.Text("refresh_token")}, "expires_in": {"3600"}}.Encode()
		})},
		"a nested token": {habit: rewriting("/token", func(_ *http.Request, reply wire.Object) string {
			return `{"ok":true,"authed_user":` + string(reply.JSON()) + `}`
		})},
		"a quoted life, and no type":    {habit: setting("/token", map[string]string{"expires_in": `"3600"`, "token_type": ""})},
		"a lower-case type, and nulls":  {habit: setting("/token", map[string]string{"token_type": `"bearer"`, "scope": "null", "error": "null", "id_token": "null"})},
		"members of other types":        {habit: setting("/token", map[string]string{"token_type": "1", "error": "false"})},
		"no life":                       {habit: setting("/token", map[string]string{"expires_in": ""})},
		"no new refresh token":          {habit: oneRefreshToken()},
		"scopes that need registration": {habit: onlyRegisteredScopes("")},
		"offline_access not registered": {habit: onlyRegisteredScopes("offline_access")},
		"no scopes at registration": {habit: refusing(403, `{"error":"insufficient_scope"}`, func(r *http.Request) bool {
			return r.URL.Path == "/register" && len(registeredScopes(r)) > 0
		})},
		"a registration with odd members": {habit: setting("/register", map[string]string{
			"client_secret": "null", "grant_types": "null", "logo_uri": `""`, "token_endpoint_auth_method": `""`, "scope": `["read"]`,
			"client_id_issued_at": `"2026-01-01T00:00:00Z"`, "client_secret_expires_at": "1.5e12", "contacts": `"nobody"`,
		})},
		"a method that needs the secret it did not send": {habit: setting("/register", map[string]string{"token_endpoint_auth_method": `"client_secret_basic"`})},
		"a registration that changes the method": {habit: func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
			if r.URL.Path == "/register" {
				fmt.Fprint(w, `{"client_id":"gate","client_secret":"the-secret","token_endpoint_auth_method":"client_secret_post"}`)
				return
			}
			refusing(400, `{"error":"server_error"}`, basic)(w, r, strict)
		}},
		"Basic listed and refused": {auth: withSecret, habit: refusing(401, `{"error":"invalid_client"}`, basic)},
		"Basic refused in a 200":   {auth: withSecret, habit: refusing(200, `{"ok":false,"error":"bad_client_secret"}`, basic)},
		"a slash after the issuer": {habit: func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
			if r.URL.Path != "/authorize" {
				setting(metadataPath, map[string]string{"issuer": `"http://` + r.Host + `/"`, "authorization_response_iss_parameter_supported": ""})(w, r, strict)
				return
			}
			recorded := httptest.NewRecorder()
			strict.ServeHTTP(recorded, r)
			http.Redirect(w, r, strings.Replace(recorded.Header().Get("Location"), "&iss=", "&other=", 1), http.StatusFound)
		}},
		"a refresh that needs the scopes": {habit: refusing(400, `{"error":"invalid_request"}`, func(r *http.Request) bool {
			return r.Form.Has("refresh_token") && r.Form.Get("scope") != "read"
		})},

		"PKCE not stated": {
			habit: setting(metadataPath, map[string]string{"code_challenge_methods_supported": ""}), advice: "auth.assume_pkce: true",
			mend: func(a *config.Auth) { a.AssumePKCE = true },
		},
		"PKCE stated without S256": {
			habit: setting(metadataPath, map[string]string{"code_challenge_methods_supported": `["plain"]`}), advice: "without S256",
			auth: func(a *config.Auth) { a.AssumePKCE = true },
		},
		"refresh tokens only offline": {
			habit: refreshOnlyOffline(), advice: "auth.authorize_params, such as {access_type: offline, prompt: consent}, or offline_access to auth.scopes\nthe login has expired",
			mend: func(a *config.Auth) { a.AuthorizeParams = map[string]string{"access_type": "offline"} },
		},
		"resource refused at the start": {habit: refusing(0, "error=invalid_target", resourceIn("/authorize")), advice: "auth.omit_resource: true", mend: omit},
		"resource refused with the code": {
			habit: refusing(400, `{"error":"invalid_request","error_description":"`+entra+`"}`, resourceIn("authorization_code")), advice: "auth.omit_resource: true", mend: omit,
		},
		"resource refused on refresh": {habit: refusing(400, `{"error":"invalid_target"}`, resourceIn("refresh_token")), advice: "auth.omit_resource: true", mend: omit},
		"a scope refused":             {habit: refusing(0, "error=invalid_scope", resourceIn("/authorize")), advice: "set auth.scopes"},
		"an error in a 200":           {habit: refusing(200, "error=bad_verification_code&error_description=too+late", resourceIn("authorization_code")), advice: "bad_verification_code (too late)"},
		"a nested error":              {habit: refusing(400, `{"error":{"type":"OAuthException","message":"too late"}}`, resourceIn("authorization_code")), advice: "OAuthException (too late)"},
	} {
		t.Run(name, func(t *testing.T) {
			src := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, Scopes: []string{"read"}})
			src.setSecret("client", "the-secret")
			src.provider.Set(func(s *oauthtest.Settings) {
				s.OptionalResource, s.Secrets["gate"], s.Wrap = true, "the-secret", c.habit
			})
			if c.auth != nil {
				c.auth(&src.server.Auth)
			}
			// Records and pages mask what they show, and the advice must survive that.
			if told := redact.MaskText(src.loginAndUse()); !strings.Contains(told, c.advice) || c.advice == "" && told != "" {
				t.Fatalf("the operator was told %q; want %q", told, c.advice)
			}
			if c.mend != nil {
				c.mend(&src.server.Auth)
				assert.Equal(t, src.loginAndUse(), "")
			}
		})
	}
}

func TestOmittingTheResourceMendsALoginThatExists(t *testing.T) {
	src := setUp(t, shared)
	src.login(nil, "alice")
	src.provider.Set(func(s *oauthtest.Settings) {
		s.Wrap = func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
			sent := r.Form.Has("resource")
			r.PostForm.Set("resource", src.server.URL)
			refusing(400, `{"error":"invalid_grant","error_description":"The resource does not match."}`, func(*http.Request) bool { return sent })(w, r, strict)
		}
	})
	src.Clock.Advance(oauthtest.Life)
	src.wantAdvice(alice, "could not be renewed")
	src.wantStatus("auth.omit_resource: true", loginCommand)
	src.server.Auth.OmitResource = true
	src.Clock.Advance(oauthtest.Life)
	src.wantAccount(alice, "alice")
}

func TestAuthorizeParamsReplaceNoneOfTheFlowsOwn(t *testing.T) {
	src := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, AuthorizeParams: map[string]string{
		"audience": "a&b=c", "state": "fixed", "code_challenge_method": "plain", "redirect_uri": "https://other.example/",
	}})
	src.provider.Set(func(s *oauthtest.Settings) { s.Metadata.AuthorizationEndpoint += "?p=policy" })
	src.login(nil, "alice")
	asked := src.wantRequests("/authorize", 1)[0]
	assert.Equal(t, fmt.Sprint(asked["audience"], asked["p"], asked["redirect_uri"]), "[a&b=c] [policy] [https://gate.example.com/connect/callback]")
}

func TestAClientIsRegisteredAgainForMoreScopes(t *testing.T) {
	src := setUp(t, config.Auth{Type: config.AuthAuthorizationCode, PerUser: true, Scopes: []string{"read"}})
	src.provider.Set(func(s *oauthtest.Settings) { s.Wrap = onlyRegisteredScopes("") })
	src.login(nil, "olga")
	src.login(alice, "alice")
	src.wantRequests("/register", 1)
	src.server.Auth.Scopes = []string{"read", "write"}
	src.login(bob, "bob")
	src.wantRequests("/register", 2)
}
