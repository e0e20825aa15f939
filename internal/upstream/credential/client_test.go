package credential_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

const clientSecret = "a secret: with + and %"

var machine = config.Auth{Type: config.AuthClientCredentials, ClientID: "gate", ClientSecret: "${secret:client}"}

func (src serverSource) withClient() serverSource {
	src.setSecret("client", clientSecret)
	src.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = clientSecret })
	return src
}

func TestClientCredentialsFindTheirMethod(t *testing.T) {
	for _, method := range []string{"client_secret_basic", "client_secret_post"} {
		for _, discover := range []bool{true, false} {
			t.Run(fmt.Sprint(method, " discover ", discover), func(t *testing.T) {
				src := setUp(t, machine).withClient()
				src.provider.Set(func(s *oauthtest.Settings) { s.Metadata.TokenEndpointAuthMethodsSupported = []string{method} })
				documents := 1
				if !discover {
					src.server.Auth.TokenURL, documents = src.provider.URL+"/token", 0
				}
				src.wantAccount(alice, "gate")
				src.wantRequests("/.well-known/oauth-authorization-server", documents)
				if resource := src.provider.Requests("client_credentials")[0].Get("resource"); resource != src.server.URL {
					t.Errorf("resource %q", resource)
				}
			})
		}
	}
}

func TestATokenURLThatRefusesTheResourceIsAskedWithoutIt(t *testing.T) {
	src := setUp(t, machine).withClient()
	src.provider.Set(func(s *oauthtest.Settings) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.Form.Has("resource") {
				http.Error(w, `{"error":"invalid_target"}`, http.StatusBadRequest)
			}
			return r.Form.Has("resource")
		}
	})
	src.wantRefusal(alice, refusal.ServerUnavailable)
	src.server.Auth.TokenURL = src.provider.URL + "/token"
	src.wantAccount(alice, "gate")
}

func TestInstancesShareOneClientToken(t *testing.T) {
	storetest.Each(t, func(_ *testing.T, base *storetest.Base) {
		src := setUpOn(base, machine).withClient()
		stampede(src, "gate")
		src.wantRequests("client_credentials", 1)
		base.Clock.Advance(oauthtest.Life)
		src.wantAccount(alice, "gate")
		src.wantRequests("client_credentials", 2)
	})
}

func TestPrivateKeyJWT(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 1024)
	ecKey, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	ecDER, _ := x509.MarshalECPrivateKey(ecKey)
	edDER, _ := x509.MarshalPKCS8PrivateKey(edKey)
	auth := config.Auth{Type: config.AuthClientCredentials, ClientID: "gate", PrivateKey: "${secret:key}"}
	for kind, key := range map[string]struct {
		crypto.Signer
		der []byte
	}{"RSA PRIVATE KEY": {rsaKey, x509.MarshalPKCS1PrivateKey(rsaKey)}, "EC PRIVATE KEY": {ecKey, ecDER}, "PRIVATE KEY": {edKey, edDER}} {
		src := setUp(t, auth)
		src.setSecret("key", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: key.der})))
		src.provider.Set(func(s *oauthtest.Settings) { s.Keys["gate"] = key.Public() })
		src.wantAccount(alice, "gate")
	}
	src := setUp(t, auth)
	src.setSecret("key", "not a key")
	src.wantRefusal(alice, refusal.ServerUnavailable)
	src.wantStatus("PEM", "mcpgate secrets set key")
}

func TestAClientsSecretGoesOnlyToItsOwnIssuer(t *testing.T) {
	src := setUp(t, machine).withClient()
	next, move := src.migrate()
	src.wantAccount(alice, "")
	move()
	src.provider = next
	src.withClient().Clock.Advance(oauthtest.Life)
	src.wantRefusal(alice, refusal.ServerUnavailable)
	src.wantStatus("set auth.issuer", "mcpgate servers test notes")
	src.wantRequests("client_credentials", 0)
	src.server.Auth.Issuer = next.URL
	src.wantAccount(alice, "")
}

func TestAClientStepsUpByItselfUnlessItsScopesAreSet(t *testing.T) {
	src := setUp(t, machine).withClient()
	for _, scope := range []string{"read", "write"} {
		src.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{scope} })
		src.wantAccount(alice, "gate")
	}
	if scope := src.wantRequests("client_credentials", 3)[2].Get("scope"); scope != "read write" {
		t.Errorf("asked for %q", scope)
	}
	src.server.Auth.Scopes = []string{"read"}
	src.wantAdvice(alice, "auth.scopes")
}

func TestWhatTheServerHasSeenOfAClientIsSecret(t *testing.T) {
	src := setUp(t, machine).withClient()
	signed := func(src serverSource) (*credential.Credential, string) {
		c := assert.OK(src.For(t.Context(), src.view, src.server, alice))(t)
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, src.server.URL, nil)
		assert.NoError(t, c.Sign(request, nil))
		return c, strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	}
	_, first := signed(src)
	src.Clock.Advance(oauthtest.Life - time.Second)
	signed(src)
	c, second := signed(src.instance())
	if first == second {
		t.Fatal("the token was not refreshed")
	}
	basic := base64.StdEncoding.EncodeToString([]byte("gate:" + url.QueryEscape(clientSecret)))
	assert.NotContains(t, c.Secrets().Text(first+" "+second+" "+basic), first, second, basic[8:24])
}
