package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

var errNoReply = errors.New("the server's stream ended without a reply")

const (
	// maxServerRequests bounds the requests that an upstream may make in one operation, since each costs a POST.
	maxServerRequests = 256
	// refusalWait is how long an upstream without sessions has to reply after a
	// refusal. It may have no way to match the refusal to the call, and wait for ever.
	refusalWait = 2 * time.Second
)

// await reads events until the reply to a. Closing source ends the wait.
func (l *link) await(ctx context.Context, a *ask, events *sse.Reader, source io.Closer) (*Reply, *Failure) {
	var patience *time.Timer
	defer func() {
		if patience != nil {
			patience.Stop()
		}
	}()
	for {
		event, err := events.Next()
		if reply, failure := l.receiveEvent(ctx, a, event, err); reply != nil || failure != nil {
			return reply, failure
		}
		switch {
		case err == nil, errors.Is(err, sse.ErrTooLarge):
		case patience != nil && !patience.Stop():
			return nil, &Failure{Kind: KindProtocol, Sent: true, Err: errors.New("the server kept waiting for a request that the gateway had refused")}
		case errors.Is(err, io.EOF) && ctx.Err() == nil:
			return nil, unreadable("%w", errNoReply)
		default:
			return nil, broken(ctx, err, true)
		}
		if l.refused != "" && patience == nil && l.session == "" && l.legacy == nil {
			patience = time.AfterFunc(refusalWait, func() { source.Close() })
		}
	}
}

// receiveEvent is receive for what sse.Reader.Next returned.
func (l *link) receiveEvent(ctx context.Context, a *ask, event sse.Event, err error) (*Reply, *Failure) {
	switch {
	case event.Name == endpointEvent && l.legacy == nil:
		return nil, unreadable("the server speaks legacy SSE; set transport: sse or auto")
	case event.Name != "", len(event.Data) == 0:
		return nil, nil
	case errors.Is(err, sse.ErrTooLarge):
		return a.cut(event.Data)
	case err != nil && !jsontext.Value(event.Data).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)):
		return nil, nil // The stream ended in the middle of it.
	}
	return l.receive(ctx, a, event.Data)
}

// receive acts on one JSON text. It returns neither a reply nor a failure while the reply is still to come.
func (l *link) receive(ctx context.Context, a *ask, data []byte) (*Reply, *Failure) {
	if jsontext.Value(data).Kind() != '[' {
		return l.receiveMessage(ctx, a, data)
	}
	batch, _ := wire.ParseArray(data) // 2025-03-26 allows these.
	for _, member := range batch {
		if reply, failure := l.receiveMessage(ctx, a, member); reply != nil || failure != nil {
			return reply, failure
		}
	}
	return nil, nil
}

func (l *link) receiveMessage(ctx context.Context, a *ask, data []byte) (*Reply, *Failure) {
	m, err := wire.ParseReply(data)
	switch {
	case m.Method != "" && hasID(m.ID): // It waits for an answer even if its params are malformed.
		return nil, l.respond(ctx, m)
	case err != nil && bytes.Equal(m.ID, a.id):
		return nil, unreadable("%w", reworded{"the server's reply is not valid JSON-RPC", err})
	case err != nil: // Some servers send keep-alives as data.
	case m.Method != "":
		l.notify(ctx, a, m)
	case a.answeredBy(m) && m.Error != nil:
		return &Reply{Error: m.Error, Extra: m.Extra}, nil
	case a.answeredBy(m):
		return &Reply{Result: m.Result, Extra: m.Extra}, nil
	}
	return nil, nil
}

func hasID(id jsontext.Value) bool { return id != nil && id.Kind() != 'n' }

// answeredBy reports whether the response m is for a. An error has no id when the server did not get that far.
func (a *ask) answeredBy(m wire.Message) bool {
	return bytes.Equal(m.ID, a.id) || m.Error != nil && !hasID(m.ID)
}

// cut is receive for a message of which only the first bytes were read.
func (a *ask) cut(first []byte) (*Reply, *Failure) {
	m, _ := wire.ParseReply(first) // It fails, with the members that came whole.
	switch {
	case strings.HasPrefix(m.Method, "notifications/"):
		return nil, nil
	case m.Method != "", m.Params != nil, jsontext.Value(first).Kind() != '{':
		return nil, unreadable("the server sent over %d bytes that are not a reply", a.limit)
	case hasID(m.ID) && !bytes.Equal(m.ID, a.id):
		return nil, nil
	}
	return &Reply{Cut: first}, nil
}

func (l *link) notify(ctx context.Context, a *ask, m wire.Message) {
	switch m.Method {
	case "notifications/tools/list_changed", "notifications/prompts/list_changed", "notifications/resources/list_changed":
		if changed := l.listChanged; changed != nil && (l.legacy == nil || l.habits().legacyChangeDue(l.client.now())) {
			l.listChanged = nil
			changed(ctx, l.Server.ID)
		}
	default:
		if a.Notify != nil {
			params, _ := wire.ParseObject(m.Params.JSON()) // A copy, as the next event takes this one's memory.
			a.Notify(m.Method, params)
		}
	}
}

// respond answers a ping, and refuses any other request. The caller's client is
// out of reach: its answer could arrive at another instance.
func (l *link) respond(ctx context.Context, m wire.Message) *Failure {
	response := wire.Message{ID: m.ID, Result: wire.Object{}}
	if m.Method != "ping" {
		const maxMethod = 64
		l.refused = visible.Cut(m.Method, maxMethod)
		response.Error = wire.Errorf(wire.CodeMethodNotFound, "The gateway does not relay requests from a server to its client")
	}
	if l.Protocol.Revision.Modern() {
		return &Failure{Kind: KindProtocol, Sent: true, Err: fmt.Errorf("the server made a request of its own, which %s forbids", l.Protocol.Revision)}
	}
	if l.asked++; l.asked > maxServerRequests {
		return unreadable("the server made over %d requests of its own", maxServerRequests)
	}
	failure := l.tell(ctx, response)
	switch {
	case failure == nil, response.Error == nil: // The call may well survive a lost pong.
		return nil
	case ctx.Err() != nil:
		return broken(ctx, nil, true)
	}
	return &Failure{Kind: KindProtocol, Sent: true, Err: fmt.Errorf("the server made a request of its own, and did not take the refusal: %s", failure.Error())}
}
