package oauth

import (
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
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

// other returns another way to send a secret.
func (m Method) other() Method {
	if m == MethodPost {
		return MethodBasic
	}
	return MethodPost
}

// A Client is the gateway as one authorization server knows it.
type Client struct {
	ID     string `json:"id"`
	Method Method `json:"method"`
	Secret string `json:"secret,omitzero"`
	// Expires is when a registered client's secret ends; zero for never.
	Expires time.Time `json:"expires,omitzero"`
	// Online marks a client that was registered without offline_access, and may not ask for it.
	Online bool `json:"online,omitzero"`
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
