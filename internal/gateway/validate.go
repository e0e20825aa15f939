package gateway

import (
	"context"
	"errors"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
)

// validate checks the arguments against a schema. Only a check that reached a verdict calls them invalid.
func (c *call) validate(ctx context.Context, compiled *schema.Schema) error {
	if end, ok := ctx.Deadline(); ok { // The refusal must still be recorded.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, end.Add(-c.gateway.Reserve))
		defer cancel()
	}
	switch err := compiled.Validate(ctx, c.arguments); {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return refusal.New(refusal.Timeout, "deadline", "The request ran out of time while its arguments were checked. Nothing was sent. Call again, with less if you can.")
	case errors.Is(err, schema.ErrTooCostly):
		return refusal.New(refusal.TooLarge, "schema", "Nothing was sent, because %v. Send smaller or simpler arguments.", err)
	default:
		return refusal.New(refusal.InvalidArguments, "schema", "Invalid arguments: %v. Nothing was sent. Correct them and call again.", err)
	}
}
