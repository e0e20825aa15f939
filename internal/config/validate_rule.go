package config

import (
	"fmt"
	"slices"

	"mcpgate/internal/config/rule"
)

func (c *checker) rule(at Path, r *Rule) {
	if _, err := rule.Parse(r.Cedar); r.Cedar != "" {
		c.addError(at.To("cedar"), err)
	}
}

// CheckFile is Validate for a document read from a file. It also reports what a rule names and the
// document lacks, since a forbid that can never match lets through what it was written to stop.
// Validate does not, so that no rule keeps an operator from revoking a tool or removing an agent.
func CheckFile(doc *Document, env Environment) []Finding {
	c := &checker{doc: doc, view: NewView(doc)}
	for i, r := range doc.Rules {
		parsed, err := rule.Parse(r.Cedar)
		if err != nil { // check reports it.
			continue
		}
		at := Path{}.To("rules").Entry(i, r.ID).To("cedar")
		for _, entity := range parsed.Entities() {
			c.entity(at, "rule "+quote(r.ID), entity)
		}
		if parsed.ReadsMark() && !slices.ContainsFunc(c.view.Tenants, func(t Tenant) bool { return t.KeepsMarks() }) {
			c.add(at, "rule "+quote(r.ID)+" reads principal.marked, but no tenant's callers are ever marked", "set a tenant's after_untrusted, to observe if the rule alone is to decide")
		}
	}
	for i := range doc.Skills {
		c.skillPrefixes(Path{}.To("skills").Entry(i, doc.Skills[i].ID), &doc.Skills[i])
	}
	return append(check(doc, env), c.findings...)
}

func (c *checker) entity(at Path, from string, e rule.Entity) {
	switch e.Type {
	case rule.TypeAgent:
		exists(c, at, "agent", e.ID, c.view.Agent(e.ID), c.doc.Agents)
	case rule.TypeTenant:
		exists(c, at, "tenant", e.ID, c.view.Tenant(e.ID), c.doc.Tenants)
	case rule.TypeServer:
		if e.ID != Self {
			exists(c, at, "server", e.ID, c.view.Server(e.ID), c.doc.Servers)
		}
	case rule.TypePrompt:
		if server, _ := c.view.FindPrompt(e.ID); server == nil && !c.view.isOwnPrompt(e.ID) {
			c.unknownPrompt(at, from, e.ID)
		}
	case rule.TypeTool:
		if c.view.isRevoked(e.ID) {
			return
		}
		switch tool := c.findTool(at, from, e.ID); {
		case tool.public == "":
		case tool.server == nil:
			c.add(at, fmt.Sprintf("%s names %s, but rules judge only the tools of servers", from, quote(e.ID)), "name a tool that the workflow's steps call")
		case tool.public != e.ID:
			c.add(at, fmt.Sprintf("%s names %s, but rules know a tool by its public name", from, quote(e.ID)), "write "+quote(tool.public))
		}
	}
}

func (v *View) isOwnPrompt(public string) bool {
	return public == v.PublicName(Self, SystemPrompt) || slices.ContainsFunc(v.Skills, func(s Skill) bool {
		return slices.ContainsFunc(s.Prompts, func(p Prompt) bool { return v.SkillPromptName(s.ID, p.Name) == public })
	})
}

func (v *View) isRevoked(public string) bool {
	for i := range v.Servers {
		for name, tool := range v.Servers[i].Tools {
			if tool.Revoked && v.PublicName(v.Servers[i].ID, name) == public {
				return true
			}
		}
	}
	return false
}
