package oauth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"mcpgate/internal/egress"
	"mcpgate/internal/upstream/oauth"
)

// A site maps a path to a JSON document, a status or a challenge. In each, @ stands for the site's origin.
type site map[string]string

func (s site) start(t *testing.T) oauth.Resource {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := strings.ReplaceAll(s[r.URL.Path]+s[r.Method+" "+r.URL.Path], "@", "http://"+r.Host)
		switch status, _ := strconv.Atoi(answer); {
		case answer == "":
			http.NotFound(w, r)
		case status != 0:
			w.WriteHeader(status)
		case strings.HasPrefix(answer, "Bearer"):
			w.Header().Set("WWW-Authenticate", answer)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			fmt.Fprint(w, answer)
		}
	}))
	t.Cleanup(server.Close)
	guard := &egress.Guard{}
	return oauth.Resource{URL: server.URL + "/mcp?key=hidden", HTTP: guard.Client(true), CheckURL: func(u string) error { return guard.CheckURL(u, true) }}
}

const (
	atRoot   = "/.well-known/oauth-protected-resource"
	atPath   = atRoot + "/mcp"
	oauthDoc = "/.well-known/oauth-authorization-server"
	oidcDoc  = "/.well-known/openid-configuration"
)

func resource(name, issuer string) string {
	return fmt.Sprintf(`{"resource":%q,"authorization_servers":[%q],"scopes_supported":["listed"]}`, name, issuer)
}

func issuer(name string) string { return fmt.Sprintf(`{"issuer":%q,"token_endpoint":"@/t"}`, name) }

func TestDiscover(t *testing.T) {
	usual, withPath := resource("@/mcp", "@"), resource("@/mcp", "@/t1")
	other := func(name string) string { return strings.Replace(issuer(name), `"@/t"`, `"@/other"`, 1) }
	tenant := site{atPath: withPath, oauthDoc + "/t1": issuer("@"), oauthDoc: other("@")}
	common := site{atPath: withPath, oauthDoc + "/t1": other("@/{tenantid}"), oauthDoc + "/t2": issuer("@/t2")}
	for name, c := range map[string]struct {
		site   site
		pinned string
		want   string // the resource, scopes and token endpoint, or part of the error
	}{
		"challenge first": {site: site{"/mcp": `Bearer resource_metadata="@/here", scope="a b"`, "/here": usual, atPath: "{}", oauthDoc: issuer("@")}, want: "@/mcp [a b] @/t"},
		"SSE challenge":   {site: site{"GET /mcp": `Bearer resource_metadata="@/here"`, "/here": usual, oauthDoc: issuer("@")}, want: "@/mcp [listed] @/t"},
		"path, then root": {site: site{atPath: usual, atRoot: "{}", oidcDoc: issuer("@")}, want: "@/mcp [listed] @/t"},
		"a front page":    {site: site{atPath: "<html>", atRoot: resource("@", "@"), oauthDoc: issuer("@")}, want: "@ [listed] @/t"},
		"path inserted":   {site: site{atPath: resource("@/mcp", "@/t1"), oidcDoc + "/t1": issuer("@/t1")}, want: "@/mcp [listed] @/t"},
		"path appended":   {site: site{atPath: resource("@/mcp", "@/t1"), "/t1" + oidcDoc: issuer("@/t1"), oauthDoc: issuer("@")}, want: "@/mcp [listed] @/t"},
		"a final slash":   {site: site{atPath: resource("@/mcp/", "@/"), oauthDoc: issuer("@")}, want: "@/mcp/ [listed] @/t"},
		"2025-03-26":      {site: site{oauthDoc: issuer("@")}, want: "@/mcp [] @/t"},
		"default paths":   {site: site{}, want: "@/mcp [] @/token"},
		"a pinned issuer": {site: site{oauthDoc + "/t1": issuer("@/t1")}, pinned: "@/t1", want: "@/mcp [] @/t"},

		"both documents":        {site: site{atPath: usual, oauthDoc: issuer("@"), oidcDoc: other("@")}, want: "@/mcp [listed] @/t"},
		"all three documents":   {site: site{atPath: withPath, oauthDoc + "/t1": issuer("@/t1"), oidcDoc + "/t1": other("@/t1"), "/t1" + oidcDoc: other("@/t1")}, want: "@/mcp [listed] @/t"},
		"inserted, or appended": {site: site{atPath: withPath, oidcDoc + "/t1": issuer("@/t1"), "/t1" + oidcDoc: other("@/t1")}, want: "@/mcp [listed] @/t"},
		"a path and a slash":    {site: site{atPath: resource("@/mcp", "@/t1/"), oauthDoc + "/t1": issuer("@/t1/")}, want: "@/mcp [listed] @/t"},
		"two final slashes":     {site: site{atPath: resource("@/mcp", "@/t1//"), oauthDoc + "/t1": issuer("@/t1//")}, want: "@/mcp [listed] @/t"},
		"one address fails":     {site: site{atPath: usual, oauthDoc: "500", oidcDoc: issuer("@")}, want: "@/mcp [listed] @/t"},
		"one address refuses":   {site: site{atPath: usual, oauthDoc: "403", oidcDoc: issuer("@")}, want: "@/mcp [listed] @/t"},
		"one is malformed": {
			site: site{atPath: usual, oauthDoc: `{"authorization_endpoint":"javascript:","issuer":1}`, oidcDoc: issuer("@")}, want: "@/mcp [listed] @/t",
		},

		"appended to the path": {site: site{atPath: withPath, "/t1" + oauthDoc: issuer("@/t1")}, want: "@/mcp [listed] @/t"},
		"resources as a list": {
			site: site{atPath: `{"resource":["@/api","@/mcp"],"authorization_servers":"@","scopes_supported":"a b"}`, oauthDoc: issuer("@")}, want: "@/mcp [a b] @/t",
		},

		"a tenant names its parent":     {site: tenant, want: `names another issuer, "@"; if that is right, set auth.issuer to it`},
		"and the operator the tenant":   {site: tenant, pinned: "@/t1", want: `names another issuer, "@"; if that is right, set auth.issuer to it`},
		"and the operator a third":      {site: tenant, pinned: "@/t2", want: `names the authorization server "@", not @/t2; if that is right`},
		"and the operator the parent":   {site: tenant, pinned: "@", want: "@/mcp [listed] @/t"},
		"only the parent has metadata":  {site: site{atPath: withPath, oauthDoc: issuer("@")}, pinned: "@", want: "@/mcp [listed] @/t"},
		"the origin names another":      {site: site{oauthDoc: issuer("@/t1")}, pinned: "@/t1", want: "@/mcp [] @/t"},
		"any tenant":                    {site: common, want: "with your tenant's id filled in"},
		"any tenant, and one is chosen": {site: common, pinned: "@/t2", want: "@/mcp [listed] @/t"},

		"too large":                 {site: site{atPath: usual, oauthDoc: issuer("@") + strings.Repeat(" ", 256<<10)}, want: "publishes no metadata"},
		"throttled is no fallback":  {site: site{oauthDoc: "429"}, want: "answered 429"},
		"an issuer with a query":    {site: site{atPath: resource("@/mcp", "@/?key=hidden")}, want: "is not an issuer's URL"},
		"a query is not shown":      {site: site{"/mcp": `Bearer resource_metadata="@/here?key=hidden"`, "/here": "503"}, want: "@/here answered 503"},
		"another origin's resource": {site: site{atPath: resource("http://127.0.0.1/mcp", "@")}, want: "which is not @/mcp"},
		"a sibling's resource":      {site: site{atPath: resource("@/mc", "@")}, want: "which is not"},
		"another issuer's metadata": {site: site{atPath: usual, oauthDoc: issuer("@/other")}, want: "names another issuer"},
		"not the pinned issuer":     {site: site{atPath: usual, oauthDoc: issuer("@")}, pinned: "@/t1", want: "set auth.issuer"},
		"no issuer":                 {site: site{atPath: `{"resource":"@/mcp"}`}, want: "names no authorization server"},
		"no issuer metadata":        {site: site{atPath: usual}, want: "publishes no metadata"},
		"an outage is no fallback":  {site: site{atPath: "503"}, want: "answered 503"},
		"malformed":                 {site: site{atPath: `{"resource":1}`}, want: "malformed metadata"},
		"a script as an endpoint": {
			site: site{oauthDoc: `{"issuer":"@","token_endpoint":"@/t","authorization_endpoint":"javascript:alert(1)"}`}, want: "an endpoint of",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.site.start(t)
			origin, _, _ := strings.Cut(r.URL, "/mcp")
			r.Issuer = strings.ReplaceAll(c.pinned, "@", origin)
			found, err := r.Discover(t.Context())
			got, matches := fmt.Sprint(err), strings.Contains
			if err == nil {
				got, matches = fmt.Sprint(found.Resource, " ", found.Scopes, " ", found.Server.TokenEndpoint), strings.EqualFold
			}
			if got = strings.ReplaceAll(got, origin, "@"); !matches(got, c.want) || strings.Contains(got, "hidden") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// Anyone can publish metadata that names the operator's issuer.
func TestMetadataFromElsewhereLeadsOnlyToTheNamedIssuer(t *testing.T) {
	named, _, _ := strings.Cut(site{oauthDoc: issuer("@")}.start(t).URL, "/mcp")
	for claimed, want := range map[string]string{"@/collect": named + "/t", named + "/user": named + "/user"} {
		r := site{atPath: resource("@/mcp", "@"), oauthDoc: fmt.Sprintf(`{"issuer":%q,"token_endpoint":%q}`, named, claimed)}.start(t)
		r.Issuer = named
		if found, err := r.Discover(t.Context()); err != nil || found.Server.TokenEndpoint != want {
			t.Errorf("%s: got %+v, %v", claimed, found, err)
		}
	}
}

func TestAServersHeadersStayAtItsOrigin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "" {
			t.Errorf("%s got the server's header", r.URL)
		}
		fmt.Fprint(w, issuer("http://"+r.Host))
	}))
	defer other.Close()
	r := site{atPath: resource("@/mcp", other.URL)}.start(t)
	r.Header, r.CheckURL = http.Header{"X-Key": {"value"}}, func(string) error { return nil }
	if found, err := r.Discover(t.Context()); err != nil || found.Server.Issuer != other.URL {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestParseChallenge(t *testing.T) {
	header := http.Header{}
	header.Add("WWW-Authenticate", `"malformed`)
	header.Add("x-amzn-Remapped-WWW-Authenticate", `Basic realm="x", bearer error="insufficient_scope", scope="a  b a é"`)
	if got := oauth.ParseChallenge(header); !got.InsufficientScope || !slices.Equal(got.Scopes, []string{"a", "b"}) {
		t.Errorf("got %+v", got)
	}
}
