package config

import (
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A Server is one upstream, and what may be used of it.
type Server struct {
	ID          string    `json:"id"`
	URL         string    `json:"url"`
	Description string    `json:"description,omitzero"`
	Enabled     bool      `json:"enabled,omitzero"`
	Transport   Transport `json:"transport,omitzero"`
	Network     Network   `json:"network,omitzero"`
	AllowQuery  bool      `json:"allow_query,omitzero"` // the URL may have a query
	// Revision is the version of MCP to speak to the server. Without it the gateway chooses.
	Revision Revision     `json:"revision,omitzero"`
	Session  SessionScope `json:"session,omitzero"`
	// Origin records where the entry was found, such as registry:io.github.acme/notes.
	Origin  string            `json:"origin,omitzero"`
	Headers map[string]string `json:"headers,omitempty"`
	// Query holds references to credentials that are sent in the URL's query, and never shown.
	Query map[string]string `json:"query,omitempty"`
	Auth  Auth              `json:"auth,omitzero"`
	// CallerAssertion has each request say who is calling, in AssertionHeader.
	CallerAssertion bool `json:"caller_assertion,omitzero"`

	// OpenAPI is the URL or the file of a document that makes the server a REST API. OpenAPIDigest names the stored copy of a file.
	OpenAPI       string `json:"openapi,omitzero"`
	OpenAPIDigest string `json:"openapi_digest,omitzero"`
	// An operation becomes a tool only if it has one of IncludeTags, and lies under one of IncludePaths. An empty list takes all.
	IncludeTags  []string `json:"include_tags,omitempty"`
	IncludePaths []string `json:"include_paths,omitempty"`
	HealthCheck  string   `json:"health_check,omitzero"` // such as "GET /health"
	// ReplyHeaders are passed on to callers, beside those that paging needs.
	ReplyHeaders []string `json:"reply_headers,omitempty"`
	// Fixed is an object of arguments whose values the operator gives, and that models do not see.
	Fixed jsontext.Value `json:"fixed,omitzero"`

	Timeout          Duration `json:"timeout,omitzero"`
	MaxResponseBytes int      `json:"max_response_bytes,omitzero"`
	Breaker          Breaker  `json:"breaker,omitzero"`

	AllowTools        []string      `json:"allow_tools,omitempty"`
	ReadOnlyTools     []string      `json:"read_only_tools,omitempty"`
	AllowPrompts      []string      `json:"allow_prompts,omitempty"`
	AllowResources    []string      `json:"allow_resources,omitempty"` // URI prefixes
	AllowElicitation  bool          `json:"allow_elicitation,omitzero"`
	AllowSampling     bool          `json:"allow_sampling,omitzero"`
	AllowRoots        bool          `json:"allow_roots,omitzero"`
	AllowInstructions bool          `json:"allow_instructions,omitzero"`
	CheckArguments    ArgumentCheck `json:"check_arguments,omitzero"`
	// Untrusted says that what the server returns can hold an outsider's text.
	Untrusted bool `json:"untrusted,omitzero"`
	// Filters apply to what the server returns, and ArgumentFilters to what it is sent.
	Filters         []string `json:"filters,omitempty"`
	ArgumentFilters []string `json:"argument_filters,omitempty"`
	// AcceptChanges updates a tool's pin without review when its definition changes.
	AcceptChanges bool            `json:"accept_changes,omitzero"`
	Tools         map[string]Tool `json:"tools,omitempty"`
	Sandbox       Sandbox         `json:"sandbox,omitzero"`
}

// AllowsQuestions reports whether the server may ask anything of a client.
func (s *Server) AllowsQuestions() bool { return s.AllowElicitation || s.AllowSampling || s.AllowRoots }

// AssertionHeader carries a JWT that the gateway signs for one server. Its aud is the server's Target.
const AssertionHeader = "Mcpgate-Assertion"

// A Revision is a version of MCP, as a file may name it.
type Revision wire.Revision

// Older reports whether r names a revision before 2026-07-28.
func (r Revision) Older() bool { return r != "" && !wire.Revision(r).Modern() }

// A SessionScope says whom an upstream session belongs to.
type SessionScope string

// With SessionClient it is the named run's, or else the client session's.
const (
	SessionCaller SessionScope = "caller"
	SessionClient SessionScope = "client"
)

// An ArgumentCheck says what becomes of arguments that do not fit a tool's schema as they are spelled.
type ArgumentCheck string

// CheckLenient corrects spellings such as "5" for 5.
const (
	CheckStrict  ArgumentCheck = "strict"
	CheckLenient ArgumentCheck = "lenient"
)

// A Transport is how an upstream carries MCP over HTTP.
type Transport string

// The transports.
const (
	TransportAuto       Transport = "auto"
	TransportStreamable Transport = "streamable-http"
	TransportSSE        Transport = "sse"
)

// A Network is the boundary within which a destination must lie.
type Network string

// A private network also permits loopback, private ranges and plain http.
const (
	NetworkPublic  Network = "public"
	NetworkPrivate Network = "private"
)

// Private reports whether n is NetworkPrivate.
func (n Network) Private() bool { return n == NetworkPrivate }

// Breaker tunes a server's circuit breaker.
type Breaker struct {
	Threshold int      `json:"threshold,omitzero"`
	Base      Duration `json:"base,omitzero"`
	Max       Duration `json:"max,omitzero"`
}

// A Tool is what the operator declares about one of a server's tools.
type Tool struct {
	// Revoked keeps the entry of a tool that is not allowed, for when it is allowed again.
	// Without it such an entry is an error, since a misspelt name would restrict nothing.
	Revoked bool `json:"revoked,omitzero"`

	// Description is served in place of the server's own.
	Description string `json:"description,omitzero"`
	// Fixed adds to the server's.
	Fixed jsontext.Value `json:"fixed,omitzero"`

	Effect Effect   `json:"effect,omitzero"`
	Scopes []string `json:"scopes,omitempty"`
	// Targets are the arguments that hold URLs, hosts or addresses, as dotted paths.
	Targets []string `json:"targets,omitempty"`
	// Paths are the arguments that hold paths in the server's sandbox, as dotted paths.
	Paths []string `json:"paths,omitempty"`
	// NotSecret are the arguments that approvals and records show unmasked, as dotted paths.
	NotSecret []string  `json:"not_secret,omitempty"`
	Timeout   Duration  `json:"timeout,omitzero"`
	RateLimit RateLimit `json:"rate_limit,omitzero"`

	// Untrusted, if set, holds in place of the server's.
	Untrusted    *bool        `json:"untrusted,omitzero"`
	Destinations Destinations `json:"destinations,omitzero"`
	// Filters and ArgumentFilters add to the server's, less those in SkipFilters.
	Filters         []string `json:"filters,omitempty"`
	ArgumentFilters []string `json:"argument_filters,omitempty"`
	SkipFilters     []string `json:"skip_filters,omitempty"`
}

// An Effect is the most that a call can do.
type Effect string

// The effect classes, least risky first.
const (
	EffectRead        Effect = "read"
	EffectWrite       Effect = "write"
	EffectDestructive Effect = "destructive"
)

// A Sandbox maps the paths that callers use onto the upstream's.
type Sandbox struct {
	Root    string `json:"root"`             // may hold {tenant} and {run}
	Logical string `json:"logical,omitzero"` // what callers call the root
}

// Auth is how the gateway signs in to an upstream, beyond static headers.
type Auth struct {
	Type AuthType `json:"type"`

	ClientID     string   `json:"client_id,omitzero"`
	ClientSecret string   `json:"client_secret,omitzero"` // a reference
	PrivateKey   string   `json:"private_key,omitzero"`   // a reference to a PEM key, for private_key_jwt
	Issuer       string   `json:"issuer,omitzero"`        // pins the authorization server
	AuthorizeURL string   `json:"authorize_url,omitzero"` // authorization-code: goes with TokenURL
	TokenURL     string   `json:"token_url,omitzero"`     // skips metadata discovery
	Scopes       []string `json:"scopes,omitempty"`
	// PerUser has each caller connect their own account, instead of an operator once for all.
	PerUser bool `json:"per_user,omitzero"`
	// AuthorizeParams are added to the authorization request, such as access_type: offline.
	AuthorizeParams map[string]string `json:"authorize_params,omitempty"`
	// OmitResource leaves out the resource parameter (RFC 8707), for an authorization server that refuses it.
	OmitResource bool `json:"omit_resource,omitzero"`
	// AssumePKCE vouches for an authorization server whose metadata says nothing of PKCE.
	AssumePKCE bool `json:"assume_pkce,omitzero"`

	Service string `json:"service,omitzero"`
	Region  string `json:"region,omitzero"`
	RoleARN string `json:"role_arn,omitzero"`
}

// An AuthType is a way of signing in to an upstream.
type AuthType string

// The auth types.
const (
	AuthClientCredentials AuthType = "client-credentials"
	AuthAuthorizationCode AuthType = "authorization-code"
	AuthSigV4             AuthType = "sigv4"
)
