package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream"
)

const (
	maxTokenLength = 16 << 10
	maxLifeSeconds = 10 * 365 * 24 * 60 * 60
)

// An Authority is where one client gets, refreshes and revokes its tokens for one resource.
type Authority struct {
	Issuer        string `json:"issuer,omitzero"`
	TokenURL      string `json:"token_url"`
	RevocationURL string `json:"revocation_url,omitzero"`
	Resource      string `json:"resource,omitzero"`
	Client        Client `json:"client"`
}

// Authority returns the discovered endpoints for a client's use.
func (d *Discovery) Authority(client Client) Authority {
	return Authority{
		Issuer:        d.Server.Issuer,
		TokenURL:      d.Server.TokenEndpoint,
		RevocationURL: d.Server.RevocationEndpoint,
		Resource:      d.Resource,
		Client:        client,
	}
}

// A Token is a token endpoint's answer.
type Token struct {
	Access  string
	Refresh string
	Scopes  []string  // empty if they are those that were asked for
	Expires time.Time // zero if the server did not say
	Method  Method    // by which the client was accepted
}

// ClientCredentials gets a token for the client itself.
func (a Authority) ClientCredentials(ctx context.Context, client *http.Client, now time.Time, scopes []string) (Token, error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if len(scopes) > 0 {
		form.Set("scope", strings.Join(scopes, " "))
	}
	return a.token(ctx, client, now, form)
}

// Refresh trades a refresh token for new tokens. The old one stays in use unless the server replaces it.
func (a Authority) Refresh(ctx context.Context, client *http.Client, now time.Time, refresh string, scopes []string) (Token, error) {
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refresh}}
	token, err := a.token(ctx, client, now, form)
	// Microsoft Entra can need the login's scopes repeated, which RFC 6749 leaves optional and others refuse.
	if len(scopes) > 0 && RefusedAs(err, "invalid_request") {
		form.Set("scope", strings.Join(scopes, " "))
		if second, again := a.token(ctx, client, now, form); again == nil {
			token, err = second, nil
		}
	}
	token.Refresh = cmp.Or(token.Refresh, refresh)
	return token, err
}

// Revoke withdraws a refresh token and an access token (RFC 7009). Either may be empty.
func (a Authority) Revoke(ctx context.Context, client *http.Client, now time.Time, refresh, access string) error {
	revoke := func(hint, token string) error {
		if token == "" {
			return nil
		}
		_, err := a.post(ctx, client, now, a.RevocationURL, url.Values{"token": {token}, "token_type_hint": {hint}})
		return err
	}
	errRefresh, errAccess := revoke("refresh_token", refresh), revoke("access_token", access)
	if refresh != "" {
		return errRefresh // A server must revoke refresh tokens, and need not revoke access tokens.
	}
	return errAccess
}

// token makes a request of the token endpoint. Metadata often lists both ways of sending a secret where
// a client may use only one, so the other is tried too. A refresh uses the one that the login found.
func (a Authority) token(ctx context.Context, client *http.Client, now time.Time, form url.Values) (Token, error) {
	if a.Resource != "" {
		form.Set("resource", a.Resource) // MCP authorization, "Resource Parameter Implementation"
	}
	answer, err := a.post(ctx, client, now, a.TokenURL, form)
	if a.Client.Secret != "" && !form.Has("refresh_token") && (ClientRefused(err) || RefusedAs(err, "invalid_request") && !ResourceRefused(err)) {
		a.Client.Method = a.Client.Method.other()
		second, again := a.post(ctx, client, now, a.TokenURL, form)
		answer, err = second, telling(err, again)
	}
	if err != nil {
		return Token{}, err
	}
	if user := answer.Object.Object("authed_user"); answer.Text("access_token") == "" {
		answer = reply{user} // where Slack puts a person's token
	}
	token := Token{Access: answer.Text("access_token"), Refresh: answer.Text("refresh_token"), Scopes: answer.scopes(), Method: a.Client.Method}
	unsendable := strings.ContainsFunc(token.Access, func(r rune) bool { return r < ' ' || r > '~' })
	if token.Access == "" || unsendable || len(token.Access) > maxTokenLength || len(token.Refresh) > maxTokenLength {
		return Token{}, fmt.Errorf("%s gave no usable access token", discovery.Display(a.TokenURL))
	}
	// Other types are let through, because some servers give a bearer token a type such as "bot" or "user".
	if strings.EqualFold(answer.Text("token_type"), "DPoP") {
		return Token{}, fmt.Errorf("%s gave a DPoP token, and the gateway sends only bearer tokens", discovery.Display(a.TokenURL))
	}
	if seconds := answer.number("expires_in"); seconds > 0 {
		token.Expires = now.Add(time.Duration(min(seconds, maxLifeSeconds) * float64(time.Second)))
	}
	return token, nil
}

// post sends a form as the client.
func (a Authority) post(ctx context.Context, client *http.Client, now time.Time, endpoint string, form url.Values) (reply, error) {
	form, header := maps.Clone(form), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	if err := a.authenticate(header, form, now); err != nil {
		return reply{}, err
	}
	request, err := newRequest(ctx, http.MethodPost, endpoint, form.Encode(), header)
	if err != nil {
		return reply{}, err
	}
	status, answered, body, err := roundTrip(client, request)
	if err != nil {
		return reply{}, err
	}
	answer := parseReply(body)
	code, description := answer.refusal()
	if status/100 == 2 && code == "" {
		return answer, nil
	}
	// A server may quote the request in its error.
	sent := redact.NewSecrets(a.Client.Secret, header.Get("Authorization"),
		form.Get("client_assertion"), form.Get("refresh_token"), form.Get("token"), form.Get("code"), form.Get("code_verifier"))
	refused := newError(status, code, description, form.Get("resource"), sent)
	refused.RetryAfter = upstream.RetryAfter(answered, now)
	return reply{}, refused
}

func (a Authority) authenticate(header http.Header, form url.Values, now time.Time) error {
	switch a.Client.Method {
	case MethodBasic:
		pair := url.QueryEscape(a.Client.ID) + ":" + url.QueryEscape(a.Client.Secret) // RFC 6749, section 2.3.1
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
		return nil
	case MethodPost:
		form.Set("client_secret", a.Client.Secret)
	case MethodJWT:
		assertion, err := a.Client.assertion(cmp.Or(a.Issuer, a.TokenURL), now)
		if err != nil {
			return err
		}
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	}
	form.Set("client_id", a.Client.ID)
	return nil
}
