package policy

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/argument"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

// An unknownFunc reports whether a value in a recorded call's arguments was masked or cut, so that the real
// one is not known. Given nil, it answers for the arguments as a whole. It is nil for a live call.
type unknownFunc func(jsontext.Value) bool

func allUnknown(jsontext.Value) bool { return true }

func maskedUnknown(v jsontext.Value) bool { return bytes.Contains(v, []byte(redact.Marker)) }

// anyAt reports whether anything unknown lies at the dotted paths.
func (u unknownFunc) anyAt(arguments jsontext.Value, paths []string) bool {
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
