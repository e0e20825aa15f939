package authserver

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

var (
	//go:embed consent.html
	markup string
	layout = browser.Layout(markup)
)

type page = browser.Page[consent]

// A consent is what a person is asked to allow.
type consent struct {
	Client             identity.Client
	Loopback           bool
	Application        string // the scheme of a redirect URI that opens one
	Resource           string
	Scopes, Issuers    []string
	Request, FormToken string
}

// askConsent asks every time. The issuer sees one client for all, so its own memory of consent would
// let any of them in unseen, and nothing proves that a public client is the one that was allowed before.
func (r *request) askConsent() error {
	err := r.readAuthorization(r.URL.RawQuery)
	if failure, ok := errors.AsType[*oauthError](err); ok && r.asked != nil && (r.asked.Client.Kind == identity.ClientEntry || r.asked.isLoopback()) {
		browser.Redirect(r.Writer, r.answerWith(failure)) // To any other address that would be an open redirect.
		return nil
	} else if err != nil {
		return err
	}
	c := &consent{
		Client: r.asked.Client, Loopback: r.asked.isLoopback(), Application: r.asked.application(), Resource: r.asked.Resource,
		Scopes: r.asked.scopes, Issuers: frontIssuers(r.view), Request: r.URL.RawQuery, FormToken: r.formCookie().IssueFormToken(),
	}
	return r.Render(http.StatusOK, layout(), page{Title: "Let this client use your tools?", Body: c})
}

func (a *authorization) isLoopback() bool {
	u, err := url.Parse(a.Client.Redirect)
	return err == nil && a.application() == "" && config.IsLoopback(u.Hostname())
}

func (a *authorization) application() string {
	if scheme, _, _ := strings.Cut(strings.ToLower(a.Client.Redirect), ":"); scheme != "http" && scheme != "https" {
		return scheme
	}
	return ""
}

func frontIssuers(view *config.View) (urls []string) {
	for _, issuer := range view.Issuers {
		if issuer.Front {
			urls = append(urls, issuer.URL)
		}
	}
	return urls
}

func (r *request) formCookie() browser.Cookie {
	return browser.Cookie{Request: r.Request, Name: "mcpgate-consent", Life: time.Hour, Purpose: "consent form"}
}

func (r *request) issuerSignIn(scopes []string) browser.SignIn {
	return browser.SignIn{
		Flow: identity.SignIn{Authenticator: r.Identity, Secrets: r.Secrets, ForClient: true, Scopes: scopes}, View: r.view,
		Cookie: browser.Cookie{Request: r.Request, Name: "mcpgate-consent-signin", Life: identity.AttemptLifetime, Box: r.Box, Purpose: "client sign-in"},
	}
}

// takeConsent alone sets the cookie that the issuer's answer needs, so no link can skip the question.
func (r *request) takeConsent() error {
	if !r.formCookie().HasFormToken() {
		return denied("This form was not shown in this browser, or was left for over an hour. Allow cookies for this site, and start again from the client.")
	}
	if err := r.readAuthorization(r.PostFormValue("request")); err != nil {
		return err
	}
	if r.PostForm.Has("deny") {
		address := r.answerWith(&oauthError{code: "access_denied", description: "The person did not allow it."})
		return r.Leave(address, layout(), page{Title: "Nothing was allowed", Text: "You can close this page."})
	}
	issuers, issuer := frontIssuers(r.view), r.PostFormValue("issuer")
	if !slices.Contains(issuers, issuer) {
		return invalidRequest("Clients no longer sign in at the issuer that the page showed. Start again from the client.")
	}
	address, err := r.issuerSignIn(r.asked.scopes).Begin(issuer, CallbackPath, browser.Pending{Purpose: wire.MustMarshal(r.asked)})
	if errors.Is(err, browser.ErrTooLarge) {
		return invalidRequest("The client's state is too long. Keep it to 1,000 characters.")
	} else if err != nil {
		return err
	}
	return r.Leave(address, layout(), page{Title: "Going to " + browser.Host(address), Next: address})
}

// codeLifetime leaves time to paste a code by hand.
const codeLifetime = 2 * time.Minute

// returnFromIssuer makes the grant, and sends its code to the client.
func (r *request) returnFromIssuer() error {
	signIn := r.issuerSignIn(nil)
	pending, err := signIn.Take()
	if err != nil {
		return err
	}
	if pending.Attempt.State == "" || pending.Attempt.State != r.URL.Query().Get("state") || wire.Unmarshal(pending.Purpose, &r.asked) != nil {
		return denied("This sign-in was not begun in this browser, or is already over. Start again from the client.")
	}
	person, err := signIn.Finish(pending)
	if err != nil {
		return err
	}
	now := r.Now().UTC()
	stored := &identity.StoredGrant{Grant: identity.Grant{
		ID: "g" + strings.ToLower(rand.Text()[:15]), Issuer: person.Issuer, Subject: person.Subject, Person: person.Name,
		IssuerSince: r.view.Since(config.KindFront, person.Issuer), PersonSince: r.view.PersonSince(person.Issuer, person.Subject),
		Client: r.asked.Client, Resource: r.asked.Resource, Created: now, Expires: now.Add(codeLifetime),
	}}
	if err := r.admit(stored, person); err != nil {
		return err
	}
	if err := r.seal(stored, grantState{Challenge: r.asked.Challenge, Renewal: person.Renewal()}); err != nil {
		return err
	}
	code, err := r.spell(ticket{GrantRef: stored.Grant.Ref()})
	if err == nil {
		err = r.grants().Create(r.Context(), r.view, stored)
	}
	if err == nil {
		r.note(person)
		browser.Redirect(r.Writer, r.answer(url.Values{"code": {code}}))
	}
	return err
}

// admit has the grant stand for the person, or records why they are turned away.
func (r *request) admit(stored *identity.StoredGrant, person *identity.Person) error {
	grant := &stored.Grant
	err := r.grants().Vouch(r.Context(), r.view, stored, person)
	_, unplaced := errors.AsType[*identity.Rejection](err)
	switch ended := cmp.Or(grant.EndedIn(r.view, r.Now()), grant.BlockedIn(r.view)); {
	case r.view.Suspension(person.Issuer, person.Subject) != nil:
		r.record("create", string(refusal.Suspended), grant, "did not sign "+grant.Client.Name+" in")
		return denied("The account " + person.Name + " is suspended at this gateway. Ask an operator.")
	case unplaced:
		r.record("create", string(refusal.PolicyDenied), grant, "did not sign "+grant.Client.Name+" in: "+err.Error())
		return denied("You signed in as " + person.Name + ", which has no access here. " + strings.Replace(err.Error(), "The token", "The account", 1))
	case ended != "":
		return denied("The sign-in cannot go on, because " + ended + ".")
	}
	return err
}

// signedIn follows the write that used a grant's code.
func (r *request) signedIn(grant *identity.Grant) {
	r.record("create", audit.OutcomeOK, grant, "signed "+grant.Client.Name+" in for "+grant.Resource+", with its code sent to "+browser.Host(grant.Client.Redirect))
}

// showFailure tells the person, who may then tell the client.
func (r *request) showFailure(err error) {
	failure := r.explain(err)
	p, status := page{Title: "The client was not signed in", Alert: failure.description}, failure.status
	if r.asked != nil && r.asked.application() == "" {
		p.Next = r.answerWith(failure)
	}
	if status == http.StatusUnauthorized { // A browser has no credential to offer.
		status = http.StatusBadRequest
	}
	if r.Render(status, layout(), p) != nil {
		http.Error(r.Writer, "The page could not be shown.", http.StatusInternalServerError)
	}
}
