package credential_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/upstream/oauth/oauthtest"
)

const clientSecret = "a secret: with + and %"

var machine = config.Auth{Type: config.AuthClientCredentials, ClientID: "gate", ClientSecret: "${secret:client}"}

func (f fixture) withClient() fixture {
	f.setSecret("client", clientSecret)
	f.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = clientSecret })
	return f
}

func TestClientCredentialsFindTheirMethod(t *testing.T) {
	for _, method := range []string{"client_secret_basic", "client_secret_post"} {
		for _, discover := range []bool{true, false} {
			t.Run(fmt.Sprint(method, " discover ", discover), func(t *testing.T) {
				f := setUp(t, machine).withClient()
				f.provider.Set(func(s *oauthtest.Settings) { s.Metadata.TokenEndpointAuthMethodsSupported = []string{method} })
				documents := 1
				if !discover {
					f.server.Auth.TokenURL, documents = f.provider.URL+"/token", 0
				}
				f.wantAccount(alice, "gate")
				f.wantRequests("/.well-known/oauth-authorization-server", documents)
				if resource := f.provider.Requests("client_credentials")[0].Get("resource"); resource != f.server.URL {
					t.Errorf("resource %q", resource)
				}
			})
		}
	}
}

func TestATokenURLThatRefusesTheResourceIsAskedWithoutIt(t *testing.T) {
	f := setUp(t, machine).withClient()
	f.provider.Set(func(s *oauthtest.Settings) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.Form.Has("resource") {
				http.Error(w, `{"error":"invalid_target"}`, http.StatusBadRequest)
			}
			return r.Form.Has("resource")
		}
	})
	f.wantRefusal(alice, refusal.ServerUnavailable)
	f.server.Auth.TokenURL = f.provider.URL + "/token"
	f.wantAccount(alice, "gate")
}

func TestInstancesShareOneClientToken(t *testing.T) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		f := setUpOn(t, tables, clock, machine).withClient()
		stampede(f, "gate")
		f.wantRequests("client_credentials", 1)
		clock.Advance(oauthtest.Life)
		f.wantAccount(alice, "gate")
		f.wantRequests("client_credentials", 2)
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
		f := setUp(t, auth)
		f.setSecret("key", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: key.der})))
		f.provider.Set(func(s *oauthtest.Settings) { s.Keys["gate"] = key.Public() })
		f.wantAccount(alice, "gate")
	}
	f := setUp(t, auth)
	f.setSecret("key", "not a key")
	f.wantRefusal(alice, refusal.ServerUnavailable)
	f.wantStatus("PEM", "mcpgate secrets set key")
}

func TestAClientsSecretGoesOnlyToItsOwnIssuer(t *testing.T) {
	f := setUp(t, machine).withClient()
	next, move := f.migrate()
	f.wantAccount(alice, "")
	move()
	f.provider = next
	f.withClient().clock.Advance(oauthtest.Life)
	f.wantRefusal(alice, refusal.ServerUnavailable)
	f.wantStatus("set auth.issuer", "mcpgate servers test notes")
	f.wantRequests("client_credentials", 0)
	f.server.Auth.Issuer = next.URL
	f.wantAccount(alice, "")
}

func TestAClientStepsUpByItselfUnlessItsScopesAreSet(t *testing.T) {
	f := setUp(t, machine).withClient()
	for _, scope := range []string{"read", "write"} {
		f.provider.Set(func(s *oauthtest.Settings) { s.Required = []string{scope} })
		f.wantAccount(alice, "gate")
	}
	if scope := f.wantRequests("client_credentials", 3)[2].Get("scope"); scope != "read write" {
		t.Errorf("asked for %q", scope)
	}
	f.server.Auth.Scopes = []string{"read"}
	f.wantAdvice(alice, "auth.scopes")
}
