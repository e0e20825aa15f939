package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

const (
	// For reuseGrace after a refresh, its token gets the same successor again: a client's windows race each other, and answers get lost.
	reuseGrace = 15 * time.Second
	// The issuer gets renewTimeout, within the 29 s of the shortest front door. A lease outlasts that.
	renewTimeout  = 20 * time.Second
	leaseLifetime = 25 * time.Second
	pollEvery     = 100 * time.Millisecond
)

var errBusy = &oauthError{http.StatusServiceUnavailable, "temporarily_unavailable", "Another refresh of this sign-in is under way. Try again."}

// refresh asks the issuer about the person again. One request does so under a lease, and any that race
// it wait for its result: the issuer's own refresh token may work only once.
func (r *request) refresh(c client, t ticket) (*identity.Grant, error) {
	waiting, cancel := context.WithTimeout(r.Context(), renewTimeout)
	defer cancel()
	for lease := rand.Text(); ; {
		grant, state, err := r.takeLease(c, t, lease)
		switch {
		case err != nil || state.Generation > t.generation:
			return grant, err
		case state.Lease == lease:
			return r.renew(c, grant, state)
		}
		select {
		case <-time.After(pollEvery):
		case <-waiting.Done():
			return nil, errBusy
		}
	}
}

func (r *request) takeLease(c client, t ticket, lease string) (grant *identity.Grant, found grantState, err error) {
	grant, err = r.change(c, t.GrantRef, func(stored *identity.StoredGrant, state *grantState) error {
		defer func() { found = *state }()
		now := r.Now()
		justUsed := t.generation == state.Generation-1 && now.Before(stored.Grant.Refreshed.Add(reuseGrace))
		if t.generation != state.Generation && !justUsed {
			stored.End("a refresh token was used twice, as happens when one is stolen")
			return nil
		}
		if err := r.checkResource(&stored.Grant); err != nil {
			return err
		}
		if justUsed || now.Before(state.LeaseEnds) {
			return store.ErrUnchanged
		}
		state.Lease, state.LeaseEnds = lease, now.Add(leaseLifetime)
		return nil
	})
	return grant, found, err
}

func (r *request) renew(c client, grant *identity.Grant, leased grantState) (*identity.Grant, error) {
	// What the issuer gives must be stored even if the client has left.
	r.Request.Request = r.WithContext(context.WithoutCancel(r.Context()))
	ctx, cancel := context.WithTimeout(r.Context(), renewTimeout)
	defer cancel()
	flow := identity.SignIn{Authenticator: r.Identity, Secrets: r.Secrets}
	person, renewal, fault := flow.Renew(ctx, r.view, grant, leased.Renewal)

	grant, err := r.change(c, grant.Ref(), func(stored *identity.StoredGrant, state *grantState) error {
		if state.Lease != leased.Lease {
			return errBusy
		}
		state.Renewal, state.Lease, state.LeaseEnds = renewal, "", time.Time{}
		if errors.Is(fault, identity.ErrWithdrawn) {
			stored.End(fault.Error())
		}
		if fault != nil { // An outage signs nobody out, and lets nobody stay in either.
			return nil
		}
		err := r.grants().Vouch(r.Context(), r.view, stored, person)
		if _, unplaced := errors.AsType[*identity.Rejection](err); unplaced {
			stored.End("what the issuer now says of the person places them in no tenant")
			return nil
		}
		state.Generation, stored.Grant.Refreshed = state.Generation+1, r.Now().UTC()
		return err
	})
	if err = cmp.Or(err, fault); err == nil {
		r.note(person)
	}
	return grant, err
}
