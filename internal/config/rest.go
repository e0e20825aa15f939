package config

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// TransportREST is that of a server with an OpenAPI document, as its protocol gives it. No file names it.
const TransportREST Transport = "rest"

// IsREST reports whether the server is an HTTP API that an OpenAPI document describes, and speaks no MCP.
func (s *Server) IsREST() bool { return s.OpenAPI != "" }

// HasOpenAPIFile reports whether the document is a file, and not a URL.
func (s *Server) HasOpenAPIFile() bool { return s.IsREST() && !strings.Contains(s.OpenAPI, "://") }

// HasOpenAPIURL reports whether the document is at a URL.
func (s *Server) HasOpenAPIURL() bool { return s.IsREST() && !s.HasOpenAPIFile() }

// HealthRequest returns the method and the path of health_check. The path is "" if there is none.
func (s *Server) HealthRequest() (method, path string) {
	if method, path, found := strings.Cut(s.HealthCheck, " "); found {
		return strings.ToUpper(method), strings.TrimSpace(path)
	}
	return http.MethodGet, s.HealthCheck
}

// FixedFor returns the values that the operator gives to a tool's arguments. The tool's own come last, and so hold.
func (s *Server) FixedFor(tool string) wire.Object {
	return slices.Concat(FixedValues(s.Fixed), FixedValues(s.Tools[tool].Fixed))
}

// FixedValues returns the members of a fixed key.
func FixedValues(fixed jsontext.Value) wire.Object {
	if fixed == nil {
		return nil
	}
	values, _ := wire.ParseObject(fixed) // Validation has seen it succeed.
	return values
}

// SentParameters returns the names of the query parameters that the entry adds to every request.
func (s *Server) SentParameters() []string {
	_, query, _ := strings.Cut(s.URL, "?")
	inURL, _ := url.ParseQuery(query) // What is malformed names nothing.
	return append(sortedKeys(s.Query), sortedKeys(inURL)...)
}

// SentCookies returns the names in the entry's Cookie header, apart from any within a secret.
func (s *Server) SentCookies() (names []string) {
	header, _ := s.HeaderNamed("Cookie")
	for pair := range strings.SplitSeq(s.Headers[header], ";") {
		if name, _, found := strings.Cut(pair, "="); found {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}
