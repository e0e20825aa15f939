package config

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"mcpgate/internal/text/visible"
)

// BasePathWarning says if the server's URL ends in the path of none of the base URLs that its document names. It is "" otherwise.
func (s *Server) BasePathWarning(named []string) string {
	own, first := basePath(s.URL), ""
	for _, address := range named {
		// A variable with no default could stand for anything.
		base := basePath(address)
		if strings.HasSuffix(own, base) || strings.Contains(base, "{") {
			return ""
		}
		first = cmp.Or(first, base)
	}
	if first == "" {
		return ""
	}
	return fmt.Sprintf("the document of server %s names the base path %q, and its url does not end in that; calls go under url alone, so add the path if the API needs it",
		s.ID, visible.Clip(first, 100))
}

// basePath has no slash at its end. It takes what url.Parse refuses, such as a variable in the host.
func basePath(address string) string {
	address, _, _ = strings.Cut(address, "?")
	if scheme, rest, found := strings.Cut(address, "//"); found && !strings.Contains(scheme, "/") {
		_, address, _ = strings.Cut(rest, "/")
	}
	return strings.TrimSuffix(path.Clean("/"+address), "/")
}
