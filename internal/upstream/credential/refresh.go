package credential

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/oauth"
)

const (
	// authTimeout bounds one dealing with an authorization server, discovery included.
	authTimeout = 8 * time.Second
	// leaseFor outlasts a refresh and the writes after it.
	leaseFor = 20 * time.Second
	// retryAfter spaces out refreshes that fail, and forceEvery those that a 401 causes.
	retryAfter = 5 * time.Second
	forceEvery = 10 * time.Second
	// suspectWithin is how soon a second 401 suggests that new tokens do not help.
	suspectWithin = 2 * time.Minute
	saveAttempts  = 3
)

// A need says why the present token will not do, beyond its age.
type need struct {
	unlike string   // an access token that the server has refused
	scopes []string // to add, for client credentials
}

// errBusy means that another request is refreshing the token.
var errBusy = errors.New("another request is still refreshing the token")

// replace puts a token that meets the need in b.held. Of all the requests that
// want one, on any instance, the one that wins the lease refreshes, and the rest wait for it.
func (b *bearer) replace(ctx context.Context, n need) error {
	patience, cancel := context.WithTimeout(ctx, authTimeout+store.Timeout)
	defer cancel()
	// Within an instance they take turns, so that only one of them polls the store.
	turn := make(chan struct{})
	for {
		other, taken := b.source.turns.LoadOrStore(b.slot, turn)
		if !taken {
			defer func() { b.source.turns.Delete(b.slot); close(turn) }()
			return b.poll(ctx, patience.Done(), n)
		}
		if n.unlike == "" && b.held.valid(b.source.now()) {
			return nil
		}
		select {
		case <-other.(chan struct{}):
		case <-patience.Done():
			return errBusy
		}
		if h, _, err := b.source.tokens.Get(ctx, b.slot); err == nil && h.fresh(b.source.now()) && h.Encrypted != b.held.Encrypted && h.grant.Access != n.unlike {
			b.held = h
			return nil
		}
	}
}

func (b *bearer) poll(ctx context.Context, giveUp <-chan struct{}, n need) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		h, err := b.advance(ctx, n)
		if err == nil {
			if h.Encrypted != b.held.Encrypted {
				// Loaded rather than set, so that a revocation cannot be overtaken.
				b.source.tokens.Forget(b.slot)
				_, _, _ = b.source.tokens.Get(ctx, b.slot)
			}
			b.held = h
			return nil
		}
		if !errors.Is(err, errBusy) && !errors.Is(err, store.ErrConflict) && !errors.Is(err, errReplaced) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-giveUp:
			return errBusy
		}
	}
}

// advance reads the slot, and does what its state calls for.
func (b *bearer) advance(ctx context.Context, n need) (*held, error) {
	h, err := b.source.loadToken(ctx, b.slot, b.held)
	if err != nil {
		return nil, err
	}
	now := b.source.now()
	refused := n.unlike != "" && h.grant.Access == n.unlike
	leased, resting := now.Before(h.Lease), recent(h.Failure.Time, now, retryAfter)
	switch {
	case !refused && (h.fresh(now) || h.valid(now) && (leased || resting)):
		return h, nil
	case h.ended(now) != "":
		return nil, b.loginRequired(ctx, h.ended(now))
	case h.grant.Access == "" && b.slot.kind == config.AuthAuthorizationCode:
		return nil, b.loginRequired(ctx, h.absent)
	case leased:
		return nil, errBusy
	case resting:
		return nil, b.failed(ctx, h.Failure)
	case refused && n.scopes == nil && (!h.Token.Renewable || recent(h.Forced, now, forceEvery)):
		return nil, b.rejected(ctx, h)
	}
	claim := h.record
	claim.Lease = now.Add(leaseFor)
	if refused && n.scopes == nil {
		if claim.Forced = now; recent(h.Forced, now, suspectWithin) {
			claim.Rejected = now
		}
	}
	// From here on the caller's leaving must not lose a refresh token that has been rotated.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := store.Save(ctx, b.source.State, b.slot.key(), claim, claim.expiry(now), store.IfVersion(h.version)); err != nil {
		return nil, err
	}
	return b.refresh(ctx, h, n)
}

// refresh gets a new token under the lease, and stores it.
func (b *bearer) refresh(ctx context.Context, from *held, n need) (*held, error) {
	s, now := b.source, b.source.now()
	token, next, requested, err := b.fetch(ctx, from, n)
	if err != nil {
		return nil, b.fail(ctx, from, n, err)
	}
	next.Access, next.Refresh, next.Auth, next.Network = token.Access, token.Refresh, b.server.Auth, b.server.Network
	encrypted, err := s.encrypt(ctx, b.slot.key(), from.Binding, next)
	if err != nil {
		return nil, b.fail(ctx, from, n, err)
	}
	fill := func(r *record) {
		if b.slot.kind == config.AuthClientCredentials {
			r.Requested, r.Token.Scopes = requested, requested
		}
		r.fill(token, encrypted, next.Authority.Issuer, now)
	}
	for attempt := 1; ; attempt++ {
		stored, err := s.amend(ctx, b.slot, from, fill)
		switch {
		case err == nil || stored.Encrypted == encrypted && errors.Is(err, errReplaced): // The second: only a reply was lost.
			return &held{record: stored, grant: next}, nil
		case errors.Is(err, errReplaced):
			if stored.Binding == "" {
				_ = s.revokeGrant(ctx, next) // Its revocation could not reach these tokens. Nobody is left to tell.
			}
			return nil, err
		case attempt == saveAttempts:
			return nil, fmt.Errorf("store the new token: %w", err)
		}
		time.Sleep(time.Duration(attempt) * 50 * time.Millisecond)
	}
}

func (b *bearer) fetch(ctx context.Context, from *held, n need) (token oauth.Token, next grant, requested []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	s := b.source
	if b.slot.kind == config.AuthClientCredentials {
		token, next.Authority, requested, err = s.clientCredentials(ctx, b.server, oauth.Union(from.Requested, n.scopes))
		return token, next, requested, err
	}
	token, err = s.asClient(ctx, b.server.Auth, from.grant.Authority, func(a oauth.Authority) (oauth.Token, error) {
		return a.Refresh(ctx, s.client(b.server), s.now(), from.grant.Refresh)
	})
	return token, from.grant, nil, err
}

// fail records a refresh that failed, and ends the lease.
func (b *bearer) fail(ctx context.Context, from *held, n need, cause error) error {
	f := b.judge(cause, from.grant.Authority.Client)
	_, err := b.source.amend(ctx, b.slot, from, func(r *record) {
		r.Lease, r.Failure = time.Time{}, f
		if b.slot.kind == config.AuthClientCredentials {
			r.Requested = nil // A scope that was added may be what is refused.
		}
	})
	switch {
	case errors.Is(err, errReplaced):
		return err
	case f.Final:
		if oauth.ClientRefused(cause) {
			b.source.forgetClient(ctx, from.grant.Authority)
		}
		b.source.tokens.Forget(b.slot)
		return b.loginRequired(ctx, problemEnded+f.Reason)
	case n.unlike == "" && from.valid(f.Time):
		return cause // The old token still serves, so nobody is asked to log in.
	}
	return b.failed(ctx, f)
}

// judge decides what a refresh's error means for the login.
func (b *bearer) judge(cause error, client oauth.Client) failure {
	f := failure{Time: b.source.now(), Reason: cause.Error()}
	switch clientRefused := oauth.ClientRefused(cause); {
	case b.server.Auth.ClientID != "" && (clientRefused || errors.Is(cause, oauth.ErrKey)):
		f.Client = true
	case b.slot.kind == config.AuthClientCredentials:
	// A client that is a URL is also refused when its document could not be fetched.
	case oauth.GrantRefused(cause) || clientRefused && !strings.HasPrefix(client.ID, "https://"):
		f.Final = true
	default:
		f.Login = oauth.Refused(cause) // Many servers have their own word for a dead refresh token.
	}
	return f
}

func (b *bearer) failed(ctx context.Context, f failure) error {
	if f.Login {
		return b.loginRequired(ctx, "the login could not be renewed: "+f.Reason)
	}
	return errors.New(f.Reason)
}
