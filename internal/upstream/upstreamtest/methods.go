package upstreamtest

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

const serverInfo = `{"name":"upstreamtest","version":"1.0.0"}`

var listFields = map[string]string{
	wire.MethodListTools:     "tools",
	wire.MethodListPrompts:   "prompts",
	wire.MethodListResources: "resources",
	wire.MethodListTemplates: "resourceTemplates",
}

// Default answers as the server does when the method has no handler.
func (c *Call) Default() {
	s := c.server
	modern := s.Flavour == Modern
	switch {
	case modern && c.Method == "server/discover":
		c.Reply(fmt.Sprintf(`{"supportedVersions":[%q],"capabilities":%s,"_meta":{%q:%s},"ttlMs":0,"cacheScope":"private"}`,
			wire.Revision20260728, s.advertised(), wire.MetaServerInfo, serverInfo))
	case !modern && c.Method == "initialize":
		revision := wire.Revision20251125
		if s.Flavour == LegacySSE {
			revision = wire.Revision20241105
		}
		c.Reply(fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"serverInfo":%s}`, revision, s.advertised(), serverInfo))
	case !modern && (c.Method == "ping" || c.Method == "logging/setLevel"):
		c.Reply("{}")
	case c.Method == wire.MethodCallTool:
		c.Text(string(c.Arguments()))
	default:
		c.list()
	}
}

func (s *Server) advertised() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	capabilities := `{"logging":{},"completions":{},"tools":{}`
	if s.lists[wire.MethodListPrompts] != nil {
		capabilities += `,"prompts":{}`
	}
	if s.lists[wire.MethodListResources] != nil || s.lists[wire.MethodListTemplates] != nil {
		capabilities += `,"resources":{}`
	}
	return cmp.Or(s.capabilities, capabilities+"}")
}

func (c *Call) list() {
	var items []jsontext.Value
	var size int
	c.server.locked(func() { items, size = c.server.lists[c.Method], c.server.pageSize })
	if items == nil {
		c.Fail(wire.CodeMethodNotFound, "Method not found")
		return
	}
	from, _ := strconv.Atoi(c.Params.Text("cursor"))
	items = items[min(from, len(items)):]
	result := wire.Object{}
	if size > 0 && size < len(items) {
		items, result = items[:size], result.With("nextCursor", wire.Quote(strconv.Itoa(from+size)))
	}
	c.Reply(string(result.With(listFields[c.Method], wire.Array(items)).JSON()))
}
