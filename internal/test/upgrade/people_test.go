package upgrade

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/admin/slack"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/notice/slacktest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// company is what a set knows of its people.
type company struct {
	Client       string `json:"client"`
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"` // used just now
	SignedOut    string `json:"signed_out"`
	Suspended    string `json:"suspended"`
	Cookie       string `json:"cookie"` // of /me/

	// These two were sent, and so are spent. Sets have them from the ninth on.
	Form  string            `json:"form,omitzero"`
	Click slacktest.Request `json:"click,omitzero"`
}

const publicHost = "gate.example.com"

// toGate takes a browser's requests for the configured address to the gate.
type toGate string

func (to toGate) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != publicHost {
		return http.DefaultTransport.RoundTrip(r)
	}
	routed := r.Clone(r.Context())
	routed.URL.Scheme, routed.URL.Host, _ = strings.Cut(string(to), "://")
	response, err := http.DefaultTransport.RoundTrip(routed)
	if err == nil {
		response.Request = r
	}
	return response, err
}

func (g *routedGate) startCompany(t *testing.T, operator *api.Client) (*issuertest.Issuer, *slacktest.Server) {
	issuer, channel := issuertest.New(t, g.Clock.Now), slacktest.Start(t, g.Clock.Now)
	issuer.OfferRefresh()
	g.routeAs(t, issuer.URL, issuer.URL)
	g.routeAs(t, channel.WebhookURL, channel.WebhookURL)
	for name, value := range map[string]string{"channel": channel.WebhookURL, "signing": slacktest.SigningSecret} {
		assert.OK(api.SetSecret(t.Context(), operator, admin.SetSecretInput{Name: name, Value: value}))(t)
	}
	return issuer, channel
}

func (s *set) makePeople(t *testing.T, g *routedGate, issuer *issuertest.Issuer, channel *slacktest.Server) {
	ctx, operator, client := t.Context(), g.API(s.AdminToken), g.Register("Editor")
	client.Browser.Client.Transport = toGate(g.URL)
	signIn := func(name string) gatetest.OAuthReply {
		issuer.SignInAs(issuertest.Claims{"sub": name, "email": name + "@acme.com", "groups": []string{"support"}})
		tokens := client.SignIn()
		gatetest.NewClient(t, g.URL, tokens.AccessToken).Call("notes__get", "").Want(t, "ok")
		return tokens
	}
	assert.Must(g.Config.RotateKey(ctx, assert.Must(g.Config.Load(ctx, nil)), config.SignsTokens, time.Hour, "olga"))
	g.Forget()
	s.People = company{Client: client.ID, Suspended: signIn("sam").AccessToken, SignedOut: signIn("pat").AccessToken}
	assert.OK(api.SuspendPerson(ctx, operator, admin.SuspendInput{PersonRef: admin.PersonRef{Person: "sam@acme.com"}, Reason: "left"}))(t)

	_, form := client.Browser.Form(client.Browser.Open("https://" + publicHost + "/me/sign-in?issuer=" + url.QueryEscape(issuer.URL)))
	client.Browser.Post("https://"+publicHost+"/me/end-client", form)
	s.People.Form = form.Encode()
	for _, cookie := range client.Browser.Client.Jar.Cookies(&url.URL{Scheme: "https", Host: publicHost, Path: "/me/"}) {
		s.People.Cookie += cookie.String() + "; "
	}

	tokens := signIn("pat")
	pat := gatetest.NewClient(t, g.URL, tokens.AccessToken)
	ask := func(tool string) string {
		return pat.Call(tool, "").Want(t, "approval_required").Refusal().Text("approval")
	}
	ask("notes__put")
	g.RunJobs()
	message := channel.Channel()[len(channel.Channel())-1]
	s.People.Click = channel.Request(slacktest.Click{Message: message, Button: message.Button("Deny"), User: "U0LEE"})
	s.People.Click.Send(t, g.URL+slack.Path)
	channel.Fail(http.StatusNotFound, "no_service")
	lost := pat.Call("notes__put", `{"name":"unheard of"}`).Want(t, "approval_required").Refusal().Text("approval")
	g.RunJobs()
	g.Decide(lost, false, "")
	channel.Fail(http.StatusTooManyRequests, "", "Retry-After", "600")
	extended := ask("notes__delete")
	g.RunJobs()
	assert.OK(api.Extend(ctx, operator, admin.ExtendInput{Decision: admin.Decision{ID: extended}, For: config.Duration(time.Hour)}))(t)
	assert.NoError(t, g.Notices.Tick(ctx))

	s.People.RefreshToken, s.People.AccessToken = tokens.RefreshToken, client.Refresh(tokens.RefreshToken).AccessToken
}

func (s set) callAsPeople(t *testing.T, g *routedGate) {
	people := s.People
	if people.Client == "" { // The set is older than people.
		return
	}
	pat := gatetest.NewClient(t, g.URL, people.AccessToken)
	pat.Call("notes__put", "").Want(t, "approval_denied")
	pat.Call("notes__delete", `{"name":"under the extension"}`).Want(t, "ok")
	gatetest.NewClient(t, g.URL, people.Suspended).Call("notes__get", "").Want(t, "suspended")
	gatetest.NewClient(t, g.URL, people.SignedOut).Call("notes__get", "").WantStatus(t, http.StatusUnauthorized)
	gatetest.NewClient(t, g.URL, g.OAuthClient(people.Client).Refresh(people.RefreshToken).AccessToken).Call("notes__get", "").Want(t, "ok")

	status, _ := g.browse(t, http.MethodGet, "/me/", people.Cookie)
	assert.Equal(t, status, http.StatusOK)
	operator := g.API(s.AdminToken)
	shows(t, assert.OK(api.Person(t.Context(), operator, admin.PersonRef{Person: "pat@acme.com"}))(t), `"support"`, `"name":"Editor"`)
	shows(t, assert.OK(api.ListNotices(t.Context(), operator, admin.NoticeQuery{}))(t), `"destination":"team"`)
	shows(t, assert.OK(api.ListExtensions(t.Context(), operator, admin.ExtensionQuery{}))(t), `"tenant":"staff"`, "notes__delete")

	pat.Call("notes__put", `{"name":"during the pause"}`).Want(t, "approval_required")
	assert.NoError(t, g.Notices.Tick(t.Context()))
	g.RunJobs()
	notices := assert.OK(api.ListNotices(t.Context(), operator, admin.NoticeQuery{}))(t)
	shows(t, notices, "the destination asked for a pause")
	if people.Form != "" {
		shows(t, notices, `"status":"lost"`)
		_, notice := g.browse(t, http.MethodPost, "/me/end-client", people.Cookie, people.Form)
		assert.Contains(t, notice, "notice")
		assert.Equal(t, people.Click.Send(t, g.URL+slack.Path), http.StatusOK)
	}
}
