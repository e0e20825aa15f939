package credential

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/oauth"
)

// SharedID is the id of a server's one token that belongs to no user: the
// operator's login, or the client's own.
const SharedID = "shared"

const (
	// tokenPartition holds every token, so that those of a removed server can still be listed.
	tokenPartition = "credential#token"
	// deadRetention is how long a token that no longer works stays in the listing.
	deadRetention = 30 * 24 * time.Hour
	// refreshLead is how long before its expiry a token is refreshed.
	refreshLead = time.Minute
)

// A slot identifies one stored token, and holds the settings that the token is bound to.
type slot struct {
	server, url                        string
	kind                               config.AuthType
	clientID, issuer, tokenURL, scopes string
	authorizeURL                       string
	owner                              string // a caller's ID, which starts with the tenant; "" if shared
}

func slotFor(server *config.Server, caller *identity.Caller) slot {
	auth := &server.Auth
	at := slot{server: server.ID, url: server.URL, kind: auth.Type, clientID: auth.ClientID, issuer: auth.Issuer, tokenURL: auth.TokenURL, authorizeURL: auth.AuthorizeURL}
	if auth.Type == config.AuthClientCredentials {
		at.scopes = strings.Join(auth.Scopes, " ") // Other scopes need a new token, which here takes no login.
	} else if auth.PerUser && caller != nil {
		at.owner = caller.ID()
	}
	return at
}

func (at slot) id() string {
	if at.owner == "" {
		return SharedID
	}
	return digest(at.owner)
}

func (at slot) key() store.Key { return tokenKey(at.server, at.id()) }

func (at slot) binding() string {
	parts := []string{at.server, at.url, string(at.kind), at.clientID, at.issuer, at.tokenURL, at.scopes, at.owner}
	if at.authorizeURL != "" { // Tokens that were stored before there was such a key keep their binding.
		parts = append(parts, at.authorizeURL)
	}
	return digest(parts...)
}

func tokenKey(server, id string) store.Key {
	return store.Key{Partition: tokenPartition, Sort: server + "#" + id}
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// A record is a token as it is stored.
type record struct {
	Token     Token     `json:"token"`
	Binding   string    `json:"binding"`
	Encrypted string    `json:"sealed,omitzero"` // a grant
	RefreshAt time.Time `json:"refresh_at,omitzero"`
	// Requested are the scopes that were asked for, and Wanted those that the server has demanded since.
	Requested []string `json:"requested,omitempty"`
	Wanted    []string `json:"wanted,omitempty"`

	Lease    time.Time `json:"lease,omitzero"`    // until when one instance may refresh
	Forced   time.Time `json:"forced,omitzero"`   // when a 401 last caused a refresh
	Rejected time.Time `json:"rejected,omitzero"` // when the server last refused a token that a refresh could not mend
	Failure  failure   `json:"failure,omitzero"`
}

// A failure is the last refresh, if it failed.
type failure struct {
	Time       time.Time       `json:"time"`
	Reason     string          `json:"reason"`
	Final      bool            `json:"final,omitzero"`  // only a new login helps
	Login      bool            `json:"login,omitzero"`  // a new login may help, and so may another try
	Client     bool            `json:"client,omitzero"` // the configured secret or key is wrong
	Own        bool            `json:"own,omitzero"`    // a part of the gateway was unavailable
	Outage     bool            `json:"outage,omitzero"` // the authorization server was, for RetryAfter if it said so
	RetryAfter config.Duration `json:"retry_after,omitzero"`
}

// A grant is the secret part of a record. The endpoints are encrypted with it, so
// that a write to the table cannot send a refresh token elsewhere.
type grant struct {
	Authority oauth.Authority `json:"authority"`
	Access    string          `json:"access"`
	Refresh   string          `json:"refresh,omitzero"`
	// Replaced is the access token before this one, which the server has seen and may still accept.
	Replaced string `json:"replaced,omitzero"`
	// A configured client's secrets stay references, so that their rotation reaches every grant.
	Auth    config.Auth    `json:"auth"`
	Network config.Network `json:"network,omitzero"`
}

// A tokenState is a slot's record, decrypted. Requests share it through the cache, so it is read-only.
type tokenState struct {
	record
	version store.Version
	grant   grant  // zero if the slot has no token that decrypts
	absent  string // why not, if there is more to say than that nobody has logged in
}

func (t *tokenState) valid(now time.Time) bool {
	return t.grant.Access != "" && !t.Failure.Final && (t.Token.Expires.IsZero() || now.Before(t.Token.Expires))
}

func (t *tokenState) fresh(now time.Time) bool {
	if t.Token.Renewable && store.InFuture(t.Token.Issued, now) {
		return false // Its expiry is as wrong as the clock that dated it.
	}
	return t.valid(now) && (t.RefreshAt.IsZero() || now.Before(t.RefreshAt))
}

// leased reports whether an instance is refreshing the token.
func (r *record) leased(now time.Time) bool {
	return now.Before(r.Lease) && !store.InFuture(r.Lease.Add(-leaseDuration), now)
}

// ended says why the token will never work again, or "" if it may.
func (r *record) ended(now time.Time) string {
	switch t := r.Token; {
	case r.Failure.Final:
		return problemEnded + r.Failure.Reason
	case !t.Renewable && !t.Expires.IsZero() && !now.Before(t.Expires):
		return "the login has expired, and came without a refresh token: " + refreshAdvice
	}
	return ""
}

func (r *record) expiry(now time.Time) time.Time {
	switch {
	case r.Token.Type == config.AuthClientCredentials:
		return now.Add(24 * time.Hour)
	case r.Failure.Final:
		return r.Failure.Time.Add(deadRetention)
	case !r.Token.Renewable && !r.Token.Expires.IsZero():
		return r.Token.Expires.Add(deadRetention)
	}
	return time.Time{}
}

// fill puts a new token and its encrypted grant in the record.
func (r *record) fill(token oauth.Token, encrypted, issuer string, now time.Time) {
	r.Encrypted, r.Lease, r.Failure, r.RefreshAt = encrypted, time.Time{}, failure{}, token.Expires
	r.Token.Issuer, r.Token.Issued, r.Token.Expires = issuer, now.UTC(), token.Expires.UTC()
	r.Token.Renewable = token.Refresh != "" || r.Token.Type == config.AuthClientCredentials
	if r.Token.Renewable && !token.Expires.IsZero() {
		r.RefreshAt = token.Expires.Add(-min(refreshLead, token.Expires.Sub(now)/4))
	}
	if len(token.Scopes) > 0 {
		r.Token.Scopes = token.Scopes
	}
}

func newRecord(at slot) record {
	return record{Binding: at.binding(), Token: Token{ID: at.id(), Server: at.server, URL: shownResource(at.url), Type: at.kind}}
}

// shownResource also takes its own result, and what the first release stored, to the same text.
func shownResource(address string) string {
	return strings.NewReplacer("%7B", "{", "%7D", "}").Replace(oauth.Canonical(redact.HideURLKeys(address)))
}

// loadToken reads a slot. A token that is bound to other settings counts as absent.
func (s *Source) loadToken(ctx context.Context, at slot, previous *tokenState) (*tokenState, error) {
	stored, version, err := store.Load[record](ctx, s.State, at.key())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return &tokenState{record: newRecord(at)}, nil
	case err != nil:
		return nil, own(err)
	case previous != nil && previous.version == version:
		return previous, nil
	case stored.Binding != at.binding():
		return &tokenState{record: newRecord(at), version: version, absent: "the server's url or auth has changed since the last login"}, nil
	case stored.Encrypted == "":
		return &tokenState{record: stored, version: version}, nil
	}
	var decrypted grant
	err = s.decrypt(ctx, at.key(), stored.Binding, stored.Encrypted, &decrypted)
	if errors.Is(err, secret.ErrDecrypt) {
		return &tokenState{record: newRecord(at), version: version, absent: "the stored login does not open with the gateway's present key"}, nil
	}
	if err != nil {
		return nil, err
	}
	return &tokenState{record: stored, version: version, grant: decrypted}, nil
}

// errReplaced means that a token was revoked or replaced while it was being worked on.
var errReplaced = errors.New("the token was revoked or replaced meanwhile")

// updateRecord changes a record as long as it holds the same token as from.
func (s *Source) updateRecord(ctx context.Context, at slot, from *tokenState, change func(*record)) (record, error) {
	updated, err := store.Update(ctx, s.State, at.key(), func(r *record, exists bool) (time.Time, error) {
		if !exists || r.Binding != from.Binding || r.Encrypted != from.Encrypted {
			return time.Time{}, errReplaced
		}
		change(r)
		return r.expiry(s.now()), nil
	})
	return updated, own(err)
}

// recent reports whether then lies less than d in the past. Another instance's clock may be a little ahead.
func recent(then, now time.Time, d time.Duration) bool { return now.Sub(then).Abs() < d }
