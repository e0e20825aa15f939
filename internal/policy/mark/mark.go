// Package mark remembers which callers have read text from an untrusted source.
package mark

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/background"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// A Mark says that a caller, or one of its runs, has read untrusted text.
type Mark struct {
	ID      string `json:"id"`
	Tenant  string `json:"tenant"`
	Agent   string `json:"agent,omitzero"`
	Person  string `json:"person,omitzero"`
	Subject string `json:"subject,omitzero"` // of a token. Two can have one Person.
	// Holder is the start of its caller's id, which tells the tenant and agent from later ones of their names.
	Holder string `json:"holder"`
	Run    string `json:"run,omitzero"` // set under mark_scope: run; the caller's own text

	Since   time.Time `json:"since"`
	Expires time.Time `json:"expires"`
	// Reads has one for each source, the latest first. A later read within Slack of the first of them may be missing.
	Reads []Read `json:"reads"`
}

// A Read is one delivery of untrusted text.
type Read struct {
	Server string `json:"server"`
	Kind   string `json:"kind"` // tool, prompt or resource
	// Name is a public name or a masked URI, or "" for a list of resources.
	Name string    `json:"name,omitzero"`
	Call string    `json:"call,omitzero"` // whose record has the arguments and the start of the result
	Time time.Time `json:"time"`
}

// sameSource takes all of a server's resources for one, since they can be any number.
func (r Read) sameSource(other Read) bool {
	return r.Server == other.Server && r.Kind == other.Kind && (r.Kind == "resource" || r.Name == other.Name)
}

// MaxReads bounds the sources that a mark names.
const MaxReads = 16

const maxRunName = 256

// Slack is how much longer than ttl a mark is stored for, so that most reads find one that lasts long enough.
// It is 15 minutes of a day.
func Slack(ttl time.Duration) time.Duration { return ttl / 96 }

// A Store keeps each mark in one item.
type Store struct {
	State store.Table
	Now   func() time.Time
}

// A Scope is what one mark belongs to: a caller, or one of its runs.
type Scope struct {
	Caller identity.Caller
	Run    string
}

// ScopeOf returns that of a caller's request, which names run or none.
func ScopeOf(view *config.View, caller identity.Caller, run string) Scope {
	if agent := view.Agent(caller.Agent); agent == nil || agent.MarkScope != config.MarkRun {
		run = ""
	}
	return Scope{caller, run}
}

func partition(tenant string) string { return "mark#" + tenant }

// key puts a caller's mark just before those of its runs. Both are outside text, so it holds only their digests.
func (s Scope) key() store.Key {
	const digits = 24
	s.Caller.PersonSince = 0 // A suspension does not make a person's model forget what it read.
	digest := func(text string) string { sum := wire.Digest([]byte(text)); return sum[len(sum)-digits:] }
	key := store.Key{Partition: partition(s.Caller.Tenant), Sort: digest(s.Caller.ID())}
	if s.Run != "" {
		key.Sort += "-" + digest(s.Run)
	}
	return key
}

// ID returns that of the scope's mark.
func (s Scope) ID() string { return s.key().Sort }

// Add sees to it that the scope is marked for at least ttl from now. It writes only if the stored mark
// would end sooner, or has room for a source that it lacks.
func (s *Store) Add(ctx context.Context, scope Scope, read Read, ttl time.Duration) error {
	key := scope.key()
	_, err := store.Update(ctx, s.State, key, func(m *Mark, exists bool) (time.Time, error) {
		now := s.Now().UTC()
		if !m.Expires.Before(now.Add(ttl)) && (len(m.Reads) == MaxReads || slices.ContainsFunc(m.Reads, read.sameSource)) {
			return time.Time{}, store.ErrUnchanged
		}
		if read.Time = now.Truncate(time.Millisecond); !exists {
			c := scope.Caller
			*m = Mark{
				ID: key.Sort, Tenant: c.Tenant, Agent: c.Agent, Person: c.Person, Subject: c.Subject, Holder: c.TenantID() + "/" + c.AgentID(),
				Run: visible.Clip(strings.ToValidUTF8(redact.MaskText(scope.Run), "\uFFFD"), maxRunName), Since: read.Time,
			}
		}
		if until := read.Time.Add(ttl + Slack(ttl)); until.After(m.Expires) {
			m.Expires = until
		}
		m.Reads = slices.Insert(slices.DeleteFunc(m.Reads, read.sameSource), 0, read)
		m.Reads = m.Reads[:min(len(m.Reads), MaxReads)]
		return m.Expires, nil
	})
	if err != nil {
		return fmt.Errorf("store a mark: %w", err)
	}
	return nil
}

// maxFound bounds the marks of a caller's runs that Find returns.
const maxFound = 4

// Find returns the marks that hold in a scope. A run has its own and its caller's. Outside any run, that of
// every run holds too, so that leaving out a run's name sheds nothing, and nor does a change of mark_scope.
func (s *Store) Find(ctx context.Context, scope Scope) (marks []Mark, err error) {
	ofCaller := Scope{Caller: scope.Caller}.key()
	if scope.Run == "" {
		return s.firstFrom(ctx, ofCaller)
	}
	read := func(key store.Key) func() (Mark, error) {
		return background.Start(ctx, func(ctx context.Context) (Mark, error) {
			m, _, err := store.Load[Mark](ctx, s.State, key)
			return m, err
		})
	}
	for _, wait := range []func() (Mark, error){read(scope.key()), read(ofCaller)} {
		if m, err := wait(); err == nil {
			marks = append(marks, m)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return marks, nil
}

// firstFrom returns the first few of a caller's marks, given the key of the one that is of no run.
func (s *Store) firstFrom(ctx context.Context, ofCaller store.Key) ([]Mark, error) {
	all := store.Prefix(ofCaller.Partition, ofCaller.Sort)
	all.Limit = maxFound
	return store.LoadAll[Mark](ctx, s.State, all)
}
