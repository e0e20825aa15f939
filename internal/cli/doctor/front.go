package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

// checkFront is for the gateway's own authorization server. Its metadata may come from the gateway function, so that alone shows little.
func (c *checker) checkFront(ctx context.Context, issuer string, metadata oauthex.AuthServerMeta) {
	if metadata.ClientIDMetadataDocumentSupported || metadata.RegistrationEndpoint != "" {
		c.checkRegistration(issuer, metadata)
	} else {
		c.ok("registration", "Only the clients that have an entry under clients can sign in.")
	}
	if err := c.tryFront(ctx, metadata); err != nil {
		c.add("front", Failure, "Route "+issuer+identity.AuthPrefix+" to the authorization server, check settings.auth_url, and read the gateway's log.",
			"The gateway's authorization server does not work: %v", err)
		return
	}
	uris := identity.RedirectURIs(issuer, "")
	c.ok("front", "The gateway signs clients in itself. Its client at the issuer needs the redirect URI %s, and below the admin address %s.", uris[0], strings.Join(uris[1:], ", "))
}

// checkFrontIssuer asks less than checkIssuer, since only the gateway is that issuer's client.
func (c *checker) checkFrontIssuer(ctx context.Context, issuer string) {
	metadata, err := c.issuerMetadata(ctx, issuer)
	switch grants := metadata.GrantTypesSupported; {
	case err != nil:
		c.add("issuer", Failure, "Set the issuer's url to the iss of its tokens, and check that it is up.", "The metadata of %s cannot be read: %v", issuer, err)
		return
	case metadata.AuthorizationEndpoint == "" || metadata.TokenEndpoint == "":
		c.add("issuer", Failure, codeFlowRemedy, "%s lacks an authorization or a token endpoint, so no client can sign in.", issuer)
	case grants != nil && !slices.Contains(grants, "refresh_token"):
		c.add("issuer", Warning, "Let the gateway's client have refresh tokens.", "%s lists no refresh_token grant, so people sign in again whenever its access token expires.", issuer)
	default:
		c.ok("issuer", "%s, where people sign in, publishes its metadata.", issuer)
	}
	c.checkKeys(ctx, issuer, metadata)
}

// tryFront registers nothing and signs nobody in. The keys take the server's store and its secret.
func (c *checker) tryFront(ctx context.Context, metadata oauthex.AuthServerMeta) error {
	r, err := c.get(ctx, metadata.JWKSURI)
	if err == nil {
		_, err = identity.SigningKeys(r.body)
	}
	if err == nil {
		r, err = c.send(ctx, http.MethodPost, metadata.TokenEndpoint, "grant_type=refresh_token", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}})
	}
	if answer, _ := wire.ParseObject(r.body); err == nil && !strings.HasPrefix(answer.Text("error"), "invalid_") {
		return fmt.Errorf("%s answered %d, and not with an OAuth error, to a request from no client", metadata.TokenEndpoint, r.status)
	}
	return err
}
