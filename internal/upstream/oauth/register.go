package oauth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
)

// Register makes a new client at the authorization server (RFC 7591), for a login that asks for scopes.
func (d *Discovery) Register(ctx context.Context, client *http.Client, redirectURI string, scopes []string) (Client, error) {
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
	// Some servers allow a client only the scopes that it registered, and others refuse to register some that they allow.
	metadata.Scope = strings.Join(d.withOfflineAccess(scopes), " ")
	answer, err := d.register(ctx, client, metadata)
	if Refused(err) && metadata.Scope != "" {
		metadata.Scope = ""
		answer, err = d.register(ctx, client, metadata)
	}
	if err != nil {
		return Client{}, err
	}
	registered := Client{ID: answer.Text("client_id"), Secret: answer.Text("client_secret")}
	if granted := answer.scopes(); metadata.Scope != "" && len(granted) > 0 {
		registered.Online = !slices.Contains(granted, offlineAccess)
	}
	if seconds := answer.number("client_secret_expires_at"); seconds > 0 && seconds < latestExpiry {
		registered.Expires = time.Unix(int64(seconds), 0)
	}
	switch registered.Method = Method(answer.Text("token_endpoint_auth_method")); {
	case registered.Secret == "" || slices.Equal(supported, []string{string(MethodNone)}) && registered.Method == "":
		registered.Method = MethodNone
	case !slices.Contains([]Method{MethodNone, MethodBasic, MethodPost}, registered.Method):
		registered.Method = registered.ChooseMethod(supported)
	}
	return registered, nil
}

// latestExpiry is in the year 5138. A later one means never, or is in milliseconds.
const latestExpiry = 1e11

// register does not use the SDK's, which refuses a reply for members that nobody reads, and quotes it with its secret.
func (d *Discovery) register(ctx context.Context, client *http.Client, metadata *oauthex.ClientRegistrationMetadata) (reply, error) {
	endpoint := d.Server.RegistrationEndpoint
	request, err := newRequest(ctx, http.MethodPost, endpoint, string(wire.MustMarshal(metadata)), http.Header{"Content-Type": {"application/json"}})
	if err != nil {
		return reply{}, err
	}
	status, _, body, err := roundTrip(client, request)
	if err != nil {
		return reply{}, err
	}
	answer := parseReply(body)
	if status/100 == 2 && answer.Text("client_id") != "" {
		return answer, nil
	}
	code, description := answer.refusal()
	return reply{}, fmt.Errorf("%s did not register the gateway: %w; register a client there yourself, and set auth.client_id",
		discovery.Display(endpoint), newError(status, code, description, "", nil))
}
