package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config/destination"
	"mcpgate/internal/config/target"
)

func (c *checker) tenant(at Path, t *Tenant) {
	grants := func(at Path, holder string, servers, tools, workflows []string) {
		c.serversExist(at.To("allow_servers"), servers)
		c.workflowGrants(at, workflows, t.ID)
		c.exactNames(at.To("allow_tools"), tools, func(at Path, name string) { c.findTool(at, holder, name) })
	}
	grants(at, "tenant "+quote(t.ID), t.AllowServers, t.AllowTools, t.AllowWorkflows)
	seen := map[string]bool{}
	for i, g := range t.Groups {
		entry := at.To("groups").Item(i)
		c.groupName(entry.To("name"), g.Name, seen)
		grants(entry, "group "+quote(g.Name), g.AllowServers, g.AllowTools, g.AllowWorkflows)
	}
	for i, entry := range t.TargetScope {
		_, err := target.ParseScope([]string{entry})
		c.addError(at.To("target_scope").Item(i), err)
	}
	for i, entry := range t.TrustedDestinations {
		_, err := destination.Parse([]string{entry})
		c.addError(at.To("trusted_destinations").Item(i), err)
	}
	c.notices(at.To("notices"), t.Notices)
	if t.MarkTTL > 0 && t.MarkTTL.Std() < time.Minute {
		c.add(at.To("mark_ttl"), fmt.Sprintf("a mark would be gone after %s", t.MarkTTL), "give at least 1m, with its unit, such as 24h")
	}
	if longest := t.LongestExtension(); longest > 0 && longest.Std() < time.Minute {
		c.add(at.To("max_extension"), fmt.Sprintf("an extension would be over after %s", longest), "give at least 1m, with its unit, such as 8h, or 0 to allow none")
	}
}

func (c *checker) agent(at Path, a *Agent) {
	c.tenantExists(at, a.Tenant)
	c.key(at.To("key"), a.Key)
	c.scopes(at.To("scopes"), a.Scopes)
	c.exactNames(at.To("skills"), a.Skills, func(at Path, id string) {
		skill := c.view.Skill(id)
		if exists(c, at, "skill", id, skill, c.doc.Skills); skill != nil && len(skill.Tenants) > 0 && !slices.Contains(skill.Tenants, a.Tenant) {
			c.add(at, fmt.Sprintf("skill %s is not open to tenant %s", quote(id), quote(a.Tenant)), "add the tenant to the skill's tenants, or remove the skill here")
		}
	})
	c.workflowGrants(at, a.AllowWorkflows, a.Tenant)
}

// workflowGrants checks an entry's allow_workflows. tenant is "" for a skill, which several may share.
func (c *checker) workflowGrants(entry Path, ids []string, tenant string) {
	c.exactNames(entry.To("allow_workflows"), ids, func(at Path, id string) {
		w := c.view.Workflow(id)
		if tool := c.view.lookUp(id); w == nil && c.view.Workflow(tool.name) != nil && tool.server == nil {
			c.add(at, "a workflow is granted by its id, and not by its tool's name", "write "+quote(tool.name))
		} else if exists(c, at, "workflow", id, w, c.doc.Workflows); w != nil && tenant != "" && !w.IsOpenTo(tenant) {
			c.add(at, fmt.Sprintf("workflow %s is not open to tenant %s", quote(id), quote(tenant)), "add the tenant to the workflow's tenants, or remove the workflow here")
		}
	})
}

func (c *checker) serversExist(list Path, ids []string) {
	c.exactNames(list, ids, func(at Path, id string) { exists(c, at, "server", id, c.view.Server(id), c.doc.Servers) })
}

// limitedTo checks the tenants that an entry names. An empty list would read as "nobody", and mean everybody.
func (c *checker) limitedTo(entry Path, ids Subset) {
	if ids != nil && len(ids) == 0 {
		c.add(entry.To("tenants"), "is empty", "name the tenants that may use it, or remove the key")
	}
	c.exactNames(entry.To("tenants"), ids, func(at Path, id string) { exists(c, at, "tenant", id, c.view.Tenant(id), c.doc.Tenants) })
}

func (c *checker) tenantExists(entry Path, id string) {
	exists(c, entry.To("tenant"), "tenant", id, c.view.Tenant(id), c.doc.Tenants)
}

func (c *checker) issuers(list Path) {
	seen := map[string]bool{}
	for i := range c.doc.Issuers {
		at, issuer := list.Item(i), &c.doc.Issuers[i]
		same := strings.TrimSuffix(issuer.URL, "/")
		if seen[same] && same != "" {
			c.add(at.To("url"), "an earlier issuer has this URL", "merge the two, with mappings for the different tenants")
		}
		seen[same] = true
		c.issuer(at, issuer)
	}
}

func (c *checker) issuer(at Path, issuer *Issuer) {
	c.issuerURL(at.To("url"), issuer.URL, issuer.Network)
	c.tenantAndAgent(at, issuer.Tenant, issuer.Agent)
	for i, m := range issuer.Mappings {
		c.mapping(at.To("mappings").Item(i), issuer, m)
	}
	forOperators := slices.ContainsFunc(c.doc.Operators, func(o Operator) bool { return o.Issuer == issuer.URL })
	if issuer.Tenant+issuer.Agent+issuer.TenantClaim == "" && len(issuer.Mappings) == 0 && (!forOperators || issuer.Front) {
		c.add(at.To("tenant"), "every token of this issuer would be refused", "give it a tenant, a tenant_claim or mappings, or name it in an operator and leave out front")
	}
	for i, audience := range issuer.Audiences {
		if audience == "" || audience == "*" {
			c.add(at.To("audiences").Item(i), "expected an exact audience", "there are no wildcards")
		}
		c.literal(at.To("audiences").Item(i), audience)
	}
	if issuer.ClientSecret != "" && issuer.ClientID == "" {
		c.add(at.To("client_id"), "is required with client_secret", "")
	}
	if issuer.Front && issuer.ClientID+issuer.ClientSecret == "" {
		c.add(at.To("client_id"), "is required with front", "register one client for the gateway at the issuer, and give its id")
	}
	if issuer.FrontOnly && !issuer.Front {
		c.add(at.To("front_only"), "would leave no way to sign in", "set front: true too")
	}
	for _, name := range sortedKeys(issuer.AuthorizeParams) {
		switch at := at.To("authorize_params", name); {
		case !issuer.Front:
			c.add(at, "applies only with front: true", "set that, or remove the key")
		case strings.EqualFold(name, "scope") || strings.EqualFold(name, "nonce"):
			c.add(at, "the gateway sets this parameter itself", "scopes go in the issuer's scopes")
		case name == "resource": // Some issuers put an API's roles only in a token for it.
			c.literal(at, issuer.AuthorizeParams[name])
		default:
			c.authorizeParam(at, name, issuer.AuthorizeParams[name])
		}
	}
	c.literal(at.To("client_id"), issuer.ClientID)
	c.secret(at.To("client_secret"), issuer.ClientSecret)
	c.scopes(at.To("scopes"), issuer.Scopes)
}

func (c *checker) issuerURL(at Path, raw string, network Network) {
	u := c.destination(at, raw, network, "")
	c.noQuery(at, u)
	if u != nil && strings.Contains(u.Path, "/.well-known/") {
		c.add(at, "this is the issuer's metadata, not the issuer", "write the iss of its tokens, which has no /.well-known/ part")
	}
}

func (c *checker) mapping(at Path, issuer *Issuer, m Mapping) {
	c.tenantAndAgent(at, m.Tenant, m.Agent)
	if m.Tenant+m.Agent+issuer.Tenant+issuer.Agent+issuer.TenantClaim == "" {
		c.add(at.To("tenant"), "the mapping places its tokens in no tenant", "give it a tenant or an agent")
	}
	c.claimValue(at.To("value"), m.Value)
	c.scopes(at.To("scopes"), m.Scopes)
}

func (c *checker) claimValue(at Path, value string) {
	if strings.HasPrefix(value, "*") || strings.HasSuffix(value, "*") {
		c.add(at, "there are no wildcards", "give the claim's exact value, such as a group's name")
	}
	c.literal(at, value)
}

// tenantAndAgent checks the tenant and the agent that tokens are mapped to.
func (c *checker) tenantAndAgent(at Path, tenant, agentID string) {
	c.tenantExists(at, tenant)
	agent := c.view.Agent(agentID)
	exists(c, at.To("agent"), "agent", agentID, agent, c.doc.Agents)
	if agentID != "" && agent != nil && c.view.Tenant(tenant) != nil && agent.Tenant != tenant {
		c.add(at.To("agent"), fmt.Sprintf("agent %s belongs to tenant %s, not to %s", quote(agent.ID), quote(agent.Tenant), quote(tenant)), "")
	}
}

func (c *checker) operator(at Path, o *Operator) {
	c.tenantExists(at, o.Tenant)
	c.key(at.To("key"), o.Key)
	c.slackUser(at.To("slack"), o)
	if o.Issuer+o.Claim+o.Value == "" {
		return
	}
	if o.Issuer == "" || o.Value == "" {
		c.add(at, "signing in with OIDC needs both issuer and value", "value is that of the token's sub, or of the claim that you name, such as groups")
	}
	c.claimValue(at.To("value"), o.Value)
	var urls []string
	for _, issuer := range c.doc.Issuers {
		urls = append(urls, issuer.URL)
	}
	if o.Issuer != "" && !slices.Contains(urls, o.Issuer) {
		c.addHint(at.To("issuer"), "no entry under issuers has exactly this URL", didYouMean(o.Issuer, urls, "add one"))
	}
}
