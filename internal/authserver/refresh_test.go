package authserver_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// race makes 32 requests at once on 4 instances.
func (c company) race(client *gatetest.OAuthClient, request func(*gatetest.OAuthClient) gatetest.OAuthReply) []gatetest.OAuthReply {
	instances := []*gatetest.Gate{c.Gate, c.Instance(c.OneAddress), c.Instance(c.OneAddress), c.Instance(c.OneAddress)}
	replies := make([]gatetest.OAuthReply, 32)
	var group sync.WaitGroup
	for i := range replies {
		group.Go(func() { replies[i] = request(client.At(instances[i%4])) })
	}
	group.Wait()
	return replies
}

func (c company) grants() []identity.Grant {
	return assert.OK(c.Identity.Grants.List(c.Context(), assert.Must(c.View(c.Context())), c.Issuer.URL, issuertest.Subject))(c)
}

func TestRacingRefreshesLeaveOneWorkingGrant(t *testing.T) {
	gatetest.Each(t, func(t *testing.T, g *gatetest.Gate) {
		c := company{gatetest.Setup{}.Company(g)}
		client := c.Register("Editor")
		first := client.SignIn()
		replies := c.race(client, func(client *gatetest.OAuthClient) gatetest.OAuthReply { return client.Refresh(first.RefreshToken) })
		for _, reply := range replies {
			assert.Equal(t, wantTokens(t, reply).RefreshToken, replies[0].RefreshToken)
			c.call(reply.AccessToken).Want(t, "ok")
		}
		assert.Equal(t, c.Issuer.Requests("/token"), 2, "the sign-in and one refresh, since the issuer's token works once")
		c.Clock.Advance(time.Minute)
		c.call(wantTokens(t, client.Refresh(replies[0].RefreshToken)).AccessToken).Want(t, "ok")
		if grants := c.grants(); len(grants) != 1 || grants[0].Ended != "" {
			t.Errorf("grants: %+v", grants)
		}
	})
}

func TestOfRacingExchangesOneGetsTokens(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	code, won := client.Code(), 0
	for _, reply := range c.race(client, func(client *gatetest.OAuthClient) gatetest.OAuthReply { return client.Exchange(code) }) {
		if reply.Error != "invalid_grant" {
			won++
			c.wantSignedOut(wantTokens(t, reply).AccessToken, "used twice")
		}
	}
	assert.Equal(t, won, 1)
	assert.Equal(t, len(c.RecordsOf("admin:grant:end")), 1)
}

func TestReusingARefreshTokenEndsTheGrantEverywhere(t *testing.T) {
	for name, age := range map[string]func(company, *gatetest.OAuthClient, gatetest.OAuthReply) gatetest.OAuthReply{
		"after the grace": func(c company, _ *gatetest.OAuthClient, latest gatetest.OAuthReply) gatetest.OAuthReply {
			c.Clock.Advance(15 * time.Second)
			return latest
		},
		"after the next refresh": func(_ company, client *gatetest.OAuthClient, latest gatetest.OAuthReply) gatetest.OAuthReply {
			return client.Refresh(latest.RefreshToken)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, "")
			client, bystander := c.Register("Editor"), c.Register("Another").SignIn()
			first := client.SignIn()
			latest := age(c, client, wantTokens(t, client.Refresh(first.RefreshToken)))
			elsewhere := gatetest.NewClient(t, c.URL, latest.AccessToken).On(c.Instance(c.OneAddress))
			elsewhere.Call("notes__get", "{}").Want(t, "ok")

			wantError(t, client.Refresh(first.RefreshToken), "invalid_grant", "used twice")
			wantError(t, client.Refresh(latest.RefreshToken), "invalid_grant", "used twice")
			c.Clock.Advance(cache.Fresh)
			elsewhere.Call("notes__get", "{}").WantStatus(t, http.StatusUnauthorized)
			c.call(bystander.AccessToken).Want(t, "ok")
			assert.Contains(t, c.RecordsOf("admin:grant:end")[0].Summary, "signed Editor out", "used twice")
		})
	}
}

func TestARefreshAsksTheIssuerAgain(t *testing.T) {
	c := start(t, "    tenant_claim: org\n    mappings: [{claim: groups, value: writers, scopes: [write]}]")
	c.Issuer.SetUserInfo(issuertest.Claims{"groups": []string{"writers", "all"}})
	client := c.Register("Editor")
	tokens := client.SignIn()
	groups := func() []string {
		c.Clock.Advance(cache.Fresh)
		caller, _, err := c.Identity.Caller(t.Context(), assert.Must(c.View(t.Context())), tokens.AccessToken, c.URL+"/mcp")
		assert.NoError(t, err)
		return caller.Groups
	}
	assert.Strings(t, groups(), "all", "writers")

	c.Issuer.SetUserInfo(issuertest.Claims{"groups": []string{"all"}})
	tokens = wantTokens(t, client.Refresh(tokens.RefreshToken))
	assert.Strings(t, groups(), "all")

	// An outage lets nobody stay in, and signs nobody out, also once the issuer has rotated its own token.
	for _, path := range []string{"/token", "/userinfo"} {
		c.Issuer.Break(path)
		wantError(t, client.Refresh(tokens.RefreshToken), "temporarily_unavailable", "The issuer at")
	}
	c.Issuer.Break("")
	c.Issuer.RequireSecret("rotated")
	wantError(t, client.Refresh(tokens.RefreshToken), "temporarily_unavailable", "The issuer at")
	c.Issuer.RequireSecret("")
	tokens = wantTokens(t, client.Refresh(tokens.RefreshToken))

	second := client.SignIn()
	c.Issuer.Change(issuertest.Subject, issuertest.Claims{"org": "elsewhere"})
	wantError(t, client.Refresh(second.RefreshToken), "invalid_grant", "no tenant")

	c.Issuer.Remove(issuertest.Subject)
	wantError(t, client.Refresh(tokens.RefreshToken), "invalid_grant", "no longer vouches")
	c.wantSignedOut(tokens.AccessToken, "no longer vouches")
}

func TestAnIssuerWithoutRefreshTokens(t *testing.T) {
	c := start(t, "")
	c.Issuer.SetMetadata(issuertest.Claims{"scopes_supported": []string{"openid", "groups"}})
	c.Issuer.SetUserInfo(issuertest.Claims{"groups": []string{"all"}})
	client := c.Register("Editor")
	tokens := client.SignIn()
	c.Clock.Advance(50 * time.Minute)
	tokens = wantTokens(t, client.Refresh(tokens.RefreshToken))
	c.Clock.Advance(14 * time.Minute) // Its access token has now expired.
	wantError(t, client.Refresh(tokens.RefreshToken), "invalid_grant", "no longer vouches")

	// Groups that only an ID token has cannot be checked again, and are not taken for none.
	c.Issuer.SetUserInfo(issuertest.Claims{})
	c.Issuer.SignInAs(issuertest.Claims{"groups": []string{"contractors"}})
	wantError(t, client.Refresh(client.SignIn().RefreshToken), "invalid_grant", "no longer vouches")
}

func TestAGrantEndsWithWhatItRestsOn(t *testing.T) {
	const entry = "clients: [{id: ide, redirect_uris: ['http://127.0.0.1/callback']}]"
	for reason, end := range map[string]func(company){
		"expired":     func(c company) { c.Reapply(gatetest.Setup{Rest: entry + "\nsettings: {sign_in: {grant_ttl: 1h}}"}) },
		"was removed": func(c company) { c.Reapply(gatetest.Setup{}); c.Reapply(gatetest.Setup{Rest: entry}) },
		"its issuer":  func(c company) { gatetest.Setup{}.Apply(c.Gate, c.Notes); c.Reapply(gatetest.Setup{Rest: entry}) },
		"through the gateway": func(c company) {
			gatetest.Setup{Rest: "issuers: [{url: " + c.Issuer.URL + ", network: private, tenant: acme, client_id: x}]"}.Apply(c.Gate, c.Notes)
			c.Reapply(gatetest.Setup{Rest: entry})
		},
		"was suspended": func(c company) {
			live := assert.Must(c.Config.Suspend(c.Context(), assert.Must(c.Live(c.Context())), config.Suspension{Issuer: c.Issuer.URL, Subject: issuertest.Subject}))
			assert.Must(c.Config.Restore(c.Context(), live, c.Issuer.URL, issuertest.Subject, "olga"))
			c.Forget()
		},
	} {
		t.Run(reason, func(t *testing.T) {
			c := start(t, entry)
			client := c.OAuthClient("ide")
			tokens := client.SignIn()
			c.Clock.Advance(2 * time.Hour)
			tokens = wantTokens(t, client.Refresh(tokens.RefreshToken))
			end(c)
			c.wantSignedOut(tokens.AccessToken, reason)
			wantError(t, client.Refresh(tokens.RefreshToken), "invalid_grant", reason)
			c.call(client.SignIn().AccessToken).Want(t, "ok")
		})
	}
}

func TestASuspendedPersonCannotSignIn(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	code := client.Code()
	assert.Must(c.Config.Suspend(t.Context(), assert.Must(c.Live(t.Context())), config.Suspension{Issuer: c.Issuer.URL, Subject: issuertest.Subject}))
	c.Clock.Advance(cache.Fresh)
	wantError(t, client.Exchange(code), "invalid_grant", "suspended")
	wantPage(t, client.Browser.Submit(client.Browser.Open(client.Link()), ""), "is suspended")
}

func TestAClientSignsItselfOut(t *testing.T) {
	c := start(t, "")
	client, other := c.Register("Editor"), c.Register("Other")
	byRefresh, byAccess := client.SignIn(), client.SignIn()
	for token, access := range map[string]string{byRefresh.RefreshToken: byRefresh.AccessToken, byAccess.AccessToken: byAccess.AccessToken} {
		other.Post(identity.RevokePath, "token", token)
		c.call(access).Want(t, "ok")
		for range 2 {
			assert.Equal(t, client.Post(identity.RevokePath, "token", token).Status, http.StatusOK)
		}
		c.wantSignedOut(access, "signed out")
	}
	assert.Equal(t, client.Post(identity.RevokePath, "token", "anything").Status, http.StatusOK)
}

func TestAWarmCallCostsNoMoreThanWithAKey(t *testing.T) {
	c := start(t, "")
	cost := func(client gatetest.Client) (counts [2]int) {
		c.Clock.Advance(time.Minute)
		client.Call("notes__get", "{}").Want(t, "ok")
		c.ResetCounts()
		for range 40 { // over two minutes, so that every cache runs out
			c.Clock.Advance(3 * time.Second)
			client.Call("notes__get", "{}").Want(t, "ok")
		}
		counts[0], counts[1] = c.Counts()
		return counts
	}
	withKey := cost(c.Bot)
	assert.Equal(t, cost(c.Person("pat", "support")), withKey, "reads and writes")
	t.Logf("40 calls make %d reads and %d writes", withKey[0], withKey[1])
}

func TestTheStoreFailing(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	tokens := client.SignIn()
	c.call(tokens.AccessToken).Want(t, "ok")
	c.FailStore(storetest.Down)
	c.Clock.Advance(10 * time.Second)
	c.call(tokens.AccessToken).Want(t, "ok") // a declared read, as with a key
	wantError(t, client.Refresh(tokens.RefreshToken), "temporarily_unavailable", "")
	c.Clock.Advance(cache.Grace)
	c.call(tokens.AccessToken).WantStatus(t, http.StatusServiceUnavailable)
	c.FailStore(nil)
	c.Clock.Advance(2 * time.Second)

	// An instance takes the lease, and dies.
	c.ConfigTable.Lose(func(op storetest.Op, key store.Key) error {
		if op.Writes() && strings.HasPrefix(key.Partition, "grant#") {
			return storetest.ErrDown
		}
		return nil
	})
	wantError(t, client.Refresh(tokens.RefreshToken), "temporarily_unavailable", "")
	c.ConfigTable.Lose(nil)
	c.Clock.Advance(25 * time.Second)
	wantTokens(t, client.Refresh(tokens.RefreshToken))
}

func TestOnlyTheAuthorizationServerCanReadItsSecrets(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	tokens := client.SignIn()
	without := c.Instance(c.OneAddress, func(p *app.Platform) { p.AuthKey = nil })
	gatetest.NewClient(t, c.URL, tokens.AccessToken).On(without).Call("notes__get", "{}").Want(t, "ok")

	// With another key, clients start over, and nothing else is lost.
	replaced := company{c.Company}
	replaced.Gate = c.Instance(func(p *app.Platform) {
		p.AuthKey = func(context.Context) ([]byte, error) { return []byte("another-auth-key-0123456789"), nil }
	})
	wantError(t, client.At(replaced.Gate).Refresh(tokens.RefreshToken), "invalid_client", "register again")
	replaced.call(replaced.Register("Editor").SignIn().AccessToken).Want(t, "ok")
}

func TestOnePersonsGrantsAreBounded(t *testing.T) {
	c := start(t, "")
	client := c.Register("Editor")
	inUse := client.SignIn()
	for range 55 {
		client.Code()
	}
	wantTokens(t, client.Refresh(inUse.RefreshToken))
	stored := assert.Must(c.ConfigTable.Query(t.Context(), store.Range{Partition: "grant#" + c.grants()[0].Ref().Person}))
	assert.Equal(t, len(stored), 50)
}

func TestAGrantThatIsUsedWhileRoomIsMadeIsSpared(t *testing.T) {
	c := start(t, "")
	first, second := c.Register("Editor"), c.Register("Terminal")
	for range 49 {
		first.SignIn()
	}
	code, tokens := first.Code(), make(chan gatetest.OAuthReply, 1)
	c.ConfigTable.Fail(func(op storetest.Op, _ store.Key) error {
		if op == storetest.OpDelete {
			tokens <- first.Exchange(code)
		}
		return nil
	})
	second.SignIn()
	wantTokens(t, first.Refresh((<-tokens).RefreshToken))
}
