package judge

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/redact"
)

// maxAdvised bounds the arguments that a strict check tries to correct, only to say whether it could.
const maxAdvised = 64 << 10

// checkArguments checks a tool's arguments as its server's entry says. It returns them if it has corrected them.
func (j Judge) checkArguments(ctx context.Context, server *config.Server, compiled *schema.Schema, call Call) (jsontext.Value, error) {
	const aroundArguments = 2 // the request, and its params
	limits := j.view().Settings.Limits
	bounds := schema.Bounds{Bytes: limits.RequestBytes, Depth: limits.JSONDepth - aroundArguments}
	if server.CheckArguments == config.CheckLenient {
		corrected, err := compiled.Correct(ctx, call.Arguments, call.placeholder(), bounds)
		return corrected, schemaRefusal(err)
	}
	err := validate(ctx, compiled, call)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Code == refusal.InvalidArguments && len(call.Arguments) <= maxAdvised {
		if corrected, _ := compiled.Correct(ctx, call.Arguments, call.placeholder(), bounds); corrected != nil {
			refused.Message += " An operator can have such spellings corrected, with check_arguments: lenient."
		}
	}
	return nil, err
}

func validate(ctx context.Context, compiled *schema.Schema, call Call) error {
	return schemaRefusal(compiled.ValidateKnown(ctx, call.Arguments, call.placeholder()))
}

// placeholder returns what stands in the arguments for all that is not known, or "".
func (c Call) placeholder() string {
	if c.Unknown == nil {
		return ""
	}
	return redact.Marker
}

// schemaRefusal words the error of a check. Only one that reached a verdict calls the arguments invalid.
func schemaRefusal(err error) error {
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return refusal.New(refusal.Timeout, "deadline", "The request ran out of time while its arguments were checked. Nothing was sent. Call again, with less if you can.")
	case errors.Is(err, schema.ErrTooCostly):
		return refusal.New(refusal.TooLarge, "schema", "Nothing was sent, because %v. Send smaller or simpler arguments.", err)
	default:
		return invalidArguments(err)
	}
}

func invalidArguments(cause error) error {
	return refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: %v. Nothing was sent. Correct them and call again.", cause)
}
