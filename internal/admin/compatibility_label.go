package admin

import (
	"fmt"
	"regexp"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/recipient"
)

// FileWarnings names the settings that cannot work, as far as a valid file alone shows them.
func FileWarnings(doc *config.Document) []string {
	return labelWarnings(policy.New(config.NewView(doc)), "")
}

// newLabelWarnings are those that a draft causes, or all those of a file.
func (r *request) newLabelWarnings(next *policy.Policy, isFile bool) []string {
	warnings := labelWarnings(next, r.operator.Tenant)
	if isFile || warnings == nil {
		return warnings
	}
	return withoutNames(warnings, labelWarnings(r.policy(), r.operator.Tenant)...)
}

// labelWarnings names what keeps untrusted, destinations and the settings for people from working. With a tenant, it gives only that one's own.
func labelWarnings(rules *policy.Policy, tenant string) []string {
	view, warnings := rules.View(), append(tenantWarnings(rules, tenant), peopleWarnings(rules.View(), tenant)...)
	for i := 0; i < len(view.Servers) && tenant == ""; i++ {
		warnings = append(warnings, ofServer(view.Servers[i].ID, filterWarnings(view, &view.Servers[i]))...)
	}
	return warnings
}

func tenantWarnings(rules *policy.Policy, only string) (warnings []string) {
	for _, t := range rules.View().Tenants {
		if only == "" || only == t.ID {
			for _, warning := range markWarnings(rules, &t) {
				warnings = append(warnings, "tenant "+t.ID+": "+warning)
			}
		}
	}
	return warnings
}

func markWarnings(rules *policy.Policy, t *config.Tenant) []string {
	if !judge.NeverMarks(rules, t.ID) {
		return nil
	}
	return []string{fmt.Sprintf("its after_untrusted is %s, but nothing that it can use is labelled untrusted, so nobody is marked and nothing is held; `mcpgate scan` proposes labels", t.AfterUntrusted)}
}

// filterWarnings names the tools whose recipients an argument filter would take out of their calls.
func filterWarnings(view *config.View, s *config.Server) (warnings []string) {
	for _, name := range s.AllowTools {
		tool := s.Tools[name]
		at := slices.IndexFunc(tool.Destinations, recipient.MayTakeEmail)
		if at < 0 {
			continue
		}
		_, filters := s.FiltersOf(name)
		for _, id := range slices.DeleteFunc(filters, func(id string) bool { return !findsEmail(view, id) }) {
			remedy := "give the tool skip_filters: [" + id + "]"
			if slices.Contains(tool.ArgumentFilters, id) {
				remedy = "take it out of the tool's argument_filters, as skip_filters covers only the server's"
			} else if slices.Contains(s.Filters, id) {
				remedy += ", and filters: [" + id + "] to keep it on results"
			}
			warnings = append(warnings, fmt.Sprintf("the argument filter %s also finds the addresses in the destination %s of %s, so such a call is blocked or goes to [REDACTED]; %s", id, tool.Destinations[at], name, remedy))
		}
	}
	return warnings
}

func findsEmail(view *config.View, id string) bool {
	at := slices.IndexFunc(view.Filters, func(f config.Filter) bool { return f.ID == id })
	if at < 0 {
		return id == config.DetectEmail
	}
	pattern, err := regexp.Compile(view.Filters[at].Pattern)
	return slices.Contains(view.Filters[at].Detect, config.DetectEmail) || err == nil && pattern.FindString("pat@example.com") != ""
}
