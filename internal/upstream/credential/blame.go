package credential

import (
	"errors"
	"time"

	"mcpgate/internal/secret"
)

// An ownError is a failure of the gateway's own store, or of the service that gives it a role.
type ownError struct{ error }

func (e ownError) Unwrap() error { return e.error }

// own marks an error as the gateway's own. It passes nil on.
func own(err error) error {
	if err == nil {
		return nil
	}
	return ownError{err}
}

// OwnFault reports whether a credential could not be had because a part of the gateway is unavailable, such as
// its vault or its store. That says nothing of the server or of its entry.
func OwnFault(err error) bool {
	_, marked := errors.AsType[ownError](err)
	return marked || errors.Is(err, secret.ErrUnavailable)
}

// An Outage is a token that could not be had, though its authorization server has refused nothing.
type Outage struct {
	Reason string
	// RetryAfter is how long another try would be in vain.
	RetryAfter time.Duration
}

func (o *Outage) Error() string { return o.Reason }
