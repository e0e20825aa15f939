// Package breaker keeps the circuit breakers that all instances share. A server's opens when the server is
// down. A tenant's opens for one tool when calls fail in a way that they could have caused, and stops nobody else.
// State and record decide, with pure functions; Store keeps what they decide.
package breaker

import (
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// A Phase says whether a breaker lets requests through.
type Phase string

// The phases.
const (
	Closed   Phase = "closed"
	Open     Phase = "open"
	HalfOpen Phase = "half-open"
)

// A Result is what a request showed about what a breaker guards.
type Result int

// The results.
const (
	// Neutral shows nothing: the caller left, its credential was bad, or the fault is not this breaker's to count.
	Neutral Result = iota
	// Success is any readable answer, tool errors and JSON-RPC errors included.
	Success
	// Failure counts toward opening the breaker.
	Failure
)

// A State is one breaker.
type State struct {
	Phase Phase `json:"phase"`
	// Generation counts transitions. A result from an earlier one changes nothing.
	Generation int64 `json:"generation,omitzero"`
	// Failures counts failed calls since a call last succeeded.
	Failures int `json:"failures,omitzero"`
	// FailedChecks counts failed health checks since a call or a check last succeeded.
	FailedChecks int `json:"failed_checks,omitzero"`
	// Trips counts openings since a call last succeeded.
	Trips int `json:"trips,omitzero"`
	// Until is when a probe may go out: the end of the wait, or of the last probe's lease.
	Until time.Time `json:"until,omitzero"`
	// LastFailure is when the latest of the counted failures was reported.
	LastFailure time.Time `json:"last_failure,omitzero"`
	// Cause says what that failure was, until a call or a check succeeds. It holds no credential, and is safe to print.
	Cause string `json:"cause,omitzero"`
}

// Initial returns the state of a breaker that has seen no failure.
func Initial() State { return State{Phase: Closed} }

// A Permit lets one request through. Hand it back with the request's result.
type Permit struct {
	Generation int64
	Probe      bool // the one request that tests a server after the wait
	Check      bool // a health check or a discovery, not a caller's call
	Test       bool // an operator's check, which goes out whatever the phase
	Since      int  // the version of the configuration that added the server
}

// Clean reports whether s is closed with nothing counted against the server.
func (s State) Clean() bool {
	return s.Phase == Closed && s.Failures == 0 && s.FailedChecks == 0 && s.Trips == 0
}

// Blocks reports whether s lets nothing through at now.
func (s State) Blocks(now time.Time) bool { return s.Phase != Closed && now.Before(s.Until) }

// Trusted returns s with a wait or a lease ended that is longer than the server's settings can give,
// as one is that a fast clock wrote.
func (s State) Trusted(server *config.Server, now time.Time) State {
	if s.Phase == Closed {
		return s
	}
	longest := Backoff(server.Breaker.Base.Std(), server.Breaker.Max.Std(), s.Trips)
	if s.Phase == HalfOpen {
		longest = server.Timeout.Std()
		for _, tool := range server.Tools {
			longest = max(longest, tool.Timeout.Std())
		}
	}
	if s.Until.Sub(now)-store.ClockSkew > longest {
		s.Until = now.UTC()
	}
	return s
}

// Admit decides whether a request may go out. If it is the probe, the
// next state holds a lease for it, and the permit is good once that is stored.
func (s State) Admit(now, lease time.Time) (next State, permit Permit, ok bool) {
	if s.Phase == Closed {
		return s, Permit{Generation: s.Generation}, true
	}
	if s.Blocks(now) {
		return s, Permit{}, false
	}
	s = s.enter(HalfOpen, lease)
	return s, Permit{Generation: s.Generation, Probe: true}, true
}

// Report returns the state after a request's result. cause is that of a Failure.
func (s State) Report(limits config.Breaker, permit Permit, result Result, cause string, now time.Time) State {
	switch {
	case permit.Test && s.Phase != Closed:
		return s.tested(result, cause, now)
	case permit.Generation != s.Generation:
		return s
	case result == Success:
		return s.succeed(permit)
	case result == Failure:
		return s.fail(limits, permit, cause, now)
	case permit.Probe:
		return s.enter(HalfOpen, time.Time{}) // The next request may probe at once.
	}
	return s
}

// Reset returns s closed and clean.
func (s State) Reset() State {
	if s.Clean() {
		return s
	}
	return State{Phase: Closed, Generation: s.Generation + 1}
}

// tested takes the result of a test that went out of turn, so its failure leaves the wait and the counts alone.
func (s State) tested(result Result, cause string, now time.Time) State {
	switch result {
	case Success:
		return s.succeed(Permit{Probe: true, Check: true})
	case Failure:
		s.LastFailure, s.Cause = now, cause
	}
	return s
}

func (s State) succeed(permit Permit) State {
	if permit.Probe {
		s = s.enter(Closed, time.Time{})
	}
	s.FailedChecks, s.Cause = 0, ""
	// A server can list its tools and still fail every call, so only a call clears these.
	if !permit.Check {
		s.Failures, s.Trips, s.LastFailure = 0, 0, time.Time{}
	}
	return s
}

func (s State) fail(limits config.Breaker, permit Permit, cause string, now time.Time) State {
	if permit.Check {
		s.FailedChecks++
	} else {
		s.Failures++
	}
	s.LastFailure, s.Cause = now, cause
	if !permit.Probe && s.Failures+s.FailedChecks < limits.Threshold {
		return s
	}
	s.Trips++
	return s.enter(Open, now.Add(Backoff(limits.Base.Std(), limits.Max.Std(), s.Trips)))
}

func (s State) enter(phase Phase, until time.Time) State {
	s.Phase, s.Until = phase, until
	s.Generation++
	return s
}

// Backoff returns min(base × 2^(n−1), limit), without overflow.
func Backoff(base, limit time.Duration, n int) time.Duration {
	doublings := max(n-1, 0)
	if base > limit>>doublings {
		return limit
	}
	return base << doublings
}
