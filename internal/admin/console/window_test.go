package console_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// follow goes where the link with a text leads, in the list of that id.
func (p page) follow(list, text string) page {
	p.t.Helper()
	link := regexp.MustCompile(`href="([^"]*)#` + list + `">` + text).FindStringSubmatch(p.body)
	if link == nil {
		p.t.Fatalf("%s has no link %q for the %s", p.url, text, list)
	}
	return p.get(strings.TrimPrefix(html.UnescapeString(link[1]), "./"))
}

func TestLongListsArePagedAndSearched(t *testing.T) {
	t.Parallel()
	g, s := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	var tools []string
	var agents string
	for n := range 105 {
		tools = append(tools, fmt.Sprintf("put_%03d", n))
		agents += fmt.Sprintf("  - {id: bot-%03d, tenant: acme, read_only: %t, owner: %s}\n", n, n != 70, [2]string{"pat", "kim"}[n%2])
	}
	s.SetTools(gatetest.Tools(tools...)...)
	g.Apply("servers: [{id: notes, url: %q, network: private, enabled: true, untrusted: true, allow_tools: [%s]}]\n"+
		"tenants: [{id: acme, allow_servers: [notes], require_approval: none}]\nagents:\n%s", s.URL, strings.Join(tools, ", "), agents)
	key, _ := g.NewKey("bot-104")
	b := signIn(t, g.URL, gatetest.AdminToken)

	first := b.get("access").want(http.StatusOK, "bot-049", "1 to 50 of 105", "1 agent can read untrusted text").lacks("bot-050", "Previous page")
	assert.NotContains(t, first.follow("agents", "List them").want(http.StatusOK, "bot-070").text(), "bot-000")
	last := first.follow("agents", "Next page").follow("agents", "Next page").want(http.StatusOK, "bot-100", "101 to 105 of 105").lacks("bot-099", "Next page")
	last.follow("agents", "Previous page").want(http.StatusOK, "51 to 100 of 105")
	b.get("access?find=PAT+bot").lacks("bot-001").follow("agents", "Next page").want(http.StatusOK, "bot-104", "51 to 53 of 53")
	b.get("access?find="+key).want(http.StatusOK, "bot-104", "The search finds none of these.").lacks("No agents yet", "No tenants yet")
	for from, want := range map[string]string{"-1": "1 to 50", "x": "1 to 50", "9000": "56 to 105"} {
		b.get("access?agents_from="+from).want(http.StatusOK, want)
	}

	for _, address := range []string{"access/agents/bot-070?", "access/tenants/acme?in=any&"} {
		b.get(address).lacks("notes__put_100").follow("tools", "Next page").want(http.StatusOK, "notes__put_100", "101 to 105 of 105")
		b.get(address+"find=put_103").want(http.StatusOK, "notes__put_103").lacks("notes__put_099")
	}
}
