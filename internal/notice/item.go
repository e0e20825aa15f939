package notice

import (
	"fmt"
	"time"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

// An Item is one thing that happened to a server or to one of its tools.
// Its text quotes no server, whose words could be about another tenant.
type Item struct {
	Server string    `json:"server"`
	Tool   string    `json:"tool,omitzero"` // the upstream's name
	Text   string    `json:"text"`
	Time   time.Time `json:"time"`

	kind   config.NoticeKind
	tenant string // the only one that may hear of it, if any
}

var summaries = map[config.NoticeKind]string{
	config.NoticeBreaker:   "A breaker has opened",
	config.NoticeDiscovery: "A discovery has failed",
	config.NoticeTools:     "Tools have changed",
}

// eventDetail has what is read here of any event's detail.
type eventDetail struct {
	From      string   `json:"from"`
	To        string   `json:"to"`
	Kind      string   `json:"kind"`
	Name      string   `json:"name"`
	Tools     []string `json:"tools"` // those of a large change that have no event of their own
	Removed   []string `json:"removed"`
	Truncated bool     `json:"truncated"`
}

// itemsOf returns what an event has to tell.
func itemsOf(e event.Event) (items []Item) {
	var d eventDetail
	_ = wire.Unmarshal(e.Detail, &d) // Events of other types have other details.
	aboutServer := func(kind config.NoticeKind, format string, args ...any) {
		items = append(items, Item{Server: e.Server, Text: fmt.Sprintf(format, args...), Time: e.Time, kind: kind, tenant: e.Tenant})
	}
	aboutTools := func(what string, names ...string) {
		for _, name := range names {
			items = append(items, Item{Server: e.Server, Tool: name, Text: fmt.Sprintf("The tool %s of %s %s.", name, e.Server, what), Time: e.Time, kind: config.NoticeTools})
		}
	}
	// One that opens again after a failed probe is no news.
	opened := d.From == string(breaker.Closed) && d.To == string(breaker.Open)
	switch e.Type {
	case event.BreakerState:
		if opened {
			aboutServer(config.NoticeBreaker, "The server %s kept failing, so its breaker opened.", e.Server)
		}
	case breaker.TenantEvent:
		if opened {
			aboutServer(config.NoticeBreaker, "Some of this tenant's calls to %s kept failing, so its own breaker for those opened.", e.Server)
		}
	case event.DiscoveryFailed:
		aboutServer(config.NoticeDiscovery, "The discovery of %s failed (%s), and %s.", e.Server, d.Kind, catalog.Fault(d.Kind).Consequence())
	case event.CatalogChanged:
		aboutTools("is no longer offered", d.Removed...)
	case event.ToolChanged, event.ToolWithheld, event.ToolAccepted:
		switch what := describeChange(e.Type, catalog.ChangeKind(d.Kind)); {
		case d.Truncated:
			aboutServer(config.NoticeTools, "More tools of %s changed than can be listed.", e.Server)
		case d.Name == "":
			aboutTools(what, d.Tools...)
		case catalog.ChangeKind(d.Kind) != catalog.Restored:
			aboutTools(what, d.Name)
		}
	}
	return items
}

func describeChange(eventType string, kind catalog.ChangeKind) string {
	switch {
	case eventType == event.ToolWithheld:
		return "has a definition that is not valid, and is withheld"
	case eventType == event.ToolAccepted:
		return "changed, and the change was accepted"
	case kind == catalog.Redefined:
		return "changed its schema or annotations, and is withheld until that is accepted"
	case kind == catalog.Reworded:
		return "changed its text; clients still get the pinned text"
	}
	return "changed"
}
