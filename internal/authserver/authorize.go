package authserver

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
)

// An authorization is what a client has asked for. It waits in a cookie while the person is at the issuer.
type authorization struct {
	Client    identity.Client `json:"client"`
	State     string          `json:"state,omitzero"`
	Challenge string          `json:"challenge"`
	Resource  string          `json:"resource"`

	scopes []string
}

// readAuthorization checks an authorization request, and sets r.asked as soon as its answer has a safe place to go.
func (r *request) readAuthorization(rawQuery string) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return invalidRequest("The link's query is malformed.")
	}
	if err := checkSingle(query); err != nil {
		return err
	}
	c, err := r.findClient(query.Get("client_id"), true)
	if err != nil {
		return err
	}
	if c.Redirect = query.Get("redirect_uri"); c.Redirect == "" && len(c.redirects) == 1 {
		c.Redirect = c.redirects[0]
	}
	if !config.MatchesRedirect(c.redirects, c.Redirect) {
		return invalidRequest("The redirect_uri is not exactly one of the client's own. Only the port of a loopback address may differ.")
	}
	if err := c.Allowed(r.view); err != nil {
		return denied("This client cannot sign in here: " + err.Error() + ".")
	}
	r.asked = &authorization{Client: c.Client, State: query.Get("state"), Challenge: query.Get("code_challenge")}

	if query.Get("response_type") != "code" {
		return refuse("unsupported_response_type", "The only response_type is code.")
	}
	if digest, err := base64.RawURLEncoding.DecodeString(r.asked.Challenge); err != nil || len(digest) != 32 || query.Get("code_challenge_method") != "S256" {
		return invalidRequest("PKCE is required: send a code_challenge, with the code_challenge_method S256.")
	}
	// Only a scope that something here requires is ever asked of the issuer on a client's word.
	asked := strings.Fields(query.Get("scope"))
	r.asked.scopes = slices.DeleteFunc(policy.New(r.view).Scopes(), func(scope string) bool { return !slices.Contains(asked, scope) })
	r.asked.Resource, err = r.endpointAt(query.Get("resource"))
	return err
}

// endpointAt returns the MCP endpoint that a resource parameter names (RFC 8707), as the gateway will spell it.
// Like the metadata, it does not tell a stranger which servers and skills exist.
func (r *request) endpointAt(resource string) (string, error) {
	gateway, err := r.Identity.Addresses.GatewayURL(r.Context(), r.view)
	if err != nil || resource == "" { // Clients of 2025-03-26 name none.
		return gateway + "/mcp", err
	}
	base, endpoint, _ := identity.SplitEndpoint(strings.TrimSuffix(resource, "/"))
	if endpoint != "" && !strings.ContainsAny(endpoint, ".%") && (&url.URL{Path: endpoint}).EscapedPath() == endpoint && len(endpoint) < 100 {
		if strings.EqualFold(base, gateway) {
			return gateway + endpoint, nil
		}
		if r.view.Settings.PublicURL == "" && config.SameLoopback(base, gateway) {
			return base + endpoint, nil
		}
	}
	return "", refuse("invalid_target", "The resource must be an MCP endpoint of this gateway, such as %s/mcp. If clients use another address, an admin must set settings.public_url.", gateway)
}

// answer returns the client's redirect URI with a response, which names its issuer (RFC 9207).
func (r *request) answer(response url.Values) string {
	response.Set("iss", r.Base)
	if r.asked.State != "" {
		response.Set("state", r.asked.State)
	}
	if strings.Contains(r.asked.Client.Redirect, "?") {
		return r.asked.Client.Redirect + "&" + response.Encode()
	}
	return r.asked.Client.Redirect + "?" + response.Encode()
}

func (r *request) answerWith(failure *oauthError) string {
	return r.answer(url.Values{"error": {failure.code}, "error_description": {failure.description}})
}
