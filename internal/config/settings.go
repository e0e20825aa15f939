package config

// Settings apply to the whole gateway.
type Settings struct {
	ToolSeparator string `json:"tool_separator,omitzero"`
	MaxToolName   int    `json:"max_tool_name,omitzero"`
	// PublicURL is the gateway's address as clients see it, when a proxy or domain stands in front.
	PublicURL string `json:"public_url,omitzero"`
	// AdminURL is the same for the admin API and the console.
	AdminURL string `json:"admin_url,omitzero"`
	// AuthURL is the same for the authorization server.
	AuthURL        string   `json:"auth_url,omitzero"`
	AllowedOrigins []string `json:"allowed_origins,omitempty"`

	HealthInterval    Duration `json:"health_interval,omitzero"`
	DiscoveryInterval Duration `json:"discovery_interval,omitzero"`
	SessionIdle       Duration `json:"session_idle,omitzero"`
	AuditRetention    Duration `json:"audit_retention,omitzero"`
	AuditPayloads     Payloads `json:"audit_payloads,omitzero"`

	SignIn    SignIn    `json:"sign_in,omitzero"`
	Slack     Slack     `json:"slack,omitzero"`
	Approvals Approvals `json:"approvals,omitzero"`
	Broker    Broker    `json:"broker,omitzero"`
	Limits    Limits    `json:"limits,omitzero"`
}

// Payloads says how much of what callers and servers send is kept in records, logs, events and notices.
type Payloads string

// PayloadsNone keeps only digests.
const (
	PayloadsMasked Payloads = "masked"
	PayloadsNone   Payloads = "none"
)

// Approvals tunes approval requests.
type Approvals struct {
	TTL              Duration `json:"ttl,omitzero"`
	MaxPending       int      `json:"max_pending,omitzero"` // for one caller
	MaxArgumentBytes int      `json:"max_argument_bytes,omitzero"`
	Webhook          Webhook  `json:"webhook,omitzero"`
}

// A Webhook receives each approval request.
type Webhook struct {
	URL     string  `json:"url"`             // may be a reference: Slack's URLs are credentials
	Secret  string  `json:"secret,omitzero"` // a reference to the signing key
	Network Network `json:"network,omitzero"`
}

// Broker caps what the broker exchanges with a model, in characters.
type Broker struct {
	MaxSchemaChars   int `json:"max_schema_chars,omitzero"`
	MaxArgumentChars int `json:"max_argument_chars,omitzero"`
	MaxResultChars   int `json:"max_result_chars,omitzero"`
}

// Limits bound what the gateway accepts.
type Limits struct {
	RequestBytes   int `json:"request_bytes,omitzero"`
	JSONDepth      int `json:"json_depth,omitzero"`
	SchemaBytes    int `json:"schema_bytes,omitzero"`
	ToolsPerServer int `json:"tools_per_server,omitzero"`
	Servers        int `json:"servers,omitzero"`
	// SessionsPerCaller bounds the runs and client sessions for which one caller holds a session with one server.
	SessionsPerCaller int `json:"sessions_per_caller,omitzero"`
}

// The defaults that are needed before any configuration has been read.
const (
	DefaultToolSeparator = "__"
	DefaultJSONDepth     = 128
)
