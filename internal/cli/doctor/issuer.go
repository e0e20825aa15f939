package doctor

import (
	"context"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
)

func (e *exam) checkIssuer(ctx context.Context, issuer string) {
	metadata, err := e.issuerMetadata(ctx, issuer)
	switch {
	case err != nil:
		e.add("issuer", Failure, "Set the issuer's url to the iss of its tokens, and check that it is up.", "The metadata of %s cannot be read: %v", issuer, err)
		return
	case metadata.Issuer != issuer:
		e.add("issuer", Failure, "Write the issuer's url exactly as its metadata does, with any final slash.",
			"The metadata of %s calls it %q, and strict clients refuse that.", issuer, metadata.Issuer)
	case metadata.AuthorizationEndpoint == "" || metadata.TokenEndpoint == "":
		e.add("issuer", Warning, "Turn on the authorization code flow at the issuer. A Cognito user pool needs a domain.",
			"%s lacks an authorization or a token endpoint, so people cannot sign in there.", issuer)
	default:
		e.ok("issuer", "%s publishes its metadata.", issuer)
	}
	e.checkPKCE(issuer, metadata)
	e.checkRegistration(issuer, metadata)
	e.checkKeys(ctx, issuer, metadata)
}

// issuerMetadata leaves the issuer's name to checkIssuer, which reports a wrong one and goes on.
func (e *exam) issuerMetadata(ctx context.Context, issuer string) (metadata oauthex.AuthServerMeta, err error) {
	addresses, err := discovery.Strict.Addresses(issuer)
	if err != nil {
		return metadata, err
	}
	client := *e.Client
	client.Timeout = timeout
	metadata, _, err = discovery.First[oauthex.AuthServerMeta](ctx, discovery.Client{HTTP: &client, Mode: discovery.Strict, MaxBytes: maxBody}, addresses)
	return metadata, err
}

func (e *exam) checkPKCE(issuer string, metadata oauthex.AuthServerMeta) {
	if slices.Contains(metadata.CodeChallengeMethodsSupported, "S256") {
		e.ok("pkce", "%s states PKCE with S256.", issuer)
		return
	}
	remedy := "If it does support PKCE, as Cognito does, set correct_metadata: true in its entry under issuers."
	if metadata.AuthorizationResponseIssParameterSupported {
		remedy = "Turn on PKCE at the issuer. correct_metadata cannot help an issuer that sends iss in its responses."
	}
	e.add("pkce", Failure, remedy, "%s does not list S256 in code_challenge_methods_supported, so strict clients refuse to sign in.", issuer)
}

func (e *exam) checkRegistration(issuer string, metadata oauthex.AuthServerMeta) {
	switch {
	case metadata.ClientIDMetadataDocumentSupported:
		e.ok("registration", "%s takes client ID metadata documents.", issuer)
	case metadata.RegistrationEndpoint != "":
		e.ok("registration", "%s offers dynamic registration.", issuer)
	default:
		e.add("registration", Warning, "Register a client at the issuer with each MCP client's callback URL, and give users its client id.",
			"%s offers neither dynamic registration nor client ID metadata documents, so only pre-registered clients can sign in.", issuer)
	}
}

func (e *exam) checkKeys(ctx context.Context, issuer string, metadata oauthex.AuthServerMeta) {
	const remedy = "Have the issuer sign access tokens as JWTs with an asymmetric algorithm such as RS256, and publish its keys."
	if metadata.JWKSURI == "" {
		e.add("jwks", Failure, remedy, "%s publishes no jwks_uri.", issuer)
		return
	}
	r, err := e.get(ctx, metadata.JWKSURI)
	if err == nil {
		_, err = identity.SigningKeys(r.body)
	}
	if err != nil {
		e.add("jwks", Failure, remedy, "The keys of %s cannot be used: %v", issuer, err)
		return
	}
	e.ok("jwks", "%s publishes signing keys.", issuer)
}
