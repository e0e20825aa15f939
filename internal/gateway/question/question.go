// Package question carries a client's answer to the instance that asked for it. Before MCP 2026-07-28
// an answer is a request of its own, and may arrive at any instance.
package question

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// ErrNotOpen is the same for a question that was put to another caller, has been answered, has ended or never was.
var ErrNotOpen = errors.New("no such question is open")

const (
	idPrefix = "mcpgate-"
	idLength = len(idPrefix) + 26
	purpose  = "answer"
)

// A Store keeps each question in an item for as long as it is open.
type Store struct {
	State store.Table
	Box   *secret.Box // An answer may be anything that a person typed.
	Now   func() time.Time
}

type entry struct {
	Caller  string     `json:"caller"`
	Expires time.Time  `json:"expires"`
	Awaited time.Time  `json:"awaited"` // when the instance that asked was last known to wait
	Answer  store.Blob `json:"answer,omitzero"`
}

func key(id string) store.Key { return store.Key{Partition: "question#" + id, Sort: "state"} }

// IsID reports whether a JSON-RPC id has the form of those that Open gives.
func IsID(id string) bool { return len(id) == idLength && strings.HasPrefix(id, idPrefix) }

// Open returns the id of a new question, which caller may answer for up to limit.
func (s *Store) Open(ctx context.Context, caller string, limit time.Duration) (string, error) {
	id, e := idPrefix+rand.Text()[:idLength-len(idPrefix)], entry{Caller: caller, Expires: s.Now().Add(limit), Awaited: s.Now()}
	_, err := store.Save(ctx, s.State, key(id), e, e.Expires, store.IfAbsent)
	return id, err
}

// An instance shows every heartbeat that it still waits. After abandoned it has crashed, and an answer would be lost.
const (
	heartbeat = 3 * time.Second
	abandoned = 10 * time.Second
)

// Answer stores a response to a question, if it is the first and its caller was the one asked.
func (s *Store) Answer(ctx context.Context, caller, id string, response wire.Message) error {
	var stored store.Blob
	_, err := store.Update(ctx, s.State, key(id), func(e *entry, _ bool) (_ time.Time, err error) {
		if e.Caller != caller || e.Answer.ID != "" || s.Now().Sub(e.Awaited) > abandoned {
			return e.Expires, ErrNotOpen
		}
		if stored.ID == "" {
			stored, err = s.Box.PutBlob(ctx, s.State, purpose, response.Append(nil), []byte(id), e.Expires)
		}
		e.Answer = stored
		return e.Expires, err
	})
	return err
}

// A program answers at once, and a person does not notice half a second.
const (
	firstPoll   = 2 * time.Millisecond
	slowestPoll = 500 * time.Millisecond
)

// ErrUnanswered means that the time for an answer is over. It is not a timeout of the store.
var ErrUnanswered = errors.New("no answer came in time")

// Await returns the response to a question. It outlasts a fault of the store, since a person cannot be asked twice.
// waiting is called at each heartbeat.
func (s *Store) Await(ctx context.Context, id string, waiting func()) (wire.Message, error) {
	for delay := firstPoll; ; delay = min(delay*3/2, slowestPoll) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) {
				return wire.Message{}, cause
			}
			return wire.Message{}, ErrUnanswered
		}
		e, version, err := store.Load[entry](ctx, s.State, key(id))
		if errors.Is(err, store.ErrNotFound) {
			return wire.Message{}, ErrUnanswered
		}
		if e.Answer.ID == "" {
			if err == nil && s.Now().Sub(e.Awaited) >= heartbeat {
				e.Awaited = s.Now()
				_, _ = store.Save(ctx, s.State, key(id), e, e.Expires, store.IfVersion(version)) // The next poll finds out why it failed.
				waiting()
			}
			continue
		}
		if response, err := s.Box.ReadBlob(ctx, s.State, purpose, e.Answer, []byte(id)); err == nil {
			return wire.ParseReply(response)
		}
	}
}

// Close ends a question, answered or not. If that fails, it expires.
func (s *Store) Close(ctx context.Context, id string) {
	_ = s.State.Delete(context.WithoutCancel(ctx), key(id), store.Always)
}
