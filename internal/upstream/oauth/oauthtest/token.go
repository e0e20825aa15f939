package oauthtest

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

type tokenReply struct {
	Access    string `json:"access_token"`
	Type      string `json:"token_type"`
	ExpiresIn int    `json:"expires_in"`
	Refresh   string `json:"refresh_token,omitzero"`
	Scope     string `json:"scope,omitzero"`
}

func (p *Provider) token(w http.ResponseWriter, r *http.Request) {
	client, ok := p.authenticate(r)
	if !ok {
		refuse(w, "invalid_client")
		return
	}
	var g grant
	form, renewable := r.PostForm, !p.settings.NoRefresh
	switch form.Get("grant_type") {
	case "authorization_code":
		g, ok = take(p.codes, form.Get("code"))
		ok = ok && g.redirect == form.Get("redirect_uri") && g.challenge == oauth2.S256ChallengeFromVerifier(form.Get("code_verifier"))
	case "refresh_token":
		g, ok = take(p.refresh, form.Get("refresh_token"))
	case "client_credentials":
		g, renewable = grant{account: client, client: client, resource: form.Get("resource"), scopes: strings.Fields(form.Get("scope"))}, false
	}
	if !ok || g.client != client || g.resource != form.Get("resource") {
		refuse(w, "invalid_grant")
		return
	}
	g.expires = p.now().Add(Life)
	answer := tokenReply{Access: "access-" + rand.Text(), Type: "Bearer", ExpiresIn: int(Life.Seconds()), Scope: strings.Join(g.scopes, " ")}
	p.access[answer.Access] = g
	if renewable {
		answer.Refresh = "refresh-" + rand.Text()
		p.refresh[answer.Refresh] = g
	}
	reply(w, http.StatusOK, answer)
}

func take(grants map[string]grant, key string) (grant, bool) {
	g, ok := grants[key]
	delete(grants, key)
	return g, ok
}

func (p *Provider) revoke(w http.ResponseWriter, r *http.Request) {
	if _, ok := p.authenticate(r); !ok {
		refuse(w, "invalid_client")
		return
	}
	delete(p.access, r.PostForm.Get("token"))
	delete(p.refresh, r.PostForm.Get("token"))
}

func (p *Provider) authenticate(r *http.Request) (client string, ok bool) {
	supports := func(method string) bool {
		return slices.Contains(p.settings.Metadata.TokenEndpointAuthMethodsSupported, method)
	}
	client, secret, method := r.PostForm.Get("client_id"), r.PostForm.Get("client_secret"), "none"
	if assertion := r.PostForm.Get("client_assertion"); assertion != "" {
		return client, supports("private_key_jwt") && p.verify(client, assertion)
	}
	if secret != "" {
		method = "client_secret_post"
	}
	if user, password, basic := r.BasicAuth(); basic {
		client, _ = url.QueryUnescape(user)
		secret, _ = url.QueryUnescape(password)
		method = "client_secret_basic"
	}
	want, known := p.settings.Secrets[client]
	known = known || p.settings.Metadata.ClientIDMetadataDocumentSupported && strings.HasPrefix(client, "https://")
	return client, known && secret == want && supports(method)
}

func (p *Provider) verify(client, assertion string) bool {
	token, err := jwt.ParseSigned(assertion, []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.EdDSA})
	var claims jwt.Claims
	return err == nil && token.Claims(p.settings.Keys[client], &claims) == nil && claims.ID != "" && claims.Expiry != nil &&
		claims.Validate(jwt.Expected{Issuer: client, Subject: client, AnyAudience: jwt.Audience{p.URL}, Time: p.now()}) == nil
}
