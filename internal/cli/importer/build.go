package importer

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/egress"
	"mcpgate/internal/redact"
)

// usedNames are the ids, secrets and entries seen so far in one file.
type usedNames struct {
	view    *config.View
	ids     map[string]bool
	secrets map[string]bool
	entries map[[2]string]int // the line of each name and content
}

// A builder turns one entry into a Proposal.
type builder struct {
	Proposal
	used   *usedNames
	remote *remote
}

func (b *builder) note(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

func (b *builder) build(e entry) error {
	u, err := b.address()
	if err != nil {
		return err
	}
	b.Server.ID = b.used.view.NewServerID(cmp.Or(redact.MaskText(e.name), u.Hostname()), b.used.ids)
	b.Server.Description = text(e.node, "description")
	b.Server.Transport = b.remote.transport
	for _, h := range b.remote.headers {
		b.header(h)
	}
	b.credentialsRef(text(e.node, "credentialsref", "credentialref"))
	b.oauth(field(e.node, "oauth", "auth"))
	b.allowlist(e.node)
	seconds := text(e.node, "timeoutseconds", "timeoutsec", "tooltimeoutsec")
	if timeout, err := config.ParseDuration(seconds); err == nil {
		b.Server.Timeout = timeout
	} else if seconds != "" {
		b.note("its timeout was left out, since it is not a number of seconds")
	} else if field(e.node, "timeout") != nil {
		b.note("its timeout was left out, since some clients count seconds and others milliseconds")
	}
	if b.remote.unknownTransport {
		b.note("its transport is neither streamable HTTP nor SSE, so the gateway will try both")
	}
	if field(e.node, "apikey", "token", "accesstoken") != nil {
		b.note("its key or token was left out, since the file does not say which header carries it; add that header")
	}
	if field(e.node, "headershelper", "envfile") != nil {
		b.note("its headers come from a command or a file, which was not read; add them as headers")
	}
	if b.remote.bridged && len(b.Server.Headers) == 0 && b.Server.Auth.Type == "" {
		b.note("mcp-remote signs in by itself; if the server needs that, add auth with type: authorization-code")
	}
	return nil
}

// address sets the URL and the network that it needs.
func (b *builder) address() (*url.URL, error) {
	raw, err := b.expandURL(b.remote.url)
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("its address is not an http or https URL")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		b.remote.headers, u.User = append(b.remote.headers, header{"Authorization", "Basic " + basic}), nil
	}
	if u.Fragment = ""; config.CredentialInURL(u) {
		return nil, errors.New("its URL holds a credential; if the server also takes it in a header, add it that way")
	}
	if strings.ContainsAny(raw, "{}<>") {
		return nil, errors.New("its URL has a placeholder that was not filled in")
	}
	b.Server.URL, b.Server.AllowQuery = u.String(), u.RawQuery != "" || u.ForceQuery
	if new(egress.Guard).CheckURL(b.Server.URL, false) != nil || isInternalName(u.Hostname()) {
		b.Server.Network = config.NetworkPrivate
	}
	return u, nil
}

// isInternalName reports a name that public DNS cannot answer for.
func isInternalName(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	return len(labels) == 1 || slices.Contains([]string{"internal", "local", "lan", "corp", "home", "arpa", "svc"}, labels[len(labels)-1])
}

func (b *builder) header(h header) {
	h.value = strings.ReplaceAll(h.value, "\u00a0", " ") // as copied from a web page
	if err := config.CheckHeader(h.name, h.value); err != nil {
		b.note("%s was left out: %v", describeHeader(h), err)
		return
	}
	if b.hasHeader(h.name) {
		b.note("%s is given twice, and the first was kept", describeHeader(h))
		return
	}
	value, err := b.credential(h.name, h.value)
	if err != nil {
		b.note("%s was left out: %v", describeHeader(h), err)
		return
	}
	if b.Server.Headers == nil {
		b.Server.Headers = map[string]string{}
	}
	b.Server.Headers[h.name] = value
}

func (b *builder) hasHeader(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(b.Server.Headers)), func(other string) bool { return strings.EqualFold(other, name) })
}

// describeHeader names a header, unless the name is a line that was split in the wrong place.
func describeHeader(h header) string {
	if !isVariableName(strings.ReplaceAll(h.name, "-", "")) || redact.SecretValue(h.name) {
		return "a header"
	}
	return "the header " + http.CanonicalHeaderKey(h.name)
}

// credentialsRef reads a framework's pointer to a token that is kept elsewhere.
func (b *builder) credentialsRef(ref string) {
	if ref == "" {
		return
	}
	kind, name, _ := strings.Cut(ref, ":")
	name = strings.TrimPrefix(name, "//")
	switch {
	case strings.HasPrefix(ref, "$") || redact.SecretValue(ref) && kind != "arn" && name == "":
	case kind == "arn" && strings.Contains(ref, ":secretsmanager:"):
		ref = "${secretsmanager:" + ref + "}"
	case kind == "env" || kind == "secret" || kind == "secretsmanager":
		ref = "${" + kind + ":" + name + "}"
	default:
		ref = "${secret:" + secretName(ref) + "}"
	}
	b.note("credentials_ref was taken to name a bearer token; change the header if the server expects another")
	b.header(header{"Authorization", "Bearer " + ref})
}

func (b *builder) oauth(node *tree.Node) {
	id := text(node, "clientid")
	switch {
	case node == nil:
	case id == "" || strings.Contains(id, "$") || b.hasHeader("Authorization"):
		b.note("its sign-in settings were left out; add an auth block if the server needs one")
	default:
		b.Server.Auth = config.Auth{Type: config.AuthAuthorizationCode, ClientID: id, Scopes: texts(field(node, "scopes", "scope"), ", ")}
		if secret := text(node, "clientsecret"); secret != "" {
			var err error
			if b.Server.Auth.ClientSecret, err = b.credential("client-secret", secret); err != nil {
				b.note("its client secret was left out: %v", err)
			}
		}
		b.note("register the gateway's callback URL with its OAuth client, then run `mcpgate servers login %s`", b.Server.ID)
	}
}

// allowlist takes the tools that the file allows. Lists such as autoApprove only skip a client's prompt, and are not allowlists.
func (b *builder) allowlist(node *tree.Node) {
	keys := []string{"allowtools", "allowlist", "allowedtools", "includetools", "enabledtools"}
	list := cmp.Or(field(node, keys...), field(field(node, "toolconfiguration"), keys...))
	denied := texts(field(node, "excludetools", "disabledtools", "denytools", "denylist"), ", ")
	if list = cmp.Or(field(list, "tools"), list); list != nil && (list.Kind == tree.Bool || len(list.Fields) > 0) {
		b.note("its allowlist was left out, since it is not a list of names; choose tools with `mcpgate tools allow --server %s`", b.Server.ID)
		return
	}
	for _, name := range texts(list, ", \n") {
		switch {
		case strings.Contains(name, "*"):
			b.note("a wildcard was left out of its allowlist; choose tools with `mcpgate tools allow --server %s`", b.Server.ID)
		case name != "" && !slices.Contains(b.Server.AllowTools, name) && !slices.Contains(denied, name):
			b.Server.AllowTools = append(b.Server.AllowTools, name)
		}
	}
}
