package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/mcp/uri"
)

func (c *checker) skill(at Path, s *Skill) {
	from := "skill " + quote(s.ID)
	included := c.skillReach(at, from, s)
	c.scopes(at.To("scopes"), s.Scopes)
	overridden := map[string]bool{}
	for _, name := range sortedKeys(s.Overrides) {
		at := at.To("overrides", name)
		switch tool := c.findTool(at, from, name); {
		case name == "":
			c.add(at, "expected a tool's public name", "")
		case tool.public == "":
		case !included[tool.public]:
			c.add(at, fmt.Sprintf("%s overrides %s, which is not among its tools", from, quote(name)), "add it to tools, or remove it here")
		case overridden[tool.public]:
			c.add(at, "this tool is also overridden under its other name", "keep one")
		default:
			overridden[tool.public] = true
			c.override(at, tool, s.Overrides[name])
		}
	}
	for i, prompt := range s.Prompts {
		at := at.To("prompts").Item(i)
		name := s.ID + c.view.Settings.ToolSeparator + prompt.Name
		if c.prompts[name] && prompt.Name != "" {
			c.add(at.To("name"), "an earlier prompt is also called "+quote(name), "rename one")
		}
		c.prompts[name] = true
		c.prompt(at, prompt)
	}
}

// skillReach checks what a skill names, and returns the tools that its agents can come to call.
func (c *checker) skillReach(at Path, from string, s *Skill) map[string]bool {
	c.limitedTo(at, s.Tenants)
	c.serversExist(at.To("servers"), s.Servers)
	c.workflowGrants(at, s.AllowWorkflows, "")
	c.exactNames(at.To("allow_prompts"), s.AllowPrompts, func(at Path, name string) {
		if c.view.publicPrompt(name) == "" {
			c.unknownPrompt(at, from, name)
		}
	})
	c.prefixes(at.To("allow_resources"), s.AllowResources)

	included := map[string]bool{}
	c.exactNames(at.To("tools"), s.Tools, func(at Path, name string) { included[c.findTool(at, from, name).public] = true })
	for _, public := range c.view.SkillTools(s) {
		included[public] = true
	}
	for _, w := range c.view.Workflows {
		for i := 0; i < len(w.Steps) && included[c.view.PublicName(Self, w.ID)]; i++ {
			included[c.view.lookUp(w.Steps[i].Tool).public] = true
		}
	}
	return included
}

func (c *checker) unknownPrompt(at Path, from, name string) {
	var known []string
	for i := range c.doc.Servers {
		for _, prompt := range c.doc.Servers[i].AllowPrompts {
			known = append(known, c.view.PublicName(c.doc.Servers[i].ID, prompt))
		}
	}
	c.addHint(at, fmt.Sprintf("%s names %s, which is not the public name of a prompt in any allow_prompts", from, quote(name)), c.didYouMean(name, known, ""))
}

// skillPrefixes reports a prefix that no server's allow_resources meets, and that therefore names nothing.
func (c *checker) skillPrefixes(at Path, s *Skill) {
	for i, prefix := range s.AllowResources {
		meets := func(other string) bool {
			return uri.Under(other, uri.NormalPrefix(prefix)) || uri.Under(prefix, uri.NormalPrefix(other))
		}
		if !slices.ContainsFunc(c.doc.Servers, func(s Server) bool { return slices.ContainsFunc(s.AllowResources, meets) }) && isPrefix(prefix) {
			c.add(at.To("allow_resources").Item(i), "no server's allow_resources has anything under this prefix", "a skill only narrows what servers allow")
		}
	}
}

func (c *checker) override(at Path, tool namedTool, o ToolOverride) {
	const advice = "an override can only tighten; change the server's entry instead"
	c.scopes(at.To("scopes"), o.Scopes)
	c.timeout(at.To("timeout"), o.Timeout)
	if tool.server == nil {
		return
	}
	declared := tool.server.Tools[tool.name]
	isRead := declared.Effect == EffectRead || slices.Contains(tool.server.ReadOnlyTools, tool.name)
	if o.Effect == EffectRead && !isRead || o.Effect == EffectWrite && declared.Effect == EffectDestructive {
		c.add(at.To("effect"), fmt.Sprintf("%s is milder than what server %s declares for %s", o.Effect, quote(tool.server.ID), quote(tool.name)), advice)
	}
	if timeout := cmp.Or(declared.Timeout, tool.server.Timeout); o.Timeout > timeout {
		c.add(at.To("timeout"), fmt.Sprintf("%s is longer than the tool's own %s", o.Timeout, timeout), advice)
	}
	if limit := declared.RateLimit; limit.Calls > 0 && o.RateLimit.Calls >= limit.Calls && o.RateLimit.perSecond() > limit.perSecond() {
		c.add(at.To("rate_limit"), fmt.Sprintf("allows more than the tool's own %d calls in %s", limit.Calls, Duration(limit.Period())), advice)
	}
}

func (r RateLimit) perSecond() float64 { return float64(r.Calls) / r.Period().Seconds() }

func (c *checker) prompt(at Path, p Prompt) {
	if p.Name != "" && !madeOf(p.Name, "_-") {
		c.add(at.To("name"), quote(p.Name)+" is not a valid name", "use letters, digits, _ and -")
	}
	var declared []string
	for i, argument := range p.Arguments {
		switch at := at.To("arguments").Item(i).To("name"); {
		case argument.Name == "":
		case !isPlaceholderName(argument.Name):
			c.add(at, quote(argument.Name)+" cannot stand in a placeholder", "use letters, digits, _ and -")
		case slices.Contains(declared, argument.Name):
			c.add(at, quote(argument.Name)+" is declared twice", "")
		}
		declared = append(declared, argument.Name)
	}
	for _, placeholder := range c.placeholders(at.To("template"), p.Template) {
		if name := strings.Join(placeholder, "."); !slices.Contains(declared, name) {
			c.addHint(at.To("template"), "the argument "+quote(name)+" is not declared", c.didYouMean(name, declared, "add it under arguments"))
		}
	}
}

// placeholders returns the paths of the placeholders in text.
func (c *checker) placeholders(at Path, text string) (paths [][]string) {
	template, err := ParseTemplate(text)
	c.addError(at, err)
	for _, part := range template {
		if part.Path != nil {
			paths = append(paths, part.Path)
		}
	}
	return paths
}
