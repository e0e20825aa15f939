package admin

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/catalog"
)

// portableArgument is the strictest of the rules that model APIs have for the names of a tool's arguments.
var portableArgument = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
})

// cautions are for an allowed tool.
func cautions(t Tool, served *catalog.Served) (all []string) {
	if t.EffectSource == policy.SourceReadOnlyTools && isUnsafeRead(t.Method) {
		all = append(all, "it "+unsafeRead(t.Method))
	}
	if caution := argumentCaution(served); caution != "" {
		all = append(all, caution)
	}
	return all
}

func argumentCaution(served *catalog.Served) string {
	const longestName, longestList = 80, 200
	definition, _ := wire.ParseObject(served.Definition) // A tool that was not kept has no members.
	var refused []string
	for _, property := range definition.Object("inputSchema").Object("properties") {
		if !portableArgument().MatchString(property.Name) {
			refused = append(refused, fmt.Sprintf("%q", visible.Clip(property.Name, longestName)))
		}
	}
	if refused == nil {
		return ""
	}
	remedy := "such clients can use /mcp/broker"
	if served.Operation != nil {
		remedy = "hide it with fixed, or have such clients use /mcp/broker"
	}
	return fmt.Sprintf("some model APIs refuse a request that lists it, since an argument's name is over 64 characters or has more than letters, digits, _, - and . (%s); %s",
		visible.Clip(strings.Join(refused, ", "), longestList), remedy)
}

// argumentWarnings gives argumentCaution for tools that are being allowed.
func (s serverView) argumentWarnings(names []string) (warnings []string) {
	for _, name := range names {
		if served := s.served(name); served != nil {
			if caution := argumentCaution(served); caution != "" {
				warnings = append(warnings, s.publicName(served.Ref)+": "+caution)
			}
		}
	}
	return warnings
}
