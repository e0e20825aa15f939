package config

import (
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config/rule"
	"mcpgate/internal/config/target"
)

func (c *checker) tenant(at path, t *Tenant) {
	c.exactNames(at.to("allow_servers"), t.AllowServers, func(at path, id string) {
		exists(c, at, "server", id, c.view.Server(id), c.doc.Servers)
	})
	c.exactNames(at.to("allow_tools"), t.AllowTools, func(at path, name string) { c.findTool(at, "tenant "+quote(t.ID), name) })
	for i, entry := range t.TargetScope {
		_, err := target.ParseScope([]string{entry})
		c.addError(at.to("target_scope").item(i), err)
	}
}

func (c *checker) agent(at path, a *Agent) {
	c.tenantExists(at, a.Tenant)
	c.key(at.to("key"), a.Key)
	c.scopes(at.to("scopes"), a.Scopes)
	c.exactNames(at.to("skills"), a.Skills, func(at path, id string) {
		exists(c, at, "skill", id, c.view.Skill(id), c.doc.Skills)
	})
}

func (c *checker) tenantExists(entry path, id string) {
	exists(c, entry.to("tenant"), "tenant", id, c.view.Tenant(id), c.doc.Tenants)
}

func (c *checker) issuers(list path) {
	seen := map[string]bool{}
	for i := range c.doc.Issuers {
		at, issuer := list.item(i), &c.doc.Issuers[i]
		same := strings.TrimSuffix(issuer.URL, "/")
		if seen[same] && same != "" {
			c.add(at.to("url"), "an earlier issuer has this URL", "merge the two, with mappings for the different tenants")
		}
		seen[same] = true
		c.issuer(at, issuer)
	}
}

func (c *checker) issuer(at path, issuer *Issuer) {
	c.issuerURL(at.to("url"), issuer.URL, issuer.Network)
	c.placement(at, issuer.Tenant, issuer.Agent)
	for i, m := range issuer.Mappings {
		c.mapping(at.to("mappings").item(i), issuer, m)
	}
	forOperators := slices.ContainsFunc(c.doc.Operators, func(o Operator) bool { return o.Issuer == issuer.URL })
	if issuer.Tenant+issuer.Agent+issuer.TenantClaim == "" && len(issuer.Mappings) == 0 && !forOperators {
		c.add(at.to("tenant"), "every token of this issuer would be refused", "give it a tenant, a tenant_claim or mappings, or name it in an operator")
	}
	for i, audience := range issuer.Audiences {
		if audience == "" || audience == "*" {
			c.add(at.to("audiences").item(i), "expected an exact audience", "there are no wildcards")
		}
		c.literal(at.to("audiences").item(i), audience)
	}
	if issuer.ClientSecret != "" && issuer.ClientID == "" {
		c.add(at.to("client_id"), "is required with client_secret", "")
	}
	c.literal(at.to("client_id"), issuer.ClientID)
	c.secret(at.to("client_secret"), issuer.ClientSecret)
	c.scopes(at.to("scopes"), issuer.Scopes)
}

func (c *checker) issuerURL(at path, raw string, network Network) {
	u := c.destination(at, raw, network, "")
	c.noQuery(at, u)
	if u != nil && strings.Contains(u.Path, "/.well-known/") {
		c.add(at, "this is the issuer's metadata, not the issuer", "write the iss of its tokens, which has no /.well-known/ part")
	}
}

func (c *checker) mapping(at path, issuer *Issuer, m Mapping) {
	c.placement(at, m.Tenant, m.Agent)
	if m.Tenant+m.Agent+issuer.Tenant+issuer.Agent+issuer.TenantClaim == "" {
		c.add(at.to("tenant"), "the mapping places its tokens in no tenant", "give it a tenant or an agent")
	}
	c.claimValue(at.to("value"), m.Value)
	c.scopes(at.to("scopes"), m.Scopes)
}

func (c *checker) claimValue(at path, value string) {
	if strings.HasPrefix(value, "*") || strings.HasSuffix(value, "*") {
		c.add(at, "there are no wildcards", "give the claim's exact value, such as a group's name")
	}
	c.literal(at, value)
}

// placement checks the tenant and the agent that tokens are mapped to.
func (c *checker) placement(at path, tenant, agentID string) {
	c.tenantExists(at, tenant)
	agent := c.view.Agent(agentID)
	exists(c, at.to("agent"), "agent", agentID, agent, c.doc.Agents)
	if agentID != "" && agent != nil && c.view.Tenant(tenant) != nil && agent.Tenant != tenant {
		c.add(at.to("agent"), fmt.Sprintf("agent %s belongs to tenant %s, not to %s", quote(agent.ID), quote(agent.Tenant), quote(tenant)), "")
	}
}

func (c *checker) operator(at path, o *Operator) {
	c.tenantExists(at, o.Tenant)
	c.key(at.to("key"), o.Key)
	if o.Issuer+o.Claim+o.Value == "" {
		return
	}
	if o.Issuer == "" || o.Value == "" {
		c.add(at, "signing in with OIDC needs both issuer and value", "value is that of the token's sub, or of the claim that you name, such as groups")
	}
	c.claimValue(at.to("value"), o.Value)
	var urls []string
	for _, issuer := range c.doc.Issuers {
		urls = append(urls, issuer.URL)
	}
	if o.Issuer != "" && !slices.Contains(urls, o.Issuer) {
		c.addHint(at.to("issuer"), "no entry under issuers has exactly this URL", didYouMean(o.Issuer, urls, "add one"))
	}
}

func (c *checker) rule(at path, r *Rule) {
	if r.Cedar != "" {
		c.addError(at.to("cedar"), rule.Check(r.Cedar))
	}
}
