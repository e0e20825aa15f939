package credential

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/config"
)

// inQuery starts the name of a header that stands for a parameter of the query. No real header's name can.
const inQuery = "?"

// expandStatic returns what a server's entry adds to every request, and the secrets in that.
func (s *Source) expandStatic(ctx context.Context, server *config.Server) ([]header, []string, error) {
	static, secrets, err := s.expandHeaders(ctx, server)
	if err != nil {
		return nil, nil, err
	}
	for i, h := range static {
		static[i].value = withOneScheme(server.Headers[h.name], h.value)
	}
	secrets = append(secrets, literalKeys(server)...)
	if strings.Contains(server.URL, "${") {
		path, used, err := s.expandPath(ctx, server.URL)
		if err != nil {
			return nil, nil, err
		}
		static, secrets = append(static, path), append(secrets, used...)
	}
	if len(server.Query) == 0 {
		return static, secrets, nil
	}
	for _, name := range slices.Sorted(maps.Keys(server.Query)) {
		value, used, err := s.Secrets.Expand(ctx, server.Query[name])
		if err != nil {
			return nil, nil, fmt.Errorf("the %s parameter has no value: %w", name, err)
		}
		static, secrets = append(static, header{inQuery + name, value}), append(secrets, used...)
	}
	return static, secrets, nil
}

// addStatic adds what expandStatic returned to a request's URL and headers.
func addStatic(static []header, u *url.URL, to http.Header) {
	for _, h := range static {
		if name, ok := strings.CutPrefix(h.name, inQuery); ok {
			setParameter(u, name, h.value)
		} else if strings.HasPrefix(h.name, inPath) {
			replacePath(u, h.name, h.value)
		} else {
			to.Set(h.name, h.value)
		}
	}
}

// withOneScheme mends "Bearer ${secret:NAME}" where the secret was stored with a Bearer of its own.
func withOneScheme(text, expanded string) string {
	scheme, rest, _ := strings.Cut(expanded, " ")
	again, token, found := strings.Cut(rest, " ")
	if found && strings.EqualFold(again, scheme) && strings.HasPrefix(text, scheme+" ${") {
		return scheme + " " + strings.TrimSpace(token)
	}
	return expanded
}

// setParameter leaves the rest of the query as it is spelt. A redirect or an SSE endpoint may already have the parameter.
func setParameter(u *url.URL, name, value string) {
	others := slices.DeleteFunc(strings.Split(u.RawQuery, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(key)
		return pair == "" || key == name
	})
	u.RawQuery = strings.Join(append(others, url.QueryEscape(name)+"="+url.QueryEscape(value)), "&")
}
