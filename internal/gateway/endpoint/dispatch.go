package endpoint

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/telemetry"
)

// The methods that the endpoint answers by itself.
const (
	methodInitialize = "initialize"
	methodPing       = "ping"
	methodSetLevel   = "logging/setLevel"
	methodDiscover   = "server/discover"
	methodListen     = "subscriptions/listen"
)

// An exchange is one request and the way to answer it.
type exchange struct {
	gateway.Request
	id   jsontext.Value
	meta wire.Object
	out  *reply
	http *http.Request

	result   telemetry.Result
	answered time.Time
}

func (h *Handler) dispatch(ctx context.Context, x *exchange) {
	h.startOperation(x)
	defer func() { x.Operation.End(x.result, x.answered) }()

	broker, modern := x.Via == gateway.ViaBroker, x.Revision.Modern()
	switch method := x.Method; {
	case method == wire.MethodCallTool && broker:
		h.call(ctx, x, h.Broker.Call)
	case gateway.IsCall(method) && !broker:
		h.call(ctx, x, h.Gateway.Call) // Whatever refuses these is recorded there, the off switch included.
	case x.IsTaskMethod() && method != wire.MethodListTasks:
		h.call(ctx, x, h.Gateway.Task)

	case x.Lapsed():
		x.answer(nil, h.Gateway.RefuseLapsed(&x.Request))
	case x.Snapshot.Off.Off:
		x.send(http.StatusServiceUnavailable, &wire.Message{ID: x.id, Error: wire.Errorf(wire.CodeRefused, "%s", gateway.SwitchedOff)})
	case !x.exists():
		x.send(http.StatusNotFound, &wire.Message{ID: x.id, Error: wire.Errorf(wire.CodeInvalidRequest, "This caller has no such server or skill.")})

	case x.IsTaskMethod():
		h.call(ctx, x, h.Gateway.Task)
	case method == wire.MethodListTools && broker:
		x.answer(h.Broker.Tools(&x.Request), nil)
	case gateway.IsList(method) && !broker:
		h.list(ctx, x)

	case method == methodInitialize && !modern:
		x.answer(h.initialize(ctx, x), nil)
	case method == methodPing && !modern:
		x.answer(wire.Object{}, nil)
	case method == methodSetLevel && !modern && h.Gateway.Streams:
		x.answer(wire.Object{}, h.Gateway.SetLogLevel(ctx, &x.Request))
	case method == methodDiscover && modern:
		x.answer(h.discover(ctx, x), nil)
	case method == methodListen && modern:
		x.endSubscription()
	default:
		status := http.StatusOK
		if modern { // which tells the client that this is such a server (Streamable HTTP: Protocol Version Header)
			status = http.StatusNotFound
		}
		x.send(status, &wire.Message{ID: x.id, Error: wire.Errorf(wire.CodeMethodNotFound, "Method not found")})
	}
}

// exists reports whether the server or skill in the path is one that the caller has.
func (x *exchange) exists() bool {
	switch {
	case x.Server != "":
		return len(x.Servers()) > 0
	case x.Skill != "":
		return slices.ContainsFunc(x.Access().Skills(), func(s *config.Skill) bool { return s.ID == x.Skill })
	}
	return true
}

// call runs a request that may reach an upstream, and so may be long, send notifications, or be cancelled.
func (h *Handler) call(ctx context.Context, x *exchange, through func(context.Context, *gateway.Request, func(*gateway.Answer))) {
	if !x.Revision.Modern() { // From 2026-07-28 on, only closing the request cancels (Streamable HTTP: Cancellation).
		var done func()
		ctx, done = h.running.add(ctx, &x.Request, x.id)
		defer done()
	}
	if x.out.canStream() {
		x.Notify, x.Ask = x.out.notify, x.out.ask
		if x.meta.Get("progressToken") != nil || x.Method == wire.MethodTaskResult {
			x.out.keepAlive()
		}
	}
	through(ctx, &x.Request, func(a *gateway.Answer) {
		switch {
		case a.SessionNotFound(): // It makes the client start a new one (MCP 2025-11-25, Transports: Session Management).
			x.send(http.StatusNotFound, &wire.Message{ID: x.id, Error: a.Refusal()})
		case h.challenge(x, a.MissingScopes()):
			refused := a.Refusal()
			refused.Message = "Nothing was sent. Sign in again with these scopes too, and repeat the call: " + strings.Join(a.MissingScopes(), ", ")
			x.send(http.StatusForbidden, &wire.Message{ID: x.id, Error: refused})
		default:
			x.send(x.statusOf(a.Error), &wire.Message{ID: x.id, Result: a.Result, Error: a.Error, Extra: a.Extra})
		}
	})
}

// challenge asks the client to get a token with more scopes, if its issuer is set to have that, and reports whether it did.
func (h *Handler) challenge(x *exchange, missing []string) bool {
	if len(missing) == 0 || x.out.batch != nil {
		return false
	}
	view := x.Snapshot.View
	challenge := identity.StepUpChallenge(view, x.Caller, missing, h.BaseURL(view, x.http), strings.TrimSuffix(x.http.URL.Path, "/"))
	if challenge != "" {
		x.out.w.Header().Set("WWW-Authenticate", challenge)
	}
	return challenge != ""
}

func (x *exchange) answer(result wire.Object, failure *wire.Error) {
	x.send(x.statusOf(failure), &wire.Message{ID: x.id, Result: result, Error: failure})
}

// statusOf gives the HTTP statuses that MCP 2026-07-28 ties to some errors (Streamable HTTP: Request Metadata).
// Older clients expect 200 for all.
func (x *exchange) statusOf(failure *wire.Error) int {
	if failure != nil && x.Revision.Modern() {
		switch failure.Code {
		case wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedRevision:
			return http.StatusBadRequest
		}
	}
	return http.StatusOK
}

// endSubscription acknowledges no kind of notification, and ends: a held stream would be billed until it timed out.
func (x *exchange) endSubscription() {
	tagged := wire.Object{{Name: "_meta", Value: wire.Object{{Name: wire.MetaSubscriptionID, Value: x.id}}.JSON()}}
	x.out.notify("notifications/subscriptions/acknowledged", tagged.With("notifications", emptyObject))
	x.answer(x.Complete(tagged), nil)
}

var emptyObject = jsontext.Value("{}")
