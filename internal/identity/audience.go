package identity

import (
	"path"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
)

// AdminAudience returns the audience of tokens for the admin API at base. It
// differs from the gateway's own audiences even where the two share an address.
func AdminAudience(base string) string {
	return strings.TrimSuffix(strings.TrimSuffix(base, "/"), "/v1") + "/v1"
}

// SplitEndpoint splits the URL or path of an MCP endpoint where the endpoint's own path starts.
func SplitEndpoint(address string) (base, endpoint string, ok bool) {
	trimmed := strings.TrimSuffix(address, "/")
	parent, id := path.Split(trimmed)
	for _, suffix := range [...]string{"/mcp/servers/", "/mcp/skills/"} {
		if base, ok := strings.CutSuffix(parent, suffix); ok && id != "" {
			return base, address[len(base):], true
		}
	}
	for _, suffix := range [...]string{"/mcp/broker", "/mcp"} {
		if base, ok := strings.CutSuffix(trimmed, suffix); ok {
			return base, address[len(base):], true
		}
	}
	return trimmed, "", false
}

// checkCallerAudience wants a token that was issued for this gateway (MCP authorization, "Token Handling").
func checkCallerAudience(view *config.View, issuer *config.Issuer, t *token, resource string) error {
	base, _, _ := SplitEndpoint(resource)
	audiences := t.claims.values("aud")
	if len(audiences) == 0 && t.claims.text("token_use") == "access" { // Cognito names only the client, unless asked for a resource.
		audiences = t.claims.values("client_id")
	}
	names := func(want string) bool {
		return want != "" && slices.ContainsFunc(audiences, func(audience string) bool { return discovery.SameURL(audience, want) })
	}
	if names(AdminAudience(base)) || view.Settings.AdminURL != "" && names(AdminAudience(view.Settings.AdminURL)) {
		return reject("A token for the admin API does not open the MCP endpoints.")
	}
	if names(resource) || names(base) || names(base+"/mcp") {
		return nil
	}
	i := slices.IndexFunc(issuer.Audiences, names)
	if i < 0 {
		return reject("The token is meant for another audience. Ask for the resource %s, or have an admin add the token's audience to the issuer's audiences.", resource)
	}
	// An audience that is no URI may be a client's id, which is also the audience of that client's ID tokens.
	if audience := issuer.Audiences[i]; (audience == issuer.ClientID || !strings.Contains(audience, ":")) && !t.hasAccessClaims() {
		return errIDToken
	}
	return nil
}

// checkAdminAudience wants a token for the admin API alone. One that an agent could also be holding must not approve the agent's calls.
func checkAdminAudience(issuer *config.Issuer, t *token, resource string) error {
	want, meant := AdminAudience(resource), false
	for _, audience := range t.claims.values("aud") {
		// Auth0 and Keycloak add an audience of their own.
		issuersOwn := audience == strings.TrimSuffix(issuer.URL, "/")+"/userinfo" || audience == "account"
		if discovery.SameURL(audience, want) {
			meant = true
		} else if !issuersOwn || slices.Contains(issuer.Audiences, audience) {
			meant = false
			break
		}
	}
	if !meant {
		return reject("The admin API takes only tokens whose one audience is %s.", want)
	}
	return nil
}
