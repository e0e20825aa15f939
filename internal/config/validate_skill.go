package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (c *checker) skill(at path, s *Skill) {
	from := "skill " + quote(s.ID)
	included := map[string]bool{}
	c.exactNames(at.to("tools"), s.Tools, func(at path, name string) { included[c.findTool(at, from, name).public] = true })
	c.scopes(at.to("scopes"), s.Scopes)
	overridden := map[string]bool{}
	for _, name := range sortedKeys(s.Overrides) {
		at := at.to("overrides", name)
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
		at := at.to("prompts").item(i)
		name := s.ID + c.view.Settings.ToolSeparator + prompt.Name
		if c.prompts[name] && prompt.Name != "" {
			c.add(at.to("name"), "an earlier prompt is also called "+quote(name), "rename one")
		}
		c.prompts[name] = true
		c.prompt(at, prompt)
	}
}

func (c *checker) override(at path, tool namedTool, o ToolOverride) {
	const advice = "an override can only tighten; change the server's entry instead"
	c.scopes(at.to("scopes"), o.Scopes)
	c.timeout(at.to("timeout"), o.Timeout)
	if tool.server == nil {
		return
	}
	declared := tool.server.Tools[tool.name]
	isRead := declared.Effect == EffectRead || slices.Contains(tool.server.ReadOnlyTools, tool.name)
	if o.Effect == EffectRead && !isRead || o.Effect == EffectWrite && declared.Effect == EffectDestructive {
		c.add(at.to("effect"), fmt.Sprintf("%s is milder than what server %s declares for %s", o.Effect, quote(tool.server.ID), quote(tool.name)), advice)
	}
	if timeout := cmp.Or(declared.Timeout, tool.server.Timeout); o.Timeout > timeout {
		c.add(at.to("timeout"), fmt.Sprintf("%s is longer than the tool's own %s", o.Timeout, timeout), advice)
	}
	if limit := declared.RateLimit; limit.Calls > 0 && o.RateLimit.Calls >= limit.Calls && o.RateLimit.perSecond() > limit.perSecond() {
		c.add(at.to("rate_limit"), fmt.Sprintf("allows more than the tool's own %d calls in %s", limit.Calls, Duration(limit.Period())), advice)
	}
}

func (r RateLimit) perSecond() float64 { return float64(r.Calls) / r.Period().Seconds() }

func (c *checker) prompt(at path, p Prompt) {
	if p.Name != "" && !madeOf(p.Name, "_-") {
		c.add(at.to("name"), quote(p.Name)+" is not a valid name", "use letters, digits, _ and -")
	}
	var declared []string
	for i, argument := range p.Arguments {
		switch at := at.to("arguments").item(i).to("name"); {
		case argument.Name == "":
		case !isPlaceholderName(argument.Name):
			c.add(at, quote(argument.Name)+" cannot stand in a placeholder", "use letters, digits, _ and -")
		case slices.Contains(declared, argument.Name):
			c.add(at, quote(argument.Name)+" is declared twice", "")
		}
		declared = append(declared, argument.Name)
	}
	for _, placeholder := range c.placeholders(at.to("template"), p.Template) {
		if name := strings.Join(placeholder, "."); !slices.Contains(declared, name) {
			c.addHint(at.to("template"), "the argument "+quote(name)+" is not declared", c.didYouMean(name, declared, "add it under arguments"))
		}
	}
}

// placeholders returns the paths of those in text.
func (c *checker) placeholders(at path, text string) (paths [][]string) {
	template, err := ParseTemplate(text)
	c.addError(at, err)
	for _, part := range template {
		if part.Path != nil {
			paths = append(paths, part.Path)
		}
	}
	return paths
}
