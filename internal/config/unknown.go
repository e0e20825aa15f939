package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const stdioAdvice = "put it behind HTTP with a bridge such as mcp-proxy or supergateway, and give the bridge's url with network: private"

// synonyms maps the folded keys of other products to ours.
var synonyms = map[string]string{
	"name": "id", "type": "transport", "servers": "allow_servers",
	"endpoint": "url", "uri": "url", "serverurl": "url", "baseurl": "url",
	"allowlist": "allow_tools", "allowedtools": "allow_tools", "tools": "allow_tools",
	"allowservers": "servers", "workflows": "allow_workflows", "resources": "allow_resources",
	"args": "arguments", "params": "arguments", "regex": "pattern", "regexp": "pattern", "apikey": "key", "token": "key",
}

// An UnknownKey is what to tell the author of a key that does not exist.
type UnknownKey struct {
	Message, Suggestion string
	Meant               string // the key that was probably meant, if any
	InsteadOf           string // a required key whose absence the message already explains, if any
}

// ExplainUnknownKey describes a key that t, one of the Document's structs, does not have.
func ExplainUnknownKey(t reflect.Type, name string) UnknownKey {
	known, folded := KeyNames(t), fold(name)
	u := UnknownKey{Message: "unknown key", Suggestion: "the keys here are " + strings.Join(known, ", ")}
	if madeOf(folded, ".$") { // Anything else may be a misplaced header, with its credential.
		u.Message += " " + quote(name)
	}
	meant := Closest(name, known)
	if synonym := synonyms[folded]; slices.Contains(known, synonym) {
		meant = synonym
	}
	switch {
	case is[Server](t) && folded == "command":
		u.Message, u.Suggestion, u.InsteadOf = "mcpgate does not start commands or stdio servers", stdioAdvice, "url"
	case is[Server](t) && slices.Contains([]string{"args", "env", "cwd"}, folded):
		u.Suggestion = "it belongs to a stdio server, and mcpgate reaches servers over HTTP only"
	case is[Server](t) && folded == "disabled":
		u.Suggestion = "a server is off unless it has enabled: true"
	case folded == "trusted" && slices.Contains(known, "untrusted"):
		u.Suggestion = "the key is untrusted, which says the opposite"
	case is[Document](t) && (folded == "mcpservers" || folded == "proxyservers"):
		u.Suggestion = "this looks like a client's file; read it with `mcpgate import`"
	case meant != "":
		u.Suggestion, u.Meant = fmt.Sprintf("did you mean %q?", meant), meant
	}
	return u
}
