package fleet

import (
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// maxMessage keeps a record within the one KB that a write is billed for.
const maxMessage = 500

// A Problem is why a check or a discovery failed. It holds no credential, and is safe to print.
type Problem struct {
	Kind    catalog.Fault `json:"kind"`
	Message string        `json:"message"`
	Time    time.Time     `json:"time"`

	countsForBreaker bool
}

func (p *Problem) Error() string { return fmt.Sprintf("%s: %s", p.Kind, p.Message) }

// diagnose returns the Problem that err shows, or nil if the fault is the gateway's own.
func diagnose(err error, secrets *redact.Secrets, now time.Time) *Problem {
	if refused, ok := errors.AsType[*refusal.Error](err); ok { // Only credentials refuse here.
		message := refused.Message
		if refused.Cause != nil {
			message = "no credential: " + refused.Cause.Error()
		}
		return &Problem{Kind: catalog.FaultAuthentication, Message: sanitize(message, secrets), Time: now.UTC()}
	}
	failure, ok := errors.AsType[*upstream.Failure](err)
	if !ok {
		return nil
	}
	p := &Problem{Message: errorText(err, secrets), Time: now.UTC(), countsForBreaker: failure.CountsForBreaker()}
	switch failure.Kind {
	case upstream.KindCancelled, upstream.KindLocal:
		return nil
	case upstream.KindTimeout:
		p.Kind = catalog.FaultTimeout
	case upstream.KindAuth:
		p.Kind = catalog.FaultAuthentication
	case upstream.KindUnreadable, upstream.KindProtocol:
		p.Kind = catalog.FaultSchema
	default:
		p.Kind = catalog.FaultTransport
	}
	return p
}

// errorText adds the server's own words, which a Failure leaves out because they may echo a credential.
func errorText(err error, secrets *redact.Secrets) string {
	message := err.Error()
	if answer, ok := errors.AsType[*wire.Error](err); ok {
		message += ": " + answer.Message
	}
	return sanitize(message, secrets)
}

// sanitize makes a message safe to store and print. It clips last, since half a secret would not be recognized.
func sanitize(message string, secrets *redact.Secrets) string {
	return visible.Clip(visible.Line(redact.MaskText(secrets.Text(message))), maxMessage)
}
