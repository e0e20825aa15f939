package fleet

import (
	"context"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

// A Status is how one server is doing.
type Status struct {
	ID      string        `json:"id"`
	Enabled bool          `json:"enabled"`
	State   State         `json:"state"`
	Since   time.Time     `json:"since,omitzero"`
	Breaker breaker.State `json:"breaker"`
	// TenantBreakers are those that are not closed. Each holds back one tenant's calls to one tool.
	TenantBreakers []breaker.TenantBreaker `json:"tenant_breakers,omitempty"`
	// LastCheck and LatencyMS are stored when the state changes, and otherwise every five minutes.
	// A server whose last check failed has no latency.
	LastCheck time.Time `json:"last_check,omitzero"`
	LatencyMS float64   `json:"latency_ms,omitzero"`
	// Slow reports that the last check passed, and took 2 s or more.
	Slow          bool      `json:"slow,omitzero"`
	LastDiscovery time.Time `json:"last_discovery,omitzero"` // the last good one
	// LastError stays after the server has recovered.
	LastError *Problem `json:"last_error,omitzero"`
	// Retry is when a discovery that met a passing fault is tried again.
	Retry time.Time `json:"retry,omitzero"`
	// Unwatched says why changes to the server's tools go unseen, while people's own tokens still reach them.
	Unwatched string `json:"unwatched,omitzero"`
	// WhyMissing says what may keep Tools.Missing out of the server's list, if anything is known.
	WhyMissing string `json:"why_missing,omitzero"`
	// Withdrawn says why none of the server's tools is served.
	Withdrawn string     `json:"withdrawn,omitzero"`
	Tools     ToolStatus `json:"tools"`
	Prompts   int        `json:"prompts"`
	Resources int        `json:"resources"`
	Templates int        `json:"templates"`
	// PendingOffers are the prompts, resources, templates and instructions that differ from their pins.
	PendingOffers []catalog.Pending `json:"pending_offers,omitempty"`
}

// ToolStatus sets a server's allowlist against what it advertises.
type ToolStatus struct {
	Advertised int `json:"advertised"`
	Allowed    int `json:"allowed"`
	// Served counts the allowlisted tools that clients get now.
	Served int `json:"served"`
	// Invalid are the advertised tools that failed the checks at discovery, allowlisted or not.
	Invalid []string `json:"invalid,omitempty"`
	// The allowlisted tools that are not advertised, that are withheld because
	// they differ from their pins, and that differ only in their text.
	Missing  []string `json:"missing,omitempty"`
	Changed  []string `json:"changed,omitempty"`
	Reworded []string `json:"reworded,omitempty"`
	// The allowlisted tools that are withheld because a guard names none of their arguments, and those
	// that are served though one names an argument that they lack. Package admin fills these in.
	Unguarded     []string `json:"unguarded,omitempty"`
	GuardWarnings []string `json:"guard_warnings,omitempty"`
}

// Status returns the status of each server in view, from four queries. It contacts none of them.
func (f *Fleet) Status(ctx context.Context, view *config.View) ([]Status, error) {
	records, err := f.records(ctx, "", "")
	if err != nil {
		return nil, err
	}
	breakers, err := f.Breakers.List(ctx, view)
	if err != nil {
		return nil, err
	}
	heads, err := f.Catalogs.Heads(ctx, "", "")
	if err != nil {
		return nil, err
	}
	summaries, err := f.Catalogs.Summaries(ctx, heads)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(view.Servers))
	for i := range view.Servers {
		server := &view.Servers[i]
		r, now := records[server.ID], f.Now()
		statuses[i] = newStatus(server, r, heads[server.ID], summaries[server.ID], now)
		statuses[i].setBreaker(breakers[server.ID].Server, &r, now)
		statuses[i].TenantBreakers = breakers[server.ID].Tenants
	}
	return statuses, nil
}

// setBreaker shows what calls have found before the next check has recorded it.
func (s *Status) setBreaker(state breaker.State, r *lifecycleRecord, now time.Time) {
	if s.Breaker = state; state.Phase == breaker.Closed || !s.Enabled {
		return
	}
	s.LastError, s.LatencyMS, s.Slow = breakerProblem(state, r, now), 0, false
	if s.State == Ready {
		s.State, s.Since = Degraded, s.LastError.Time
	}
}

func newStatus(server *config.Server, r lifecycleRecord, head catalog.Head, summary catalog.Summary, now time.Time) Status {
	s := Status{
		ID: server.ID, Enabled: server.Enabled, State: r.State, Since: r.Since, LastCheck: r.Checked, LatencyMS: r.LatencyMS,
		LastDiscovery: head.Discovered, Withdrawn: head.Withdrawn(server), Tools: toolStatus(server, summary),
		Prompts: summary.Prompts, Resources: summary.Resources, Templates: summary.Templates, PendingOffers: summary.Pending,
	}
	// An edit of the configuration takes effect before any job has seen it.
	state := Stopped
	if server.Enabled && r.running() && r.Endpoint == server.Endpoint() {
		state = r.State
	} else if server.Enabled {
		state = Starting
	}
	if state != r.State {
		s.State, s.Since = state, time.Time{}
	}
	if state == r.State && state != Stopped {
		s.Slow, s.Unwatched = r.slow(), r.Unwatched
		if retry := r.Retry.of(server); retry.pending() {
			s.Retry = retry.Due
		}
	}
	if store.InFuture(s.LastDiscovery, now) {
		s.LastDiscovery = time.Time{}
	}
	if !head.Stored() {
		s.Tools.Missing = nil // What it advertises is not known yet.
	}
	if len(s.Tools.Missing) > 0 {
		s.WhyMissing = head.WhyMissing()
	}
	if r.LastError.Kind != "" {
		s.LastError = &r.LastError
	}
	if !server.Enabled || s.Withdrawn != "" {
		s.Tools.Served = 0
	}
	return s
}

func toolStatus(server *config.Server, summary catalog.Summary) ToolStatus {
	t := ToolStatus{Advertised: len(summary.Tools), Allowed: len(server.AllowTools), Invalid: summary.Invalid}
	advertised, invalid, changed, reworded := set(summary.Tools), set(summary.Invalid), set(summary.Changed), set(summary.Reworded)
	for _, name := range server.AllowTools {
		switch {
		case !advertised[name]:
			t.Missing = append(t.Missing, name)
		case changed[name]:
			t.Changed = append(t.Changed, name)
		case !invalid[name]:
			t.Served++
		}
		if reworded[name] {
			t.Reworded = append(t.Reworded, name)
		}
	}
	return t
}

func set(names []string) map[string]bool {
	members := make(map[string]bool, len(names))
	for _, name := range names {
		members[name] = true
	}
	return members
}
