package authserver

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// A ticket is what a client trades for tokens: generation 0 of a grant is its code, and each later one a refresh token.
// It is a MAC over its own parts. So none is stored, racing refreshes all get the same one, and an old one is still known for what it is.
type ticket struct {
	identity.GrantRef
	generation int
}

func (r *request) spell(t ticket) (string, error) {
	parts := fmt.Sprintf("%s_%s_%d", t.Person, t.ID, t.generation)
	mac, err := r.mac("ticket", parts)
	return identity.TicketPrefix + parts + "_" + mac, err
}

var errUnknownTicket = invalidGrant("This gateway did not issue that code or refresh token, or it has expired. Sign in again.")

func (r *request) readTicket(text string) (t ticket, _ error) {
	parts := strings.Split(strings.TrimPrefix(text, identity.TicketPrefix), "_")
	if len(parts) != 4 {
		return t, errUnknownTicket
	}
	t.Person, t.ID = parts[0], parts[1]
	t.generation, _ = strconv.Atoi(parts[2])
	want, err := r.spell(t)
	if err == nil && !equal(text, want) {
		err = errUnknownTicket
	}
	return t, err
}

func (r *request) mac(purpose, text string) (string, error) {
	key, err := r.Box.Key(r.Context(), purpose)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)), err
}

// A grantState is the part of a grant that only the authorization server can read.
type grantState struct {
	// Generation is that of the one ticket that can be traded now.
	Generation int              `json:"generation"`
	Challenge  string           `json:"challenge"`
	Renewal    identity.Renewal `json:"renewal"`
	// Until LeaseEnds, the request that chose Lease is asking the issuer.
	Lease     string    `json:"lease,omitzero"`
	LeaseEnds time.Time `json:"lease_ends,omitzero"`
}

const statePurpose = "grant state"

func (r *request) seal(stored *identity.StoredGrant, state grantState) (err error) {
	stored.Private, err = r.Box.EncryptJSON(r.Context(), statePurpose, state, []byte(stored.Grant.ID))
	return err
}

// change applies a step to a client's working grant, in one conditional write. A step that ends the grant
// has that stored and recorded, and the client gets invalid_grant.
func (r *request) change(c client, ref identity.GrantRef, step func(*identity.StoredGrant, *grantState) error) (*identity.Grant, error) {
	stored, err := r.grants().Update(r.Context(), ref, func(stored *identity.StoredGrant) error {
		if !c.holds(&stored.Grant) {
			return invalidGrant("The code or token was issued to another client.")
		}
		if r.view.Suspension(stored.Grant.Issuer, stored.Grant.Subject) != nil {
			return invalidGrant("This sign-in has ended, because the account is suspended. Ask an operator.")
		}
		if reason := stored.Grant.EndedIn(r.view, r.Now()); reason != "" {
			return errEnded(reason)
		}
		if reason := stored.Grant.BlockedIn(r.view); reason != "" {
			stored.End(reason) // The client is about to be told so, and to forget its tokens.
			return nil
		}
		var state grantState
		if err := r.Box.DecryptJSON(r.Context(), statePurpose, stored.Private, []byte(ref.ID), &state); err != nil {
			return err
		}
		if err := step(stored, &state); err != nil || stored.Grant.Ended != "" {
			return err
		}
		return r.seal(stored, state)
	})
	switch {
	case errors.Is(err, store.ErrNotFound), errors.Is(err, secret.ErrDecrypt):
		return nil, errUnknownTicket
	case err == nil && stored.Grant.Ended != "":
		r.ended(&stored.Grant)
		return nil, errEnded(stored.Grant.Ended)
	}
	return &stored.Grant, err
}

func errEnded(reason string) error {
	return invalidGrant("This sign-in has ended, because %s. Sign in again.", reason)
}
