package step

import (
	"slices"

	"mcpgate/internal/config"
)

// Uses reports whether a step's arguments take anything from that member of the input.
func Uses(step *config.Step, member string) bool {
	return slices.ContainsFunc(placeholders(step.Arguments), func(path []string) bool {
		return path[0] == "input" && (len(path) == 1 || path[1] == member)
	})
}
