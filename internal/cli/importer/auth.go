package importer

import (
	"cmp"
	"reflect"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
	"mcpgate/internal/redact"
)

// signIn reads how an entry signs in, beyond its headers. It returns the gateway's auth block, or nil if there is none.
func (b *builder) signIn(entry *tree.Node) *tree.Node {
	if ref := b.read.text(entry, "credentialsref", "credentialref"); ref != "" {
		b.note("credentials_ref was taken to name a bearer token; change the header if the server expects another")
		b.header(header{"Authorization", "Bearer " + asReference(ref)})
	}
	node := field(entry, "oauth", "auth")
	if auth := field(entry, "auth"); b.authHeader(auth) && auth == node {
		return nil
	}
	if node == nil { // Codex has no block for OAuth, only its scopes.
		if scopes := field(entry, "scopes"); scopes != nil && !b.hasHeader("Authorization") {
			b.Server.Auth = config.Auth{Type: config.AuthAuthorizationCode, Scopes: texts(b.read.field(entry, "scopes"), ", ")}
		}
		return nil
	}
	if b.read[node] = true; node.Kind == tree.Bool && fold(node.Text) == "false" { // OpenCode's "oauth": false
		return nil
	}
	kind, isOwn := config.ParseEnum[config.AuthType](text(node, "type"))
	registers := node == field(entry, "oauth") && field(node, "clientsecret") == nil // The gateway can register a client of its own.
	if id := text(node, "clientid"); !isOwn && (id == "" && !registers || strings.ContainsAny(id, "${") || b.hasHeader("Authorization")) {
		b.note("its sign-in settings were left out; if the server needs them, see --auth and --client-id in `mcpgate servers update --help`")
		return nil
	}
	if !isOwn { // A client signs its user in.
		kind = config.AuthAuthorizationCode
	}
	b.read.text(node, "type")
	b.Server.Auth = config.Auth{
		Type: kind, Scopes: texts(cmp.Or(b.read.field(node, "scopes", "scope"), b.read.field(entry, "scopes")), ", "),
		ClientSecret: b.authSecret(node, "client-secret"), PrivateKey: b.authSecret(node, "private-key"),
	}
	return b.respell(node, reflect.TypeFor[config.Auth](), "type", "scopes", "client_secret", "private_key")
}

func (b *builder) authSecret(auth *tree.Node, name string) string {
	value := b.read.text(auth, fold(name))
	if value == "" {
		return ""
	}
	reference, err := b.secretValue(name, value)
	if err != nil {
		b.note("its %s was left out: %v", strings.ReplaceAll(name, "-", " "), err)
		return ""
	}
	return reference
}

// authHeader reads an auth block that stands for one header, such as {header: X-API-Key, secret_ref: k}, and reports whether it is one.
func (b *builder) authHeader(auth *tree.Node) bool {
	read := readValues{}
	name, kind := read.text(auth, "header", "headername"), fold(read.text(auth, "type"))
	var value string
	if ref := read.text(auth, "secretref", "credentialsref", "credentialref", "tokenref"); ref != "" {
		value = asReference(ref)
		if exact := (config.Reference{Kind: config.ReferenceSecret, Name: ref}); exact.Check() == nil && !redact.SecretValue(ref) {
			value = exact.String()
		}
	} else if variable := read.text(auth, "env", "envvar", "tokenenv", "secretenv"); variable != "" {
		value = asVariable(variable)
	} else {
		value = read.text(auth, "token", "apikey", "value", "secret")
	}
	if value == "" || name == "" && kind != "" && kind != "bearer" || field(auth, "clientid") != nil {
		return false
	}
	scheme := read.text(auth, "scheme", "prefix")
	if scheme == "" && (name == "" || kind == "bearer") && !strings.HasPrefix(value, "Bearer ") {
		scheme = "Bearer"
	}
	if name == "" && kind == "" {
		b.note("its auth block was taken to name a bearer token; change the header if the server expects another")
	}
	// Whatever the header is called, this is a credential.
	name, value = cmp.Or(name, "Authorization"), strings.TrimSpace(scheme+" "+value)
	if !variablePattern().MatchString(value) {
		value = b.toSecret(name, value)
	}
	b.header(header{name, value})
	for node := range read {
		b.read[node] = true
	}
	return true
}

// asReference reads a framework's pointer to a token that is kept elsewhere.
func asReference(ref string) string {
	kind, name, _ := strings.Cut(ref, ":")
	name = strings.TrimPrefix(name, "//")
	switch {
	case strings.HasPrefix(ref, "$") || redact.SecretValue(ref) && kind != "arn" && name == "":
		return ref
	case kind == "arn" && strings.Contains(ref, ":secretsmanager:"):
		return "${secretsmanager:" + ref + "}"
	case kind == "env" || kind == "secret" || kind == "secretsmanager":
		return "${" + kind + ":" + name + "}"
	}
	return "${secret:" + secretName(ref) + "}"
}
