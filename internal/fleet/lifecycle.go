package fleet

// A State is where a server is in its lifecycle.
type State string

// The states.
const (
	Stopped  State = "stopped"
	Starting State = "starting"
	Ready    State = "ready"
	Degraded State = "degraded"
	Failed   State = "failed"
)

// An Input is something that happened to a server.
type Input int

// The inputs.
const (
	Start Input = iota
	Stop
	CheckPassed
	CheckFailed
	Discovered
	DiscoveryFailed
)

// FailureThreshold is the number of failed checks in a row that fails a server.
const FailureThreshold = 3

// Health is all that a server's next state depends on.
type Health struct {
	State State `json:"state"`
	// Failures counts failed checks in a row, up to FailureThreshold.
	Failures int `json:"failures,omitzero"`
	// Discovered holds from a good discovery until a failed one, or until the server starts again.
	Discovered bool `json:"discovered,omitzero"`
}

// Next returns the health after an input.
func (h Health) Next(input Input) Health {
	if h.State == Stopped {
		if input == Start {
			return Health{State: Starting}
		}
		return h
	}
	switch input {
	case Stop:
		return Health{State: Stopped}
	case CheckPassed, Discovered:
		h.Discovered = h.Discovered || input == Discovered
		return h.afterSuccess()
	case CheckFailed:
		h.Failures = min(h.Failures+1, FailureThreshold)
		return h.afterFailure()
	case DiscoveryFailed:
		h.Discovered = false
		return h.afterFailure()
	}
	return h
}

func (h Health) afterSuccess() Health {
	if h.State == Failed {
		return Health{State: Starting} // It may have changed while it was down.
	}
	h.Failures = 0
	if h.Discovered {
		h.State = Ready
	}
	return h
}

func (h Health) afterFailure() Health {
	h.State = Degraded
	if h.Failures == FailureThreshold {
		h.State = Failed
	}
	return h
}
