package importer

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/redact"
)

// A remote is how an entry reaches its server, still in the file's own terms.
type remote struct {
	url       string
	transport config.Transport
	headers   []header
	env       map[string]string // the entry's own variables
	bridged   bool              // by mcp-remote

	unknownTransport bool
	envNode          *tree.Node
	unreadFlags      []string // of mcp-remote
}

type header struct{ name, value string }

var errStdio = errors.New("it is a stdio server; put it behind HTTP with a bridge such as mcp-proxy or supergateway, and add the bridge's URL")

func readRemote(node *tree.Node, read readValues) (*remote, error) {
	if url, ok := node.Scalar(); ok {
		return &remote{url: strings.TrimSpace(url)}, nil
	}
	// Some frameworks keep the connection one level down.
	if inner := field(node, "transport", "connection", "params"); field(inner, urlKeys...) != nil || field(inner, "command") != nil {
		node = &tree.Node{Kind: tree.Map, Fields: slices.Concat(node.Fields, inner.Fields)}
	}
	r := &remote{url: read.text(node, urlKeys...), env: map[string]string{}, envNode: field(node, "env", "environment")}
	for _, variable := range pairs(r.envNode, "=") {
		r.env[variable.name] = variable.value
	}
	kind := cmp.Or(read.text(node, "transport"), read.text(node, "transporttype", "type", "protocol"))
	transport, known := config.ParseEnum[config.Transport](kind)
	if known && transport != config.TransportAuto {
		r.transport = transport
	}
	// Some clients say only that a server is not local.
	r.unknownTransport = !known && r.url != "" && !slices.Contains([]string{"", "remote", "url", "mcp"}, fold(kind))
	switch command := commandLine(node); {
	case r.url != "":
	case len(command) == 0 && fold(kind) != "stdio":
		return nil, errors.New("it has no url or endpoint")
	case !r.readBridge(command):
		return nil, errStdio
	default:
		read.field(node, "command")
		read.field(node, "args")
	}
	r.readHeaders(node, read)
	return r, nil
}

func (r *remote) readHeaders(node *tree.Node, read readValues) {
	r.headers = append(r.headers, pairs(read.field(node, "headers", "httpheaders"), ":")...)
	r.headers = append(r.headers, pairs(read.field(field(node, "requestinit", "requestoptions"), "headers"), ":")...)
	for _, h := range pairs(read.field(node, "headersenv", "envhttpheaders"), ":=") {
		r.headers = append(r.headers, header{h.name, asVariable(h.value)})
	}
	if token := read.text(node, "bearertoken", "authorizationtoken", "authtoken"); token != "" {
		r.headers = append(r.headers, header{"Authorization", "Bearer " + strings.TrimPrefix(token, "Bearer ")})
	}
	if variable := read.text(node, "bearertokenenvvar"); variable != "" {
		r.headers = append(r.headers, header{"Authorization", "Bearer " + asVariable(variable)})
	}
}

// asVariable makes a reference of a variable's name, which may follow a scheme such as Bearer.
// What cannot be a name is a value in the wrong place, and becomes a secret later.
func asVariable(value string) string {
	start := strings.LastIndexByte(value, ' ') + 1
	name := value[start:]
	if !isVariableName(name) || redact.SecretValue(name) {
		return value
	}
	return value[:start] + "${" + name + "}"
}

// pairs reads a mapping, a list of {name, value}, or lines with one of the separators after the name.
func pairs(node *tree.Node, separators string) (all []header) {
	if node == nil {
		return nil
	}
	for _, f := range node.Fields {
		value, _ := f.Value.Scalar()
		all = append(all, header{strings.TrimSpace(f.Name), strings.TrimSpace(value)})
	}
	for _, item := range node.Items {
		if field(item, "value") != nil {
			all = append(all, header{text(item, "name", "key"), text(item, "value")})
		} else {
			all = append(all, pairs(item, separators)...)
		}
	}
	for _, line := range texts(&tree.Node{Kind: node.Kind, Text: node.Text}, "\n") {
		all = append(all, splitPair(line, separators))
	}
	return all
}

func splitPair(line, separators string) header {
	at := strings.IndexAny(line, separators)
	if at < 0 {
		return header{value: line}
	}
	return header{strings.TrimSpace(line[:at]), strings.TrimSpace(line[at+1:])}
}

func commandLine(node *tree.Node) []string {
	command := field(node, "command")
	if command != nil && command.Kind == tree.Map { // {path, args}
		node, command = command, field(command, "path")
	}
	var words []string
	for _, part := range []*tree.Node{command, field(node, "args")} {
		if line, ok := part.Scalar(); ok {
			words = append(words, shellWords(line)...)
		} else {
			words = append(words, texts(part, "")...)
		}
	}
	if last := len(words) - 1; last > 0 && strings.HasSuffix(words[last-1], "c") && strings.HasPrefix(words[last-1], "-") { // sh -c '...'
		return shellWords(words[last])
	}
	return words
}

// shellWords splits a line at the spaces outside quotes.
func shellWords(line string) (words []string) {
	var quote rune
	var word strings.Builder
	for _, r := range line + " " {
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote != 0 || r != ' ':
			word.WriteRune(r)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}

// readBridge reads the server behind mcp-remote, the usual bridge for clients that only start commands.
func (r *remote) readBridge(command []string) bool {
	bridge := slices.IndexFunc(command, func(word string) bool {
		program := word[strings.LastIndexAny(word, `/\`)+1:]
		return program == "mcp-remote" || strings.HasPrefix(program, "mcp-remote@") || strings.HasPrefix(program, "mcp-remote.")
	})
	if bridge < 0 {
		return false
	}
	for args := command[bridge+1:]; len(args) > 0; args = args[1:] {
		flag, value, joined := strings.Cut(args[0], "=")
		if takesValue := slices.Contains([]string{"--header", "--transport", "--resource", "--host"}, flag); takesValue && !joined && len(args) > 1 {
			args = args[1:]
			value = args[0]
		}
		switch {
		case flag == "--header":
			r.headers = append(r.headers, splitPair(value, ":"))
		case flag == "--transport":
			r.transport, _ = config.ParseEnum[config.Transport](strings.TrimSuffix(value, "-only"))
		case r.url == "" && (strings.HasPrefix(flag, "http") || strings.HasPrefix(flag, "$")):
			r.url = args[0]
		case strings.HasPrefix(flag, "--") && flag != "--allow-http":
			r.unreadFlags = append(r.unreadFlags, keyName(tree.Field{Name: flag}))
		}
	}
	r.bridged = true
	return r.url != ""
}
