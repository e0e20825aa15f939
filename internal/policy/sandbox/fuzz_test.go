package sandbox

import (
	"strings"
	"testing"

	"mcpgate/internal/mcp/uri"
)

func FuzzATemplateStaysInsideWithItsVariables(f *testing.F) {
	for _, seed := range []string{"file:///workspace/a%20b/{name}.txt", "file:///workspace/{+path}", "note://{id}/..", "file:///workspace/%2e%2e/{a}"} {
		f.Add(seed)
	}
	m := mapping(f, "/srv/{tenant}/{run}", "")
	f.Fuzz(func(t *testing.T, template string) {
		normal, err := uri.Normal(template)
		if err != nil {
			return
		}
		mapped, err := m.InwardTemplate(normal)
		if err != nil || mapped == normal {
			return
		}
		_, variables, _ := strings.Cut(normal, "{")
		if !strings.HasPrefix(mapped, "file:///srv/acme/r1/") || strings.Contains(mapped, "/../") || !strings.HasSuffix(mapped, variables) {
			t.Fatalf("%q became %q", normal, mapped)
		}
	})
}
