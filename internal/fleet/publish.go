package fleet

import (
	"context"
	"fmt"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream/catalog"
)

// maxPinEvents bounds the events of each type that one commit makes, so that a server that
// rewrites thousands of tools cannot outlast the function. The rest share one event.
const maxPinEvents = 20

func (f *Fleet) publish(ctx context.Context, eventType, id, summary string, detail any) {
	masked, _ := redact.Mask(wire.MustMarshal(detail))
	f.Events.Publish(ctx, event.Event{Type: eventType, Server: id, Summary: sanitize(summary, nil), Detail: masked})
}

func (f *Fleet) publishFailure(ctx context.Context, id string, problem *Problem) {
	f.publish(ctx, event.DiscoveryFailed, id, fmt.Sprintf("The discovery of %s failed, and %s: %s", id, problem.Kind.Consequence(), problem.Message), problem)
}

func (f *Fleet) publishCatalogChanges(ctx context.Context, id string, c catalog.Changes) {
	if c.Catalog {
		summary := fmt.Sprintf("The catalog of %s changed. Tools added: %d, removed: %d, modified: %d", id, len(c.Added), len(c.Removed), len(c.Modified))
		f.publish(ctx, event.CatalogChanged, id, summary, c)
	}
	f.publishPinChanges(ctx, id, c.Pins)
}

func (f *Fleet) publishPinChanges(ctx context.Context, id string, changes []catalog.Change) {
	type group struct {
		eventType string
		of        catalog.Type
	}
	sent, rest := map[group]int{}, map[group][]string{}
	for _, change := range changes {
		g := group{eventTypeOf(change), change.Type}
		if sent[g]++; sent[g] > maxPinEvents {
			rest[g] = append(rest[g], change.Name)
			continue
		}
		f.publish(ctx, g.eventType, id, summarizeChange(id, change), change)
	}
	for g, names := range rest {
		detail := map[catalog.Type][]string{g.of + "s": names}
		f.publish(ctx, g.eventType, id, fmt.Sprintf("%d more %ss of %s are affected", len(names), g.of, id), detail)
	}
}

func eventTypeOf(change catalog.Change) string {
	changed, accepted := event.ResourceChanged, event.ResourceAccepted
	switch change.Type {
	case catalog.Tool:
		changed, accepted = event.ToolChanged, event.ToolAccepted
	case catalog.Prompt:
		changed, accepted = event.PromptChanged, event.PromptAccepted
	case catalog.Instructions:
		changed, accepted = event.InstructionsChanged, event.InstructionsAccepted
	}
	switch {
	case change.Kind == catalog.Invalid:
		return event.ToolWithheld
	case change.Accepted:
		return accepted
	}
	return changed
}

func summarizeChange(id string, change catalog.Change) string {
	switch {
	case change.Type != catalog.Instructions:
		return fmt.Sprintf("The %s %s of %s %s", change.Type, change.Name, id, describeChange(change))
	case change.Accepted:
		return fmt.Sprintf("The instructions of %s changed, and the change was accepted", id)
	case change.Kind == catalog.Restored:
		return fmt.Sprintf("The instructions of %s match their pin again", id)
	}
	return fmt.Sprintf("The instructions of %s changed; clients still get the pinned text", id)
}

func describeChange(change catalog.Change) string {
	switch {
	case change.Kind == catalog.Invalid:
		return "is withheld: " + change.Reason
	case change.Kind == catalog.New && change.Accepted:
		return "is new, and its text was accepted"
	case change.Kind == catalog.New:
		return "is new, and is listed without its text until that is accepted"
	case change.Accepted:
		return fmt.Sprintf("changed its %s, and the change was accepted", change.Kind)
	case change.Kind == catalog.Redefined && change.Type == catalog.Prompt:
		return "changed its arguments, and is withheld until that is accepted"
	case change.Kind == catalog.Redefined:
		return "changed its schema or annotations, and is withheld until that is accepted"
	case change.Kind == catalog.Reworded:
		return "changed its text; clients still get the pinned text"
	}
	return "matches its pin again"
}
