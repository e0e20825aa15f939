package credential

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/text/visible"
)

const (
	assertionType     = "mcpgate-assertion+jwt"
	assertionLifetime = 2 * time.Minute

	// These keep the header under the 8 KB at which common proxies refuse one.
	maxAssertedName  = 256
	maxAssertedClaim = 1024
)

// assertionStart is how every assertion begins, as far as whole groups of base64 go. By it one is removed
// from a reply, though it came with an earlier request, or with another caller's.
var assertionStart = func() string {
	const header = `{"alg":"ES256","kid":"` + assertionKeyPrefix
	return base64.RawURLEncoding.EncodeToString([]byte(header[:len(header)/3*3]))
}()

// An assertion tells a server who is calling.
type assertion struct {
	source *Source
	claims assertionClaims
	// view said which key signs, at the time viewed.
	view   *config.View
	viewed time.Time
}

type assertionClaims struct {
	Issuer   string `json:"iss"`
	Audience string `json:"aud"`
	Subject  string `json:"sub"`
	ID       string `json:"jti"`
	IssuedAt int64  `json:"iat"`
	Expires  int64  `json:"exp"`

	Kind   string `json:"kind"`
	Tenant string `json:"tenant,omitzero"`
	Agent  string `json:"agent,omitzero"`
	// Owner is not Name, so that no server takes an agent for the person who owns it.
	Owner         string   `json:"owner,omitzero"`
	Name          string   `json:"name,omitzero"`
	PersonIssuer  string   `json:"issuer,omitzero"`
	PersonSubject string   `json:"subject,omitzero"`
	Scopes        []string `json:"scopes,omitempty"`
	Groups        []string `json:"groups,omitempty"`
	// Omitted names the claims that were too long. Part of a list would pass for the whole.
	Omitted []string `json:"omitted,omitempty"`
}

func (s *Source) newAssertion(ctx context.Context, view *config.View, server *config.Server, caller *identity.Caller) (*assertion, error) {
	_, err := s.signingKey(ctx, view) // A key that cannot be had refuses the call before it claims anything.
	if err != nil {
		return nil, err
	}
	claims := claimsOf(view, caller)
	claims.Audience = server.Target()
	if claims.Issuer, err = s.Addresses.GatewayURL(ctx, view); err != nil {
		return nil, own(err)
	} else if claims.Issuer == "" {
		return nil, errors.New("caller_assertion needs the gateway's address; set settings.public_url")
	}
	return &assertion{s, claims, view, s.now()}, nil
}

func claimsOf(view *config.View, caller *identity.Caller) assertionClaims {
	if caller == nil {
		return assertionClaims{Kind: "gateway", Subject: "gateway"}
	}
	c := assertionClaims{Tenant: caller.Tenant, Agent: caller.Agent}
	c.Scopes = bounded(&c, "scopes", caller.Scopes)
	if caller.Subject == "" {
		c.Kind, c.Subject, c.Owner = "agent", "agent:"+caller.ID(), visible.Clip(caller.Person, maxAssertedName)
		return c
	}
	// Unlike Caller.ID, this outlasts a move to another tenant or profile, and a suspension.
	c.Kind, c.Subject, c.Name = "person", "person:"+config.PersonDigest(caller.Issuer, caller.Subject), visible.Clip(caller.Person, maxAssertedName)
	c.PersonIssuer, c.PersonSubject = bounded(&c, "issuer", caller.Issuer), bounded(&c, "subject", caller.Subject)
	c.Groups = bounded(&c, "groups", namedGroups(view, caller))
	return c
}

func bounded[T string | []string](c *assertionClaims, name string, value T) (none T) {
	if encoded, err := wire.Marshal(value); err != nil || len(encoded) > maxAssertedClaim {
		c.Omitted = append(c.Omitted, name)
		return none
	}
	return value
}

// namedGroups returns those of a person's groups that their tenant or their issuer's mappings name. The rest of the directory is no server's business.
func namedGroups(view *config.View, caller *identity.Caller) (names []string) {
	if tenant := view.Tenant(caller.Tenant); tenant != nil {
		for _, group := range tenant.Groups {
			names = append(names, group.Name)
		}
	}
	for _, issuer := range view.Issuers {
		for _, mapping := range issuer.Mappings {
			if issuer.URL == caller.Issuer && mapping.Claim == issuer.GroupsIn() {
				names = append(names, mapping.Value)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, member := slices.BinarySearch(caller.Groups, name)
		return !member
	})
}

// sign makes a new assertion for each request, so a retry or a late poll never carries a stale one, and a server may refuse a jti that it has seen.
func (a *assertion) sign(r *http.Request) error {
	claims, now := a.claims, a.source.now()
	if now.Sub(a.viewed) >= cache.Fresh && a.source.View != nil { // A call can outlast a key.
		if view, err := a.source.View(r.Context()); err == nil {
			a.view, a.viewed = view, now
		}
	}
	key, err := a.source.signingKey(r.Context(), a.view)
	if err != nil {
		return err
	}
	claims.ID, claims.IssuedAt, claims.Expires = rand.Text(), now.Unix(), now.Add(assertionLifetime).Unix()
	payload, err := wire.Marshal(claims)
	if err != nil {
		return err
	}
	signed, err := key.signer.Sign(payload)
	if err != nil {
		return err
	}
	compact, err := signed.CompactSerialize()
	r.Header.Set(config.AssertionHeader, compact)
	return err
}
