package identity

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
)

const (
	keysFresh = 15 * time.Minute
	keysGrace = 24 * time.Hour // while the issuer is down
	// An unknown key id may cause a fetch once in refetchAfter. A failed fetch is
	// retried after firstRetry, which doubles up to lastRetry.
	refetchAfter = 30 * time.Second
	firstRetry   = 2 * time.Second
	lastRetry    = time.Minute

	fetchTimeout = 5 * time.Second
	maxDocument  = 1 << 20
)

// unknownKeyID is an id that no key has. Asking for it forces a fetch, at most once in refetchAfter.
const unknownKeyID = "\x00"

// An IssuerError is a fault of an issuer's, or of the way to it, and not of the gateway or the credential.
type IssuerError struct {
	Issuer string
	Err    error
}

func (e *IssuerError) Error() string { return fmt.Sprintf("issuer %s: %v", e.Issuer, e.Err) }

func (e *IssuerError) Unwrap() error { return e.Err }

// issuerMetadata is what the gateway reads of an issuer's discovery document.
type issuerMetadata struct {
	Issuer                string   `json:"issuer"`
	AuthorizationEndpoint string   `json:"authorization_endpoint"`
	TokenEndpoint         string   `json:"token_endpoint"`
	UserInfoEndpoint      string   `json:"userinfo_endpoint"`
	Prompts               []string `json:"prompt_values_supported"`
	JWKSURI               string   `json:"jwks_uri"`
	TokenAuthMethods      []string `json:"token_endpoint_auth_methods_supported"`
	Scopes                []string `json:"scopes_supported"`
	// SendsIss is set by an issuer that names itself in each authorization response (RFC 9207).
	SendsIss bool `json:"authorization_response_iss_parameter_supported"`
}

// A snapshot is an issuer's metadata and keys, from one fetch.
type snapshot struct {
	issuerMetadata
	document wire.Object
	keys     []jose.JSONWebKey
}

type providerKey struct {
	url     string
	private bool
}

// A provider caches what one issuer publishes. go-oidc's key set is not used,
// because it fetches for every unknown key id, and in the background.
type provider struct {
	url      string
	client   *http.Client
	now      func() time.Time
	fetching chan struct{} // held while fetching
	state    atomic.Pointer[providerState]
}

type providerState struct {
	snapshot  *snapshot
	fetched   time.Time
	refetched time.Time // when an unknown key id last caused a fetch
	failed    time.Time
	failure   error
	backoff   time.Duration
}

func (a *Authenticator) provider(issuer *config.Issuer) *provider {
	key := providerKey{issuer.URL, issuer.Network == config.NetworkPrivate}
	p, ok := a.providers.Load(key)
	if !ok {
		fresh := &provider{url: key.url, client: a.Guard.Client(key.private), now: a.Now, fetching: make(chan struct{}, 1)}
		fresh.state.Store(new(providerState))
		p, _ = a.providers.LoadOrStore(key, fresh)
	}
	return p.(*provider)
}

// within uses the wall clock, since the monotonic one may stand still in a frozen instance.
func within(then, now time.Time, d time.Duration) bool {
	age := now.Round(0).Sub(then.Round(0))
	return age >= 0 && age < d
}

// has reports whether the state can check a token signed by keyID. "" asks for no key in particular.
func (s *providerState) has(keyID string, now time.Time) bool {
	return within(s.fetched, now, keysGrace) &&
		(keyID == "" || slices.ContainsFunc(s.snapshot.keys, func(k jose.JSONWebKey) bool { return k.KeyID == keyID }))
}

func (s *providerState) needsFetch(keyID string, now time.Time) bool {
	if s.failure != nil && within(s.failed, now, s.backoff) {
		return false
	}
	return !within(s.fetched, now, keysFresh) || !s.has(keyID, now) && !within(s.refetched, now, refetchAfter)
}

// get returns what the issuer publishes, fetching it if it is old or lacks keyID.
func (p *provider) get(ctx context.Context, keyID string) (*snapshot, error) {
	s := p.state.Load()
	// A request that can be served does not queue behind another's fetch.
	if now := p.now(); s.needsFetch(keyID, now) && (len(p.fetching) == 0 || !s.has(keyID, now)) {
		select {
		case p.fetching <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		s = p.refresh(ctx, keyID)
	}
	if s.failure != nil && !s.has(keyID, p.now()) {
		return nil, &IssuerError{p.url, s.failure}
	}
	return s.snapshot, nil
}

func (p *provider) refresh(ctx context.Context, keyID string) *providerState {
	defer func() { <-p.fetching }()
	s, now := *p.state.Load(), p.now()
	if !s.needsFetch(keyID, now) {
		return &s
	}
	// Others wait for this fetch, so cancelling one request must not fail it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	fetched, err := p.fetch(ctx)
	if err != nil {
		s.failed, s.failure, s.backoff = p.now(), err, min(max(firstRetry, 2*s.backoff), lastRetry)
	} else {
		if within(s.fetched, now, keysFresh) {
			s.refetched = now
		}
		s = providerState{snapshot: fetched, fetched: now, refetched: s.refetched}
	}
	p.state.Store(&s)
	return &s
}

func (p *provider) fetch(ctx context.Context) (*snapshot, error) {
	client := discovery.Client{HTTP: p.client, Mode: discovery.OpenID, MaxBytes: maxDocument}
	metadata, body, err := discovery.Issuer[issuerMetadata](ctx, client, p.url)
	if err != nil {
		return nil, err
	}
	found := &snapshot{issuerMetadata: metadata}
	found.document, _ = wire.ParseObject(body) // It names its issuer, so it is an object.
	if body, err = client.Get(ctx, found.JWKSURI); err == nil {
		found.keys, err = SigningKeys(body)
	}
	if err != nil {
		return nil, fmt.Errorf("its jwks_uri: %w", err)
	}
	return found, nil
}

// SigningKeys returns the public signing keys of a JWKS. It skips keys of other kinds, and fails if none is left.
func SigningKeys(jwks []byte) (keys []jose.JSONWebKey, err error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if wire.Unmarshal(jwks, &set) != nil {
		return nil, errors.New("not a JSON Web Key Set")
	}
	for _, raw := range set.Keys {
		// Certificates add nothing here, and the library refuses a key whose certificate it cannot check.
		members, _ := wire.ParseObject(raw)
		var key jose.JSONWebKey
		if key.UnmarshalJSON(members.Without("x5c", "x5t", "x5t#S256", "x5u").JSON()) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("no public signing key is listed")
	}
	return keys, nil
}

// issuerAt returns the configured issuer with that URL, or nil.
func issuerAt(view *config.View, address string) *config.Issuer {
	for i := range view.Issuers {
		if discovery.SameURL(view.Issuers[i].URL, address) {
			return &view.Issuers[i]
		}
	}
	return nil
}
