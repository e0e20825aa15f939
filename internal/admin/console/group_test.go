package console_test

import (
	"net/url"
	"strconv"
	"testing"
)

func TestATenantsPageGrantsToGroupsAndExplainsThem(t *testing.T) {
	g := newTwoTenants(t)
	const group = "<i>support</i>"
	b := g.asAdmin()
	send := func(verb, name string) page {
		return b.post("access/tenants/acme/"+verb, "version", strconv.Itoa(g.version()), "server", "rival-vault", "group", name)
	}
	send("grant", " ").want(400, "the group")
	send("grant", "eng-*").want(400, "no wildcards")
	send("grant", group).want(200, "Granted rival-vault to group")
	b.get("access/tenants/acme?in="+url.QueryEscape(group)).want(200, "of tenant acme has rival-vault in allow_servers")
	b.get("access/tenants/acme?in=").want(200).lacks("has rival-vault in")
	send("revoke", group).want(200, "Took rival-vault from group")
	b.get("access/tenants/acme").want(200).lacks("support")
}
