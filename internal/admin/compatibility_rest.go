package admin

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/rest"
)

// operations is what the warnings about a REST API's entry need of its catalog.
type operations struct {
	unsafe map[string]string // the methods of the tools whose requests are meant to write
	// idle has a warning for each name in the server's fixed that no tool takes.
	idle []string
}

func operationsOf(server *config.Server, c *catalog.Catalog) (o operations) {
	if !server.IsREST() || c.Protocol.Transport != config.TransportREST {
		return o
	}
	o.unsafe = map[string]string{}
	taken, names := map[string]bool{}, map[string]bool{}
	for _, tool := range c.Tools() {
		operation := tool.For(server).Operation
		if operation == nil {
			continue
		}
		if !rest.IsSafe(operation.Method) {
			o.unsafe[tool.Name] = operation.Method
		}
		for _, m := range operation.Fixed() {
			taken[m.Name] = true
		}
		for _, p := range operation.Parameters {
			names[p.Name] = true
		}
	}
	for _, m := range config.FixedValues(server.Fixed) {
		if taken[m.Name] {
			continue
		}
		remedy := "correct the name, or remove it"
		if nearest := config.Closest(m.Name, slices.Sorted(maps.Keys(names))); nearest != "" {
			remedy = "did you mean " + visible.Line(nearest) + "?"
		}
		o.idle = append(o.idle, fmt.Sprintf("its fixed names %s, which none of its tools takes, so it restricts nothing; %s", visible.Line(m.Name), remedy))
	}
	return o
}

// unsafeReads warns of the declared reads whose methods write, apart from those in known. Status leaves
// these out: a POST may only search, and nothing could then clear the warning.
func (c compatibility) unsafeReads(known ...string) (warnings []string) {
	for _, name := range c.server.ReadOnlyTools {
		if method := c.operations.unsafe[name]; isUnsafeRead(method) && !slices.Contains(known, name) {
			warnings = append(warnings, name+" "+unsafeRead(method))
		}
	}
	return warnings
}

// isUnsafeRead reports whether a declared read with this method earns a warning. One with a DELETE is withheld instead.
func isUnsafeRead(method string) bool {
	return method != "" && !rest.IsSafe(method) && method != http.MethodDelete
}

func unsafeRead(method string) string {
	return "is declared read-only, though it sends a " + method + ", so read-only callers get it and no approval of writes holds it; keep that only if it changes nothing, as with a search"
}

// fixedWarningsOfChange names the fixed values that a tool has now, and that its new definition would not take.
func (s serverView) fixedWarningsOfChange(served *catalog.Served) (warnings []string) {
	advertised, _ := wire.ParseObject(served.Advertised) // A tool that was not kept has no members.
	pinned := served.For(s.server).Operation
	next, err := rest.NewOperation(advertised.Get(rest.BindingMember), nil, s.server, served.Name)
	if pinned == nil || err != nil {
		return nil
	}
	for _, m := range pinned.Fixed() {
		if next.Fixed().Get(m.Name) != nil {
			continue
		}
		then := "so the server's fixed value no longer restricts it"
		if config.FixedValues(s.server.Tools[served.Name].Fixed).Get(m.Name) != nil {
			then = "and is withheld until its fixed is corrected"
		}
		warnings = append(warnings, fmt.Sprintf("once accepted, %s does not take %s, %s", s.publicName(served.Ref), visible.Line(m.Name), then))
	}
	return warnings
}

// sameOperations reports whether two entries take the same operations from the same document.
func sameOperations(a, b *config.Server) bool {
	return a.OpenAPI == b.OpenAPI && a.OpenAPIDigest == b.OpenAPIDigest && slices.Equal(a.IncludeTags, b.IncludeTags) && slices.Equal(a.IncludePaths, b.IncludePaths)
}
