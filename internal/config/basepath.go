package config

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"mcpgate/internal/text/visible"
)

// BasePathWarning says if the server's URL ends in the path of none of the base URLs that its document names. It is "" otherwise.
func (s *Server) BasePathWarning(named []string) string {
	own, _, _ := strings.Cut(s.URL, "?")
	var bases []string
	for _, address := range named {
		// A variable with no default could stand for anything.
		if u, err := url.Parse(address); err == nil && !strings.Contains(u.Path, "{") {
			bases = append(bases, strings.TrimSuffix(path.Clean("/"+u.EscapedPath()), "/"))
		}
	}
	if len(bases) == 0 || slices.ContainsFunc(bases, func(base string) bool { return strings.HasSuffix(strings.TrimRight(own, "/"), base) }) {
		return ""
	}
	return fmt.Sprintf("the document of server %s names the base path %q, and its url does not end in that; calls go under url alone, so add the path if the API needs it",
		s.ID, visible.Clip(bases[0], 100))
}
