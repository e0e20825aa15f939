// Package issuertest runs an OpenID Connect issuer on loopback, for tests.
package issuertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// The client that Config names, and the person who signs in unless SignInAs names another.
const (
	ClientID = "mcpgate-pages"
	Subject  = "user-1"
	Email    = "user-1@example.com"
)

// Claims are the members of a token or a document. A nil value removes a default one.
type Claims map[string]any

// With returns c overlaid with other.
func (c Claims) With(other Claims) Claims {
	merged := Claims{}
	maps.Copy(merged, c)
	for name, value := range other {
		if merged[name] = value; value == nil {
			delete(merged, name)
		}
	}
	return merged
}

// overlaid is With that keeps nil values, for claims that are yet to be laid over the defaults.
func (c Claims) overlaid(other Claims) Claims {
	merged := Claims{}
	maps.Copy(merged, c)
	maps.Copy(merged, other)
	return merged
}

// An Issuer signs whatever it is asked to, and signs browsers in without a page.
type Issuer struct {
	URL string

	t   testing.TB
	now func() time.Time

	mu        sync.Mutex
	key       jose.JSONWebKey
	listed    []jose.JSONWebKey
	metadata  Claims
	person    Claims
	userInfo  Claims
	changed   map[string]Claims // by subject
	removed   map[string]bool
	authTime  time.Time
	secret    string
	broken    string
	instead   http.HandlerFunc
	down      bool
	refreshes bool
	grants    map[string]grant
	requests  map[string]int
	replays   int
}

// New starts an issuer that lasts as long as the test.
func New(t testing.TB, now func() time.Time) *Issuer {
	i := &Issuer{t: t, now: now, grants: map[string]grant{}, requests: map[string]int{}, changed: map[string]Claims{}, removed: map[string]bool{}}
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	i.URL = server.URL
	i.Rotate()
	return i
}

// Config returns the entry that makes a gateway accept the issuer's tokens for a tenant.
func (i *Issuer) Config(tenant string) config.Issuer {
	return config.Issuer{URL: i.URL, Network: config.NetworkPrivate, Tenant: tenant, ClientID: ClientID}
}

// Token returns an access token for audience that lasts an hour, with claims over the defaults.
func (i *Issuer) Token(audience string, claims Claims) string {
	return i.Sign("JWT", i.defaults().With(Claims{"aud": audience, "scope": "openid"}).With(claims))
}

func (i *Issuer) defaults() Claims {
	now := i.now()
	return Claims{"iss": i.URL, "sub": Subject, "email": Email, "iat": now.Unix(), "exp": now.Add(time.Hour).Unix()}
}

// Sign returns a JWT with that typ in its header, and exactly those claims.
func (i *Issuer) Sign(typ string, claims Claims) string {
	i.mu.Lock()
	key := i.key
	i.mu.Unlock()
	return Sign(i.t, key, typ, wire.MustMarshal(claims))
}

// Sign returns a JWT of any payload, signed by any key.
func Sign(t testing.TB, key jose.JSONWebKey, typ string, payload []byte) (compact string) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, new(jose.SignerOptions).WithType(jose.ContentType(typ)))
	var signed *jose.JSONWebSignature
	if err == nil {
		signed, err = signer.Sign(payload)
	}
	if err == nil {
		compact, err = signed.CompactSerialize()
	}
	if err != nil {
		t.Error(err)
	}
	return compact
}

// NewKey returns a private ES256 key with a random id.
func NewKey(t testing.TB) jose.JSONWebKey {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
}

func (i *Issuer) change(do func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	do()
}

// Rotate signs with a new key from now on. Earlier keys stay listed.
func (i *Issuer) Rotate() { i.Use(NewKey(i.t)) }

// Use is Rotate to a given private key.
func (i *Issuer) Use(key jose.JSONWebKey) {
	i.change(func() { i.key, i.listed = key, append(i.listed, key.Public()) })
}

// Retire stops listing all keys but the current one.
func (i *Issuer) Retire() { i.change(func() { i.listed = []jose.JSONWebKey{i.key.Public()} }) }

// SetMetadata overlays the discovery document.
func (i *Issuer) SetMetadata(members Claims) { i.change(func() { i.metadata = members }) }

// SignInAs overlays the claims of the tokens that later sign-ins get.
func (i *Issuer) SignInAs(claims Claims) { i.change(func() { i.person = claims }) }

// Change overlays the claims that a person gets from now on, at a refresh too.
func (i *Issuer) Change(subject string, claims Claims) {
	i.change(func() { i.changed[subject] = claims })
}

// Remove has the token and UserInfo endpoints refuse a person.
func (i *Issuer) Remove(subject string) { i.change(func() { i.removed[subject] = true }) }

// OfferRefresh lists the scope offline_access, which gets a refresh token that works once.
func (i *Issuer) OfferRefresh() { i.change(func() { i.refreshes = true }) }

// SetUserInfo adds a UserInfo endpoint that gives claims, each only if the sign-in asked for the scope of its name.
func (i *Issuer) SetUserInfo(claims Claims) { i.change(func() { i.userInfo = claims }) }

// Break makes the requests for one path fail with 500. "" mends that.
func (i *Issuer) Break(path string) {
	i.Intercept(path, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusInternalServerError, Claims{"error": "server_error"})
	})
}

// Intercept has a handler answer the requests for one path, as a firewall might. "" ends that.
func (i *Issuer) Intercept(path string, handler http.HandlerFunc) {
	i.change(func() { i.broken, i.instead = path, handler })
}

// RequireSecret makes the token endpoint want a client secret.
func (i *Issuer) RequireSecret(secret string) { i.change(func() { i.secret = secret }) }

// SetDown makes every request fail with 503, or work again.
func (i *Issuer) SetDown(down bool) { i.change(func() { i.down = down }) }

// Requests counts the requests for a path: /.well-known/openid-configuration, /jwks, /authorize, /token or /register.
func (i *Issuer) Requests(path string) (n int) {
	i.change(func() { n = i.requests[path] })
	return n
}

// Replays counts the codes and refresh tokens that it was sent and did not know, as after their one use.
func (i *Issuer) Replays() (n int) {
	i.change(func() { n = i.replays })
	return n
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var down, broken bool
	var instead http.HandlerFunc
	i.change(func() { i.requests[r.URL.Path]++; down, broken, instead = i.down, i.broken == r.URL.Path, i.instead })
	switch path := r.URL.Path; {
	case broken:
		instead(w, r)
	case path == "/userinfo":
		i.serveUserInfo(w, r)
	case down:
		reply(w, http.StatusServiceUnavailable, Claims{"error": "temporarily_unavailable"})
	case path == "/.well-known/openid-configuration":
		i.change(func() { reply(w, http.StatusOK, i.document()) })
	case path == "/jwks":
		i.change(func() { reply(w, http.StatusOK, jose.JSONWebKeySet{Keys: i.listed}) })
	case path == "/authorize":
		i.authorize(w, r)
	case path == "/token":
		i.token(w, r)
	case path == "/register":
		register(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (i *Issuer) document() Claims {
	document := Claims{
		"issuer":                                i.URL,
		"authorization_endpoint":                i.URL + "/authorize",
		"token_endpoint":                        i.URL + "/token",
		"registration_endpoint":                 i.URL + "/register",
		"jwks_uri":                              i.URL + "/jwks",
		"response_types_supported":              []string{"code"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{i.key.Algorithm},
		"code_challenge_methods_supported":      []string{"S256"},
	}
	if i.userInfo != nil {
		document["userinfo_endpoint"], document["scopes_supported"] = i.URL+"/userinfo", append(slices.Sorted(maps.Keys(i.userInfo)), "openid")
	}
	if i.refreshes {
		document["scopes_supported"] = append(slices.Sorted(maps.Keys(i.userInfo)), "openid", "offline_access")
	}
	return document.With(i.metadata)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(wire.MustMarshal(body))
}
