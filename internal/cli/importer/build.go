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
	"unicode"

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

func newUsedNames() *usedNames {
	return &usedNames{view: config.NewView(&config.Document{}), ids: map[string]bool{}, secrets: map[string]bool{}, entries: map[[2]string]int{}}
}

// A builder turns one entry into a Proposal.
type builder struct {
	Proposal
	used   *usedNames
	remote *remote
	read   readValues

	pathVariables []variable
}

func (b *builder) note(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

// build reads an entry. id is the one that the operator chose, if any.
func (b *builder) build(e entry, id string) error {
	u, parameters, err := b.address()
	if err != nil {
		return err
	}
	b.identify(e, id, u.Hostname())
	b.Server.Description = b.read.text(e.node, "description")
	b.Server.Transport = b.remote.transport
	for _, h := range b.remote.headers {
		b.header(h)
	}
	b.query(e.node)
	auth := b.signIn(e.node)
	if err := b.keysInURL(u, parameters); err != nil {
		return err
	}
	b.allowlist(e.node)
	b.timeout(e.node)
	if err := b.ownKeys(e.node, auth); err != nil {
		return err
	}
	b.noteWhatIsLeft(e.node)
	b.dropUnusedSecrets()
	return nil
}

func (b *builder) identify(e entry, chosen, host string) {
	b.Server.ID = cmp.Or(chosen, b.used.view.NewServerID(cmp.Or(redact.MaskText(e.name), host), b.used.ids))
	for _, key := range nameKeys {
		if text(e.node, key) == e.name {
			b.read.text(e.node, key)
		}
	}
	if chosen == "" && e.name != b.Server.ID && e.name != "" && text(e.node, "id") == e.name {
		b.note("its id was changed, since it is long, is taken or is not a valid one")
	}
}

func (b *builder) timeout(node *tree.Node) {
	written, inSeconds := b.read.text(node, "timeoutseconds", "timeoutsec", "tooltimeoutsec"), true
	if written == "" {
		written, inSeconds = b.read.text(node, "timeout"), false
	}
	switch timeout, err := config.ParseDuration(written); {
	case written == "":
	case !inSeconds && !strings.ContainsFunc(written, unicode.IsLetter):
		b.note("its timeout was left out, since some clients count seconds and others milliseconds; write it with a unit, such as 45s")
	case err != nil:
		b.note("its timeout was left out, since it is not a number of seconds or a duration such as 45s")
	default:
		b.Server.Timeout = timeout
	}
}

// noteWhatIsLeft says what is left to do, and names every key that nothing has read.
func (b *builder) noteWhatIsLeft(node *tree.Node) {
	switch auth := b.Server.Auth; {
	case auth.Type == config.AuthAuthorizationCode && auth.ClientID == "":
		b.note("it signs in with OAuth; run `mcpgate servers login %s`", b.Server.ID)
	case auth.Type == config.AuthAuthorizationCode:
		b.note("register the gateway's callback URL with its OAuth client, then run `mcpgate servers login %s`", b.Server.ID)
	}
	enabled, disabled := fold(b.read.text(node, "enabled")), fold(b.read.text(node, "disabled"))
	if off := []string{"false", "no", "n", "off", "0"}; enabled != "" && !slices.Contains(off, enabled) || slices.Contains(off, disabled) {
		b.note("it is enabled in the file, and arrives disabled; review it, then run `mcpgate servers enable %s`", b.Server.ID)
	}
	if b.remote.unknownTransport {
		b.note("its transport is neither streamable HTTP nor SSE, so the gateway will try both")
	}
	if b.read.field(node, "apikey", "token", "accesstoken") != nil {
		b.note("its key or token was left out, since the file does not say which header carries it; add that header")
	}
	if b.read.field(node, "headershelper", "httpheadershelper", "envfile") != nil {
		b.note("its headers come from a command or a file, which was not read; add them as headers")
	}
	if b.remote.bridged && len(b.Server.Headers) == 0 && b.Server.Auth.Type == "" {
		b.note("mcp-remote signs in by itself; if the server needs that, add auth with type: authorization-code")
	}
	if unread := slices.Concat(b.read.unread(node, ""), b.remote.unreadFlags); len(unread) > 0 {
		b.note("left out as unknown or repeated: %s", strings.Join(unread, ", "))
	}
}

// address sets the URL and the network that it needs. It returns the parameters that it took out as credentials.
func (b *builder) address() (_ *url.URL, parameters map[string]string, _ error) {
	raw, parameters := config.CutCredentials(b.expandURL(b.remote.url))
	raw = b.setAsidePathVariables(raw)
	if variablePattern().MatchString(raw) {
		return nil, nil, errors.New("its URL has a variable outside its path and the credentials in its query; add it with that written out")
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, nil, errors.New("its address is not an http or https URL")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		b.remote.headers, u.User = append(b.remote.headers, header{"Authorization", "Basic " + basic}), nil
	}
	if u.Fragment = ""; strings.ContainsAny(raw, "{}<>") {
		return nil, nil, errors.New("its URL has a placeholder that was not filled in")
	}
	b.Server.URL, b.Server.AllowQuery = u.String(), u.RawQuery != "" || u.ForceQuery
	if needsPrivate(u) {
		b.Server.Network = config.NetworkPrivate
	}
	return u, parameters, nil
}

// keysInURL moves those of the URL's query and path into secrets.
func (b *builder) keysInURL(u *url.URL, parameters map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if err := b.setQuery(name, parameters[name]); err != nil {
			return fmt.Errorf("a credential in its URL cannot be read: %w", err)
		}
	}
	if shown := b.Server.ShownURL(); shown != b.Server.URL {
		b.ShownURL = shown
	}
	if !b.Server.SignsIn() || config.CredentialInURL(u) {
		b.Server.URL = config.CutPathKeys(b.Server.URL, func(key string) string { return b.toSecret("key", key) })
	}
	for _, v := range b.pathVariables {
		reference, err := b.reference(v)
		if err != nil {
			return fmt.Errorf("a variable in its URL cannot be read: %w", err)
		}
		b.Server.URL = strings.Replace(b.Server.URL, pathVariable, reference, 1)
	}
	return nil
}

// pathVariable holds a variable's place while the URL is parsed.
const pathVariable = "~variable~"

func (b *builder) setAsidePathVariables(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	host, path, hasPath := strings.Cut(rest, "/")
	if !hasPath || strings.Contains(host, "?") {
		return address
	}
	end := len(path)
	if query := strings.IndexByte(path, '?'); query >= 0 {
		end = query
	}
	return scheme + "://" + host + "/" + variablePattern().ReplaceAllStringFunc(path[:end], func(match string) string {
		b.pathVariables = append(b.pathVariables, parseVariable(match))
		return pathVariable
	}) + path[end:]
}

func needsPrivate(u *url.URL) bool {
	return new(egress.Guard).CheckURL(u.String(), false) != nil || isInternalName(u.Hostname())
}

func isInternalName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err != nil && egress.IsInternalName(host)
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

// allowlist takes the tools that the file allows. Lists such as autoApprove only skip a client's prompt, and are not allowlists.
func (b *builder) allowlist(node *tree.Node) {
	keys := []string{"allowtools", "allowlist", "allowedtools", "includetools", "enabledtools"}
	list := cmp.Or(b.read.field(node, keys...), b.read.field(field(node, "toolconfiguration"), keys...))
	denied := texts(b.read.field(node, "excludetools", "disabledtools", "denytools", "denylist"), ", ")
	if list = cmp.Or(b.read.field(list, "tools"), list); list == nil {
		if len(denied) > 0 {
			b.note("it turns off %s; the gateway allows no tool until you name it, so leave those out", redact.MaskText(strings.Join(denied, ", ")))
		}
		return
	}
	names := texts(list, ", \n")
	if list.Kind == tree.Bool || len(list.Fields) > 0 {
		b.note("its allowlist was left out, since it is not a list of names; choose tools with `mcpgate tools allow --server %s`", b.Server.ID)
		return
	}
	if slices.ContainsFunc(list.Items, func(item *tree.Node) bool { return !item.Absent() && len(item.Fields)+len(item.Items) > 0 }) {
		b.Incomplete = true
		b.note("what is not a name was left out of its allowlist")
	}
	b.Server.AllowTools = []string{} // An empty list, unlike none, takes every tool away in an update.
	for _, name := range names {
		switch {
		case strings.Contains(name, "*"):
			b.Incomplete = true
			b.note("a wildcard was left out of its allowlist; choose tools with `mcpgate tools allow --server %s`", b.Server.ID)
		case name != "" && !slices.Contains(b.Server.AllowTools, name) && !slices.Contains(denied, name):
			b.Server.AllowTools = append(b.Server.AllowTools, name)
		}
	}
}
