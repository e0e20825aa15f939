package gatetest

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/oauth2"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/upstreamtest"
)

// A Company is a gateway whose people sign in at Issuer, with front: true, and are in the tenant "acme".
type Company struct {
	*Gate
	Issuer *issuertest.Issuer
	Notes  *upstreamtest.Server
	// Bot is the agent of the Setup.
	Bot Client
}

// Company applies the Setup to g, with an issuer that gives refresh tokens. Rest may start with more of the issuer's keys, indented by four.
func (c Setup) Company(g *Gate) Company {
	g.Helper()
	company := Company{Gate: g, Issuer: issuertest.New(g, g.Clock.Now), Notes: Notes(g, upstreamtest.Stateless)}
	company.Issuer.OfferRefresh()
	company.Bot = company.Reapply(c)
	return company
}

// Reapply replaces the company's Setup.
func (c Company) Reapply(s Setup) Client {
	c.Helper()
	s.Rest = fmt.Sprintf("issuers:\n  - url: %s\n    network: private\n    tenant: acme\n    client_id: %s\n    front: true\n%s", c.Issuer.URL, issuertest.ClientID, s.Rest)
	return s.Apply(c.Gate, c.Notes)
}

// Person signs NAME@example.com in with a new client, as the subject "sub-NAME". The issuer's later sign-ins are theirs too.
func (c Company) Person(name string, groups ...string) Client {
	c.Helper()
	c.Issuer.SignInAs(issuertest.Claims{"sub": "sub-" + name, "email": name + "@example.com", "groups": groups})
	return NewClient(c, c.URL, c.Register("Test client").SignIn().AccessToken)
}

// OAuthRedirect is where an OAuthClient's codes go. Nothing listens there, and no test goes there.
const OAuthRedirect = "http://127.0.0.1:1/callback"

// OneAddress gives an instance the addresses of g, as one deployment's instances have. Tokens name that address.
func (g *Gate) OneAddress(p *app.Platform) { p.Addresses = g.Addresses }

// An OAuthClient signs in at a gateway whose issuer has front: true.
type OAuthClient struct {
	ID, Secret string
	Verifier   string
	Browser    *connecttest.Browser
	gate       *Gate
}

// An OAuthReply is an answer of one of the authorization server's endpoints.
type OAuthReply struct {
	Status       int
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	ExpiresIn    int    `json:"expires_in"`
	Error        string `json:"error"`
	Description  string `json:"error_description"`
}

// OAuthClient returns the client with an id, and a browser of its own that stops short of any client's redirect URI.
func (g *Gate) OAuthClient(id string) *OAuthClient {
	c := &OAuthClient{ID: id, Verifier: oauth2.GenerateVerifier(), Browser: connecttest.NewBrowser(g), gate: g}
	c.Browser.StopAt = func(to *url.URL) bool { return to.Path == "/callback" }
	return c
}

// Register returns a client that has registered itself under a name.
func (g *Gate) Register(name string) *OAuthClient {
	g.Helper()
	reply := g.PostOAuth(identity.RegisterPath, "application/json", `{"client_name":`+string(wire.Quote(name))+`,"redirect_uris":["`+OAuthRedirect+`"]}`)
	if reply.Status != http.StatusCreated {
		g.Fatalf("registering: %+v", reply)
	}
	return g.OAuthClient(reply.ClientID)
}

// PostOAuth posts to a path of the authorization server.
func (g *Gate) PostOAuth(path, contentType, body string) (reply OAuthReply) {
	response, err := http.Post(g.URL+path, contentType, strings.NewReader(body))
	if err != nil {
		g.Error(err)
		return reply
	}
	defer response.Body.Close()
	if answer, err := io.ReadAll(response.Body); err != nil || wire.Unmarshal(answer, &reply) != nil {
		g.Errorf("%s answered %d %s, %v", path, response.StatusCode, answer, err)
	}
	reply.Status = response.StatusCode
	return reply
}

// At returns the same client, talking to another instance.
func (c OAuthClient) At(g *Gate) *OAuthClient { c.gate = g; return &c }

// with overlays pairs of names and values. An empty value removes a parameter.
func with(parameters url.Values, pairs []string) string {
	for i := 0; i < len(pairs); i += 2 {
		if parameters.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			parameters.Del(pairs[i])
		}
	}
	return parameters.Encode()
}

// Link returns a sound authorization request, with pairs of names and values laid over it.
func (c *OAuthClient) Link(pairs ...string) string {
	view := assert.Must(c.gate.View(c.gate.Context()))
	return assert.Must(c.gate.Addresses.AuthURL(c.gate.Context(), view)) + identity.AuthorizePath + "?" + with(url.Values{
		"client_id": {c.ID}, "redirect_uri": {OAuthRedirect}, "response_type": {"code"}, "state": {"s"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(c.Verifier)}, "code_challenge_method": {"S256"},
	}, pairs)
}

// Code consents, signs in as whoever the issuer says, and returns the code.
func (c *OAuthClient) Code(pairs ...string) string {
	c.gate.Helper()
	page := c.Browser.Submit(c.Browser.Open(c.Link(pairs...)), "")
	code := assert.Must(url.Parse(page.Header.Get("Location"))).Query().Get("code")
	if code == "" {
		c.gate.Fatalf("no code: %d %s %s", page.Status, page.Header.Get("Location"), page.Body)
	}
	return code
}

// Post sends a form as the client, with pairs of names and values.
func (c *OAuthClient) Post(path string, pairs ...string) OAuthReply {
	return c.gate.PostOAuth(path, "application/x-www-form-urlencoded", with(url.Values{"client_id": {c.ID}}, append([]string{"client_secret", c.Secret}, pairs...)))
}

// Exchange trades a code.
func (c *OAuthClient) Exchange(code string, pairs ...string) OAuthReply {
	return c.Post(identity.TokenPath, append([]string{"grant_type", "authorization_code", "code", code, "code_verifier", c.Verifier, "redirect_uri", OAuthRedirect}, pairs...)...)
}

// Refresh trades a refresh token.
func (c *OAuthClient) Refresh(token string, pairs ...string) OAuthReply {
	return c.Post(identity.TokenPath, append([]string{"grant_type", "refresh_token", "refresh_token", token}, pairs...)...)
}

// SignIn goes through the whole flow, and returns the tokens.
func (c *OAuthClient) SignIn(pairs ...string) OAuthReply {
	c.gate.Helper()
	reply := c.Exchange(c.Code(pairs...))
	if reply.AccessToken == "" {
		c.gate.Fatalf("signing in: %s", cmp.Or(reply.Description, "no access token"))
	}
	return reply
}
