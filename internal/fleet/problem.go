package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// maxMessage keeps a record within the one KB that a write is billed for.
const maxMessage = 500

// noCredential must not read as a secret's name, or the word after it is masked.
const noCredential = "cannot sign in: "

// A Problem is why a check or a discovery failed. It holds no credential, and is safe to print.
type Problem struct {
	Kind    catalog.Fault `json:"kind"`
	Message string        `json:"message"`
	Time    time.Time     `json:"time"`
	// Retry is when a discovery that met this will be tried again, in which case nothing was withdrawn.
	Retry time.Time `json:"-"`

	countsForBreaker bool
	passing          bool // the same request may well succeed in a moment
	throttled        bool // the server asked for fewer requests
	retryAfter       time.Duration
	needsLogin       bool // the operator's login is missing, or was refused
}

func (p *Problem) Error() string { return fmt.Sprintf("%s: %s", p.Kind, p.Message) }

// diagnose returns the Problem that err shows, or nil if the fault is the gateway's own.
func diagnose(err error, secrets *redact.Secrets, now time.Time) *Problem {
	if credential.OwnFault(err) {
		return nil
	}
	if _, ok := errors.AsType[documentError](err); ok {
		return documentProblem(err, secrets, now)
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok { // Only credentials refuse here.
		p := &Problem{Kind: catalog.FaultAuthentication, Message: sanitize(refusalText(refused), secrets), Time: now.UTC()}
		p.needsLogin = refused.Code == refusal.AuthorizationRequired
		if outage, ok := errors.AsType[*credential.Outage](err); ok {
			p.passing, p.retryAfter = true, outage.RetryAfter
		}
		return p
	}
	failure, ok := errors.AsType[*upstream.Failure](err)
	if !ok {
		return nil
	}
	p := &Problem{Message: errorText(err, secrets), Time: now.UTC(), countsForBreaker: failure.CountsForBreaker()}
	p.passing, p.throttled, p.retryAfter = mayPass(failure), failure.Status == http.StatusTooManyRequests, failure.RetryAfter
	switch failure.Kind {
	case upstream.KindCancelled, upstream.KindLocal:
		return nil
	case upstream.KindTimeout:
		p.Kind = catalog.FaultTimeout
	case upstream.KindAuth:
		p.Kind, p.needsLogin = catalog.FaultAuthentication, true
	case upstream.KindUnreadable, upstream.KindProtocol:
		p.Kind = catalog.FaultSchema
	default:
		p.Kind = catalog.FaultTransport
	}
	return p
}

// documentProblem never counts for the breaker: the document may be served from elsewhere.
func documentProblem(err error, secrets *redact.Secrets, now time.Time) *Problem {
	p := &Problem{Kind: catalog.FaultDocument, Message: sanitize(err.Error(), secrets), Time: now.UTC()}
	if failure, ok := errors.AsType[*upstream.Failure](err); ok {
		p.passing, p.retryAfter = mayPass(failure), failure.RetryAfter
	}
	return p
}

// mayPass reports whether a failure is of a kind that comes and goes.
func mayPass(failure *upstream.Failure) bool {
	switch status := failure.Status; failure.Kind {
	case upstream.KindTransport:
		return !errors.Is(failure, egress.ErrRefused)
	case upstream.KindStatus:
		return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	case upstream.KindProtocol:
		answer, ok := errors.AsType[*wire.Error](failure)
		return ok && answer.Code == wire.CodeInternal
	}
	return failure.Kind == upstream.KindTimeout
}

// breakerProblem returns why a breaker is not closed: its cause, or the last error of r if that says the same or is newer.
func breakerProblem(state breaker.State, r *lifecycleRecord, now time.Time) *Problem {
	p := &Problem{Kind: catalog.FaultTransport, Message: cmp.Or(state.Cause, "requests to it keep failing"), Time: state.LastFailure, passing: true}
	if store.InFuture(p.Time, now) {
		p.Time = now.UTC()
	}
	if last := r.LastError; last.Time.After(p.Time) || last.Message == p.Message {
		p.Kind, p.Message, p.Time = last.Kind, last.Message, later(p.Time, last.Time)
	}
	return p
}

// refusalText gives a credential's cause, which callers are not told.
func refusalText(refused *refusal.Error) string {
	if refused.Cause != nil {
		return noCredential + refused.Cause.Error()
	}
	return refused.Message
}

// errorText adds the server's own words, which a Failure leaves out because they may echo a credential.
func errorText(err error, secrets *redact.Secrets) string {
	message := err.Error()
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		message = refusalText(refused)
	} else if answer, ok := errors.AsType[*wire.Error](err); ok {
		message += ": " + answer.Message
	}
	return sanitize(message, secrets)
}

// sanitize makes a message safe to store and print. It clips last, since half a secret would not be recognized.
func sanitize(message string, secrets *redact.Secrets) string {
	return visible.Clip(visible.Line(redact.MaskText(secrets.Text(message))), maxMessage)
}
