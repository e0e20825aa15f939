package identity

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// AccessTokenLifetime bounds how long a person who has left the company can go on calling.
const AccessTokenLifetime = 15 * time.Minute

// OwnClaims are those of an access token that the gateway issues (RFC 9068). What the person's issuer
// says of them stays with the grant: a few hundred groups would not fit in a header.
type OwnClaims struct {
	Issuer   string   `json:"iss"`
	Subject  string   `json:"sub"`
	Audience string   `json:"aud"`
	ClientID string   `json:"client_id"`
	ID       string   `json:"jti"`
	IssuedAt int64    `json:"iat"`
	Expires  int64    `json:"exp"`
	Grant    GrantRef `json:"grant"`
}

// A TokenKey is a key that signs the gateway's own access tokens, as the Config table holds it.
type TokenKey struct {
	Public jose.JSONWebKey `json:"public"`
	// Private is encrypted under a key that only the authorization server has.
	Private string `json:"private"`
}

// TokenKeyAt returns where the key that a version called for is stored. See config.SigningKey.
func TokenKeyAt(since int) store.Key {
	return store.Key{Partition: "signing#tokens", Sort: strconv.Itoa(since)}
}

const tokenKeyPrefix = "mcpgate-token."

// TokenKeyID returns a key's kid. unique tells it from a key of the same version that was lost.
func TokenKeyID(since int, unique string) string {
	return tokenKeyPrefix + strconv.Itoa(since) + "." + unique
}

func parseTokenKeyID(id string) (since int, ok bool) {
	rest, ok := strings.CutPrefix(id, tokenKeyPrefix)
	digits, _, _ := strings.Cut(rest, ".")
	since, err := strconv.Atoi(digits)
	return since, ok && err == nil
}

// An ownToken is what a token of the gateway's own has beyond its claims.
type ownToken struct {
	keySince int
	grant    GrantRef
}

// verifyOwn checks the signature of a token whose key id is one of the gateway's.
func (a *Authenticator) verifyOwn(ctx context.Context, signed *jose.JSONWebSignature, members wire.Object, since int) (*token, error) {
	public, err := a.tokenKey(ctx, signed.Signatures[0].Header.KeyID, since)
	if err != nil {
		return nil, err
	}
	own := &ownToken{keySince: since}
	if !signedBy(signed, public) || wire.Unmarshal(members.Get("grant"), &own.grant) != nil {
		return nil, reject("The token's signature matches none of this gateway's keys. Refresh it, or sign in again.")
	}
	return &token{claims: claims(members), verified: a.Now(), own: own}, nil
}

// tokenKey returns the stored key, if there is one. An id never has another key, so an instance reads each once.
func (a *Authenticator) tokenKey(ctx context.Context, id string, since int) ([]jose.JSONWebKey, error) {
	if known, ok := a.tokenKeys.Load(id); ok {
		return known.([]jose.JSONWebKey), nil
	}
	stored, _, err := store.Load[TokenKey](ctx, a.Grants.Table, TokenKeyAt(since))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	public := []jose.JSONWebKey{stored.Public}
	a.tokenKeys.Store(stored.Public.KeyID, public)
	return public, nil
}

// GrantOf returns the grant of an access token that the gateway issued, and the zero value for any other text.
func (a *Authenticator) GrantOf(ctx context.Context, view *config.View, bearer string) (GrantRef, error) {
	t, err := a.verify(ctx, view, bearer)
	if _, rejected := errors.AsType[*Rejection](err); rejected || err == nil && t.own == nil {
		return GrantRef{}, nil
	} else if err != nil {
		return GrantRef{}, err
	}
	return t.own.grant, nil
}

// A heldGrant is a grant as an instance remembers it. The zero value is one that is gone.
type heldGrant struct {
	StoredGrant
	proof Proof
}

func (a *Authenticator) loadGrant(ctx context.Context, ref GrantRef, previous heldGrant) (held heldGrant, err error) {
	switch held.StoredGrant, _, err = store.Load[StoredGrant](ctx, a.Grants.Table, ref.key()); {
	case errors.Is(err, store.ErrNotFound):
		return heldGrant{}, nil
	case err != nil || held.Proof == "":
		return held, err
	case held.Proof == previous.Proof:
		held.proof = previous.proof
		return held, nil
	}
	if err = a.Grants.Box.DecryptJSON(ctx, proofPurpose, held.Proof, []byte(ref.ID), &held.proof); errors.Is(err, secret.ErrDecrypt) {
		return heldGrant{}, nil
	}
	return held, err
}

// ForgetGrant drops what is remembered of one grant, so that a change in this process holds at once rather than within 5 s.
func (a *Authenticator) ForgetGrant(ref GrantRef) { a.caches().grants.Forget(ref) }

// ownCaller is Caller for a token that the gateway issued. Its grant is read as a key is: once in 5 s.
func (a *Authenticator) ownCaller(ctx context.Context, view *config.View, t *token, resource string) (_ Caller, stale bool, _ error) {
	base, _, _ := SplitEndpoint(resource)
	if audience := t.claims.text("aud"); audience != resource && audience != base+"/mcp" {
		return Caller{}, false, reject("The token is meant for another endpoint. Sign in for the resource %s.", resource)
	}
	if !view.SigningKey(config.SignsTokens).Accepts(t.own.keySince, a.Now()) && !view.Predates(t.own.keySince) {
		return Caller{}, false, reject("The key that signed the token has been replaced. Refresh the token.")
	}
	held, stale, err := a.caches().grants.Get(ctx, t.own.grant)
	if err != nil {
		return Caller{}, false, err
	}
	grant := &held.Grant
	if view.Suspension(grant.Issuer, grant.Subject) != nil { // They are told so, and their attempts are recorded.
		return Caller{Tenant: grant.Tenant, Issuer: grant.Issuer, Subject: grant.Subject, Person: grant.Person, Client: grant.Client.Name, Grant: grant.ID}.in(view), stale, nil
	}
	if reason := grant.EndedIn(view, a.Now()); reason != "" {
		return Caller{}, false, reject("This sign-in has ended, because %s. Sign in again.", reason)
	}
	if reason := grant.BlockedIn(view); reason != "" {
		return Caller{}, false, reject("This sign-in is blocked, because %s. Ask an admin.", reason)
	}
	person, err := held.proof.Person(view)
	if err != nil {
		return Caller{}, false, err
	}
	caller, err := a.place(ctx, view, person)
	caller.Client, caller.Grant = grant.Client.Name, grant.ID
	return caller, stale, err
}
