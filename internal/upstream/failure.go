package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
)

// A Kind is a way of failing.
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
	// RetryAfter is the wait that came with the status, or zero.
	RetryAfter time.Duration
	// Refused is as in Reply.
	Refused string
	Err     error

	answer      *Reply // the JSON-RPC error in a 4xx body
	sessionLost bool   // the upstream does not know the session that was sent
	unreachable bool   // no connection could be made
}

func (f *Failure) Error() string {
	if f.Err == nil {
		return string(f.Kind)
	}
	return f.Err.Error()
}

func (f *Failure) Unwrap() error { return f.Err }

// Counts reports whether the failure tells against the upstream's health.
func (f *Failure) Counts() bool {
	switch f.Kind {
	case KindTransport, KindTimeout, KindUnreadable:
		return true
	case KindStatus:
		return f.Status >= http.StatusInternalServerError
	}
	return false
}

// before marks a failure in a step that comes before the call itself.
func (f *Failure) before(step string) *Failure {
	f.Sent, f.answer, f.Err = false, nil, fmt.Errorf("%s: %w", step, f.Err)
	return f
}

// A reworded error keeps its cause for errors.Is and errors.As, and out of its text.
type reworded struct {
	text  string
	cause error
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }

func unreadable(format string, args ...any) *Failure {
	return &Failure{Kind: KindUnreadable, Sent: true, Err: fmt.Errorf(format, args...)}
}

func local(what string, err error) *Failure {
	return &Failure{Kind: KindLocal, Err: fmt.Errorf("%s: %w", what, err)}
}

func declined(e *wire.Error) *Failure {
	return &Failure{Kind: KindProtocol, Err: reworded{fmt.Sprintf("the server answered with JSON-RPC error %d", e.Code), e}}
}

// broken explains an error from the network, or from the end of ctx.
func broken(ctx context.Context, err error, sent bool) *Failure {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return &Failure{Kind: KindTimeout, Sent: sent, Err: reworded{"the server did not answer in time", ctx.Err()}}
	case ctx.Err() != nil:
		return &Failure{Kind: KindCancelled, Sent: sent, Err: reworded{"the request was cancelled", ctx.Err()}}
	}
	return &Failure{Kind: KindTransport, Sent: sent, unreachable: !sent, Err: reworded{describe(err), err}}
}

// describe passes on only the errors whose text is known, because net/http quotes what it cannot parse.
func describe(err error) string {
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
