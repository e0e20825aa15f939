package fleet

import (
	"context"
	"fmt"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream/catalog"
)

// maxToolEvents bounds the events of each type that one commit makes, so that a server that
// rewrites thousands of tools cannot outlast the function. The rest share one event.
const maxToolEvents = 20

func (f *Fleet) publish(ctx context.Context, eventType, id, summary string, detail any) {
	masked, _ := redact.Mask(wire.MustMarshal(detail))
	f.Events.Publish(ctx, event.Event{Type: eventType, Server: id, Summary: sanitize(summary, nil), Detail: masked})
}

func (f *Fleet) publishFailure(ctx context.Context, id string, problem *Problem) {
	f.publish(ctx, event.DiscoveryFailed, id, fmt.Sprintf("The discovery of %s failed, and its tools are withdrawn: %s", id, problem.Message), problem)
}

func (f *Fleet) publishCatalogChanges(ctx context.Context, id string, c catalog.Changes) {
	if c.Catalog {
		summary := fmt.Sprintf("The catalog of %s changed. Tools added: %d, removed: %d, modified: %d", id, len(c.Added), len(c.Removed), len(c.Modified))
		f.publish(ctx, event.CatalogChanged, id, summary, c)
	}
	f.publishToolChanges(ctx, id, c.Tools)
}

func (f *Fleet) publishToolChanges(ctx context.Context, id string, changes []catalog.Change) {
	sent, rest := map[string]int{}, map[string][]string{}
	for _, change := range changes {
		eventType, what := describeChange(change)
		if sent[eventType]++; sent[eventType] > maxToolEvents {
			rest[eventType] = append(rest[eventType], change.Tool)
			continue
		}
		f.publish(ctx, eventType, id, fmt.Sprintf("The tool %s of %s %s", change.Tool, id, what), change)
	}
	for eventType, tools := range rest {
		f.publish(ctx, eventType, id, fmt.Sprintf("%d more tools of %s are affected", len(tools), id), struct {
			Tools []string `json:"tools"`
		}{tools})
	}
}

func describeChange(change catalog.Change) (eventType, what string) {
	switch {
	case change.Kind == catalog.Invalid:
		return event.ToolWithheld, "is withheld: " + change.Reason
	case change.Accepted:
		return event.ToolAccepted, fmt.Sprintf("changed its %s, and the change was accepted", change.Kind)
	case change.Kind == catalog.Redefined:
		return event.ToolChanged, "changed its schema or annotations, and is withheld until that is accepted"
	case change.Kind == catalog.Reworded:
		return event.ToolChanged, "changed its text; clients still get the pinned text"
	}
	return event.ToolChanged, "matches its pin again"
}
