package rule

import (
	"strings"
	"testing"

	"mcpgate/internal/test/assert"
)

func TestGroups(t *testing.T) {
	unknown := ErrUnknownGroup.Error()
	// Recalled, the person is known to be in a and /eng/platform, and not in b. Nothing is known of x.
	for _, c := range []struct{ condition, live, recalled, named string }{
		{`principal.groups.contains("/eng/platform")`, "match", "match", "/eng/platform"},
		{`principal.groups.contains("A")`, "pass", "pass", "A"},
		{`principal["groups"].contains("b")`, "pass", "pass", "b"},
		{`!principal.groups.contains("x")`, "match", unknown, "x"},
		{`principal.groups.containsAny(["x", "a"])`, "match", "match", "x a"},
		{`["b", "x"].containsAny(principal.groups)`, "pass", unknown, "b x"},
		{`principal.groups.containsAll(["x", "b"])`, "pass", "pass", "x b"},
		{`principal.groups.containsAll(["a", "x"])`, "pass", unknown, "a x"},
		{`principal.groups.containsAll(["a", "/eng/platform"])`, "match", "match", "a /eng/platform"},
		{`principal has groups`, "match", "match", ""},
		{`principal.groups.isEmpty()`, "pass", unknown, "all"},
		{`principal.groups.contains($.team)`, "match", unknown, "all"},
		{`principal.groups.containsAny($.teams)`, "match", unknown, "all"},
		{`$.teams.containsAny(principal.groups)`, "match", unknown, "all"},
		{`principal.groups.containsAll($.teams)`, "pass", unknown, "all"},
		{`principal.groups == ["a", "/eng/platform"] && principal.groups.contains("a")`, "match", unknown, "a all"},
	} {
		request := refund(`{"team":"a","teams":["z","a"]}`)
		request.Groups = []string{"/eng/platform", "a"}
		assert.Equal(t, outcome(t, when(c.condition), request), c.live, c.condition)
		request.MayBeIn = func(group string) bool { return group == "x" }
		assert.Equal(t, outcome(t, when(c.condition), request), c.recalled, c.condition+", recalled")

		rule := assert.Must(Parse(when(c.condition)))
		named := rule.Groups()
		if rule.ReadsAllGroups() {
			named = append(named, "all")
		}
		assert.Equal(t, strings.Join(named, " "), c.named, c.condition)
	}
	assert.Equal(t, outcome(t, when(`principal.groups.isEmpty()`), refund(`{}`)), "match", "a key")
}

func TestATestOfGroupsThatCanNeverHoldIsRefused(t *testing.T) {
	for condition, want := range map[string]string{
		`principal.groups == "support"`:         "a set never equals a string",
		`principal.groups.contains(["a", "b"])`: "containsAny",
		`principal.groups.contains(1001)`:       "a group is a string",
		`principal in Group::"support"`:         "never in a Group",
		`principal.groups.contains(Group::"a")`: `principal.groups.contains("a")`,
		`"support" in principal.groups`:         "in works on entities",
	} {
		if _, err := Parse(when(condition)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", condition, err, want)
		}
	}
}
