package admin

import (
	"reflect"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/config/rule"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// keepRestrictions marks the entries of tools that are being revoked, so that allowing them again opens them no wider.
func (d *draft) keepRestrictions(sel *selection) {
	entry, ruled := d.server(sel.server.ID), toolsInRules(d.Rules)
	for _, name := range sel.names {
		tool := sel.withoutLoosening(name, entry.Tools[name])
		// These vouched for the definition as it was.
		tool.NotSecret, tool.SkipFilters = nil, nil
		if isTrusted(tool) {
			tool.Untrusted = nil
		}
		// Destinations exempt some of a write's calls, and hold some of a read's.
		if len(tool.Destinations) == 0 || !slices.Contains(sel.server.ReadOnlyTools, name) {
			tool.Destinations = nil
		}
		declare(entry, name, markRevoked(tool, ruled[sel.r.View.PublicName(entry.ID, name)]))
	}
}

func isTrusted(tool config.Tool) bool { return tool.Untrusted != nil && !*tool.Untrusted }

// exemptsMore reports whether an entry newly takes a tool out of after_untrusted's reach, or a filter's.
func exemptsMore(was, now config.Tool) bool {
	return isTrusted(now) && !isTrusted(was) ||
		now.Destinations != nil && !reflect.DeepEqual(now.Destinations, was.Destinations) ||
		len(withoutNames(slices.Clone(now.SkipFilters), was.SkipFilters...)) > 0
}

// markRevoked marks an entry that is worth keeping. A file may have a rule only for a tool that it knows.
func markRevoked(tool config.Tool, inRule bool) config.Tool {
	tool.Revoked = false
	tool.Revoked = !isZero(tool) || inRule
	return tool
}

// restoreRestrictions is for tools that are being allowed. Their definitions may have changed since they were revoked.
func (d *draft) restoreRestrictions(sel *selection) {
	entry := d.server(sel.server.ID)
	for _, name := range sel.names {
		if tool := entry.Tools[name]; tool.Revoked {
			tool.Revoked = false
			declare(entry, name, sel.withoutLoosening(name, tool))
		}
	}
}

// withoutLoosening drops a declared effect that restricts nothing, or is milder than the tool's name and annotations suggest.
func (s serverView) withoutLoosening(name string, tool config.Tool) config.Tool {
	if tool.Effect == config.EffectRead || tool.Effect == config.EffectWrite && s.inferredEffect(name) == config.EffectDestructive {
		tool.Effect = ""
	}
	return tool
}

// inferredEffect is the effect of a tool as it is advertised now, if nothing is declared.
func (s serverView) inferredEffect(name string) config.Effect {
	var definition wire.Object
	if served := s.served(name); served != nil {
		definition, _ = wire.ParseObject(served.Advertised) // A tool that was not kept has no members.
	}
	effect, _ := policy.Classify(&config.Server{}, name, definition.Get("annotations"))
	return effect
}

// declare sets a tool's entry, and leaves none that says nothing.
func declare(server *config.Server, name string, tool config.Tool) {
	if isZero(tool) {
		delete(server.Tools, name)
		return
	}
	if server.Tools == nil {
		server.Tools = map[string]config.Tool{}
	}
	server.Tools[name] = tool
}

func isZero[T any](entry T) bool { return reflect.ValueOf(entry).IsZero() }

// toolsInRules returns the public names that rules mention.
func toolsInRules(rules []config.Rule) map[string]bool {
	names := map[string]bool{}
	for _, r := range rules {
		parsed, err := rule.Parse(r.Cedar)
		if err != nil { // Validation reports it.
			continue
		}
		for _, entity := range parsed.Entities() {
			if entity.Type == rule.TypeTool {
				names[entity.ID] = true
			}
		}
	}
	return names
}
