package doctor

import (
	"context"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
)

const codeFlowRemedy = "Turn on the authorization code flow at the issuer. A Cognito user pool needs a domain."

func (c *checker) checkIssuer(ctx context.Context, issuer string) {
	metadata, err := c.issuerMetadata(ctx, issuer)
	switch {
	case err != nil:
		c.add("issuer", Failure, "Set the issuer's url to the iss of its tokens, and check that it is up. With front: true, check settings.auth_url, and that a proxy passes on /.well-known/oauth-authorization-server and the paths below it.", "The metadata of %s cannot be read: %v", issuer, err)
		return
	case metadata.Issuer != issuer:
		c.add("issuer", Failure, "Write the issuer's url exactly as its metadata does, with any final slash.",
			"The metadata of %s calls it %q, and strict clients refuse that.", issuer, metadata.Issuer)
	case metadata.AuthorizationEndpoint == "" || metadata.TokenEndpoint == "":
		c.add("issuer", Warning, codeFlowRemedy,
			"%s lacks an authorization or a token endpoint, so people cannot sign in there.", issuer)
	default:
		c.ok("issuer", "%s publishes its metadata.", issuer)
	}
	c.checkPKCE(issuer, metadata)
	if metadata.AuthorizationEndpoint == issuer+identity.AuthorizePath && metadata.JWKSURI == issuer+identity.KeysPath {
		c.checkFront(ctx, issuer, metadata)
		return
	}
	c.checkRegistration(issuer, metadata)
	c.checkKeys(ctx, issuer, metadata)
}

// issuerMetadata leaves the issuer's name to checkIssuer, which reports a wrong one and goes on.
func (c *checker) issuerMetadata(ctx context.Context, issuer string) (metadata oauthex.AuthServerMeta, err error) {
	addresses, err := discovery.Strict.Addresses(issuer)
	if err != nil {
		return metadata, err
	}
	client := *c.Client
	client.Timeout = timeout
	metadata, _, err = discovery.First[oauthex.AuthServerMeta](ctx, discovery.Client{HTTP: &client, Mode: discovery.Strict, MaxBytes: maxBody}, addresses)
	return metadata, err
}

func (c *checker) checkPKCE(issuer string, metadata oauthex.AuthServerMeta) {
	if slices.Contains(metadata.CodeChallengeMethodsSupported, "S256") {
		c.ok("pkce", "%s states PKCE with S256.", issuer)
		return
	}
	remedy := "If it does support PKCE, as Cognito does, set correct_metadata: true in its entry under issuers."
	if metadata.AuthorizationResponseIssParameterSupported {
		remedy = "Turn on PKCE at the issuer. correct_metadata cannot help an issuer that sends iss in its responses."
	}
	c.add("pkce", Failure, remedy, "%s does not list S256 in code_challenge_methods_supported, so strict clients refuse to sign in.", issuer)
}

func (c *checker) checkRegistration(issuer string, metadata oauthex.AuthServerMeta) {
	switch {
	case metadata.ClientIDMetadataDocumentSupported:
		c.ok("registration", "%s takes client ID metadata documents.", issuer)
	case metadata.RegistrationEndpoint != "":
		c.ok("registration", "%s offers dynamic registration.", issuer)
	default:
		c.add("registration", Warning, "Register a client at the issuer with each MCP client's callback URL, and give users its client id.",
			"%s offers neither dynamic registration nor client ID metadata documents, so only pre-registered clients can sign in.", issuer)
	}
}

func (c *checker) checkKeys(ctx context.Context, issuer string, metadata oauthex.AuthServerMeta) {
	const remedy = "Have the issuer sign access tokens as JWTs with an asymmetric algorithm such as RS256, and publish its keys."
	if metadata.JWKSURI == "" {
		c.add("jwks", Failure, remedy, "%s publishes no jwks_uri.", issuer)
		return
	}
	r, err := c.get(ctx, metadata.JWKSURI)
	if err == nil {
		_, err = identity.SigningKeys(r.body)
	}
	if err != nil {
		c.add("jwks", Failure, remedy, "The keys of %s cannot be used: %v", issuer, err)
		return
	}
	c.ok("jwks", "%s publishes signing keys.", issuer)
}
