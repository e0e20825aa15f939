package identity

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"mcpgate/internal/config"
	"mcpgate/internal/secret"
)

// AttemptLifetime is how long a person has to sign in.
const AttemptLifetime = 10 * time.Minute

// SignIn signs people in at an issuer, for the gateway's pages or for a client, by authorization code with PKCE. It stores nothing.
type SignIn struct {
	Authenticator *Authenticator
	Secrets       *secret.Resolver // for an issuer's client_secret
	// AnotherAccount has Begin ask the issuer not to reuse its own session.
	AnotherAccount bool
	// Fresh has Begin ask that the person prove who they are again, and Finish insist on it.
	Fresh bool
	// ForClient has Begin ask for the issuer's scopes, for Scopes, and for the means to Renew.
	ForClient bool
	Scopes    []string
}

// An Attempt is a sign-in under way. The page keeps it, encrypted, in a cookie of the browser that began it.
type Attempt struct {
	Issuer   string    `json:"issuer"`
	Redirect string    `json:"redirect"`
	State    string    `json:"state"`
	Nonce    string    `json:"nonce"`
	Verifier string    `json:"verifier"`
	Expires  time.Time `json:"expires"`
	Fresh    bool      `json:"fresh,omitzero"`
	Scope    string    `json:"scope,omitzero"` // what was asked for a client
}

// SignInIssuers returns the URLs of the issuers at which people can sign in: those with a client_id.
func SignInIssuers(view *config.View) (urls []string) {
	for _, issuer := range view.Issuers {
		if issuer.ClientID != "" {
			urls = append(urls, issuer.URL)
		}
	}
	return urls
}

// Begin returns the address to send the browser to. The issuer sends it back to redirect.
func (s *SignIn) Begin(ctx context.Context, view *config.View, issuerURL, redirect string) (link string, attempt Attempt, err error) {
	issuer, found, err := s.issuer(ctx, view, issuerURL)
	if err != nil {
		return "", Attempt{}, err
	}
	if u, err := url.Parse(found.AuthorizationEndpoint); err != nil || u.Scheme != "https" && (u.Scheme != "http" || issuer.Network != config.NetworkPrivate) {
		return "", Attempt{}, &IssuerError{issuer.URL, errors.New("its authorization_endpoint is not an https URL")}
	}
	attempt = Attempt{
		Issuer: issuer.URL, Redirect: redirect, State: rand.Text(), Nonce: rand.Text(),
		Verifier: oauth2.GenerateVerifier(), Expires: s.Authenticator.Now().Add(AttemptLifetime), Fresh: s.Fresh,
	}
	c := oauthConfig(issuer, found, redirect)
	if c.Scopes = s.scopes(view, issuer, found); s.ForClient {
		attempt.Scope = strings.Join(c.Scopes, " ")
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier), oauth2.SetAuthURLParam("nonce", attempt.Nonce)}
	for name, value := range s.parameters(issuer, found, c.Scopes) {
		if value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	return c.AuthCodeURL(attempt.State, options...), attempt, nil
}

func (s *SignIn) parameters(issuer *config.Issuer, found *snapshot, scopes []string) map[string]string {
	switch {
	case s.Fresh:
		return map[string]string{"prompt": "login", "max_age": "0"}
	case s.AnotherAccount && slices.Contains(found.Prompts, "select_account"): // Some issuers refuse it.
		return map[string]string{"prompt": "select_account"}
	case s.AnotherAccount:
		return map[string]string{"prompt": "login"}
	case !s.ForClient:
		return nil
	}
	parameters := map[string]string{}
	if slices.Contains(scopes, offlineAccess) {
		parameters["prompt"] = offlinePrompt(issuer)
	}
	maps.Copy(parameters, issuer.AuthorizeParams)
	return parameters
}

const offlineAccess = "offline_access"

// Finish completes an attempt with the query that the browser came back with.
// An error that the person can act on is a *Rejection.
func (s *SignIn) Finish(ctx context.Context, view *config.View, attempt Attempt, query url.Values) (*Person, error) {
	if attempt.State == "" || subtle.ConstantTimeCompare([]byte(attempt.State), []byte(query.Get("state"))) != 1 {
		return nil, reject("This sign-in was not begun in this browser. Start again.")
	}
	if !s.Authenticator.Now().Before(attempt.Expires) {
		return nil, reject("The sign-in took too long. Start again.")
	}
	issuer, found, err := s.issuer(ctx, view, attempt.Issuer)
	if err != nil {
		return nil, err
	}
	if (found.SendsIss || query.Has("iss")) && query.Get("iss") != found.Issuer { // RFC 9207: the code must not go to another issuer.
		return nil, reject("The answer came from another issuer than the one asked. Start again.")
	}
	if query.Has("error") || query.Get("code") == "" {
		return nil, reject("The issuer declined the sign-in (%s).", errorCode(query.Get("error")))
	}
	granted, err := s.askForToken(ctx, issuer, found, attempt.Redirect, func(ctx context.Context, c *oauth2.Config) (*oauth2.Token, error) {
		return c.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	})
	if refused, ok := errors.AsType[*tokenRefusal](err); ok {
		rejection := &Rejection{Reason: "The issuer did not complete the sign-in (" + refused.code + "). Start again, or have an admin check its client_id and client_secret."}
		if refused.code == "invalid_client" || refused.code == "unauthorized_client" {
			rejection.Fault = &IssuerError{issuer.URL, refused}
		}
		return nil, rejection
	} else if err != nil {
		return nil, err
	}
	all, id, err := s.claims(ctx, view, issuer, granted)
	if err == nil {
		err = attempt.check(id)
	}
	if err != nil {
		return nil, err
	}
	call := userInfoCall{issuer, found.UserInfoEndpoint, granted.AccessToken, isJWT(granted.AccessToken)}
	all, answered, err := s.Authenticator.withUserInfo(ctx, call, all, signInClaims(view, issuer))
	if err != nil {
		return nil, err
	}
	inIDToken := slices.DeleteFunc(callerClaims(issuer), func(name string) bool { return id.find(name) == nil })
	renewal := Renewal{Scope: attempt.Scope, InIDToken: inIDToken, UserInfo: answered}.updated(granted)
	person, err := newPerson(view, issuer, renewal.withScope(all))
	if err == nil {
		person.renewal = renewal
	}
	return person, err
}

// freshSkew allows for the issuer's clock, and for auth_time being in whole seconds.
const freshSkew = 5 * time.Second

// check holds an ID token's claims to the attempt.
func (a Attempt) check(id claims) error {
	if id.text("nonce") != a.Nonce {
		return errOtherSignIn
	}
	if !a.Fresh {
		return nil
	}
	// Whoever drives the browser can take prompt and max_age out of the link, so only auth_time counts.
	seconds, err := strconv.ParseFloat(id.first("auth_time"), 64)
	if err != nil {
		return reject("The issuer did not say when you signed in. Ask an admin to have it put auth_time in ID tokens.")
	}
	if time.Unix(int64(seconds), 0).Before(a.Expires.Add(-AttemptLifetime - freshSkew)) {
		return reject("The issuer reused an earlier sign-in, and this takes a fresh one. Start again.")
	}
	return nil
}

var errOtherSignIn = &Rejection{Reason: "The ID token belongs to another sign-in. Start again."}

func (s *SignIn) issuer(ctx context.Context, view *config.View, address string) (*config.Issuer, *snapshot, error) {
	issuer := issuerAt(view, address)
	if issuer == nil || issuer.ClientID == "" {
		return nil, nil, reject("Sign-in is not set up at that issuer. An admin must give it a client_id.")
	}
	found, err := s.Authenticator.provider(issuer).get(ctx, "")
	return issuer, found, err
}

// scopes asks for a claim that the configuration reads, such as groups, if the issuer offers a scope of its name.
func (s *SignIn) scopes(view *config.View, issuer *config.Issuer, found *snapshot) (scopes []string) {
	offered := found.Scopes
	if offered == nil {
		offered = []string{"email", "profile"}
	}
	sure, wanted := []string{"openid"}, append([]string{"email", "profile"}, signInClaims(view, issuer)...)
	if slices.Contains(issuer.Scopes, "groups") {
		wanted = append(wanted, "groups")
	}
	if s.ForClient {
		sure, wanted = slices.Concat(sure, issuer.Scopes, s.Scopes), append(wanted, offlineAccess)
	}
	wanted = slices.DeleteFunc(wanted, func(scope string) bool { return !slices.Contains(offered, scope) })
	for _, scope := range append(sure, wanted...) {
		if !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}
