package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
)

// A Kind classifies a Failure.
type Kind string

// The kinds.
const (
	KindTransport  Kind = "transport"
	KindTimeout    Kind = "timeout"
	KindCancelled  Kind = "cancelled"
	KindAuth       Kind = "authentication"
	KindStatus     Kind = "status" // a 3xx, a 429, a 5xx, or another 4xx with no JSON-RPC error
	KindUnreadable Kind = "unreadable"
	KindLocal      Kind = "local" // the gateway's own store or credential failed
	// KindProtocol is a working upstream that the gateway cannot agree with: it
	// shares no revision, waits for what was refused, or answered a handshake or
	// a listing with a JSON-RPC error, which errors.As then finds as a *wire.Error.
	KindProtocol Kind = "protocol"
)

// A Failure is a request that got no usable answer. Its text quotes nothing that
// could hold a credential: no URL, challenge or body.
type Failure struct {
	Kind   Kind
	Sent   bool // the upstream may have run the call
	Status int  // the HTTP status, if that is what went wrong
	// RetryAfter is the response's Retry-After, or zero.
	RetryAfter time.Duration
	Err        error

	errorReply  *Reply // the JSON-RPC error in a 4xx body
	body        string // see Body
	sessionLost bool   // the upstream does not know the session that was sent
	unreachable bool   // no connection could be made
	forbidden   bool   // see Forbidden
	beforeCall  bool   // it befell a step such as the handshake
}

func (f *Failure) Error() string {
	if f.Err == nil {
		return string(f.Kind)
	}
	return f.Err.Error()
}

func (f *Failure) Unwrap() error { return f.Err }

// CountsForBreaker reports whether the failure counts toward opening a circuit breaker, the server's or a tenant's.
func (f *Failure) CountsForBreaker() bool {
	switch f.Kind {
	case KindTransport, KindTimeout, KindUnreadable:
		return true
	case KindStatus:
		return f.Status >= http.StatusInternalServerError
	}
	return false
}

// Unreachable reports whether no connection could be made, which nothing in a call can cause.
func (f *Failure) Unreachable() bool { return f.unreachable }

// Declined reports whether the server received the call and turned it away without running it, as with a 429.
func (f *Failure) Declined() bool { return !f.Sent && f.Status != 0 && !f.beforeCall }

// Forbidden reports a 403 that says nothing of the credential. A firewall sends one for what a single call holds.
func (f *Failure) Forbidden() bool { return f.forbidden && !f.beforeCall }

// inStep attributes f to a step other than the call itself, such as the handshake, so the call was not sent.
func (f *Failure) inStep(step string) *Failure {
	f.Sent, f.beforeCall, f.errorReply, f.Err = false, true, nil, fmt.Errorf("%s: %w", step, f.Err)
	return f
}

// A safeError has a text of our own, since its cause's may quote a credential. errors.Is and errors.As still
// find the cause.
type safeError struct {
	text  string
	cause error
}

func (e safeError) Error() string { return e.text }
func (e safeError) Unwrap() error { return e.cause }

func unreadableFailure(format string, args ...any) *Failure {
	return &Failure{Kind: KindUnreadable, Sent: true, Err: fmt.Errorf(format, args...)}
}

func localFailure(what string, err error) *Failure {
	return &Failure{Kind: KindLocal, Err: fmt.Errorf("%s: %w", what, err)}
}

func rpcFailure(e *wire.Error) *Failure {
	return &Failure{Kind: KindProtocol, Err: safeError{fmt.Sprintf("the server answered with JSON-RPC error %d", e.Code), e}}
}

// networkFailure classifies an error from the network. If ctx has ended, that is the cause, and err may be nil.
func networkFailure(ctx context.Context, err error, sent bool) *Failure {
	switch aborted, isFailure := errors.AsType[*Failure](context.Cause(ctx)); {
	case isFailure:
		return new(*aborted)
	case errors.Is(context.Cause(ctx), context.DeadlineExceeded):
		return &Failure{Kind: KindTimeout, Sent: sent, Err: safeError{"the server did not answer in time", context.DeadlineExceeded}}
	case ctx.Err() != nil:
		return &Failure{Kind: KindCancelled, Sent: sent, Err: safeError{"the request was cancelled", ctx.Err()}}
	case errors.Is(err, errEncoding):
		return unreadableFailure("%w", errEncoding)
	case !sent && (errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)):
		return localFailure("opening a connection", err) // The gateway has run out of files.
	}
	return &Failure{Kind: KindTransport, Sent: sent, unreachable: !sent, Err: safeError{safeErrorText(err), err}}
}

// safeErrorText passes on only the texts that are known to be safe, because net/http quotes what it cannot parse.
func safeErrorText(err error) string {
	var (
		network     net.Error
		certificate *tls.CertificateVerificationError
	)
	switch {
	case errors.Is(err, egress.ErrRefused), errors.As(err, &network), errors.As(err, &certificate):
		return err.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the server closed the connection before it had answered"
	case errors.As(err, new(tls.RecordHeaderError)):
		return "the server does not speak TLS; check the URL's scheme and port"
	}
	return "the connection failed, or did not carry valid HTTP"
}
