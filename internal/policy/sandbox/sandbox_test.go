package sandbox

import (
	"errors"
	"path"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

func server(root, logical string) *config.Server {
	return &config.Server{Sandbox: config.Sandbox{Root: root, Logical: logical}}
}

func mapping(t testing.TB, root, logical string) *Mapping {
	t.Helper()
	return For(server(root, logical), "acme", "r1")
}

func inward(m *Mapping, text string) (string, error) {
	out, err := m.Inward(wire.Object{}.With("path", wire.Quote(text)).JSON(), []string{"path"})
	object, _ := wire.ParseObject(out)
	return object.Text("path"), err
}

func code(err error) refusal.Code {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused.Code
	}
	return ""
}

func TestInward(t *testing.T) {
	m := mapping(t, "/srv/{tenant}/{run}/", "")
	for text, want := range map[string]string{
		"a.txt":                           "/srv/acme/r1/a.txt",
		"./a//b/../c/":                    "/srv/acme/r1/a/c/",
		"":                                "/srv/acme/r1",
		"/workspace":                      "/srv/acme/r1",
		"/workspace/a b/..c/100%":         "/srv/acme/r1/a b/..c/100%",
		"~/.ssh":                          "/srv/acme/r1/~/.ssh",
		"-rf":                             "/srv/acme/r1/-rf",
		"file:///workspace/a%20b":         "file:///srv/acme/r1/a%20b",
		"FILE://localhost/workspace/a%23": "file:///srv/acme/r1/a%23",
	} {
		if got, err := inward(m, text); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for want, texts := range map[refusal.Code][]string{
		refusal.OutOfScope: {
			"..", "../r2/a", "a/../../r2", "../r1/a", "/etc/passwd", "/workspace2/a", "/workspace/../etc", "/srv/acme/r1/a", "/",
			"%2e%2e/a", "a/%252E%252e%252f..%2fb", "..%5ca", "．．/a", ".. /a", "file:///etc/passwd", "file:///workspace/%2e%2e/etc",
		},
		refusal.InvalidArguments: {
			`..\a`, `C:\a`, "a\x00.txt", "a\nb", "file:///workspace/%00", "file:///workspace/..%5ca", "file://host/workspace/a",
			"file:a", "file:///workspace/a?x", "https://example.com/workspace/a",
		},
	} {
		for _, text := range texts {
			if got, err := inward(m, text); code(err) != want {
				t.Errorf("%q: got %q, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestInwardMapsOnlyNamedArguments(t *testing.T) {
	m := mapping(t, "/srv", "/")
	paths := []string{"to", "files.path", "to"}
	got, err := m.Inward(jsontext.Value(`{"n":9007199254740993,"text":"/a","to":["/a","b"],"files":[{"path":"c"}]}`), paths)
	if want := `{"n":9007199254740993,"text":"/a","to":["/srv/a","/srv/b"],"files":[{"path":"/srv/c"}]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	for _, arguments := range []string{`{"To":"/etc"}`, `{"to":3}`, `{"files":[{"PATH":"/etc"}]}`} {
		if _, err := m.Inward(jsontext.Value(arguments), paths); code(err) != refusal.InvalidArguments {
			t.Errorf("%s: got %v", arguments, err)
		}
	}
}

func TestRunNames(t *testing.T) {
	for _, run := range []string{"..", ".", "../other", "a/b", `a\b`, "a\x00", "%2e%2e", "-rf", ".ssh", "a b", "{tenant}", "ｒ1", strings.Repeat("a", 129)} {
		m := For(server("/srv/{tenant}/{run}", ""), "acme", run)
		if _, err := inward(m, "a"); code(err) != refusal.InvalidArguments {
			t.Errorf("%q: got %v", run, err)
		}
		if _, err := m.Inward(jsontext.Value(`{}`), nil); err != nil {
			t.Errorf("%q blocks a tool without paths: %v", run, err)
		}
		if _, err := inward(For(server("/srv/{tenant}", ""), "acme", run), "a"); err != nil {
			t.Errorf("%q is refused where the root has no use for it: %v", run, err)
		}
	}
	if _, err := inward(For(server("/srv/{tenant}-{run}", ""), "a", "b-1"), "a"); code(err) != refusal.PolicyDenied {
		t.Errorf("a root in which tenants can collide: got %v", err)
	}
}

func TestARootThatNeedsARun(t *testing.T) {
	m := For(server("/srv/{run}", ""), "acme", "")
	if _, err := inward(m, "a"); code(err) != refusal.InvalidArguments || !strings.Contains(err.Error(), "Mcpgate-Run") {
		t.Errorf("got %v", err)
	}
	if _, err := m.Inward(jsontext.Value(`{}`), nil); err != nil {
		t.Errorf("a tool without paths: %v", err)
	}
}

func TestNoSandboxChangesNothing(t *testing.T) {
	m := mapping(t, "", "")
	if got, err := inward(m, "../a"); m != nil || err != nil || got != "../a" || string(m.Outward(jsontext.Value(`"/a"`))) != `"/a"` {
		t.Errorf("got %v, %q, %v", m, got, err)
	}
}

func TestOutward(t *testing.T) {
	for _, c := range []struct{ root, logical, in, want string }{
		{"/srv/{run}", "", `{"a":["/srv/r1","\/srv\/r1\/x"],"n":1.10}`, `{"a":["/workspace","/workspace/x"],"n":1.10}`},
		{"/srv/{run}", "", `"Wrote /srv/r1/a and '/srv/r1/b' in /srv/r1."`, `"Wrote /workspace/a and '/workspace/b' in /workspace."`},
		{"/srv/{run}", "", `"file:///srv/r1/a {\"p\":\"x\\n/srv/r1/b\"}"`, `"file:///workspace/a {\"p\":\"x\\n/workspace/b\"}"`},
		{"/srv/{run}", "", `"/srv/r10/a /srv/r1.bak /srv/r1-x /mnt/srv/r1/a https://h/srv/r1 ../srv/r1"`, `"/srv/r10/a /srv/r1.bak /srv/r1-x /mnt/srv/r1/a https://h/srv/r1 ../srv/r1"`},
		{"/srv/{run}", "", `"/srv/r1/srv/r1"`, `"/workspace/srv/r1"`},
		{"/srv/{run}", "", `{"\/srv/r1/a" : {"/srv/r1": "\ud800", "b": "/srv/r1"}}`, `{"/workspace/a" : {"/workspace": "\ud800", "b": "/workspace"}}`},
		{"/srv/{run}", "", `"\u001b[1;31m/srv/r1/a\u001b[0m \u001b[K/srv/r1 \\u001b[0m/srv/r1 \\033[1m/srv/r1"`, `"\u001b[1;31m/workspace/a\u001b[0m \u001b[K/workspace \\u001b[0m/workspace \\033[1m/workspace"`},
		{"/srv/{run}", "", `"cc -I/srv/r1/inc -isystem/srv/r1 -Wl,-L/srv/r1 @/srv/r1/args"`, `"cc -I/workspace/inc -isystem/workspace -Wl,-L/workspace @/workspace/args"`},
		{"/srv/{run}", "", `"--- a/srv/r1/f\n+++ b/srv/r1/f\n-/srv/r1\n+/srv/r1"`, `"--- a/workspace/f\n+++ b/workspace/f\n-/workspace\n+/workspace"`},
		{"/srv/{run}", "", `"已将/srv/r1/a复制到/srv/r1目录、ファイルは/srv/r1です"`, `"已将/workspace/a复制到/workspace目录、ファイルは/workspaceです"`},
		{"/srv/{run}", "", `"{\"p\":\"\\/srv\\/r1\\/a\",\"u\":\"file:\\/\\/\\/srv\\/r1\",\"q\":\"\\r/srv/r1 \\u003e/srv/r1\"}"`, `"{\"p\":\"\\/workspace\\/a\",\"u\":\"file:\\/\\/\\/workspace\",\"q\":\"\\r/workspace \\u003e/workspace\"}"`},
		{"/srv/{run}", "", `"sqlite:////srv/r1/db http://h/?p=%2Fsrv%2Fr1%2Fa&q=a%20/srv/r1"`, `"sqlite:////workspace/db http://h/?p=%2Fworkspace%2Fa&q=a%20/workspace"`},
		{"/data", "", `"test/data example.com/data lib/a/data x-y/data \\/mnt\\/data %2Fmnt%2Fdata /dataé"`, `"test/data example.com/data lib/a/data x-y/data \\/mnt\\/data %2Fmnt%2Fdata /dataé"`},
		{"/srv", "/", `["/srv","/srv/a"]`, `["/","/a"]`},
		{"/my files", "", `"file:///my%20files/a"`, `"file:///workspace/a"`},
	} {
		if got := mapping(t, c.root, c.logical).Outward(jsontext.Value(c.in)); string(got) != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.in, got, c.want)
		}
	}
}

func FuzzStaysInsideAndMapsBack(f *testing.F) {
	for _, seed := range []string{"a/../b", "/workspace/./a/", "file:///workspace/%2e", "../a"} {
		f.Add(seed)
	}
	m := mapping(f, "/srv/{tenant}/{run}", "")
	f.Fuzz(func(t *testing.T, text string) {
		mapped, err := inward(m, text)
		if err != nil {
			return
		}
		if !strings.HasPrefix(path.Clean(strings.TrimPrefix(mapped, "file://"))+"/", "/srv/acme/r1/") {
			t.Errorf("%q leaves the root as %q", text, mapped)
		}
		if back, _ := wire.Unquote(m.Outward(wire.Quote(mapped))); !strings.HasPrefix(strings.TrimPrefix(back, "file://"), "/workspace") {
			t.Errorf("%q comes back as %q", text, back)
		}
	})
}
