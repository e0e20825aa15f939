package sandbox

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/mcp/wire"
)

// InwardURI returns the real URI of a resource under the logical root, which is
// where the links in results lead. Any other URI stays as it is.
func (m *Mapping) InwardURI(normal string) (string, error) {
	if m == nil || !uri.Under("file://"+escape(strings.TrimSuffix(m.logical, "/"))+"/", normal+"/") {
		return normal, nil
	}
	mapped, err := m.Inward(wire.Object{{Name: "uri", Value: wire.Quote(normal)}}.JSON(), []string{"uri"})
	arguments, _ := wire.ParseObject(mapped)
	return arguments.Text("uri"), err
}

// InwardTemplate is InwardURI for a URI template, whose variables are no part of a path.
func (m *Mapping) InwardTemplate(normal string) (string, error) {
	literal, _, _ := strings.Cut(normal, "{")
	directory := literal[:strings.LastIndexByte(literal, '/')+1]
	mapped, err := m.InwardURI(directory)
	return mapped + normal[len(directory):], err
}

// Shadows reports whether an advertised URI lies both among the real roots and under the logical one,
// as with the root /workspace/{tenant}. Unless Outward maps it, it is another's.
func Shadows(server *config.Server, advertised string) bool {
	fixed, _, varies := strings.Cut(server.Sandbox.Root, "{")
	normal, err := uri.Normal(advertised)
	return varies && err == nil && uri.Under("file://"+escape(fixed), normal) && uri.Under("file://"+escape(logicalRoot(server))+"/", normal)
}

// LogicalURI returns the URI by which some run of a tenant, or with "" of any, reads an advertised resource.
func LogicalURI(server *config.Server, tenant, normal string) (_ string, ok bool) {
	if server.Sandbox.Root == "" {
		return "", false
	}
	anyName := strings.NewReplacer("%7Btenant%7D", cmp.Or(regexp.QuoteMeta(tenant), "[^/]+"), "%7Brun%7D", "[^/]+")
	root, err := regexp.Compile("^file://" + anyName.Replace(regexp.QuoteMeta(escape(path.Clean(server.Sandbox.Root)))) + "/")
	if err != nil || !root.MatchString(normal) {
		return "", false
	}
	return root.ReplaceAllLiteralString(normal, "file://"+escape(strings.TrimSuffix(logicalRoot(server), "/"))+"/"), true
}
