package identity_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/test/assert"
)

func describe(c identity.Caller) string {
	return fmt.Sprintf("%s/%s %s %s %v", c.Tenant, c.Agent, c.Subject, c.Person, c.Scopes)
}

// host makes every address lead to the test's issuer, so that it can go by a provider's real name.
func (au *authenticator) host(address string) {
	au.issuer.SetMetadata(claims{"issuer": address, "jwks_uri": "https://" + hostOf(address) + "/jwks"})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if at := strings.Index(r.URL.Path, "/.well-known/"); at >= 0 {
			r.URL.Path = r.URL.Path[at:]
		}
		au.issuer.ServeHTTP(w, r)
	}))
	au.auth.Guard.Roots = startTLS(au, server, address)
	au.auth.Guard.Resolve = func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	au.auth.Guard.Dial = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
}

func hostOf(address string) string { return strings.Split(address, "/")[2] }

// startTLS starts server with a certificate for address, and returns the roots that trust it.
func startTLS(au *authenticator, server *httptest.Server, address string) *x509.CertPool {
	public, private, err := ed25519.GenerateKey(nil)
	assert.NoError(au, err)
	template := &x509.Certificate{DNSNames: []string{hostOf(address)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	assert.NoError(au, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.StartTLS()
	au.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return roots
}

// The claims are those that each provider documents for its access tokens.
func TestProviders(t *testing.T) {
	const (
		cognito  = "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_pool"
		entra    = "https://login.microsoftonline.com/directory/v2.0"
		okta     = "https://acme.okta.com/oauth2/default"
		auth0    = "https://acme.eu.auth0.com/"
		keycloak = "https://id.example.com/realms/acme"
	)
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	assert.NoError(t, err)
	for _, c := range []struct {
		name, issuer, audience, claim, value string
		claims                               claims
		want                                 string
	}{
		{"Cognito", cognito, "client", "cognito:groups", "eng",
			claims{"token_use": "access", "client_id": "client", "sub": "u", "username": "ada", "cognito:groups": []string{"eng"}, "scope": "openid gate/read"},
			"acme/ u ada [gate/read openid]"},
		{"Cognito with a resource", cognito, "", "client_id", "client",
			claims{"token_use": "access", "client_id": "client", "aud": endpoint, "sub": "u", "scope": endpoint + "/read"},
			"acme/ u u [" + endpoint + "/read read]"},
		{"Entra v2", entra, "api-guid", "groups", "group-guid",
			claims{"ver": "2.0", "aud": "api-guid", "azp": "client", "azpacr": "0", "tid": "directory", "oid": "o", "sub": "pairwise",
				"preferred_username": "ada@example.com", "scp": "read write", "groups": []string{"group-guid"}},
			"acme/ o ada@example.com [read write]"},
		{"Entra v2, an application", entra, "api-guid", "azp", "client",
			claims{"ver": "2.0", "aud": "api-guid", "azp": "client", "azpacr": "1", "tid": "directory", "oid": "o", "sub": "o", "roles": []string{"read"}},
			"acme/ o o [read]"},
		{"Entra v1", entra, "api://gate", "appid", "client",
			claims{"ver": "1.0", "iss": "https://sts.windows.net/directory/", "aud": "api://gate", "appid": "client", "tid": "directory", "oid": "o",
				"sub": "pairwise", "upn": "ada@example.com", "scp": "read"},
			"acme/ o ada@example.com [read]"},
		{"Okta", okta, "api://default", "scp", "read",
			claims{"ver": 1, "jti": "AT.x", "aud": "api://default", "cid": "client", "uid": "00u1", "sub": "ada@example.com", "scp": []string{"openid", "read"}},
			"acme/ 00u1 ada@example.com [openid read]"},
		{"Auth0", auth0, "", "https://example.com/app.team", "eng",
			claims{"aud": []string{endpoint, auth0 + "userinfo"}, "azp": "client", "sub": "auth0|1", "scope": "openid", "permissions": []string{"read"},
				"https://example.com/app": claims{"team": "eng"}},
			"acme/ auth0|1 auth0|1 [openid read]"},
		{"Keycloak", keycloak, "gate", "resource_access.gate.example.roles", "user",
			claims{"typ": "Bearer", "aud": []string{"gate", "account"}, "azp": "client", "sub": "u", "nonce": "n", "scope": "profile", "preferred_username": "ada",
				"realm_access": claims{"roles": []string{"offline_access"}}, "resource_access": claims{"gate.example": claims{"roles": []string{"user"}}}},
			"acme/ u ada [profile]"},
		{"Keycloak with a custom audience", keycloak, "", "realm_access.roles", "support",
			claims{"typ": "Bearer", "aud": endpoint, "azp": "client", "sub": "u", "scope": "mcp:tools", "realm_access": claims{"roles": []string{"support"}}},
			"acme/ u u [mcp:tools]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			au := newAuthenticator(t)
			au.host(c.issuer)
			au.issuer.Use(jose.JSONWebKey{Key: private, KeyID: "rsa", Algorithm: "RS256"})
			au.doc.Issuers = []config.Issuer{{
				URL: strings.TrimSuffix(c.issuer, "/"), Network: config.NetworkPrivate, Audiences: strings.Fields(c.audience),
				Mappings: []config.Mapping{{Claim: c.claim, Value: c.value, Tenant: "acme"}},
			}}
			token := claims{"iss": c.issuer, "exp": au.Clock.Now().Unix() + 300}.With(c.claims)
			if caller, err := au.caller(au.issuer.Sign("JWT", token)); describe(caller) != c.want {
				t.Errorf("got %s, %v", describe(caller), err)
			}
			au.expectCaller(au.issuer.Sign("JWT", token.With(claims{"iss": "https://sts.windows.net/another/"})), "not one that this gateway trusts")
		})
	}
}

func TestMappings(t *testing.T) {
	type mappings = []config.Mapping
	for _, c := range []struct {
		name   string
		issuer config.Issuer
		claims claims
		want   string // a caller, or a rejection's words
	}{
		{"no tenant", config.Issuer{}, nil, "maps to no tenant"},
		{"groups are not scopes", config.Issuer{Tenant: "acme"}, claims{"groups": []string{"write"}, "scope": "read"}, "acme/ s s [read]"},
		{"a profile is a ceiling", config.Issuer{Agent: "ci"}, claims{"scope": "read admin"}, "acme/ci s s [read]"},
		{"a profile grants nothing", config.Issuer{Agent: "ci"}, nil, "acme/ci s s []"},
		{"a mapping grants, under the ceiling", config.Issuer{Agent: "ci", Mappings: mappings{{Claim: "level", Value: "3", Scopes: []string{"write", "admin"}}}},
			claims{"level": 3}, "acme/ci s s [write]"},
		{"the first match wins", config.Issuer{Agent: "ci", Mappings: mappings{{Claim: "g", Value: "x", Tenant: "acme"}, {Claim: "g", Value: "b", Agent: "bot"}, {Claim: "g", Value: "a", Tenant: "acme"}}},
			claims{"g": []string{"a", "b"}}, "globex/bot s s []"},
		{"a value matches whole", config.Issuer{Mappings: mappings{{Claim: "g", Value: "admins", Tenant: "acme"}}}, claims{"g": "not admins"}, "maps to no tenant"},
		{"an unverified address", config.Issuer{Mappings: mappings{{Claim: "email", Value: "a@example.com", Tenant: "acme"}}},
			claims{"email": "a@example.com", "email_verified": false}, "maps to no tenant"},
		{"tenant claim", config.Issuer{Tenant: "acme", TenantClaim: "org.id", PersonClaim: "login"}, claims{"org": claims{"id": "globex"}, "login": "ada"}, "globex/ s ada []"},
		{"tenant claim absent", config.Issuer{Tenant: "acme", TenantClaim: "org"}, nil, "acme/ s s []"},
		{"tenant claim unknown", config.Issuer{Tenant: "acme", TenantClaim: "org"}, claims{"org": "initech"}, "maps to no tenant"},
		{"tenant claim ambiguous", config.Issuer{Agent: "ci", TenantClaim: "org"}, claims{"org": []string{"acme", "globex"}}, "maps to no tenant"},
		{"another tenant's profile", config.Issuer{Agent: "ci", TenantClaim: "org"}, claims{"org": "globex"}, "does not have"},
	} {
		t.Run(c.name, func(t *testing.T) {
			au := newAuthenticator(t)
			c.issuer.URL, c.issuer.Network = au.issuer.URL, config.NetworkPrivate
			au.doc.Issuers[0] = c.issuer
			caller, err := au.caller(au.issuer.Sign("JWT", claims{"iss": au.issuer.URL, "aud": endpoint, "sub": "s", "exp": au.Clock.Now().Unix() + 300}.With(c.claims)))
			if err != nil {
				au.expect(err, c.want)
			} else if describe(caller) != c.want || caller.ReadOnly != (caller.Agent == "ci") {
				t.Errorf("got %+v", caller)
			}
		})
	}
}
