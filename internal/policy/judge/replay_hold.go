package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/text/visible"
)

// Holds are what after_untrusted would have held under the proposed configuration, or with observe noted.
type Holds struct {
	Reads int `json:"reads"` // calls that would have marked their callers
	// Held counts calls and models' answers, and HeldLive the same under the live configuration.
	Held     int     `json:"held"`
	HeldLive int     `json:"held_live"`
	Groups   []Group `json:"groups"`
	// Unjudged are those of which the mark or an argument is not known.
	Unjudged []Group `json:"unjudged"`
	// Destinations are the most frequent ones that are not trusted.
	Destinations []HeldDestination `json:"destinations"`
	// Unlabelled are the tenants for which it can hold nothing, since nothing that they can use is untrusted.
	Unlabelled []string `json:"unlabelled,omitempty"`
	// Until is the time of the last record that was read. Marks need the oldest first, so a replay that is cut short lacks the latest calls.
	Until time.Time `json:"until,omitzero"`
}

// A HeldDestination is a caller's own text, which an outsider may have chosen.
type HeldDestination struct {
	Tenant      string `json:"tenant"`
	Destination string `json:"destination"`
	Calls       int    `json:"calls"`
}

const (
	maxHeldDestinations   = 20
	maxCountedDestination = 10_000
	longestDestination    = 256
)

// longestMark returns how long a read can matter under any of the views, which is 0 if none keeps marks.
func longestMark(views ...*config.View) (longest time.Duration) {
	for _, view := range views {
		for i := range view.Tenants {
			if tenant := &view.Tenants[i]; tenant.KeepsMarks() {
				longest = max(longest, tenant.MarkTTL.Std()+mark.Slack(tenant.MarkTTL.Std()))
			}
		}
	}
	return longest
}

func (r *replay) countHold(call recorded, before, after judgement) {
	holds := r.AfterUntrusted
	if before.hold != nil {
		holds.HeldLive++
	}
	if after.marks && call.Parent == "" {
		holds.Reads++
	}
	switch {
	case after.hold != nil:
		holds.Held++
		r.countAs(&holds.Groups, call, Group{Rule: policy.RuleUntrusted, Reason: after.hold.Reason, Observed: after.observed})
		for _, destination := range after.hold.Destinations {
			r.countDestination([2]string{call.Tenant, visible.Clip(destination, longestDestination)})
		}
	case after.holdUnknown:
		r.count(&holds.Unjudged, call, policy.RuleUntrusted)
	}
}

// countDestination forgets the rarer half when there are too many, so a count can then be too low.
func (r *replay) countDestination(key [2]string) {
	if len(r.destinations) >= maxCountedDestination {
		median := slices.Sorted(maps.Values(r.destinations))[len(r.destinations)/2]
		maps.DeleteFunc(r.destinations, func(_ [2]string, calls int) bool { return calls <= median })
	}
	r.destinations[key]++
}

func (r *replay) frequentDestinations() (all []HeldDestination) {
	for key, calls := range r.destinations {
		all = append(all, HeldDestination{key[0], key[1], calls})
	}
	slices.SortFunc(all, func(a, b HeldDestination) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Destination, b.Destination))
	})
	return all[:min(len(all), maxHeldDestinations)]
}
