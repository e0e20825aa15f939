package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream/oauth"
)

// bearer is the scheme of both OAuth flows.
type bearer struct {
	source *Source
	view   *config.View
	server *config.Server
	caller *identity.Caller
	slot   slot
	state  *tokenState

	clientSecret string // the configured one, if the vault gave it
}

func (s *Source) newBearer(ctx context.Context, view *config.View, server *config.Server, caller *identity.Caller) (*bearer, error) {
	b := &bearer{source: s, view: view, server: server, caller: caller, slot: slotFor(server, caller)}
	var err error
	if b.state, _, err = s.tokens.Get(ctx, b.slot); err != nil {
		return nil, err
	}
	// A server that issues its own tokens has seen the secret. A token that works does not depend on reading it.
	b.clientSecret, _, _ = s.Secrets.Expand(ctx, server.Auth.ClientSecret)
	if b.state.fresh(s.now()) {
		return b, nil
	}
	// The cache may be behind: a login may just have finished on another instance.
	err = b.replace(ctx, requirement{})
	if _, refused := errors.AsType[*refusal.Error](err); err != nil && !refused && b.state.valid(s.now()) {
		return b, nil // The refresh was early, and can wait.
	}
	return b, err
}

func (b *bearer) sign(r *http.Request, _ []byte) error {
	r.Header.Set("Authorization", "Bearer "+b.state.grant.Access)
	return nil
}

func (b *bearer) secrets() []string {
	grant := &b.state.grant
	all := []string{grant.Access, grant.Replaced, grant.Refresh}
	for _, secret := range []string{b.clientSecret, grant.Authority.Client.Secret} {
		all = append(all, secret, url.QueryEscape(secret)) // Basic authentication escapes it before base64.
	}
	return all
}

// renew reports whether it has put a different token in place.
func (b *bearer) renew(ctx context.Context, status int, header http.Header) (bool, error) {
	sent := b.state.grant.Access
	if status == http.StatusUnauthorized {
		err := b.replace(ctx, requirement{refusedToken: sent})
		if err == nil && b.state.grant.Access == sent {
			err = b.rejected(ctx, b.state)
		}
		return err == nil, err
	}
	challenge := oauth.ParseChallenge(header)
	if !challenge.InsufficientScope {
		return false, nil
	}
	err := b.stepUp(ctx, challenge.Scopes)
	return err == nil && b.state.grant.Access != sent, err
}

// stepUp answers a demand for more scopes (MCP authorization, "Step-Up Authorization Flow").
// auth.scopes, where it is set, is the operator's limit, which a server cannot raise.
func (b *bearer) stepUp(ctx context.Context, demanded []string) error {
	current, err := b.source.loadToken(ctx, b.slot, b.state)
	if err != nil {
		return err
	}
	missing, limit := oauth.Missing(demanded, current.Token.Scopes), b.server.Auth.Scopes
	beyond := len(limit) > 0 && len(oauth.Missing(missing, limit)) > 0
	switch {
	case len(missing) == 0 || current.grant.Access == "":
		return b.replace(ctx, requirement{}) // Asking again would change nothing, but another request may have done so.
	case b.slot.kind == config.AuthClientCredentials && !beyond:
		if len(oauth.Union(current.Requested, missing)) == len(current.Requested) {
			return nil
		}
		return b.replace(ctx, requirement{refusedToken: current.grant.Access, scopes: missing})
	case len(oauth.Missing(missing, current.Wanted)) > 0:
		if _, err := b.source.updateRecord(ctx, b.slot, current, func(r *record) { r.Wanted = oauth.Union(r.Wanted, missing) }); err != nil {
			return err
		}
	}
	if beyond {
		refused := refusal.New(refusal.AuthorizationRequired, rule+".scopes",
			"The server %q wants more access for this call than the gateway may ask for. An operator must add to its auth.scopes; calling again before then will not help.", b.server.ID)
		refused.Cause = errors.New("the server wants the scopes " + strings.Join(missing, " "))
		return refused
	}
	return b.loginRequired(ctx, "the call needs more access than was granted")
}

// rejected reports a token that the server refuses and a refresh cannot mend.
// The token is kept, since a server may answer 401 for one call or one minute.
func (b *bearer) rejected(ctx context.Context, state *tokenState) error {
	b.noteRejection(ctx, state)
	if b.slot.kind == config.AuthClientCredentials {
		refused := unavailable(b.server, errors.New(problemRejected))
		refused.Message = fmt.Sprintf("The server %q refused the gateway's credential with HTTP 401. If this goes on, an operator can see why with `mcpgate status`.", b.server.ID)
		return refused
	}
	return b.loginRequired(ctx, problemRejected)
}

func (b *bearer) noteRejection(ctx context.Context, state *tokenState) {
	if now := b.source.now(); !recent(state.Rejected, now, noteEvery) {
		_, _ = b.source.updateRecord(ctx, b.slot, state, func(r *record) { r.Rejected = now }) // It only informs Status.
		b.source.tokens.Forget(b.slot)
	}
}

func (b *bearer) dropRejection(ctx context.Context) {
	if !b.state.Rejected.IsZero() {
		_, _ = b.source.updateRecord(ctx, b.slot, b.state, func(r *record) { r.Rejected = time.Time{} }) // A later call tries again.
		b.source.tokens.Forget(b.slot)
	}
}

// loginRequired tells the caller who must log in, with a link if that is the caller.
func (b *bearer) loginRequired(ctx context.Context, why string) error {
	// The rest is the authorization server's own text, which a model should not be given.
	summary, _, _ := strings.Cut(why, ":")
	if b.slot.owner == "" {
		refused := refusal.New(refusal.AuthorizationRequired, rule,
			"The server %q needs a login (%s). An operator must run `%s`; calling again before then will not help.",
			b.server.ID, cmp.Or(summary, problemNoLogin), loginCommand(b.server))
		refused.Cause = errors.New(cmp.Or(why, problemNoLogin))
		return refused
	}
	link, err := b.source.userLink(ctx, b.view, b.server, *b.caller)
	if err != nil {
		return unavailable(b.server, err)
	}
	refused := refusal.New(refusal.AuthorizationRequired, rule,
		"The server %q needs the user's own account (%s). Ask the user to open %s and connect it, then call again. The link works once, and only for them.",
		b.server.ID, cmp.Or(summary, "none is connected"), link)
	refused.Link = link
	return refused
}
