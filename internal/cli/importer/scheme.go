package importer

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/upstream/rest"
)

// A Credential is a way to sign in that a document names.
type Credential struct {
	Kind string `json:"kind"`
	// Secret is the one to store first, if any.
	Secret string `json:"secret,omitzero"`
	// Flags are those of `servers update` that set it. There are none if no flag can.
	Flags []string `json:"flags,omitempty"`
}

// plainName keeps a document from putting a reference, or anything else, in a command that the operator will paste.
var plainName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\w[\w.\[\]-]{0,63}$`)
})

const maxCredentials = 5

func credentials(schemes []rest.SecurityScheme, id string) (all []Credential) {
	for _, scheme := range schemes {
		c := credential(scheme, id)
		if len(all) < maxCredentials && !slices.ContainsFunc(all, func(other Credential) bool { return other.Kind == c.Kind }) {
			all = append(all, c)
		}
	}
	return all
}

func credential(s rest.SecurityScheme, id string) Credential {
	stored := func(kind, suffix, flag, before string) Credential {
		return Credential{kind, id + suffix, []string{flag, before + "${secret:" + id + suffix + "}"}}
	}
	switch how := strings.ToLower(s.Scheme); {
	case s.SigV4:
		return Credential{Kind: "an AWS signature", Flags: []string{"--auth", "sigv4", "--sigv4-service", "execute-api", "--sigv4-region", "REGION"}}
	case s.Type == "http" && how == "bearer":
		return stored("a bearer token", ".token", "--header", "Authorization: Bearer ")
	case s.Type == "http" && how == "basic", s.Type == "basic":
		return stored("a user and a password, stored as the base64 of USER:PASSWORD", ".basic", "--header", "Authorization: Basic ")
	case s.Type == "oauth2" && s.ClientCredentials:
		c := stored("OAuth, as a client", ".client", "--client-secret", "")
		c.Flags = append([]string{"--auth", "client-credentials", "--token-url", "URL", "--client-id", "ID"}, c.Flags...)
		return c
	case s.Type == "oauth2" && !s.AuthorizationCode: // FastAPI's default is the password flow.
		return stored("a bearer token, from an OAuth flow that the gateway does not run", ".token", "--header", "Authorization: Bearer ")
	case s.Type == "oauth2", s.Type == "openIdConnect":
		return Credential{Kind: "OAuth, with a sign-in", Flags: []string{"--auth", "authorization-code", "--issuer", "URL", "--client-id", "ID"}}
	case s.Type == "mutualTLS":
		return Credential{Kind: "a client certificate, which the gateway cannot send"}
	case s.Type != "apiKey" || !plainName().MatchString(s.Name):
	case s.In == rest.InHeader:
		return stored("a key in the header "+s.Name, ".key", "--header", s.Name+": ")
	case s.In == rest.InQuery:
		return stored("a key in the query parameter "+s.Name, ".key", "--query", s.Name+"=")
	case s.In == rest.InCookie:
		return stored("a key in the cookie "+s.Name, ".key", "--header", "Cookie: "+s.Name+"=")
	}
	return Credential{Kind: "a credential of a kind that the gateway does not know"}
}
