package identity_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
	"mcpgate/internal/test/assert"
)

func TestAnIssuersTokenIsCompletedFromUserInfo(t *testing.T) {
	au := newAuthenticator(t)
	au.issuer.SetUserInfo(claims{"teams": []string{"support", "sales", "support"}})
	token := au.issuer.Token(endpoint, claims{"scope": "teams"})
	groups := func(token string) []string { return assert.OK(au.caller(token))(t).Groups }
	assert.Strings(t, groups(token))

	au.doc.Issuers[0].GroupsClaim, au.doc.Issuers[0].Mappings = "teams", nil
	assert.Strings(t, groups(au.issuer.Token(endpoint, claims{"teams": "own"})), "own")
	assert.Equal(t, au.issuer.Requests("/userinfo"), 0)
	for range 3 {
		assert.Strings(t, groups(token), "sales", "support")
	}
	assert.Equal(t, au.issuer.Requests("/userinfo"), 1)

	au.issuer.Intercept("/userinfo", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"sub":"00u1","teams":["sales"]}`) })
	assert.Strings(t, groups(au.issuer.Token(endpoint, claims{"sub": "pat@example.com", "uid": "00u1", "cid": "okta-client"})), "sales")

	au.issuer.Break("/userinfo")
	au.Clock.Advance(time.Minute)
	_, err := au.caller(token)
	if _, ok := errors.AsType[*identity.IssuerError](err); !ok {
		t.Errorf("without its groups a caller would pass a rule on them, and the error is %v", err)
	}
}

func TestGroupsThatAnIssuerLeftOutAreNotTakenForNone(t *testing.T) {
	au := newAuthenticator(t)
	au.doc.Issuers[0].GroupsClaim = "groups"
	_, err := au.caller(au.issuer.Token(endpoint, claims{"_claim_names": claims{"groups": "src1"}}))
	au.expect(err, "too many")
}

func TestAFreshSignIn(t *testing.T) {
	au := newAuthenticator(t)
	flow := &identity.SignIn{Authenticator: au.auth, Secrets: &secret.Resolver{}, Fresh: true}
	signIn := func(drop ...string) error {
		au.Clock.Advance(time.Minute)
		link, attempt, err := flow.Begin(t.Context(), au.view(), au.issuer.URL, base+"/me/callback")
		assert.NoError(t, err)
		u := assert.Must(url.Parse(link))
		query := u.Query()
		for _, name := range drop {
			query.Del(name)
		}
		u.RawQuery = query.Encode()
		_, err = flow.Finish(t.Context(), au.view(), attempt, au.issuer.Approve(u.String()).Query())
		return err
	}
	assert.NoError(t, signIn())
	au.expect(signIn("prompt", "max_age"), "reused an earlier sign-in")
	au.issuer.SignInAs(claims{"auth_time": nil})
	au.expect(signIn(), "auth_time")
}
