// Package task remembers the calls that go on at an upstream after they were answered, so that a later
// request to any instance can authorize a poll, and settle what the call has claimed.
package task

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// A Task is one call, under that call's id.
type Task struct {
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	// Record is the call's, less its outcome.
	Record audit.Record `json:"record"`

	// These repeat the request, so that each poll is judged as the call would be now.
	Revision  wire.Revision  `json:"revision"`
	Endpoint  Endpoint       `json:"endpoint"`
	Name      string         `json:"name"`
	Run       string         `json:"run,omitzero"`
	Arguments jsontext.Value `json:"arguments"`
	Abridged  bool           `json:"abridged,omitzero"` // Arguments are only their start
	Progress  jsontext.Value `json:"progress,omitzero"` // the client's token
	Marked    bool           `json:"marked,omitzero"`   // its run holds a marker for it

	Upstream Upstream `json:"upstream"`
	// State is the task as the client was first told of it.
	State jsontext.Value `json:"state"`
	// Result is set for a call that the gateway ran to its end, for a client that wanted a task.
	Result store.Blob `json:"result,omitzero"`
	// Questions are those of a 2026-07-28 task, by their keys.
	Questions map[string]Question `json:"questions,omitempty"`

	Deadline time.Time `json:"deadline"` // when its outcome is overdue, unless a poll moves that
	Expires  time.Time `json:"expires"`
	Ended    bool      `json:"ended,omitzero"`    // its outcome is recorded
	EndedBy  string    `json:"ended_by,omitzero"` // chosen by the poll that records it
	Lost     bool      `json:"lost,omitzero"`     // its server no longer knows it
}

// An Endpoint is the part of the gateway that the call was made to.
type Endpoint struct {
	Server string `json:"server,omitzero"`
	Skill  string `json:"skill,omitzero"`
	Via    string `json:"via,omitzero"`
}

// Upstream says where the task runs.
type Upstream struct {
	ID string `json:"id,omitzero"`
	// Server changes with the server's address, and with a later server of its name.
	Server        string         `json:"server"`
	Run           string         `json:"run,omitzero"`
	ClientSession string         `json:"client_session,omitzero"`
	Capabilities  jsontext.Value `json:"capabilities,omitzero"` // of that session
	Progress      jsontext.Value `json:"progress,omitzero"`
}

// A Question is a request for input that the client has been shown.
type Question struct {
	Method   string `json:"method"`
	Answered bool   `json:"answered,omitzero"`
}

const (
	// patience is how long a task may go unpolled before its outcome counts as unknown.
	patience = 15 * time.Minute
	// A server may keep a task past its ttl, which some count from the task's end.
	minLifetime = 24 * time.Hour
	maxLifetime = 7 * 24 * time.Hour
)

// Renew moves the deadline of a task that is known to be under way, if enough of it has passed to be worth
// the writes. ttl and interval are the server's, or zero.
func (t *Task) Renew(now time.Time, ttl, interval time.Duration) (moved bool) {
	wait := max(patience, 3*min(interval, minLifetime/4))
	if left := t.Began.Add(ttl).Sub(now); left > 0 {
		wait = min(wait, left)
	}
	if t.Deadline.Sub(now) > wait/2 {
		return false
	}
	t.Deadline, t.Expires = now.Add(wait), now.Add(min(max(ttl, minLifetime, t.Expires.Sub(now)), maxLifetime))
	return true
}

const (
	purpose       = "task"
	resultPurpose = "task-result"
)

// A Store keeps each caller's tasks in a partition, encrypted, since they hold arguments.
type Store struct {
	State store.Table
	Box   *secret.Box
}

func partition(caller string) string { return "task#" + wire.Digest([]byte(caller)) }

func bound(caller, id string) []byte { return []byte(id + " " + caller) }

// Create stores a new task, with its result if it has one already.
func (s *Store) Create(ctx context.Context, caller string, t *Task, result jsontext.Value) (err error) {
	if result != nil {
		if t.Result, err = s.Box.PutBlob(ctx, s.State, resultPurpose, result, bound(caller, t.ID), t.Expires); err != nil {
			return err
		}
	}
	return s.save(ctx, caller, t, store.IfAbsent)
}

// Get returns store.ErrNotFound for any id but one of the caller's own.
func (s *Store) Get(ctx context.Context, caller, id string) (*Task, error) {
	t, _, err := s.load(ctx, caller, id)
	return t, err
}

// ReadResult returns what Create was given.
func (s *Store) ReadResult(ctx context.Context, caller string, t *Task) (jsontext.Value, error) {
	return s.Box.ReadBlob(ctx, s.State, resultPurpose, t.Result, bound(caller, t.ID))
}

// Update stores a task if change reports that it has changed it, and returns that report. change may run several times.
func (s *Store) Update(ctx context.Context, caller, id string, change func(*Task) bool) (changed bool, err error) {
	err = store.Retry(ctx, func() error {
		t, version, err := s.load(ctx, caller, id)
		if changed = err == nil && change(t); !changed {
			return err
		}
		return s.save(ctx, caller, t, store.IfVersion(version))
	})
	return changed && err == nil, err
}

// List returns up to limit of the caller's tasks, oldest first, from the id from on. next is the id that follows them, or "".
func (s *Store) List(ctx context.Context, caller, from string, limit int) (tasks []*Task, next string, err error) {
	items, err := s.State.Query(ctx, store.Range{Partition: partition(caller), From: from, Limit: limit + 1})
	if len(items) > limit {
		items, next = items[:limit], items[limit].Sort
	}
	for _, item := range items {
		if t, err := s.decode(ctx, caller, item); err == nil {
			tasks = append(tasks, t)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, "", err
		}
	}
	return tasks, next, err
}

func (s *Store) load(ctx context.Context, caller, id string) (*Task, store.Version, error) {
	if !audit.IsID(id) {
		return nil, "", store.ErrNotFound
	}
	item, err := s.State.Get(ctx, store.Key{Partition: partition(caller), Sort: id})
	if err != nil {
		return nil, "", err
	}
	t, err := s.decode(ctx, caller, item)
	return t, item.Version, err
}

// decode takes a task that was encrypted under a lost key for one that is gone.
func (s *Store) decode(ctx context.Context, caller string, item store.Item) (*Task, error) {
	encrypted, err := store.Decode[string](item)
	if err != nil {
		return nil, err
	}
	t := new(Task)
	if err = s.Box.DecryptJSON(ctx, purpose, encrypted, bound(caller, item.Sort), t); errors.Is(err, secret.ErrDecrypt) {
		err = store.ErrNotFound
	}
	return t, err
}

func (s *Store) save(ctx context.Context, caller string, t *Task, cond store.Condition) error {
	encrypted, err := s.Box.EncryptJSON(ctx, purpose, t, bound(caller, t.ID))
	if err == nil {
		_, err = store.Save(ctx, s.State, store.Key{Partition: partition(caller), Sort: t.ID}, encrypted, t.Expires, cond)
	}
	return err
}
