package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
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
}

// An Error is an authorization server's refusal (RFC 6749, section 5.2).
type Error struct {
	Status      int
	Code        string
	Description string
	RetryAfter  time.Duration // or zero
}

func (e *Error) Error() string {
	text := "the authorization server answered " + cmp.Or(e.Code, strconv.Itoa(e.Status))
	if e.Description != "" {
		text += " (" + e.Description + ")"
	}
	return text
}

// GrantRefused reports whether err says that a code or refresh token will never work again.
func GrantRefused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	// The second is GitHub's spelling.
	return ok && Refused(err) && (e.Code == "invalid_grant" || e.Code == "bad_refresh_token")
}

// Refused reports whether err is an authorization server's refusal, rather than an outage.
func Refused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status < http.StatusInternalServerError && e.Status != http.StatusTooManyRequests && e.Code != "temporarily_unavailable"
}

// ClientRefused reports whether err says that the client's own credentials are wrong.
func ClientRefused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && Refused(err) && !GrantRefused(err) && (e.Code == "invalid_client" || e.Code == "unauthorized_client" || e.Status == http.StatusUnauthorized)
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
func (a Authority) Refresh(ctx context.Context, client *http.Client, now time.Time, refresh string) (Token, error) {
	token, err := a.token(ctx, client, now, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refresh}})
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

type tokenReply struct {
	Access      string         `json:"access_token"`
	Type        string         `json:"token_type"`
	Refresh     string         `json:"refresh_token"`
	Scope       jsontext.Value `json:"scope"`      // a string, or at some servers a list
	ExpiresIn   jsontext.Value `json:"expires_in"` // a number, or at some servers a string
	Error       string         `json:"error"`
	Description string         `json:"error_description"`
}

func (a Authority) token(ctx context.Context, client *http.Client, now time.Time, form url.Values) (Token, error) {
	if a.Resource != "" {
		form.Set("resource", a.Resource) // MCP authorization, "Resource Parameter Implementation"
	}
	reply, err := a.post(ctx, client, now, a.TokenURL, form)
	if err != nil {
		return Token{}, err
	}
	unsendable := strings.ContainsFunc(reply.Access, func(r rune) bool { return r < ' ' || r > '~' })
	if reply.Access == "" || unsendable || len(reply.Access) > maxTokenLength || len(reply.Refresh) > maxTokenLength {
		return Token{}, fmt.Errorf("%s gave no usable access token", discovery.Display(a.TokenURL))
	}
	// Other types are let through, because some servers give a bearer token a type such as "bot" or "user".
	if strings.EqualFold(reply.Type, "DPoP") {
		return Token{}, fmt.Errorf("%s gave a DPoP token, and the gateway sends only bearer tokens", discovery.Display(a.TokenURL))
	}
	token := Token{Access: reply.Access, Refresh: reply.Refresh, Scopes: parseScopes(reply.Scope)}
	if seconds, _ := strconv.ParseFloat(strings.Trim(string(reply.ExpiresIn), `"`), 64); seconds > 0 {
		token.Expires = now.Add(time.Duration(min(seconds, maxLifeSeconds) * float64(time.Second)))
	}
	return token, nil
}

func parseScopes(raw jsontext.Value) []string {
	if text, ok := wire.Unquote(raw); ok {
		return Union(strings.Fields(text))
	}
	var list []string
	if wire.Unmarshal(raw, &list) != nil {
		return nil
	}
	return Union(list)
}

// post sends a form as the client.
func (a Authority) post(ctx context.Context, client *http.Client, now time.Time, endpoint string, form url.Values) (reply tokenReply, err error) {
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	if err := a.authenticate(header, form, now); err != nil {
		return reply, err
	}
	request, err := newRequest(ctx, http.MethodPost, endpoint, form.Encode(), header)
	if err != nil {
		return reply, err
	}
	status, answered, body, err := roundTrip(client, request)
	if err != nil {
		return reply, err
	}
	if wire.Unmarshal(body, &reply) != nil {
		reply = tokenReply{}
	}
	if status/100 == 2 && reply.Error == "" {
		return reply, nil
	}
	// A server may quote the request in its error.
	sent := redact.NewSecrets(a.Client.Secret, header.Get("Authorization"),
		form.Get("client_assertion"), form.Get("refresh_token"), form.Get("token"), form.Get("code"), form.Get("code_verifier"))
	return reply, &Error{
		Status: status, Code: printable(sent.Text(reply.Error)), Description: printable(sent.Text(reply.Description)),
		RetryAfter: upstream.RetryAfter(answered, now),
	}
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
