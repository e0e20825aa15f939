package recipient

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// plainPath holds for the paths that a configuration takes, and that are safe to print.
var plainPath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}(\.[A-Za-z_][\w-]{0,63})*$`) })

// Propose returns the tool's destinations and the reason. For a tool that seems to send or fetch, and gets none,
// the reason is what stood in the way.
func (t Tool) Propose(declaredRead bool) (paths []string, reason string) {
	isRead, verb := declaredRead || t.seemsRead(), sendVerbs.first(t.name)
	paths = t.named(isRead)
	if isRead && paths == nil || !isRead && verb == "" {
		return nil, ""
	}
	switch why := t.obstacle(paths, isRead, declaredRead); {
	case why != "":
		return nil, strings.ToUpper(why[:1]) + why[1:] + "."
	case isRead:
		return paths, "It fetches what the caller names, and a URL can carry data out."
	}
	return paths, "Its name has " + quote(verb) + `, and it requires a recipient. Check that the server refuses an empty one ("" or []).`
}

// obstacle says why the paths cannot be proposed, or is "". They only restrict a declared read. They exempt any other tool's calls,
// so it must require one of them, and all of its arguments must be accounted for.
func (t Tool) obstacle(paths []string, isRead, declaredRead bool) string {
	const most = 16
	recipients := t.paths(func(a argument) bool { return slices.Contains(paths, a.dotted()) && (isRead || a.isRecipient()) })
	switch rest := t.unaccounted(paths); {
	case len(paths) > most || slices.ContainsFunc(paths, func(p string) bool { return !plainPath().MatchString(p) }):
		return "its destinations are too many, or oddly named"
	case declaredRead:
		return t.Runs()
	case t.implicit() != "":
		return "it may reach recipients that no argument names: " + t.implicit()
	case !t.complete:
		return "its schema does not show all of its arguments"
	case rest != nil:
		return quote(strings.Join(rest, ", ")) + " may say where data goes, or name something that has recipients of its own"
	case !t.requiresAny(recipients):
		return "it requires no argument that is plainly a destination"
	}
	return ""
}

// Warnings says how declared destinations may exempt a call that sends data elsewhere.
func (t Tool) Warnings(declared []string, declaredRead bool) (warnings []string) {
	if declared == nil {
		return nil
	}
	if why := t.implicit(); why != "" && !declaredRead {
		warnings = append(warnings, "it has destinations, but may reach recipients that no argument names ("+why+"), and after_untrusted would let such a call through")
	}
	if len(declared) > 0 && !declaredRead && !t.requiresAny(declared) && t.paths(func(a argument) bool { return slices.Contains(declared, a.dotted()) }) != nil {
		warnings = append(warnings, `all of its destinations are optional in its schema, and after_untrusted lets a call through that leaves them out; `+
			`even a required one can be sent as "" or [], so check that the server then sends nothing`)
	}
	suspects := t.named(declaredRead || t.seemsRead())
	if len(declared) > 0 && !declaredRead && sendVerbs.first(t.name) != "" {
		suspects = append(suspects, t.unaccounted(suspects)...)
	}
	left := t.paths(func(a argument) bool {
		return slices.Contains(suspects, a.dotted()) && !slices.Contains(declared, a.dotted())
	})
	if len(left) > 0 && (len(declared) > 0 || !t.onlyDrafts()) {
		warnings = append(warnings, "destinations leaves out "+quote(strings.Join(left, ", "))+", which may also say where data goes")
	}
	return warnings
}
