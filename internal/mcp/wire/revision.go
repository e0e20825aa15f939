package wire

// A Revision is a dated version of MCP. Revisions order as their strings do.
type Revision string

// The revisions that the gateway knows.
const (
	Revision20241105 Revision = "2024-11-05"
	Revision20250326 Revision = "2025-03-26"
	Revision20250618 Revision = "2025-06-18"
	Revision20251125 Revision = "2025-11-25"
	Revision20260728 Revision = "2026-07-28"
)

// Revisions are all of them, newest first.
var Revisions = []Revision{Revision20260728, Revision20251125, Revision20250618, Revision20250326, Revision20241105}

// OlderRevisions are those with a handshake.
var OlderRevisions = Revisions[1:]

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

// The requests that a server can make of a client.
const (
	MethodElicit    = "elicitation/create"
	MethodSample    = "sampling/createMessage"
	MethodListRoots = "roots/list"
)

// The methods of tasks. Only 2025-11-25 has result and list, and only the extension of 2026-07-28 has update.
const (
	MethodGetTask    = "tasks/get"
	MethodTaskResult = "tasks/result"
	MethodUpdateTask = "tasks/update"
	MethodCancelTask = "tasks/cancel"
	MethodListTasks  = "tasks/list"
)

// MethodCancelled withdraws a request, in either direction.
const MethodCancelled = "notifications/cancelled"

// The extensions that are passed on.
const (
	ExtensionApps  = "io.modelcontextprotocol/ui"
	ExtensionTasks = "io.modelcontextprotocol/tasks"
)

// MetaRelatedTask ties a message to a task (MCP 2025-11-25, Tasks, "Associating Task-Related Messages").
const MetaRelatedTask = "io.modelcontextprotocol/related-task"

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
