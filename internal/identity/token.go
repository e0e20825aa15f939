package identity

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

const (
	maxToken = 32 << 10
	// clockSkew is allowed before a token's start. Its end gets none: a client refreshes at that time anyway.
	clockSkew = time.Minute
	// A token's signature is checked again after tokenFresh. All else is checked at each request.
	tokenFresh = time.Minute
	maxTokens  = 1024
)

// algorithms are all asymmetric: with a shared secret, a public key could be used to sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

func isJWT(bearer string) bool {
	return strings.HasPrefix(bearer, "ey") && strings.Count(bearer, ".") == 2
}

// A token is a JWT whose signature is good.
type token struct {
	issuer    string // as configured
	typ       string // from the header, in lower case
	claims    claims
	verified  time.Time
	own       *ownToken // set, in place of issuer, if the gateway issued it
	completed atomic.Pointer[completion]
}

func (a *Authenticator) tokenCaller(ctx context.Context, view *config.View, bearer, resource string) (_ Caller, stale bool, _ error) {
	t, err := a.accessToken(ctx, view, bearer)
	if err != nil {
		return Caller{}, false, err
	}
	if t.own != nil {
		return a.ownCaller(ctx, view, t, resource)
	}
	issuer := issuerAt(view, t.issuer)
	if issuer.FrontOnly {
		return Caller{}, false, reject("Tokens straight from this issuer are not taken. Give the client only the gateway's URL, and sign in again.")
	}
	if err := checkCallerAudience(view, issuer, t, resource); err != nil {
		return Caller{}, false, err
	}
	all, err := a.complete(ctx, issuer, t, bearer)
	if err != nil {
		return Caller{}, false, err
	}
	person, err := newPerson(view, issuer, all.claims)
	if err != nil {
		return Caller{}, false, err
	}
	person.groupsUnknown = all.groupsUnknown
	caller, err := a.place(ctx, view, person)
	return caller, false, err
}

func (a *Authenticator) place(ctx context.Context, view *config.View, person *Person) (Caller, error) {
	caller, err := person.Caller(view)
	if err == nil && a.Seen != nil {
		a.Seen(ctx, view, person, caller)
	}
	return caller, err
}

func (a *Authenticator) tokenOperator(ctx context.Context, view *config.View, bearer, resource string) (Operator, error) {
	t, err := a.accessToken(ctx, view, bearer)
	if err != nil {
		return Operator{}, err
	}
	if t.own != nil {
		return Operator{}, reject("A token from a client's sign-in opens only the MCP endpoints. Use an operator's key.")
	}
	issuer := issuerAt(view, t.issuer)
	if err := checkAdminAudience(issuer, t, resource); err != nil {
		return Operator{}, err
	}
	person, err := newPerson(view, issuer, t.claims)
	if err != nil {
		return Operator{}, err
	}
	return person.Operator(view)
}

// accessToken checks all of a token but its audience.
func (a *Authenticator) accessToken(ctx context.Context, view *config.View, bearer string) (*token, error) {
	tokens, sum := &a.caches().tokens, sha256.Sum256([]byte(bearer))
	t := tokens.get(sum)
	if t == nil || !within(t.verified, a.Now(), tokenFresh) || t.own == nil && issuerAt(view, t.issuer) == nil {
		var err error
		if t, err = a.verify(ctx, view, bearer); err != nil {
			return nil, err
		}
		tokens.put(sum, t)
	}
	if err := t.checkTimes(a.Now()); err != nil {
		return nil, err
	}
	if t.isNotAccessToken() {
		return nil, errIDToken
	}
	if t.claims.get("cnf") != nil {
		return nil, reject("The token is bound to a key (DPoP or mutual TLS), and the gateway takes only bearer tokens.")
	}
	return t, nil
}

var errIDToken = &Rejection{Reason: "The token is an ID token, or another that is not for calling an API. Send the access token."}

// verify checks a token's signature and issuer. Only a configured issuer is ever asked for keys.
func (a *Authenticator) verify(ctx context.Context, view *config.View, compact string) (*token, error) {
	if len(compact) > maxToken {
		return nil, reject("The token is longer than %d bytes.", maxToken)
	}
	signed, err := jose.ParseSignedCompact(compact, algorithms)
	if _, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, reject("The token is unsigned, or its algorithm is not an asymmetric one such as RS256.")
	}
	var members wire.Object
	if err == nil && jsontext.Value(signed.UnsafePayloadWithoutVerification()).IsValid() { // That refuses duplicate names.
		members, _ = wire.ParseObject(signed.UnsafePayloadWithoutVerification())
	}
	if members == nil {
		return nil, reject("The token is not a well-formed JWT.")
	}
	issuer, header := issuerOf(view, members.Text("iss")), signed.Signatures[0].Header
	if since, own := parseTokenKeyID(header.KeyID); own && issuer == nil {
		return a.verifyOwn(ctx, signed, members, since)
	}
	if issuer == nil {
		return nil, reject("The token's issuer is not one that this gateway trusts.")
	}
	found, err := a.provider(issuer).get(ctx, header.KeyID)
	if err != nil {
		return nil, err
	}
	if !signedBy(signed, found.keys) {
		// An issuer may replace its key and keep the id, or give its keys none.
		newer, err := a.provider(issuer).get(ctx, unknownKeyID)
		if err != nil || newer == found || !signedBy(signed, newer.keys) {
			return nil, reject("The token's signature matches none of its issuer's keys.")
		}
	}
	typ, _ := header.ExtraHeaders[jose.HeaderType].(string)
	return &token{issuer: issuer.URL, typ: strings.TrimPrefix(strings.ToLower(typ), "application/"), claims: claims(members), verified: a.Now()}, nil
}

func signedBy(signed *jose.JSONWebSignature, keys []jose.JSONWebKey) bool {
	header := signed.Signatures[0].Header
	return slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		if header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			return false
		}
		_, err := signed.Verify(key.Key)
		return err == nil
	})
}

// issuerOf returns the configured issuer for a token's iss. By default, Entra ID's v2.0 endpoint gives out v1.0 tokens, whose iss differs.
func issuerOf(view *config.View, iss string) *config.Issuer {
	issuer := issuerAt(view, iss)
	if directory, ok := strings.CutPrefix(iss, "https://sts.windows.net/"); ok && issuer == nil {
		return issuerAt(view, "https://login.microsoftonline.com/"+directory+"v2.0")
	}
	return issuer
}

func (t *token) checkTimes(now time.Time) error {
	seconds := float64(now.UnixMilli()) / 1000
	expires, err := strconv.ParseFloat(string(t.claims.get("exp")), 64)
	if err != nil {
		return reject("The token has no expiry.")
	}
	if seconds >= expires {
		return reject("The token has expired. Refresh it, or sign in again.")
	}
	if raw := t.claims.get("nbf"); raw != nil {
		if starts, err := strconv.ParseFloat(string(raw), 64); err != nil || seconds+clockSkew.Seconds() < starts {
			return reject("The token is not valid yet.")
		}
	}
	return nil
}

// declaresAccess reports a token that calls itself an access token: by RFC 9068, or as Cognito and Keycloak do.
func (t *token) declaresAccess() bool {
	return t.typ == "at+jwt" || t.claims.text("token_use") == "access" || t.claims.text("typ") == "Bearer"
}

// isNotAccessToken reports a token that calls itself something else, or has the claims that only ID tokens have.
func (t *token) isNotAccessToken() bool {
	if use := t.claims.text("token_use"); use != "" && use != "access" ||
		slices.Contains([]string{"ID", "Refresh", "Offline", "Logout"}, t.claims.text("typ")) ||
		!slices.Contains([]string{"", "jwt", "jose", "at+jwt"}, t.typ) && !strings.Contains(t.typ, "at+jwt") {
		return true
	}
	return !t.declaresAccess() && (t.claims.hasAny("nonce", "at_hash", "c_hash", "events") || strings.HasPrefix(t.claims.text("jti"), "ID."))
}

// hasAccessClaims reports a token with a claim that ID tokens lack.
func (t *token) hasAccessClaims() bool {
	party := t.claims.text("azp")
	return t.declaresAccess() || t.claims.hasAny("scope", "scp", "permissions", "client_id", "cid", "appid", "azpacr") ||
		party != "" && !slices.Contains(t.claims.values("aud"), party)
}

// A tokenCache saves checking a signature at each request. It holds only verified tokens.
type tokenCache struct {
	mu     sync.Mutex
	tokens map[[sha256.Size]byte]*token
}

func (c *tokenCache) get(sum [sha256.Size]byte) *token {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tokens[sum]
}

func (c *tokenCache) put(sum [sha256.Size]byte, t *token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tokens == nil || len(c.tokens) >= maxTokens { // Entries last only a minute, so starting over loses little.
		c.tokens = map[[sha256.Size]byte]*token{}
	}
	c.tokens[sum] = t
}
