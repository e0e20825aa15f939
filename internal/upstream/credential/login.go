package credential

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/oauth"
)

const (
	flowPartition = "credential#flow"
	// flowLife is how long a person may stay at the authorization server.
	flowLife = 10 * time.Minute
)

// A flow is a login between its link and its callback.
type flow struct {
	Link    linkItem      `json:"link"`
	Browser string        `json:"browser"` // a digest
	Attempt oauth.Attempt `json:"attempt"`
}

func flowKey(state string) store.Key { return store.Key{Partition: flowPartition, Sort: digest(state)} }

// Begin uses a link up, and returns the authorization server's page. person is
// who signed in on the page, and is ignored for an operator's link. browser is
// a secret that only that browser holds, and that Finish needs again.
func (s *Source) Begin(ctx context.Context, view *config.View, token string, person identity.Caller, browser string) (string, error) {
	l, version, err := s.openLink(ctx, view, token)
	switch {
	case err != nil:
		return "", err
	case l.Link.Caller != nil && l.Link.Caller.ID() != person.ID():
		return "", ErrWrongPerson
	case browser == "":
		return "", ErrBrowser
	}
	state := rand.Text()
	page, attempt, err := s.authorize(ctx, view, l.Link, state)
	if err != nil {
		s.recordOutcome(ctx, l, err, store.IfVersion(version))
		return "", err
	}
	l.Link.Login.State, l.Link.Login.Expires = LoginStarted, s.now().Add(flowLife).UTC()
	if err := s.saveLink(ctx, &l, store.IfVersion(version)); errors.Is(err, store.ErrConflict) {
		return "", ErrLink
	} else if err != nil {
		return "", err
	}
	if err := s.saveEncrypted(ctx, flowKey(state), flow{l, digest(browser), attempt}, l.Link.Login.Expires, store.IfAbsent); err != nil {
		return "", err
	}
	return page, nil
}

func (s *Source) authorize(ctx context.Context, view *config.View, link Link, state string) (page string, attempt oauth.Attempt, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*authTimeout)
	defer cancel()
	server := view.Server(link.Login.Server)
	base, err := s.Base(ctx, view)
	if err != nil {
		return "", attempt, err
	}
	previous, err := s.loadToken(ctx, slotFor(server, link.Caller), nil)
	if err != nil {
		return "", attempt, err
	}
	found, err := s.discover(ctx, server)
	if err != nil {
		return "", attempt, err
	}
	if err := found.CheckCodeFlow(server.Auth.AssumePKCE); err != nil {
		return "", attempt, err
	}
	scopes := found.Scopes
	if previous.Token.Issuer == found.Server.Issuer {
		scopes = oauth.Union(scopes, previous.Requested, previous.Wanted)
	}
	scopes = chooseScopes(server.Auth, scopes)
	client, err := s.loginClient(ctx, server, found, base, scopes, link.Caller == nil)
	if err != nil {
		return "", attempt, err
	}
	page, attempt = found.Authorize(client, base+CallbackPath, state, scopes, server.Auth.AuthorizeParams)
	return page, attempt, nil
}

// Finish takes the query of the authorization server's callback, and stores the
// token that it leads to. It also returns the link with any error but ErrLink and ErrBrowser, if it knows it.
func (s *Source) Finish(ctx context.Context, view *config.View, response url.Values, browser string) (Link, error) {
	s.init()
	key := flowKey(response.Get("state"))
	f, version, err := loadEncrypted[flow](ctx, s, key)
	if err == nil && f.Browser != digest(browser) {
		return Link{}, ErrBrowser
	}
	if err == nil {
		err = store.Spend(ctx, s.State, key, version, "", f.Link.Link.Login.Expires)
	}
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrSpent) || err == nil && f.Link.suspended(view) {
		return Link{}, ErrLink
	}
	if err != nil {
		return Link{}, err
	}
	ctx = context.WithoutCancel(ctx) // The code works once.
	err = errors.New("the server's entry changed during the login")
	if f.Link.matchesServer(view) {
		f.Link.Link.Login.Warning, err = s.redeem(ctx, view.Server(f.Link.Link.Login.Server), f, response)
	}
	s.recordOutcome(ctx, f.Link, err, store.Always)
	return f.Link.Link, err
}

func (s *Source) redeem(ctx context.Context, server *config.Server, f flow, response url.Values) (warning string, _ error) {
	link, now := f.Link.Link, s.now()
	at := slotFor(server, link.Caller)
	limited, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	token, err := s.withClientAuth(limited, server.Auth, f.Attempt.Authority, func(a oauth.Authority) (oauth.Token, error) {
		attempt := f.Attempt
		attempt.Authority = a
		return attempt.Exchange(limited, s.client(server), now, response)
	})
	if err != nil {
		s.resetAfterFailure(ctx, err, at, f.Attempt.Authority)
		return "", err
	}
	r := newRecord(at)
	r.Requested, r.Token.Scopes, r.Token.Connected, r.Token.Person = f.Attempt.Scopes, f.Attempt.Scopes, now.UTC(), link.Login.Operator
	if caller := link.Caller; caller != nil {
		r.Token.Tenant, r.Token.Agent, r.Token.Caller, r.Token.Person = caller.Tenant, caller.Agent, caller.ID(), caller.Person
	}
	g := grant{Authority: f.Attempt.Authority, Access: token.Access, Refresh: token.Refresh, Auth: server.Auth, Network: server.Network}
	g.Authority.Client.Method = token.Method
	encrypted, err := s.encrypt(ctx, at.key(), r.Binding, g)
	if err != nil {
		return "", err
	}
	r.fill(token, encrypted, g.Authority.Issuer, now)
	_, err = store.Save(ctx, s.State, at.key(), r, r.expiry(now), store.Always)
	s.tokens.Forget(at)
	if token.Refresh == "" && !token.Expires.IsZero() {
		warning = fmt.Sprintf("no refresh token came, so the login ends at %s; %s", token.Expires.UTC().Format(time.RFC3339), refreshAdvice)
	}
	return warning, err
}

// resetAfterFailure drops what would make the next login fail as this one did. If that fails, the next one tries again.
func (s *Source) resetAfterFailure(ctx context.Context, failed error, at slot, a oauth.Authority) {
	if oauth.ClientRefused(failed) {
		s.forgetClient(ctx, a)
	}
	if !oauth.RefusedAs(failed, "invalid_scope") {
		return
	}
	if previous, err := s.loadToken(ctx, at, nil); err == nil {
		_, _ = s.updateRecord(ctx, at, previous, func(r *record) { r.Requested, r.Wanted = nil, nil })
	}
}

// recordOutcome records how an operator's login ended, for the command that waits on it.
// If that fails, the login reads as expired. A user's link is left as it is.
func (s *Source) recordOutcome(ctx context.Context, l linkItem, failed error, cond store.Condition) {
	if l.Link.Caller != nil {
		return
	}
	if l.Link.Login.State = LoginDone; failed != nil {
		l.Link.Login.State, l.Link.Login.Problem = LoginFailed, failed.Error()
	}
	_ = s.saveLink(ctx, &l, cond)
}

func (s *Source) clientMetadataURL(base string) string {
	return cmp.Or(s.ClientMetadataURL, base+ClientMetadataPath)
}

// ClientMetadata returns the gateway's client ID metadata document.
func (s *Source) ClientMetadata(ctx context.Context, view *config.View) (jsontext.Value, error) {
	base, err := s.Base(ctx, view)
	if err != nil {
		return nil, err
	}
	return wire.Marshal(&oauthex.ClientRegistrationResponse{
		ClientID:                   s.clientMetadataURL(base),
		ClientRegistrationMetadata: *oauth.Metadata(base + CallbackPath),
	})
}
