package catalog

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// The values of a tool's execution.taskSupport (MCP 2025-11-25, Tasks, "Tool-Level Negotiation").
const (
	TaskForbidden = "forbidden"
	TaskOptional  = "optional"
	TaskRequired  = "required"
)

// TaskSupport says whether a tool may, or must, be called as a task.
func (s *Served) TaskSupport() string { return cmp.Or(s.taskSupport, TaskForbidden) }

// isAppOnly reports whether a tool's _meta keeps it from models (MCP Apps 2026-01-26, "Visibility").
// Some servers write the key flat, as that extension once did its resourceUri.
func isAppOnly(meta wire.Object) bool {
	visibility := meta.Object("ui").Get("visibility")
	if visibility.Kind() != '[' {
		visibility = meta.Get("ui/visibility")
	}
	if visibility.Kind() != '[' {
		return false
	}
	audiences, _ := wire.ParseArray(visibility)
	return !slices.ContainsFunc(audiences, func(audience jsontext.Value) bool {
		name, _ := wire.Unquote(audience)
		return name == "model"
	})
}

// Presented returns a tool's pinned definition as it is listed: with the operator's description, if there is one.
func (s *Served) Presented(server *config.Server) wire.Object {
	members, _ := wire.ParseObject(s.For(server).Definition)
	if s.rest != nil && slices.Contains(server.ReadOnlyTools, s.Name) { // No server has a hint of its own to give.
		members = members.With("annotations", jsontext.Value(`{"readOnlyHint":true}`))
	}
	if description := server.Tools[s.Name].Description; description != "" {
		members = members.With("description", wire.Quote(description))
	}
	if s.IrregularOutput {
		members = members.Without("outputSchema")
	}
	return members
}

// WhyMissing explains what may keep an allowed tool out of a server's list, or is "" if nothing is known.
func (h Head) WhyMissing() string {
	if !h.Sessions {
		return ""
	}
	return "the server has sessions, and a tool that it adds to one only after another call is not served, since one caller's session " +
		"must not define a tool for everyone; start the server with that tool on"
}

// WhyMissing explains why an allowed tool is not in the catalog.
func (c *Catalog) WhyMissing() string {
	if why := c.head.WhyMissing(); why != "" {
		return "its server does not advertise it: " + why
	}
	return "its server does not advertise it"
}
