package config

import (
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

func TestPublicNamesAreSafeAndUnique(t *testing.T) {
	tools := []string{"a.b", "a_b", "a__b", "a/b", "_a", "日本", strings.Repeat("x", 68), strings.Repeat("x", 69)}
	alone := NewView(&Document{})
	tools = append(tools, strings.TrimPrefix(alone.PublicName("s", "a.b"), "s__"))
	view := NewView(&Document{Servers: []Server{{ID: "s", AllowTools: tools}}})
	safe := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	for _, tool := range tools {
		public := view.PublicName("s", tool)
		if _, found := view.FindTool(public); found != tool || !safe.MatchString(public) || public != alone.PublicName("s", tool) {
			t.Errorf("%q is called %q, which leads to %q", tool, public, found)
		}
	}
}

func TestNewServerID(t *testing.T) {
	view, taken := NewView(&Document{Servers: []Server{{ID: "GitHub"}, {ID: "github-2"}}}), map[string]bool{}
	for _, c := range [][2]string{
		{"github", "github-3"}, {"my_Notes", "my_Notes"}, {"My_notes", "My_notes-2"}, {"Café Menü!", "cafe-menu"}, {"a__b", "a-b"},
		{"github_", "github-4"}, {"mcpgate", "mcpgate-2"}, {"日本", "server"}, {"", "server-2"}, {strings.Repeat("a", 99), strings.Repeat("a", 32)},
	} {
		assert.Equal(t, view.NewServerID(c[0], taken), c[1])
	}
	assert.Equal(t, NewView(&Document{Settings: Settings{ToolSeparator: "-"}}).NewServerID("a-b", taken), "a_b")
}

func TestServerDigests(t *testing.T) {
	plain := Server{ID: "a", URL: "https://example.com"}
	for name, c := range map[string]struct {
		change                  func(*Server)
		sameEntry, sameEndpoint bool
	}{
		"defaults":  {(*Server).fillDefaults, true, true},
		"allowlist": {func(s *Server) { s.AllowTools = []string{"a"} }, false, true},
		"url":       {func(s *Server) { s.URL += "/mcp" }, false, false},
		"transport": {func(s *Server) { s.Transport = TransportSSE }, false, false},
		"network":   {func(s *Server) { s.Network = NetworkPrivate }, false, false},
	} {
		changed := plain
		c.change(&changed)
		if (changed.Fingerprint() == plain.Fingerprint()) != c.sameEntry || (changed.Endpoint() == plain.Endpoint()) != c.sameEndpoint {
			t.Errorf("wrong digests after a change of %s", name)
		}
	}
}
