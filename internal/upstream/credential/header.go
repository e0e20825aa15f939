package credential

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

type header struct{ name, value string }

// expandHeaders returns a server's static headers in order of name, and the secrets in them.
func (s *Source) expandHeaders(ctx context.Context, server *config.Server) (headers []header, secrets []string, err error) {
	if len(server.Headers) == 0 {
		return nil, nil, nil
	}
	headers = make([]header, 0, len(server.Headers))
	for name, text := range server.Headers {
		headers = append(headers, header{name, text})
	}
	slices.SortFunc(headers, func(a, b header) int { return strings.Compare(a.name, b.name) })
	for i, h := range headers {
		value, used, err := s.Secrets.Expand(ctx, h.value)
		if err != nil {
			return nil, nil, fmt.Errorf("the %s header has no value: %w", h.name, err) // "Authorization:" would get the rest masked.
		}
		if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			return nil, nil, fmt.Errorf("the %s header's value holds a line break or a control character", h.name)
		}
		headers[i].value, secrets = value, append(secrets, secretsIn(h, value, used)...)
	}
	return headers, secrets, nil
}

// secretsIn returns what is secret in a header, given its expanded value and the values of its references.
// A variable is also how a file gets its settings, and removing "production" would ruin honest replies.
func secretsIn(h header, expanded string, values []string) (secrets []string) {
	refs, _ := config.References(h.value) // It has just been expanded.
	scheme, _, _ := strings.Cut(strings.ToLower(expanded), " ")
	credential := redact.CredentialName(h.name) || slices.Contains([]string{"bearer", "basic", "token"}, scheme)
	for i, ref := range refs {
		if credential || ref.Kind != config.ReferenceEnv || redact.CredentialName(ref.Name) || !redact.Plain(values[i]) {
			secrets = append(secrets, values[i])
		}
	}
	if secrets != nil && strings.EqualFold(h.name, "Cookie") {
		for cookie := range strings.SplitSeq(expanded, ";") { // http.ParseCookie gives up at a final semicolon.
			name, value, _ := strings.Cut(strings.TrimSpace(cookie), "=")
			if value = strings.Trim(value, `"`); value != "" && (redact.CredentialName(name) || !redact.Plain(value)) {
				secrets = append(secrets, value)
			}
		}
	}
	return secrets
}

// Settings returns the values of the headers' references that Secrets leaves alone, though they are long enough to be one.
func (c *Credential) Settings(ctx context.Context) (settings []string) {
	if c == nil {
		return nil
	}
	for name, text := range c.server.Headers {
		expanded, values, err := c.source.Secrets.Expand(ctx, text)
		if err != nil {
			continue
		}
		secrets := secretsIn(header{name, text}, expanded, values)
		for _, value := range values {
			if !slices.Contains(secrets, value) && redact.NewSecrets(value) != nil {
				settings = append(settings, value)
			}
		}
	}
	return settings
}

// reloadHeaders reports whether a secret in the headers has been rotated.
// If the vault cannot say, the upstream's refusal stands.
func (c *Credential) reloadHeaders(ctx context.Context) bool {
	for _, text := range headerTexts(c.server) {
		if c.source.Secrets.Reload(ctx, text) != nil {
			return false
		}
	}
	headers, secrets, err := c.source.expandStatic(ctx, c.server)
	if err != nil || slices.Equal(headers, c.headers) {
		return false
	}
	c.headers, c.values = headers, append(c.values, secrets...)
	return true
}
