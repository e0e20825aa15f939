package destination

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/argument"
	"mcpgate/internal/mcp/wire"
)

// MaxNamed bounds the destinations, and the links, that Check returns. With that many, there may be more.
const MaxNamed = 33

// Untrusted is what a call's arguments lead to outside a Set. It is the caller's own text.
type Untrusted struct {
	Destinations []string
	Links        []string // in the other arguments, as far as their hosts
}

// Check judges the destinations at the dotted paths, and the links everywhere else, names included. An absent,
// null or empty destination names none. The error is for one that is no text or integer, or is spelled ambiguously.
func (s Set) Check(arguments jsontext.Value, paths []string) (found Untrusted, err error) {
	for _, path := range paths {
		arguments, err = argument.RewriteIDs(arguments, path, func(value string) (string, error) {
			if value != "" && !s.Trusts(value) {
				found.Destinations = note(found.Destinations, value)
			}
			return "", nil
		})
		if err != nil {
			return found, err
		}
	}
	for text := range wire.Strings(arguments) {
		found.Links = s.untrustedLinks(found.Links, text)
	}
	return found, nil
}

func note(found []string, text string) []string {
	if len(found) < MaxNamed && !slices.Contains(found, text) {
		return append(found, text)
	}
	return found
}
