package credential

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/oauth"
)

const (
	// authTimeout bounds one exchange with an authorization server, discovery included.
	authTimeout = 8 * time.Second
	// leaseDuration outlasts a refresh and the writes after it.
	leaseDuration = 20 * time.Second
	// retryAfter spaces out refreshes that fail, and forceEvery those that a 401 causes.
	retryAfter = 5 * time.Second
	forceEvery = 10 * time.Second
	// suspectWithin is how soon a second 401 suggests that new tokens do not help.
	suspectWithin = 2 * time.Minute
	saveAttempts  = 3
)

// A requirement says why the present token will not do, beyond its age.
type requirement struct {
	refusedToken string   // an access token that the server has refused
	scopes       []string // to add, for client credentials
}

// errBusy means that another request is refreshing the token.
var errBusy = own(errors.New("another request is still refreshing the token"))

// replace puts a token that meets n in b.state. Of all the requests that
// want one, on any instance, the one that wins the lease refreshes, and the rest wait for it.
func (b *bearer) replace(ctx context.Context, n requirement) error {
	waiting, cancel := context.WithTimeout(ctx, authTimeout+store.Timeout)
	defer cancel()
	// Within an instance they take turns, so that only one of them polls the store.
	done := make(chan struct{})
	for {
		other, taken := b.source.refreshing.LoadOrStore(b.slot, done)
		if !taken {
			defer func() { b.source.refreshing.Delete(b.slot); close(done) }()
			return b.poll(ctx, waiting.Done(), n)
		}
		if n.refusedToken == "" && b.state.valid(b.source.now()) {
			return nil
		}
		select {
		case <-other.(chan struct{}):
		case <-waiting.Done():
			return errBusy
		}
		if state, _, err := b.source.tokens.Get(ctx, b.slot); err == nil && state.fresh(b.source.now()) && state.Encrypted != b.state.Encrypted && state.grant.Access != n.refusedToken {
			b.state = state
			return nil
		}
	}
}

func (b *bearer) poll(ctx context.Context, timeout <-chan struct{}, n requirement) error {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		state, err := b.tryReplace(ctx, n)
		if err == nil {
			if state.Encrypted != b.state.Encrypted {
				// The cache is reloaded and not set, which could put back a token that was just revoked.
				b.source.tokens.Forget(b.slot)
				_, _, _ = b.source.tokens.Get(ctx, b.slot)
			}
			b.state = state
			return nil
		}
		if !errors.Is(err, errBusy) && !errors.Is(err, store.ErrConflict) && !errors.Is(err, errReplaced) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-timeout:
			return errBusy
		}
	}
}

// tryReplace reads the slot, and does what its state calls for.
func (b *bearer) tryReplace(ctx context.Context, n requirement) (*tokenState, error) {
	state, err := b.source.loadToken(ctx, b.slot, b.state)
	if err != nil {
		return nil, err
	}
	now := b.source.now()
	refused := n.refusedToken != "" && state.grant.Access == n.refusedToken
	leased, backingOff := state.leased(now), recent(state.Failure.Time, now, retryAfter)
	switch {
	case !refused && (state.fresh(now) || state.valid(now) && (leased || backingOff)):
		return state, nil
	case state.ended(now) != "":
		return nil, b.loginRequired(ctx, state.ended(now))
	case state.grant.Access == "" && b.slot.kind == config.AuthAuthorizationCode:
		return nil, b.loginRequired(ctx, state.absent)
	case leased:
		return nil, errBusy
	case backingOff:
		return nil, b.failureError(ctx, state.Failure)
	case refused && n.scopes == nil && (!state.Token.Renewable || recent(state.Forced, now, forceEvery)):
		return nil, b.rejected(ctx, state)
	}
	claim := state.record
	claim.Lease = now.Add(leaseDuration)
	if refused && n.scopes == nil {
		if claim.Forced = now; recent(state.Forced, now, suspectWithin) {
			claim.Rejected = now
		}
	}
	// From here on, a cancelled request must not lose a rotated refresh token.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := store.Save(ctx, b.source.State, b.slot.key(), claim, claim.expiry(now), store.IfVersion(state.version)); err != nil {
		return nil, own(err)
	}
	return b.refresh(ctx, state, n)
}

// refresh gets a new token under the lease, and stores it.
func (b *bearer) refresh(ctx context.Context, from *tokenState, n requirement) (*tokenState, error) {
	s, now := b.source, b.source.now()
	token, next, requested, err := b.fetch(ctx, from, n)
	if err != nil {
		return nil, b.recordFailure(ctx, from, n, err)
	}
	next.Access, next.Refresh, next.Auth, next.Network = token.Access, token.Refresh, b.server.Auth, b.server.Network
	next.Replaced, next.Authority.Client.Method = from.grant.Access, token.Method
	encrypted, err := s.encrypt(ctx, b.slot.key(), from.Binding, next)
	if err != nil {
		return nil, b.recordFailure(ctx, from, n, err)
	}
	fill := func(r *record) {
		if b.slot.kind == config.AuthClientCredentials {
			r.Requested, r.Token.Scopes = requested, requested
		}
		r.fill(token, encrypted, next.Authority.Issuer, now)
	}
	for attempt := 1; ; attempt++ {
		stored, err := s.updateRecord(ctx, b.slot, from, fill)
		switch {
		case err == nil || stored.Encrypted == encrypted && errors.Is(err, errReplaced): // An earlier attempt may have been stored, and its reply lost.
			return &tokenState{record: stored, grant: next}, nil
		case errors.Is(err, errReplaced):
			if stored.Binding == "" {
				_ = s.revokeGrant(ctx, next) // The login was revoked during the refresh, so these tokens must go too.
			}
			return nil, err
		case attempt == saveAttempts:
			return nil, fmt.Errorf("store the new token: %w", err)
		}
		time.Sleep(time.Duration(attempt) * 50 * time.Millisecond)
	}
}

func (b *bearer) fetch(ctx context.Context, from *tokenState, n requirement) (token oauth.Token, next grant, requested []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, authTimeout)
	defer cancel()
	s := b.source
	if b.slot.kind == config.AuthClientCredentials {
		token, next.Authority, requested, err = s.clientCredentials(ctx, b.server, oauth.Union(from.Requested, n.scopes))
		return token, next, requested, err
	}
	authority := from.grant.Authority
	if b.server.Auth.OmitResource { // Setting it mends a login that exists.
		authority.Resource = ""
	}
	token, err = s.withClientAuth(ctx, b.server.Auth, authority, func(a oauth.Authority) (oauth.Token, error) {
		return a.Refresh(ctx, s.client(b.server), s.now(), from.grant.Refresh, from.Requested)
	})
	return token, from.grant, nil, err
}

// recordFailure records a refresh that failed, and ends the lease.
func (b *bearer) recordFailure(ctx context.Context, from *tokenState, n requirement, cause error) error {
	f := b.classify(cause, from.grant.Authority.Client)
	_, err := b.source.updateRecord(ctx, b.slot, from, func(r *record) {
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
	case n.refusedToken == "" && from.valid(f.Time):
		return cause // The old token still serves, so nobody is asked to log in.
	}
	return b.failureError(ctx, f)
}

// classify decides what a refresh's error means for the login.
func (b *bearer) classify(cause error, client oauth.Client) failure {
	f := failure{Time: b.source.now(), Reason: cause.Error()}
	switch clientRefused := oauth.ClientRefused(cause); {
	case OwnFault(cause):
		f.Own = true
	case b.server.Auth.ClientID != "" && (clientRefused || errors.Is(cause, oauth.ErrKey)):
		f.Client = true
	case !oauth.Refused(cause):
		f.Outage = !secret.Lasting(cause) && !errors.Is(cause, egress.ErrRefused)
		if answer, ok := errors.AsType[*oauth.Error](cause); ok {
			f.RetryAfter = config.Duration(answer.RetryAfter)
		}
	case b.slot.kind == config.AuthClientCredentials:
	// A client whose id is a URL is also refused when its metadata document could not be fetched, which may be temporary.
	case oauth.GrantRefused(cause) || clientRefused && !strings.HasPrefix(client.ID, "https://"):
		f.Final = true
	default:
		f.Login = true // Many servers have their own word for a dead refresh token.
	}
	return f
}

func (b *bearer) failureError(ctx context.Context, f failure) error {
	switch {
	case f.Login:
		return b.loginRequired(ctx, "the login could not be renewed: "+f.Reason)
	case f.Own:
		return own(errors.New(f.Reason))
	case f.Outage:
		return &Outage{Reason: f.Reason, RetryAfter: f.Time.Add(max(f.RetryAfter.Std(), retryAfter)).Sub(b.source.now())}
	}
	return errors.New(f.Reason)
}
