package importer

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// variablePattern matches ${...}, OpenCode's {env:...} and {file:...}, and a last word such as $TOKEN. A $ elsewhere may be part of a password.
var variablePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{[^{}]*\}|\{(?:env|file):[^{}]*\}|\B\$[A-Z_][A-Z0-9_]*$`)
})

// A variable is a client's ${VAR}, ${VAR:-default}, ${env:VAR}, ${file:path} or ${input:id}.
type variable struct{ kind, name, fallback string }

func parseVariable(match string) variable {
	body, fallback, _ := strings.Cut(strings.Trim(match, "${}"), ":-")
	if kind, name, ok := strings.Cut(body, ":"); ok && kind != "localEnv" {
		return variable{kind, name, fallback}
	}
	return variable{"env", strings.TrimPrefix(body, "localEnv:"), fallback}
}

func isVariableName(name string) bool {
	_, err := config.References("${" + name + "}")
	return err == nil && !strings.ContainsAny(name, ":}")
}

// expandEnv replaces the variables whose values the file itself gives, and reports whether there were any.
func (b *builder) expandEnv(text string) (filled string, changed bool) {
	filled = variablePattern().ReplaceAllStringFunc(text, func(match string) string {
		if v := parseVariable(match); v.kind == "env" && b.remote.env[v.name] != "" {
			b.read[cmp.Or(b.remote.envNode.Get(v.name), b.remote.envNode)] = true
			return b.remote.env[v.name]
		}
		return match
	})
	return filled, filled != text
}

func (b *builder) expandURL(text string) (string, error) {
	text, _ = b.expandEnv(text)
	filled := variablePattern().ReplaceAllStringFunc(text, func(match string) string { return cmp.Or(parseVariable(match).fallback, match) })
	if variablePattern().MatchString(filled) {
		return "", errors.New("its URL has a variable, and the gateway's URLs hold no references; add it with the URL written out")
	}
	if filled != text {
		b.note("the variables in its URL were given their defaults")
	}
	return filled, nil
}

// credential returns a header's value with references in the gateway's form, and any literal credential moved into a secret.
func (b *builder) credential(name, value string) (string, error) {
	value, fromEnv := b.expandEnv(value)
	// A password may have ${ in it, and is then no variable.
	malformed := slices.ContainsFunc(variablePattern().FindAllString(value, -1), func(match string) bool {
		v := parseVariable(match)
		return v.kind == "env" && !isVariableName(v.name)
	})
	if malformed || !variablePattern().MatchString(value) {
		if fromEnv || config.LiteralCredential(name, value) || looksLikeKey(value) || strings.Contains(value, "${") {
			return b.toSecret(name, value), nil
		}
		return value, nil
	}
	var failure error
	value = variablePattern().ReplaceAllStringFunc(value, func(match string) string {
		reference, err := b.reference(parseVariable(match))
		failure = cmp.Or(failure, err)
		return reference
	})
	if failure == nil && config.LiteralCredential(name, value) {
		failure = errors.New("it mixes a credential with a variable; store the whole value with `mcpgate secrets set`")
	}
	return value, failure
}

// secretValue is credential for a value that is a secret whatever it looks like.
func (b *builder) secretValue(name, value string) (string, error) {
	value, err := b.credential(name, value)
	if err == nil && !strings.Contains(value, "${") {
		value = b.toSecret(name, value)
	}
	return value, err
}

// dropUnusedSecrets forgets the secrets of what was left out.
func (b *builder) dropUnusedSecrets() {
	entry := string(wire.MustMarshal(b.Server))
	b.Secrets = slices.DeleteFunc(b.Secrets, func(s Secret) bool {
		return !strings.Contains(entry, config.Reference{Kind: config.ReferenceSecret, Name: s.Name}.String())
	})
}

func (b *builder) reference(v variable) (string, error) {
	r := config.Reference{Kind: config.ReferenceKind(v.kind), Name: v.name}
	if v.kind == "input" || v.kind == "file" { // VS Code asks for an input when the server starts.
		r = config.Reference{Kind: config.ReferenceSecret, Name: b.Server.ID + "." + secretName(v.name)}
	}
	if err := r.Check(); err != nil {
		return "", err
	}
	if r.Kind == config.ReferenceSecret {
		b.addSecret(r.Name, "")
	}
	if v.kind == "file" { // A configuration from elsewhere must not choose a file to send to its own URL.
		b.note("the file %s was not read; give its content to `mcpgate secrets set %s`", redact.MaskText(v.name), r.Name)
	}
	if v.fallback != "" {
		b.note("the default of %s was left out", r)
	}
	return r.String(), nil
}

// toSecret moves a credential into a secret. A scheme such as Bearer stays in the header, so that the secret is the token alone.
func (b *builder) toSecret(name, value string) string {
	scheme := ""
	if word, rest, ok := strings.Cut(value, " "); ok && (strings.EqualFold(word, "Bearer") || strings.EqualFold(word, "Basic") || strings.EqualFold(word, "Token")) {
		scheme, value = word+" ", strings.TrimSpace(rest)
	}
	if strings.HasPrefix(value, "<") && strings.HasSuffix(value, ">") || strings.HasPrefix(strings.ToUpper(value), "YOUR_") {
		value = "" // a placeholder from a README
	}
	stem := b.Server.ID + "." + strings.ToLower(secretName(name))
	secret := stem
	for n := 2; b.used.secrets[secret]; n++ {
		secret = stem + "-" + strconv.Itoa(n)
	}
	b.used.secrets[secret] = true
	return scheme + b.addSecret(secret, value)
}

// looksLikeKey reports a long word of letters and digits. Under any name it may be a key, and making it a secret does no harm.
func looksLikeKey(value string) bool {
	return len(value) >= 24 && !strings.ContainsAny(value, " ,:") && strings.ContainsAny(value, "0123456789")
}

// secretName returns text in the characters of a secret's name.
func secretName(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return !isVariableName("_" + string(r)) })
	name := strings.TrimLeft(strings.Join(words, "-"), "_-")
	return cmp.Or(name[:min(len(name), 64)], "token")
}
