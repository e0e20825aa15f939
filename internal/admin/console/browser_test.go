package console_test

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	getNote    = `{"name":"get_note","description":"Reads a note.","inputSchema":{"type":"object"}}`
	deleteNote = `{"name":"delete_note","description":"Deletes a note.","inputSchema":{"type":"object"}}`
)

// twoTenants is a gateway with two tenants that share nothing, and an operator in each role.
type twoTenants struct {
	*gatetest.Gate
	upstream *upstreamtest.Server
}

func newTwoTenants(t *testing.T) *twoTenants {
	t.Parallel()
	g := &twoTenants{gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)}
	g.upstream.SetTools(getNote, deleteNote)
	g.Apply(`
servers:
  - {id: notes, url: %[1]q, network: private, enabled: true, allow_tools: [get_note, delete_note], read_only_tools: [get_note]}
  - {id: rival-vault, url: %[1]q, network: private, enabled: true, allow_tools: [delete_note]}
tenants:
  - {id: acme, allow_servers: [notes]}
  - {id: rival, allow_servers: [rival-vault]}
agents:
  - {id: ci, tenant: acme}
  - {id: owned, tenant: acme, owner: oncall}
  - {id: rival-bot, tenant: rival}
operators:
  - {id: reader, role: auditor}
  - {id: oncall, role: operator}
  - {id: acme-admin, role: admin, tenant: acme}
`, g.upstream.URL)
	return g
}

func (g *twoTenants) operatorKey(id string) admin.NewKey {
	g.Helper()
	return assert.Must(g.Admin.CreateKey(g.Context(), gatetest.Operator, admin.CreateKeyInput{Operator: id}))
}

func (g *twoTenants) as(operator string) *browser {
	return signIn(g, g.URL, g.operatorKey(operator).Secret)
}

func (g *twoTenants) asAdmin() *browser { return signIn(g, g.URL, gatetest.AdminToken) }

// ask makes a call that needs approval, and returns the request's address in the console.
func (g *twoTenants) ask(client gatetest.Client, tool, arguments string) string {
	g.Helper()
	return "approvals/" + client.Call(tool, arguments).Want(g, "approval_required").Refusal().Text("approval")
}

func (g *twoTenants) version() int { return assert.Must(g.Config.Load(g.Context(), nil)).Version }

// A browser keeps cookies and follows redirects. Its addresses are from the console's root.
type browser struct {
	*http.Client
	t      testing.TB
	root   string
	header http.Header
}

type page struct {
	*browser
	url    *url.URL
	status int
	header http.Header
	body   string
}

func newBrowser(t testing.TB, base string) *browser {
	return &browser{&http.Client{Jar: assert.Must(cookiejar.New(nil))}, t, base + "/console/", http.Header{}}
}

func signIn(t testing.TB, base, credential string) *browser {
	t.Helper()
	b := newBrowser(t, base)
	b.post("sign-in", "credential", credential).at("")
	return b
}

func (b *browser) get(address string) page { return b.send("GET", b.root+address, nil) }

func (b *browser) post(address string, pairs ...string) page {
	form := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		form.Add(pairs[i], pairs[i+1])
	}
	return b.send("POST", b.root+address, form)
}

func (b *browser) send(method, address string, form url.Values) page {
	request := assert.Must(http.NewRequestWithContext(b.t.Context(), method, address, strings.NewReader(form.Encode())))
	request.Header = b.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := b.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	return page{b, response.Request.URL, response.StatusCode, response.Header, string(assert.Must(io.ReadAll(response.Body)))}
}

var (
	tag      = regexp.MustCompile(`<[^>]*>`)
	link     = regexp.MustCompile(`(?:href|src)="([^"#]*)`)
	baseLink = regexp.MustCompile(`<base href="([^"]*)">`)
)

// text is what a reader sees.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(p.body, ""))), " ")
}

func (p page) want(status int, texts ...string) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("%s: status %d, want %d: %s", p.url, p.status, status, p.text())
	}
	for _, text := range texts {
		if !strings.Contains(p.text(), text) {
			p.t.Errorf("%s lacks %q: %s", p.url, text, p.text())
		}
	}
	return p
}

func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if at := strings.Index(p.body, text); at >= 0 {
			p.t.Errorf("%s has %q: %.200q", p.url, text, p.body[max(0, at-80):])
		}
	}
	return p
}

func (p page) at(address string) page {
	p.t.Helper()
	if got := p.url.String(); got != p.root+address {
		p.t.Fatalf("came to %s, want %s: %s", got, p.root+address, p.text())
	}
	return p.want(http.StatusOK)
}

// hidden returns the value of the page's first hidden field of that name.
func (p page) hidden(name string) string {
	p.t.Helper()
	return p.value("hidden", name)
}

// value returns what an input of that type and name sends.
func (p page) value(kind, name string) string {
	p.t.Helper()
	found := regexp.MustCompile(`type="` + kind + `" name="` + name + `" value="([^"]*)"`).FindStringSubmatch(p.body)
	if found == nil {
		p.t.Fatalf("%s has no field %s: %s", p.url, name, p.text())
	}
	return html.UnescapeString(found[1])
}

// submit posts an edit against the version that the page showed.
func (p page) submit(address string, pairs ...string) page {
	p.t.Helper()
	return p.post(address, append(pairs, "version", p.hidden("version"))...)
}

// crawl follows links from the root, and passes check a few pages of each kind. It returns how many kinds it met.
func (b *browser) crawl(check func(page)) int {
	b.t.Helper()
	const perKind = 2
	seen, kinds := map[string]bool{}, map[string]int{}
	for queue := []string{b.root}; len(queue) > 0; queue = queue[1:] {
		p := b.send("GET", queue[0], nil).want(http.StatusOK)
		base := baseLink.FindStringSubmatch(p.body)
		if base == nil {
			continue // an asset
		}
		check(p)
		for _, found := range link.FindAllStringSubmatch(strings.Replace(p.body, base[0], "", 1), -1) {
			next := assert.Must(assert.Must(p.url.Parse(base[1])).Parse(html.UnescapeString(found[1])))
			address, within := strings.CutPrefix(next.String(), b.root)
			if !within {
				b.t.Fatalf("%s links out of the console, to %s", p.url, next)
			}
			kind, _, _ := strings.Cut(address, "?")
			if strings.HasPrefix(kind, "audit/calls/") {
				kind = "audit/calls/"
			}
			if !seen[address] && kinds[kind] < perKind {
				seen[address], queue = true, append(queue, next.String())
				kinds[kind]++
			}
		}
	}
	return len(kinds)
}
