package wire

// A Revision is a dated version of MCP. Revisions order as their strings do.
type Revision string

// The revisions that the gateway knows. 2024-11-05 is spoken to upstreams only.
const (
	Revision20241105 Revision = "2024-11-05"
	Revision20250326 Revision = "2025-03-26"
	Revision20250618 Revision = "2025-06-18"
	Revision20251125 Revision = "2025-11-25"
	Revision20260728 Revision = "2026-07-28"
)

// Revisions are all of them, newest first.
var Revisions = []Revision{Revision20260728, Revision20251125, Revision20250618, Revision20250326, Revision20241105}

// ClientRevisions are those served to clients, newest first.
var ClientRevisions = []Revision{Revision20260728, Revision20251125, Revision20250618, Revision20250326}

// Modern reports whether r has no handshake, and carries the version and capabilities in each request (MCP
// 2026-07-28, Versioning, "Terminology").
func (r Revision) Modern() bool { return r >= Revision20260728 }

// Methods that carry upstream data.
const (
	MethodListTools     = "tools/list"
	MethodCallTool      = "tools/call"
	MethodListPrompts   = "prompts/list"
	MethodGetPrompt     = "prompts/get"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodReadResource  = "resources/read"
	MethodComplete      = "completion/complete"
)

// The keys of _meta that describe one hop, and so are never relayed (MCP 2026-07-28, Overview, "_meta").
const (
	MetaRevision       = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo     = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities   = "io.modelcontextprotocol/clientCapabilities"
	MetaLogLevel       = "io.modelcontextprotocol/logLevel"
	MetaServerInfo     = "io.modelcontextprotocol/serverInfo"
	MetaSubscriptionID = "io.modelcontextprotocol/subscriptionId"
)

// MCP's HTTP headers, in net/http's canonical spelling (MCP 2026-07-28, Streamable HTTP, "Request
// Metadata"). HeaderSession is for earlier revisions only (MCP 2025-11-25, Transports, "Session
// Management").
const (
	HeaderRevision    = "Mcp-Protocol-Version"
	HeaderSession     = "Mcp-Session-Id"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)
