package authserver_test

import (
	"testing"

	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/test/gatetest"
)

// A client repeats its call as soon as it has refreshed, well within the 5 s for which a grant is remembered.
func TestGroupsFromARefreshHoldAtOnceInThisProcess(t *testing.T) {
	g := gatetest.New(t)
	c := gatetest.Setup{
		Server: "tools: {get: {scopes: [notes]}}",
		Rest:   "    mappings: [{claim: groups, value: support, scopes: [notes]}]",
	}.Company(g)
	c.Issuer.SignInAs(issuertest.Claims{"sub": "pat", "groups": []string{"support"}})
	client := c.Register("Desk")
	tokens := client.SignIn()
	gatetest.NewClient(t, g.URL, tokens.AccessToken).Call("notes__get", "{}").Want(t, "ok")

	c.Issuer.Change("pat", issuertest.Claims{"groups": []string{"sales"}})
	tokens = client.Refresh(tokens.RefreshToken)
	gatetest.NewClient(t, g.URL, tokens.AccessToken).Call("notes__get", "{}").Want(t, "scope_missing")
}
