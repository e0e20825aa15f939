package event

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"mcpgate/internal/mcp/wire"
)

// Source is the source of every event on EventBridge. The detail-type is the event's Type.
const Source = "mcpgate"

const putAttempts = 3

// transientCodes are the errors after which a failed entry is retried.
var transientCodes = []string{"InternalException", "InternalFailure", "ThrottlingException"}

// EventBridge returns a Send that puts each event on the named bus.
//
//nolint:revive // EventBridge is the name of the service, not a stutter.
func EventBridge(client *eventbridge.Client, bus string) func(context.Context, Event) error {
	return func(ctx context.Context, e Event) error {
		detail, err := wire.Marshal(e)
		if err != nil {
			return err
		}
		input := &eventbridge.PutEventsInput{Entries: []types.PutEventsRequestEntry{{
			EventBusName: &bus,
			Source:       aws.String(Source),
			DetailType:   &e.Type,
			Detail:       aws.String(string(detail)),
			Time:         &e.Time,
		}}}
		for attempt := 1; ; attempt++ {
			out, err := client.PutEvents(ctx, input)
			if err != nil {
				return err
			}
			// PutEvents reports a failed entry in a successful response, which the SDK does not retry.
			if len(out.Entries) == 0 {
				return errors.New("EventBridge did not say what became of the event")
			}
			entry := out.Entries[0]
			if entry.ErrorCode == nil {
				return nil
			}
			refusal := fmt.Errorf("EventBridge refused the event: %s: %s", *entry.ErrorCode, aws.ToString(entry.ErrorMessage))
			if attempt == putAttempts || !slices.Contains(transientCodes, *entry.ErrorCode) {
				return refusal
			}
			select {
			case <-time.After(rand.N(50 * time.Millisecond << attempt)):
			case <-ctx.Done():
				return refusal
			}
		}
	}
}
