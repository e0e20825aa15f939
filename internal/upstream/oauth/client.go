package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity/discovery"
)

// A Method is how a client proves who it is to a token endpoint.
type Method string

// The methods.
const (
	MethodNone  Method = "none"
	MethodBasic Method = "client_secret_basic"
	MethodPost  Method = "client_secret_post"
	MethodJWT   Method = "private_key_jwt"
)

// A Client is the gateway as one authorization server knows it.
type Client struct {
	ID     string `json:"id"`
	Method Method `json:"method"`
	Secret string `json:"secret,omitzero"`
	// Expires is when a registered client's secret ends; zero for never.
	Expires time.Time `json:"expires,omitzero"`
	// PrivateKey is a PEM key, for MethodJWT.
	PrivateKey string `json:"-"`
}

// ChooseMethod returns the method that suits what the client holds and what the server supports.
func (c Client) ChooseMethod(supported []string) Method {
	switch {
	case c.PrivateKey != "":
		return MethodJWT
	case c.Secret == "":
		return MethodNone
	case slices.Contains(supported, string(MethodPost)) && !slices.Contains(supported, string(MethodBasic)):
		return MethodPost
	}
	return MethodBasic
}

// Metadata describes the gateway, for registration and in its client ID metadata document.
func Metadata(redirectURI string) *oauthex.ClientRegistrationMetadata {
	application := "web"
	if IsLoopback(redirectURI) {
		application = "native"
	}
	return &oauthex.ClientRegistrationMetadata{
		ClientName:              "mcpgate",
		ApplicationType:         application,
		RedirectURIs:            []string{redirectURI},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: string(MethodNone),
	}
}

// IsLoopback reports whether a URL names the machine that it is used on.
func IsLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || ip.IsLoopback()
}

// Register makes a new client at the authorization server (RFC 7591).
func (d *Discovery) Register(ctx context.Context, client *http.Client, redirectURI string) (Client, error) {
	supported := d.Server.TokenEndpointAuthMethodsSupported
	metadata := Metadata(redirectURI)
	for _, method := range []Method{MethodNone, MethodBasic, MethodPost} {
		if slices.Contains(supported, string(method)) {
			metadata.TokenEndpointAuthMethod = string(method)
			break
		}
	}
	if grants := d.Server.GrantTypesSupported; len(grants) > 0 && !slices.Contains(grants, "refresh_token") {
		metadata.GrantTypes = []string{"authorization_code"}
	}
	reply, err := oauthex.RegisterClient(ctx, d.Server.RegistrationEndpoint, metadata, client)
	if err != nil {
		return Client{}, registrationError(d.Server.RegistrationEndpoint, err)
	}
	registered := Client{ID: reply.ClientID, Secret: reply.ClientSecret, Expires: reply.ClientSecretExpiresAt}
	switch registered.Method = Method(reply.TokenEndpointAuthMethod); registered.Method {
	case MethodNone, MethodBasic, MethodPost:
	default:
		registered.Method = registered.ChooseMethod(supported)
		if slices.Equal(supported, []string{string(MethodNone)}) {
			registered.Method = MethodNone
		}
	}
	return registered, nil
}

// registrationError keeps the SDK's other errors out, because they quote the reply, which may hold a secret.
func registrationError(endpoint string, err error) error {
	const remedy = "register a client there yourself, and set auth.client_id"
	if _, ok := errors.AsType[*url.Error](err); ok {
		return discovery.Unreachable(endpoint, err)
	}
	if refused, ok := errors.AsType[*oauthex.ClientRegistrationError](err); ok {
		return fmt.Errorf("%s refused to register the gateway (%s); %s", discovery.Display(endpoint), printable(refused.ErrorCode+": "+refused.ErrorDescription), remedy)
	}
	return fmt.Errorf("%s did not register the gateway; %s", discovery.Display(endpoint), remedy)
}
