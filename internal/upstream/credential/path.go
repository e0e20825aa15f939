package credential

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// inPath starts the name of a header that stands for a URL's path. The name is the path as the entry
// has it, as far as its last reference, and the value is what is sent for that, escaped.
const inPath = "/"

// expandPath is for a URL with references, which validation has kept to its path.
func (s *Source) expandPath(ctx context.Context, address string) (_ header, secrets []string, _ error) {
	path := pathOf(address[:strings.LastIndexByte(address, '}')+1])
	filled, err := config.Expand(path, func(ref config.Reference) (string, error) {
		value, _, err := s.Secrets.Expand(ctx, ref.String())
		if err == nil && strings.Trim(value, ".") == "" {
			err = errors.New("dots alone would lead to another path")
		}
		secrets = append(secrets, value)
		return url.PathEscape(value), err
	})
	if err != nil {
		return header{}, nil, fmt.Errorf("the URL's path has no value: %w", err)
	}
	return header{path, filled}, secrets, nil
}

// replacePath changes the start of a URL's path. Both texts are escaped. A redirect or an SSE endpoint that
// lacks that start is left as the server spelt it, so no secret goes where the server does not expect it.
func replacePath(u *url.URL, from, to string) {
	rest, found := strings.CutPrefix(u.RawPath, from) // A path with braces always has a RawPath.
	if path, err := url.PathUnescape(to + rest); found && err == nil {
		u.Path, u.RawPath = path, to+rest
	}
}

// literalKeys returns the keys that are written in a server's URL. What may be an id counts only with the path that leads to it.
func literalKeys(server *config.Server) []string {
	keys := redact.URLKeys(server.URL)
	for i, key := range keys {
		if before, _, found := strings.Cut(pathOf(server.URL), "/"+key); found && server.SignsIn() {
			keys[i] = before + "/" + key
		}
	}
	return keys
}

// pathOf returns a URL's path as it is written.
func pathOf(address string) string {
	address, _, _ = strings.Cut(address, "?")
	_, rest, _ := strings.Cut(address, "://")
	_, path, _ := strings.Cut(rest, "/")
	return "/" + path
}
