package policy

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/unicode/norm"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/uri"
)

// lenient is a parser that forgives all it can, as a server on a disk that ignores case might.
// It shares no code with package uri, and returns "" for what even it cannot read.
func lenient(text string) string {
	text = strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/").Replace(strings.TrimSpace(text))
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	name, host := u.Opaque+u.EscapedPath(), strings.TrimSuffix(u.Hostname(), ".")
	if port := strings.TrimLeft(u.Port(), "0"); u.Port() != "" && (port != "443" || u.Scheme != "https") {
		host += ":" + port
	}
	if u.Scheme == "file" {
		host = ""
	}
	segments := strings.Split(name, "/")
	for i := range segments {
		segments[i], _, _ = strings.Cut(segments[i], ";")
		for range 3 {
			if plain, err := url.PathUnescape(segments[i]); err == nil {
				segments[i] = plain
			}
		}
		if trimmed := strings.TrimRight(segments[i], ". "); trimmed != "" {
			segments[i] = trimmed
		}
	}
	return strings.ToLower(norm.NFKC.String(u.Scheme + "|" + host + "|" + path.Clean("/"+strings.Join(segments, "/"))))
}

var guardedResources = []string{
	"file:///workspace/.env", "file:///workspace/.env.local", "file:///workspace/keys/id", "file:///workspace/my%20caf%C3%A9", "file:///workspace/readme.md",
	"https://example.com/admin/users", "https://example.com/docs/a.pem", "https://example.com/docs/a", "repo://acme/secret", "repo://acme/public/a",
}

var guardedByReading = sync.OnceValue(func() map[string]string {
	resources := map[string]string{}
	for _, resource := range guardedResources {
		resources[lenient(resource)] = resource
	}
	return resources
})

var uriRules = []config.Rule{
	{ID: "start", Cedar: `forbid (principal, action, resource) when { resource.name like "file:///workspace/.env*" };`},
	{ID: "below", Cedar: `forbid (principal, action, resource) when { resource.name like "https://Example.com/admin/*" };`},
	{ID: "end", Cedar: `forbid (principal, action, resource) when { resource.name like "*.pem" };`},
	{ID: "middle", Action: config.RuleRequireApproval, Cedar: `forbid (principal, action, resource) when { resource.name like "*/keys/*" };`},
	{ID: "entity", Cedar: `forbid (principal, action, resource == Resource::"repo://acme/secret");`},
	{ID: "set", Cedar: `forbid (principal, action, resource) when { ["file:///workspace/my café"].contains(resource.name) };`},
}

// readVerdicts returns the verdict on a spelling, under grants that are as wide as can be.
func readVerdicts(rules ...config.Rule) func(string) Verdict {
	view := config.NewView(&config.Document{
		Servers: []config.Server{{ID: "s", Enabled: true, AllowResources: []string{"file:", "https:", "repo:"}}},
		Tenants: []config.Tenant{{ID: "t", AllowServers: []string{"s"}}}, Rules: rules,
	})
	access := New(view).For(identity.Caller{Tenant: "t"}, Restriction{})
	return func(spelling string) Verdict {
		normal, err := uri.Normal(spelling)
		if err != nil {
			return Hidden
		}
		d := access.DecideRead(Read{Server: view.Server("s"), Name: normal})
		return d.Verdict()
	}
}

// checkSpelling reports whether the lenient parser takes a spelling for a guarded resource and it is not refused as ambiguous.
func checkSpelling(t *testing.T, verdict func(string) Verdict, spelling string) (compared bool) {
	normal, err := uri.Normal(spelling)
	if err != nil {
		return false
	}
	if again, err := uri.Normal(normal); again != normal {
		t.Errorf("%q has the normal form %q, which has another: %q, %v", spelling, normal, again, err)
	}
	resource, compared := guardedByReading()[lenient(spelling)]
	if !compared {
		return false
	}
	// What this parser drops can name a forbidden thing for another parser, so a spelling with such a part may be held back more.
	hasMore := strings.ContainsAny(spelling, "?#;@") || strings.HasPrefix(normal, "file:") && !strings.HasPrefix(normal, "file:///w")
	if got, want := verdict(spelling), verdict(resource); got != want && (!hasMore || got != Refused && want != Allowed) {
		t.Errorf("%q is %s, and %q is %s", spelling, got, resource, want)
	}
	return true
}

// respell makes one change that some parser would undo.
func respell(r *rand.Rand, text string) string {
	at := r.IntN(len(text))
	swap := func(old string, choices ...string) string {
		if i := strings.Index(text[at:], old); i >= 0 {
			return text[:at+i] + choices[r.IntN(len(choices))] + text[at+i+len(old):]
		}
		return text
	}
	switch r.IntN(7) {
	case 0:
		return text[:at] + fmt.Sprintf([]string{"%%%02x", "%%%02X", "%%25%02x"}[r.IntN(3)], text[at]) + text[at+1:]
	case 1:
		return text[:at] + strings.ToUpper(text[at:at+1]) + text[at+1:]
	case 2:
		return swap("/", "//", "/./", `\`, "/x/../", ";v=1/", "./", " /", "/%2e/", "%2F", "／")
	case 3:
		return text + []string{"/", "/.", "#top", "?", "?raw", ".", " ", "%20", ";x", "\n"}[r.IntN(10)]
	case 4:
		at = 0
		return swap("://", ":/", ":", "://localhost", "://other", "://me@", ":///")
	case 5:
		return swap(".com", ".com:443", ".com.", ".com:", ".com:0443")
	}
	return swap([]string{"e", "%C3%A9", "%20"}[r.IntN(3)], "ｅ", "e\u0301", "é", " ", "e\t")
}

func TestSpellingsOfOneResourceGetOneVerdict(t *testing.T) {
	verdict, r := readVerdicts(uriRules...), rand.New(rand.NewPCG(1, 2))
	counts := map[Verdict]int{}
	for range 4_000 {
		spelling := guardedResources[r.IntN(len(guardedResources))]
		for range 1 + r.IntN(4) {
			spelling = respell(r, spelling)
		}
		if checkSpelling(t, verdict, spelling) {
			counts[verdict(spelling)]++
		}
	}
	if t.Log(counts); min(counts[Allowed], counts[NeedsApproval], counts[Refused]) < 200 {
		t.Errorf("too few spellings were compared: %v", counts)
	}
}

func FuzzSpellings(f *testing.F) {
	for _, resource := range guardedResources {
		f.Add(resource)
	}
	verdict := readVerdicts(uriRules...)
	f.Fuzz(func(t *testing.T, spelling string) { checkSpelling(t, verdict, spelling) })
}

func TestARuleAboutURIsHoldsBackNoMoreThanItSays(t *testing.T) {
	for _, c := range []struct {
		condition, spelling string
		want                Verdict
	}{
		{`unless { resource.name like "file:///My Docs/*" }`, "file:///My%20Docs/a", Allowed},
		{`unless { resource.name like "file:///docs/*" }`, "file:///docs/", Allowed},
		{`unless { resource.name like "file://documents/*" }`, "file://documents/a", Allowed},
		{`unless { resource.name like "repo://me@acme/*" }`, "repo://me@acme/a", Allowed},
		{`unless { resource.name like "*.md" }`, "file:///C%23.md", Allowed},
		{`unless { resource.name like "*.md" }`, "file:///.env#.md", Refused},
		{`unless { resource.name like "file:///docs/*" }`, "file:///DOCS/a", Refused},
		{`unless { resource.name like "*safe=true*" }`, "repo://a?safe=true", Allowed},
		{`when { resource.name like "*#private" }`, "repo://a#public", Allowed},
		{`when { resource.name != "repo://a/" }`, "repo://a/./", Allowed},
		{`when { resource in [Resource::"repo://a/b", Resource::"repo://a/c"] }`, "repo://a/C/", Refused},
		{`when { resource.name like "repo://a/\*" }`, "repo://a/b", Allowed},
	} {
		if got := readVerdicts(config.Rule{ID: "r", Cedar: "forbid (principal, action, resource) " + c.condition + ";"})(c.spelling); got != c.want {
			t.Errorf("%s, %s: got %s, want %s", c.condition, c.spelling, got, c.want)
		}
	}
}
