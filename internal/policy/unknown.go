package policy

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/argument"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// unknowns reports the values of a call's arguments that stand in for others,
// and is asked about nil for the arguments as a whole. A live call has none.
type unknowns func(jsontext.Value) bool

func allUnknown(jsontext.Value) bool { return true }

func maskedUnknown(v jsontext.Value) bool { return bytes.Contains(v, []byte(redact.Marker)) }

// within reports whether anything unknown lies at the dotted paths.
func (u unknowns) within(arguments jsontext.Value, paths []string) bool {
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
