package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ApprovalStatus is the gateway's own tool, whose name no workflow may take.
const ApprovalStatus = "approval_status"

// A namedTool is what a name in a tenant, skill or step stands for.
type namedTool struct {
	public string  // "" if there is no such tool
	server *Server // nil for the gateway's own tools
	name   string
}

// lookUp finds a tool by its public name, or by <server><separator><original name>.
func (v *View) lookUp(name string) namedTool {
	separator := v.Settings.ToolSeparator
	if id, ok := strings.CutPrefix(name, Self+separator); ok && (id == ApprovalStatus || v.Workflow(id) != nil) {
		return namedTool{public: name, name: id}
	}
	if server, tool := v.FindTool(name); server != nil {
		return namedTool{name, server, tool}
	}
	if server, tool := v.splitName(name); server != nil && slices.Contains(server.AllowTools, tool) {
		return namedTool{v.PublicName(server.ID, tool), server, tool}
	}
	return namedTool{}
}

// publicPrompt is lookUp for a server's prompt. It returns "" if there is none.
func (v *View) publicPrompt(name string) string {
	if server, _ := v.FindPrompt(name); server != nil {
		return name
	}
	if server, prompt := v.splitName(name); server != nil && slices.Contains(server.AllowPrompts, prompt) {
		return v.PublicName(server.ID, prompt)
	}
	return ""
}

// splitName returns the server whose id and separator start name, and the rest.
func (v *View) splitName(name string) (*Server, string) {
	for end := 1; end < len(name) && end <= maxID; end++ {
		if rest, ok := strings.CutPrefix(name[end:], v.Settings.ToolSeparator); ok && v.Server(name[:end]) != nil {
			return v.Server(name[:end]), rest
		}
	}
	return nil, ""
}

// Normalize rewrites the names of tools to their public form, which is all that policy compares.
func (d *Document) Normalize() {
	view := NewView(d)
	public := func(name string) string { return cmp.Or(view.lookUp(name).public, name) }
	list := func(names []string) []string {
		seen := make(map[string]bool, len(names))
		for i, name := range names {
			names[i] = public(name)
		}
		return slices.DeleteFunc(names, func(name string) bool {
			again := seen[name]
			seen[name] = true
			return again
		})
	}
	for i := range d.Tenants {
		for grant := range d.Tenants[i].Grants() {
			*grant.Tools = list(*grant.Tools)
		}
	}
	for i := range d.Skills {
		skill := &d.Skills[i]
		skill.Tools = list(skill.Tools)
		for j, name := range skill.AllowPrompts {
			skill.AllowPrompts[j] = cmp.Or(view.publicPrompt(name), name)
		}
		for _, name := range sortedKeys(skill.Overrides) {
			override := skill.Overrides[name]
			delete(skill.Overrides, name)
			skill.Overrides[public(name)] = override
		}
	}
	for _, w := range d.Workflows {
		for i := range w.Steps {
			w.Steps[i].Tool = public(w.Steps[i].Tool)
		}
	}
}

// findTool is lookUp that reports an unknown tool, and the entry that names it.
func (c *checker) findTool(at Path, from, name string) namedTool {
	tool := c.view.lookUp(name)
	if tool.public != "" || name == "" {
		return tool
	}
	separator := c.view.Settings.ToolSeparator
	prefix, rest, separated := strings.Cut(name, separator)
	reason, advice := "which is not a tool's public name", "write <server>"+separator+"<tool>"
	if server, original := c.view.splitName(name); server != nil {
		reason, advice = fmt.Sprintf("but %s is not in the allow_tools of server %s", quote(original), quote(server.ID)), "add it there, or remove it here"
	} else if separated && prefix == Self {
		reason, advice = "but there is no workflow "+quote(rest), "add it under workflows"
	} else if separated {
		reason, advice = "but there is no server "+quote(prefix), "add it under servers"
	}
	c.addHint(at, fmt.Sprintf("%s names %s, %s", from, quote(name), reason), c.suggestTool(name, advice))
	return tool
}

// maxSuggested bounds the search for near names, which is slow when a large file is wrong throughout.
const maxSuggested = 100

func (c *checker) didYouMean(name string, candidates []string, fallback string) hint {
	if len(c.findings) > maxSuggested {
		return hint{suggestion: fallback}
	}
	return didYouMean(name, candidates, fallback)
}

func (c *checker) suggestTool(name, fallback string) hint {
	if len(c.findings) > maxSuggested {
		return hint{suggestion: fallback}
	}
	var all []string
	add := func(server, tool string) {
		all = append(all, c.view.PublicName(server, tool))
		if tool == name { // The server was left out.
			name = all[len(all)-1]
		}
	}
	for _, s := range c.doc.Servers {
		for _, tool := range s.AllowTools {
			add(s.ID, tool)
		}
	}
	for _, w := range c.doc.Workflows {
		add(Self, w.ID)
	}
	return didYouMean(name, all, fallback)
}
