// Package run stops a named run from writing once the effect of one of its writes is uncertain.
package run

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
)

// Retention is how long a run, and its fence, outlive its last write.
const Retention = 7 * 24 * time.Hour

// A run is one item that each of its writes rewrites twice, so these keep it small.
const (
	maxChanges = 20
	// maxInFlight lets every write in flight start and end ahead of one that retries.
	maxInFlight = store.MaxAttempts / 2
	maxName     = 256
)

// A Run is what one caller did under one name.
type Run struct {
	ID     string `json:"id"`
	Name   string `json:"name"` // the caller's own text: escape it for display
	Tenant string `json:"tenant"`
	Agent  string `json:"agent,omitzero"`
	Person string `json:"person,omitzero"`
	// Holder is the start of its caller's id, which tells the tenant and agent from later ones of their names.
	Holder string `json:"holder,omitzero"`
	// Ended means that the holder is gone. It is worked out by Within.
	Ended bool `json:"ended,omitzero"`

	Started time.Time `json:"started"`
	Updated time.Time `json:"updated"`
	Fenced  bool      `json:"fenced"`
	// Version names the fence: it changes with Uncertain. It is worked out when the run is read.
	Version string `json:"version,omitzero"`

	Writes    int     `json:"writes"`              // how many have ended
	Changes   []Write `json:"changes,omitempty"`   // the latest that ended, less those in Uncertain
	Uncertain []Write `json:"uncertain,omitempty"` // those that fence the run
	InFlight  []Write `json:"in_flight,omitempty"`

	ClearedBy string    `json:"cleared_by,omitzero"`
	Cleared   time.Time `json:"cleared,omitzero"`
}

// A Write is one call that may have changed something.
type Write struct {
	Call     string    `json:"call"`
	Tool     string    `json:"tool"`
	Time     time.Time `json:"time"`
	Deadline time.Time `json:"deadline,omitzero"` // while in flight
	Outcome  string    `json:"outcome,omitzero"`
	Cleared  bool      `json:"cleared,omitzero"` // it was uncertain until an operator cleared the run
}

// Names and callers are outside text, so keys hold only their digests.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func partition(tenant string) string { return "run#" + tenant }

func keyOf(tenant, caller, name string) store.Key {
	return store.Key{Partition: partition(tenant), Sort: digest(name) + "-" + digest(caller)}
}

// fenceOverdue turns overdue markers into a fence: a call that crashed cannot write its own.
func (r *Run) fenceOverdue(now time.Time) {
	r.InFlight = slices.DeleteFunc(r.InFlight, func(w Write) bool {
		if !now.After(w.Deadline) {
			return false
		}
		w.Outcome, w.Deadline = string(refusal.OutcomeUnknown), time.Time{}
		r.Uncertain = append(r.Uncertain, w)
		r.Writes++
		return true
	})
	r.Fenced = len(r.Uncertain) > 0
}

// asOf brings a run up to date for an operator.
func (r *Run) asOf(now time.Time) {
	r.fenceOverdue(now)
	fence := r.ID
	for _, w := range r.Uncertain {
		fence += " " + w.Call
	}
	r.Version = digest(fence)
}

// forget removes every trace of a call, which may have gone overdue or been cleared since it began.
func (r *Run) forget(call string) {
	same := func(w Write) bool { return w.Call == call }
	ended := len(r.Uncertain) + len(r.Changes)
	r.InFlight = slices.DeleteFunc(r.InFlight, same)
	r.Uncertain = slices.DeleteFunc(r.Uncertain, same)
	r.Changes = slices.DeleteFunc(r.Changes, same)
	r.Writes -= ended - len(r.Uncertain) - len(r.Changes)
}

func (r *Run) addChange(w Write) {
	r.Changes = append(r.Changes, w)
	r.Changes = r.Changes[max(0, len(r.Changes)-maxChanges):]
}

// checkWritable returns the refusal that a further write would meet.
func (r *Run) checkWritable() error {
	if r.Fenced {
		cause := r.Uncertain[0]
		return refusal.New(refusal.RunFenced, "run.fence",
			"This run may not write any more: its call %s to %s ended in %s, so what that call changed is uncertain. "+
				"Find out with read-only tools, then start a new run, or ask an operator to clear this one with `mcpgate runs clear`.",
			cause.Call, cause.Tool, cause.Outcome)
	}
	if len(r.InFlight) >= maxInFlight {
		refused := refusal.New(refusal.RateLimited, "run.in_flight",
			"This run already has %d writes under way. Wait for one to end, then repeat the call.", maxInFlight)
		refused.RetryAfter = time.Second
		return refused
	}
	return nil
}
