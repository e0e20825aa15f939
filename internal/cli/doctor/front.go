package doctor

import (
	"context"
	"fmt"
	"net/http"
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
