package policy

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/argument"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// An Unknown reports whether a value in a call's arguments is, or holds, a placeholder for one that is not known:
// masked in a record, or the result of a step to come. Given nil, it answers for the arguments as a whole.
// It is nil for a live call.
type Unknown func(jsontext.Value) bool

// AllUnknown is the Unknown of a call whose arguments are not known at all.
func AllUnknown(jsontext.Value) bool { return true }

// Masked is the Unknown of arguments that have redact.Marker for what is not known.
func Masked(v jsontext.Value) bool { return bytes.Contains(v, []byte(redact.Marker)) }

// anyAt reports whether anything unknown lies at the dotted paths.
func (u Unknown) anyAt(arguments jsontext.Value, paths []string) bool {
	if u == nil || u(nil) {
		return u != nil
	}
	found := false
	for _, path := range paths {
		_, err := argument.Rewrite(arguments, path, func(text string) (string, error) {
			found = found || u(wire.Quote(text))
			return text, nil
		})
		// Masking an object leaves a string where the path needs to go on.
		found = found || err != nil && !errors.Is(err, argument.ErrAmbiguous) && u(arguments)
	}
	return found
}
