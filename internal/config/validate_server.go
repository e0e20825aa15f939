package config

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

func (c *checker) serverCount(list Path) {
	if limit := c.view.Settings.Limits.Servers; limit > 0 && len(c.doc.Servers) > limit {
		c.add(list, fmt.Sprintf("there are %d servers, and the limit is %d", len(c.doc.Servers), limit), "raise settings.limits.servers")
	}
}

func (c *checker) server(at Path, s *Server) {
	if err := c.view.CheckServerID(s.ID); err != nil {
		c.add(at.To("id"), err.Error(), "choose another id")
	}
	u := c.serverURL(at.To("url"), s)
	if u != nil && (u.RawQuery != "" || u.ForceQuery) && !s.AllowQuery {
		c.add(at.To("url"), "the URL has a query, where credentials often hide", "remove it, or set allow_query: true if it holds none")
	}
	if s.Transport == TransportSSE && wire.Revision(s.Revision).Modern() {
		c.add(at.To("revision"), "the transport sse has only the revisions before "+string(wire.Revision20260728), "remove one of the two keys")
	}
	c.rest(at, s)
	c.headers(at.To("headers"), s)
	c.query(at.To("query"), s, u)
	c.auth(at.To("auth"), s)
	c.limits(at, s)
	c.allowlists(at, s)
	c.serverFilters(at, s)
	for _, name := range sortedKeys(s.Tools) {
		c.tool(at.To("tools", name), s, name)
	}
	c.sandbox(at.To("sandbox"), s.Sandbox)
}

// CheckServerID reports an id that would make public names ambiguous: with
// the separator __, server a with tool _b and server a_ with tool b are both a___b.
func (v *View) CheckServerID(id string) error {
	separator := v.Settings.ToolSeparator
	if strings.EqualFold(id, Self) {
		return fmt.Errorf("the id %s is kept for the gateway's own tools", Self)
	}
	if strings.Contains(id, separator) {
		return fmt.Errorf("a server's id cannot contain the tool separator %s", quote(separator))
	}
	for end := max(1, len(id)-len(separator)); end < len(id); end++ {
		other := id[:end]
		if (other == Self || v.Server(other) != nil) && strings.HasPrefix(id+separator, other+separator) {
			return fmt.Errorf("the tools of %s could not be told from those of %s", quote(id), quote(other))
		}
	}
	return nil
}

func (c *checker) headers(list Path, s *Server) {
	seen := map[string]bool{}
	for _, name := range sortedKeys(s.Headers) {
		at, value, canonical := list.To(name), s.Headers[name], http.CanonicalHeaderKey(name)
		switch err := s.CheckHeader(name, value); {
		case err != nil:
			c.add(at, err.Error(), "")
		case seen[canonical]:
			c.add(at, "this header is given twice, in different case", "keep one")
		case s.Auth.Type != "" && canonical == "Authorization",
			s.Auth.Type == AuthSigV4 && slices.Contains([]string{"X-Amz-Date", "X-Amz-Security-Token", "X-Amz-Content-Sha256"}, canonical):
			c.add(at, "the server's auth block sets this header", "remove one of the two")
		case c.references(at, value) >= 0 && LiteralCredential(name, value):
			c.add(at, "a credential cannot be written in the configuration", secretAdvice)
		}
		seen[canonical] = true
	}
}

// CheckHeader reports a header that is malformed, or that the gateway sets itself. It quotes neither name nor value.
func CheckHeader(name, value string) error {
	canonical := http.CanonicalHeaderKey(name)
	own := []string{
		"Accept", "Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Content-Type", "Expect", "Host", "Keep-Alive",
		"Last-Event-Id", "Proxy-Connection", "Te", "Traceparent", "Tracestate", "Trailer", "Transfer-Encoding", "Upgrade",
		wire.HeaderRevision, wire.HeaderSession, wire.HeaderMethod, wire.HeaderName, AssertionHeader,
	}
	switch {
	case !isHeaderName(name):
		return errors.New("not a valid header name; write Name: value, with no space or colon in the name")
	case slices.Contains(own, canonical) || strings.HasPrefix(canonical, wire.HeaderParamPrefix):
		return errors.New("the gateway sets this header itself")
	}
	return checkHeaderValue(value)
}

func checkHeaderValue(value string) error {
	switch {
	case strings.TrimSpace(value) == "":
		return errors.New("the header has no value")
	case strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && isInvisible(r) }):
		return errors.New("the value has a line break, a no-break space or an invisible character; type it again on one line")
	case strings.ContainsAny(value, "“”„"):
		return errors.New("the value has curly quotes; remove them")
	}
	return nil
}

// CheckHeader lets a REST API's entry set Accept, by which some choose a version.
func (s *Server) CheckHeader(name, value string) error {
	if s.IsREST() && strings.EqualFold(name, "Accept") {
		return checkHeaderValue(value)
	}
	return CheckHeader(name, value)
}

func isHeaderName(name string) bool { return madeOf(name, "!#$%&'*+-.^_`|~") }

func isInvisible(r rune) bool { return !unicode.IsPrint(r) }

func (c *checker) auth(at Path, s *Server) {
	a := s.Auth
	var takes []string
	switch a.Type {
	case AuthClientCredentials:
		takes = []string{"client_id", "client_secret", "private_key", "issuer", "token_url", "scopes", "omit_resource"}
		if a.ClientID == "" {
			c.add(at.To("client_id"), "is required for client-credentials", "")
		}
		if a.ClientSecret == "" && a.PrivateKey == "" {
			c.add(at.To("client_secret"), "client-credentials needs client_secret or private_key", secretAdvice)
		}
	case AuthAuthorizationCode:
		takes = []string{"client_id", "client_secret", "private_key", "issuer", "authorize_url", "token_url", "scopes", "per_user", "authorize_params", "omit_resource", "assume_pkce"}
		c.loginEndpoints(at, s)
		if a.ClientID == "" && a.ClientSecret+a.PrivateKey != "" {
			c.add(at.To("client_id"), "is required with client_secret or private_key", "")
		}
	case AuthSigV4:
		takes = []string{"service", "region", "role_arn"}
		c.sigV4(at, a)
	}
	c.onlyKeys(at, a, string(a.Type), takes)
	if a.ClientSecret != "" && a.PrivateKey != "" {
		c.add(at.To("private_key"), "a client has either client_secret or private_key", "keep one")
	}
	c.literal(at.To("client_id"), a.ClientID)
	c.secret(at.To("client_secret"), a.ClientSecret)
	c.secret(at.To("private_key"), a.PrivateKey)
	c.issuerURL(at.To("issuer"), a.Issuer, s.Network)
	c.destination(at.To("token_url"), a.TokenURL, s.Network, "")
	c.scopes(at.To("scopes"), a.Scopes)
	for _, name := range sortedKeys(a.AuthorizeParams) {
		c.authorizeParam(at.To("authorize_params", name), name, a.AuthorizeParams[name])
	}
}

// loginEndpoints checks the keys that stand in for an authorization server's metadata.
func (c *checker) loginEndpoints(at Path, s *Server) {
	a := s.Auth
	switch hasSecret := a.ClientSecret+a.PrivateKey != ""; {
	case a.AuthorizeURL+a.TokenURL == "":
	case a.AuthorizeURL == "":
		c.add(at.To("token_url"), "needs authorize_url for a login", "give both, or neither to have them discovered")
	case a.TokenURL == "":
		c.add(at.To("authorize_url"), "needs token_url", "give both, or neither to have them discovered")
	case a.ClientID == "" && !hasSecret:
		c.add(at.To("client_id"), "is required with authorize_url", "register a client at the authorization server")
	case !hasSecret && !a.AssumePKCE:
		c.add(at.To("authorize_url"), "only PKCE protects a client without a secret, and no metadata says that it is checked", "add client_secret, or assume_pkce: true")
	}
	if u := c.destination(at.To("authorize_url"), a.AuthorizeURL, s.Network, ""); u != nil && u.RawQuery != "" {
		c.add(at.To("authorize_url"), "this URL cannot have a query", "put its parameters in authorize_params")
	}
}

// authorizeParam keeps out what the login's safety depends on, and what would stand in for it: a request object, or another way back.
func (c *checker) authorizeParam(at Path, name, value string) {
	switch lower := strings.ToLower(name); {
	case !madeOf(name, "_-.:"):
		c.add(at, "not a valid parameter name", "use letters, digits, _, - and .")
	case lower == "scope":
		c.add(at, "the gateway sets this parameter itself", "use auth.scopes")
	case lower == "resource":
		c.add(at, "the gateway sets this parameter itself", "auth.omit_resource leaves it out")
	case slices.Contains([]string{
		"client_id", "code_challenge", "code_challenge_method", "redirect_uri", "request", "request_uri", "response_mode", "response_type", "state",
	}, lower):
		c.add(at, "the login's safety depends on this parameter, so it cannot be set", "remove it")
	case lower == "client_secret" || redact.SecretValue(value):
		c.add(at, "a credential cannot be sent this way, since the browser shows it", "remove it")
	default:
		c.literal(at, value)
	}
}

// onlyKeys reports the optional keys of entry that its type does not take. takes is nil for an unknown type, which is reported elsewhere.
func (c *checker) onlyKeys(at Path, entry any, kind string, takes []string) {
	v := reflect.ValueOf(entry)
	for i, k := range keysOf(v.Type()) {
		if takes != nil && !k.required && !isEmpty(v.Field(i)) && !slices.Contains(takes, k.name) {
			c.add(at.To(k.name), "does not apply to the type "+kind, "that takes "+strings.Join(takes, ", "))
		}
	}
}

func (c *checker) sigV4(at Path, a Auth) {
	if a.Service != "" && !isAWSName(a.Service) {
		c.add(at.To("service"), "not a signing name", "write one like lambda, execute-api or bedrock-agentcore")
	}
	if a.Region != "" && (!isAWSName(a.Region) || !strings.Contains(a.Region, "-")) {
		c.add(at.To("region"), "not a region", "write one like us-east-1")
	}
	arn := strings.SplitN(a.RoleARN, ":", 6)
	if a.RoleARN != "" && (len(arn) < 6 || arn[0] != "arn" || arn[2] != "iam" || len(arn[4]) != 12 || !strings.HasPrefix(arn[5], "role/")) {
		c.add(at.To("role_arn"), "not a role's ARN", "write one like arn:aws:iam::123456789012:role/name")
	}
}

func isAWSName(name string) bool { return madeOf(name, "-") && name == strings.ToLower(name) }

func (c *checker) limits(at Path, s *Server) {
	c.timeout(at.To("timeout"), s.Timeout)
	if limit := c.env.MaxResponseBytes; limit > 0 && s.MaxResponseBytes > limit {
		c.add(at.To("max_response_bytes"), fmt.Sprintf("is more than the %d bytes that the front door can return", limit), "lower it")
	}
	filled := *s
	filled.fillDefaults()
	if b := filled.Breaker; b.Max > 0 && b.Max < b.Base {
		c.add(at.To("breaker", "max"), fmt.Sprintf("is shorter than base, which is %s", b.Base), "raise max or lower base")
	}
}

func (c *checker) timeout(at Path, timeout Duration) {
	if limit := c.env.MaxTimeout; limit > 0 && timeout.Std() > limit {
		c.add(at, fmt.Sprintf("%s is longer than the %s that the front door allows", timeout, Duration(limit)), "lower it, or deploy with a front door and function timeout that allow longer calls")
	}
}

func (c *checker) allowlists(at Path, s *Server) {
	if limit := c.view.Settings.Limits.ToolsPerServer; limit > 0 && len(s.AllowTools) > limit {
		c.add(at.To("allow_tools"), fmt.Sprintf("has %d tools, and the limit is %d", len(s.AllowTools), limit), "raise settings.limits.tools_per_server")
	}
	c.publicNames(at.To("allow_tools"), s, s.AllowTools)
	c.publicNames(at.To("allow_prompts"), s, s.AllowPrompts)
	c.exactNames(at.To("read_only_tools"), s.ReadOnlyTools, func(at Path, name string) { c.allowed(at, s, name) })
	c.prefixes(at.To("allow_resources"), s.AllowResources)
}

func isPrefix(text string) bool {
	scheme, _, hasScheme := strings.Cut(text, ":")
	return hasScheme && madeOf(scheme, "+-._") && !strings.ContainsFunc(text, isInvisible) && !strings.Contains(text, "*")
}

func (c *checker) prefixes(list Path, prefixes []string) {
	for i, prefix := range prefixes {
		switch at := list.Item(i); {
		case strings.Contains(prefix, "*"):
			c.add(at, "there are no wildcards", "an entry is already a prefix: repo://acme/ allows everything below it")
		case !isPrefix(prefix):
			c.add(at, "expected the start of a URI, with its scheme", "write one like repo://acme/")
		}
	}
}

func (c *checker) publicNames(list Path, s *Server, names []string) {
	owners := make(map[string]string, len(names))
	c.exactNames(list, names, func(at Path, name string) {
		public := c.view.PublicName(s.ID, name)
		if other, taken := owners[public]; taken {
			c.add(at, fmt.Sprintf("%s and %s would both be called %s", quote(other), quote(name), quote(public)), "allow only one, or raise settings.max_tool_name")
		}
		if limit := c.view.Settings.MaxToolName; len(public) > limit && limit >= minToolName {
			c.add(at, fmt.Sprintf("the public name of %s cannot fit in %d characters", quote(name), limit), "shorten the server's id, or raise settings.max_tool_name")
		}
		owners[public] = name
	})
}

func (c *checker) allowed(at Path, s *Server, name string) {
	if !slices.Contains(s.AllowTools, name) {
		c.addHint(at, fmt.Sprintf("%s is not in the allow_tools of server %s", quote(name), quote(s.ID)), c.didYouMean(name, s.AllowTools, "add it there, or remove it here"))
	}
}

func (c *checker) tool(at Path, s *Server, name string) {
	tool := s.Tools[name]
	if !tool.Revoked {
		c.allowed(at, s, name)
	} else if slices.Contains(s.AllowTools, name) {
		c.add(at.To("revoked"), quote(name)+" is marked revoked, and is in allow_tools", "keep the one that is true")
	}
	if (tool.Effect == EffectWrite || tool.Effect == EffectDestructive) && slices.Contains(s.ReadOnlyTools, name) {
		c.add(at.To("effect"), fmt.Sprintf("%s is declared %s here, and is in read_only_tools", quote(name), tool.Effect), "keep the one that is true")
	}
	if len(tool.Paths) > 0 && s.Sandbox.Root == "" {
		c.add(at.To("paths"), "the server has no sandbox to map paths into", "add sandbox.root")
	}
	c.scopes(at.To("scopes"), tool.Scopes)
	c.argumentPaths(at.To("targets"), tool.Targets)
	c.argumentPaths(at.To("paths"), tool.Paths)
	c.argumentPaths(at.To("not_secret"), tool.NotSecret)
	c.destinationPaths(at.To("destinations"), tool.Destinations)
	c.fixed(at.To("fixed"), s, tool.Fixed)
	c.timeout(at.To("timeout"), tool.Timeout)
}

// argumentPaths is strict because a path that matches no argument would leave that argument unchecked.
func (c *checker) argumentPaths(list Path, paths []string) {
	for i, dotted := range paths {
		if slices.Contains(strings.Split(dotted, "."), "") || strings.ContainsAny(dotted, "*[]/") || strings.HasPrefix(dotted, "$.") || dotted != strings.TrimSpace(dotted) {
			c.add(list.Item(i), "expected an argument's name, or a dotted path such as request.url", "a list on the way needs no index or wildcard")
		}
	}
}

// destinationPaths also catches the values written in place of the arguments that hold them.
func (c *checker) destinationPaths(list Path, paths Destinations) {
	c.argumentPaths(list, paths)
	for i, dotted := range paths {
		if strings.Contains(dotted, "@") {
			c.add(list.Item(i), "expected an argument's name, such as to", "addresses go in a tenant's trusted_destinations")
		}
	}
}

func (c *checker) sandbox(at Path, s Sandbox) {
	root := strings.NewReplacer("{tenant}", "x", "{run}", "x").Replace(s.Root)
	if strings.ContainsAny(root, "{}") || strings.Contains(s.Root, "${") {
		c.add(at.To("root"), "the only placeholders are {tenant} and {run}", "")
	} else {
		c.directory(at.To("root"), root)
	}
	if strings.ContainsAny(s.Logical, "{}") {
		c.add(at.To("logical"), "is the same for every caller, and has no placeholders", "")
	} else {
		c.directory(at.To("logical"), s.Logical)
	}
}

func (c *checker) directory(at Path, dir string) {
	segments := strings.Split(strings.TrimSuffix(dir, "/"), "/")
	odd := slices.ContainsFunc(segments[1:], func(s string) bool { return s == "" || s == "." || s == ".." })
	if dir != "" && (segments[0] != "" || len(segments) < 2 || odd || strings.Contains(dir, `\`) || strings.ContainsFunc(dir, isInvisible)) {
		c.add(at, "expected an absolute path below /, with forward slashes and no . or .. in it", "write one like /srv/work")
	}
}

func (c *checker) source(at Path, s *Source) {
	switch s.Type {
	case SourceCloudMap:
		c.onlyKeys(at, *s, string(s.Type), []string{"namespace", "service", "scheme", "path", "network"})
		if s.Namespace == "" || s.Service == "" {
			c.add(at, "a cloud-map source needs namespace and service", "")
		}
	case SourceDNS:
		c.onlyKeys(at, *s, string(s.Type), []string{"name", "scheme", "path", "network"})
		if !madeOf(s.Name, "_-.") || !strings.Contains(s.Name, ".") {
			c.add(at.To("name"), "a dns-srv source needs the record's name", "write one like _mcp._tcp.example.com")
		}
	}
	switch {
	case s.Scheme != "" && s.Scheme != "https" && s.Scheme != "http":
		c.add(at.To("scheme"), "must be https or http", "")
	case s.Scheme == "http" && !s.Network.Private():
		c.add(at.To("scheme"), "plain http is not encrypted", "use https, or set network: private")
	}
	if s.Path != "" && !isURLPath(s.Path) {
		c.add(at.To("path"), "expected a path with no query", "write one like /mcp")
	}
}

// isURLPath reports whether text can follow a host in a URL, and is only a path.
func isURLPath(text string) bool {
	_, err := url.PathUnescape(text)
	return err == nil && strings.HasPrefix(text, "/") && madeOf(text, "/-._~%!&'()+,;=:@")
}
