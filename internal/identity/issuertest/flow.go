package issuertest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"mcpgate/internal/mcp/wire"
)

// A grant is what an authorization code stands for.
type grant struct {
	request url.Values
	person  Claims
	// authTime is when the person last proved who they are.
	authTime time.Time
}

// authorize approves at once any request that uses PKCE.
func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	request := r.URL.Query()
	back, err := url.Parse(request.Get("redirect_uri"))
	if err != nil || request.Get("response_type") != "code" || request.Get("code_challenge_method") != "S256" {
		reply(w, http.StatusBadRequest, Claims{"error": "invalid_request"})
		return
	}
	answer := back.Query()
	answer.Set("code", rand.Text())
	answer.Set("state", request.Get("state"))
	i.change(func() {
		if i.authTime.IsZero() || request.Get("prompt") == "login" {
			i.authTime = i.now()
		}
		i.grants[answer.Get("code")] = grant{request, i.person, i.authTime}
		if i.metadata["authorization_response_iss_parameter_supported"] == true {
			answer.Set("iss", i.URL)
		}
	})
	back.RawQuery = answer.Encode()
	http.Redirect(w, r, back.String(), http.StatusFound)
}

func (i *Issuer) token(w http.ResponseWriter, r *http.Request) {
	client, secret, _ := r.BasicAuth()
	client, secret = cmp.Or(client, r.FormValue("client_id")), cmp.Or(secret, r.FormValue("client_secret"))
	code := cmp.Or(r.FormValue("code"), r.FormValue("refresh_token")) // Each works once.
	var g grant
	var want string
	var gone bool
	i.change(func() {
		g, want = i.grants[code], i.secret
		if g.request == nil {
			i.replays++
		}
		if secret == want {
			delete(i.grants, code)
		}
		subject := fmt.Sprint(i.defaults().With(g.person)["sub"])
		g.person, gone = g.person.overlaid(i.changed[subject]), i.removed[subject]
	})
	switch {
	case secret != want:
		reply(w, http.StatusUnauthorized, Claims{"error": "invalid_client"})
	case gone || g.request.Get("client_id") != client || r.Form.Has("code") && (g.request.Get("redirect_uri") != r.FormValue("redirect_uri") ||
		g.request.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier"))):
		reply(w, http.StatusBadRequest, Claims{"error": "invalid_grant"})
	default:
		reply(w, http.StatusOK, i.tokens(g))
	}
}

func (i *Issuer) tokens(g grant) Claims {
	client, scope := g.request.Get("client_id"), g.request.Get("scope")
	access := Claims{"aud": cmp.Or(g.request.Get("resource"), i.URL), "client_id": client, "scope": scope}
	id := Claims{"aud": client, "nonce": g.request.Get("nonce"), "auth_time": g.authTime.Unix()}
	tokens := Claims{
		"token_type": "Bearer", "expires_in": 3600,
		"access_token": i.Sign("at+jwt", i.defaults().With(access).With(g.person)),
		"id_token":     i.Sign("JWT", i.defaults().With(id).With(g.person)),
	}
	if strings.Contains(scope, "offline_access") {
		refresh := rand.Text()
		i.change(func() { i.grants[refresh] = g })
		tokens["refresh_token"] = refresh
	}
	return tokens
}

func (i *Issuer) serveUserInfo(w http.ResponseWriter, r *http.Request) {
	var token struct {
		Subject string `json:"sub"`
		Scope   string `json:"scope"`
		Expires int64  `json:"exp"`
	}
	signed, err := jose.ParseSignedCompact(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), []jose.SignatureAlgorithm{jose.ES256})
	valid := err == nil && wire.Unmarshal(signed.UnsafePayloadWithoutVerification(), &token) == nil
	i.change(func() { valid = valid && !i.removed[token.Subject] && i.now().Unix() < token.Expires })
	if !valid {
		reply(w, http.StatusUnauthorized, Claims{"error": "invalid_token"})
		return
	}
	info := Claims{"sub": token.Subject}
	i.change(func() {
		for _, name := range append(strings.Fields(token.Scope), "sub") {
			if value, ok := i.userInfo[name]; ok {
				info[name] = value
			}
		}
	})
	reply(w, http.StatusOK, info)
}

// register makes any client a public one (RFC 7591).
func register(w http.ResponseWriter, r *http.Request) {
	var client Claims
	if body, err := io.ReadAll(r.Body); err != nil || wire.Unmarshal(body, &client) != nil {
		reply(w, http.StatusBadRequest, Claims{"error": "invalid_client_metadata"})
		return
	}
	reply(w, http.StatusCreated, client.With(Claims{"client_id": rand.Text(), "token_endpoint_auth_method": "none"}))
}

// Approve visits an authorization link as a browser would, and returns the address that it is sent back to.
func (i *Issuer) Approve(link string) *url.URL {
	i.t.Helper()
	request, err := http.NewRequestWithContext(i.t.Context(), http.MethodGet, link, nil)
	if err != nil {
		i.t.Fatal(err)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		i.t.Fatal(err)
	}
	defer response.Body.Close()
	back, err := response.Location()
	if err != nil {
		i.t.Fatalf("the issuer answered %s", response.Status)
	}
	return back
}
