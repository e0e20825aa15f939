package config

import (
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// The keys of a server that only one kind of upstream has a use for.
var (
	restKeys = []string{"openapi_digest", "include_tags", "include_paths", "health_check", "reply_headers", "fixed"}
	mcpKeys  = []string{
		"transport", "revision", "session", "allow_prompts", "allow_resources", "allow_elicitation", "allow_sampling", "allow_roots", "allow_instructions",
	}
)

const onlyREST = "applies only to a REST API"

func (c *checker) rest(at Path, s *Server) {
	stated := *s
	if stated.Transport == TransportAuto {
		stated.Transport = ""
	}
	if stated.Session == SessionCaller {
		stated.Session = ""
	}
	entry := reflect.ValueOf(stated)
	for i, k := range keysOf(entry.Type()) {
		switch {
		case isEmpty(entry.Field(i)):
		case s.IsREST() && slices.Contains(mcpKeys, k.name):
			c.add(at.To(k.name), "applies only to an MCP server, and openapi makes this one a REST API", "remove it")
		case !s.IsREST() && slices.Contains(restKeys, k.name):
			c.add(at.To(k.name), onlyREST, "add openapi, or remove it")
		}
	}
	if !s.IsREST() {
		return
	}
	c.openAPI(at, s)
	c.exactNames(at.To("include_tags"), s.IncludeTags, nil)
	c.pathPrefixes(at.To("include_paths"), s.IncludePaths)
	c.healthCheck(at.To("health_check"), s)
	c.exactNames(at.To("reply_headers"), s.ReplyHeaders, func(at Path, name string) {
		if !isHeaderName(name) {
			c.add(at, "not a valid header name", "write one like X-Next-Page")
		} else if strings.EqualFold(name, "Set-Cookie") {
			c.add(at, "a cookie may be a credential, and is never passed on", "remove it")
		}
	})
	c.fixed(at.To("fixed"), s, s.Fixed)
}

var sha256Digest = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^sha256:[0-9a-f]{64}$`) })

func (c *checker) openAPI(at Path, s *Server) {
	switch {
	case !s.HasOpenAPIFile():
		c.destination(at.To("openapi"), replaceHidden(s.OpenAPI, standIn), s.Network,
			"a document at the server's own origin is read with its credential; save any other as a file")
		if s.OpenAPIDigest != "" {
			c.add(at.To("openapi_digest"), "applies only to a document in a file", "remove it")
		}
	case strings.ContainsFunc(s.OpenAPI, isInvisible) || strings.HasPrefix(s.OpenAPI, "{"):
		c.add(at.To("openapi"), "expected the URL or the file name of an OpenAPI document", "save the document in a file of its own")
	case s.OpenAPIDigest != "" && !sha256Digest().MatchString(s.OpenAPIDigest):
		c.add(at.To("openapi_digest"), "not a digest", "remove it: apply works it out from the file")
	default:
		c.literal(at.To("openapi"), s.OpenAPI)
	}
}

func (c *checker) pathPrefixes(list Path, prefixes []string) {
	for i, prefix := range prefixes {
		switch at := list.Item(i); {
		case strings.Contains(prefix, "*"):
			c.add(at, "there are no wildcards", "an entry is already a prefix: /orders takes every path below it")
		case !strings.HasPrefix(prefix, "/") || strings.ContainsFunc(prefix, isInvisible):
			c.add(at, "expected the start of a path in the document", "write one like /orders")
		}
	}
}

func (c *checker) healthCheck(at Path, s *Server) {
	if s.HealthCheck == "" {
		return
	}
	method, target := s.HealthRequest()
	path, query, _ := strings.Cut(target, "?")
	decoded, _ := url.PathUnescape(path)
	parsed, err := url.Parse(target)
	switch {
	case err != nil || !isURLPath(path) || !isURLPath("/"+query) || slices.Contains(strings.Split(decoded, "/"), ".."):
		c.add(at, "expected a path under the server's url, with or without a method", "write one like /health or HEAD /status")
	case method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions:
		c.add(at, "a health check must not write", "use GET, HEAD or OPTIONS")
	case CredentialInURL(parsed):
		c.add(at, "the request holds a credential", "remove it: a check is sent with the server's own")
	}
}

func (c *checker) fixed(at Path, s *Server, fixed jsontext.Value) {
	if fixed == nil {
		return
	}
	values, err := wire.ParseObject(fixed)
	if !s.IsREST() {
		c.add(at, onlyREST, "add openapi to the server, or remove it")
	} else if err != nil {
		c.add(at, "expected arguments' names with their values", "write one like {owner: acme}")
	}
	for _, m := range values {
		text, isText := wire.Unquote(m.Value)
		switch {
		case isText && LiteralCredential(m.Name, text) || redact.SecretValue(string(m.Value)) || strings.Contains(text, "${secret"):
			c.add(at.To(m.Name), "a fixed value cannot be a credential", "give it under headers or query, which also hide the parameter of that name")
		default:
			c.literal(at.To(m.Name), string(m.Value))
		}
	}
}
