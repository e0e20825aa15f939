package execution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// An Index lists the executions of one workflow that one caller's repeats can meet. Starting an execution is one
// conditional write of it, which rules out a duplicate and keeps the limit exact. All else in it is a hint:
// the execution's own item says where it stands.
type Index struct {
	Entries []entry `json:"entries"` // oldest first

	key     store.Key
	version store.Version
}

type entry struct {
	ID    string `json:"id"`
	Given string `json:"given"`          // short, like Run
	Input string `json:"input,omitzero"` // if defaults made it differ
	Run   string `json:"run"`
	Named bool   `json:"named,omitzero"`
	// Holds is until when it counts as unfinished. It is zero once it is known to have finished.
	Holds time.Time `json:"holds,omitzero"`
	Keep  time.Time `json:"keep"`
}

const (
	// maxFinished bounds the entries that are kept to tell a repeat how its execution finished.
	maxFinished = 200
	// slack is added to an entry's times, so that a caller who polls does not rewrite the index each time.
	slack = 10 * time.Minute
	// maxFound is as many executions as are read for a repeat that could mean any of them.
	maxFound = 10
)

// Limit returns how many executions of one workflow a caller may have unfinished. It leaves room for
// those that wait for approval, as far as an index can hold them.
func Limit(settings config.Approvals) int { return min(max(200, 2*settings.MaxPending), 1000) }

// short is a digest of 128 bits.
func short(text string) string {
	digest := wire.Digest([]byte(text))
	return digest[len(digest)-32:]
}

func indexPartition(tenant string) string { return "execution#index#" + tenant }

func indexKey(caller, workflow string) store.Key {
	return store.Key{Partition: indexPartition(identity.CallerWithID(caller).Tenant), Sort: workflow + "/" + short(caller)}
}

// Index reads a caller's index for a workflow.
func (s *Store) Index(ctx context.Context, caller, workflow string) (*Index, error) {
	key := indexKey(caller, workflow)
	index, version, err := store.Load[Index](ctx, s.State, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("read a caller's executions: %w", err)
	}
	index.key, index.version = key, version
	return &index, nil
}

// Find returns the execution that a call repeats, or several if it could mean any of them. given and input are the Digests
// of its input without and with its defaults.
// A call without a run name means the one that began without, and otherwise any.
func (s *Store) Find(ctx context.Context, index *Index, given, input, run string) ([]*Execution, error) {
	given, input, name := short(given), short(input), short(run)
	same := func(e entry) bool { return e.Given == given || cmp.Or(e.Input, e.Given) == input }
	found, err := s.answering(ctx, index, func(e entry) bool { return same(e) && (e.Run == name || run == "" && !e.Named) })
	if err != nil || len(found) > 0 || run != "" {
		return found, err
	}
	return s.answering(ctx, index, same)
}

// answering returns the unfinished executions among the entries that match, or else the latest finished one that
// still answers repeats. It drops the entries of those that no longer do.
func (s *Store) answering(ctx context.Context, index *Index, matches func(entry) bool) (unfinished []*Execution, _ error) {
	var finished []*Execution
	for _, listed := range slices.Backward(slices.Clone(index.Entries)) {
		if !matches(listed) || len(unfinished) == maxFound || listed.Holds.IsZero() && len(unfinished)+len(finished) > 0 {
			continue
		}
		switch e, err := s.Get(ctx, listed.ID); {
		case errors.Is(err, ErrNotFound), err == nil && !e.Answers(s.Now()):
			index.remove(listed.ID)
		case err != nil:
			return nil, err
		case e.State.Unfinished():
			unfinished = append(unfinished, e)
		default:
			finished = append(finished, e)
		}
	}
	if len(unfinished) > 0 {
		return unfinished, nil
	}
	return finished[:min(len(finished), 1)], nil
}

// Unfinished counts the executions that the index takes to be unfinished.
func (index *Index) Unfinished(now time.Time) (count int) {
	for _, e := range index.Entries {
		if now.Before(e.Holds) {
			count++
		}
	}
	return count
}

// Add lists an execution that is already stored. It gives store.ErrConflict if the index has changed since it was read.
func (s *Store) Add(ctx context.Context, index *Index, e *Execution) error {
	index.remove(e.ID)
	index.Entries = append(index.Entries, entryOf(e))
	return s.saveIndex(ctx, index)
}

func entryOf(e *Execution) entry {
	listed := entry{ID: e.ID, Given: short(e.Given), Run: short(e.Run), Named: e.Named, Keep: e.keepUntil().Add(slack)}
	if e.Input != e.Given {
		listed.Input = short(e.Input)
	}
	if e.State.Unfinished() {
		listed.Holds = e.Expires.Add(slack)
	} else if !e.Untold && e.Told.IsZero() {
		listed.Keep = e.LingersUntil()
	}
	return listed
}

// Track brings an execution's entry up to date. If that fails, the execution counts toward its caller's limit for
// longer or shorter than it should, and repeats still find it.
func (s *Store) Track(ctx context.Context, e *Execution) {
	_ = store.Retry(ctx, func() error {
		index, err := s.Index(ctx, e.Caller, e.Workflow)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(index.Entries, func(listed entry) bool { return listed.ID == e.ID })
		if at < 0 || !index.Entries[at].isBehind(e) {
			return nil
		}
		index.Entries[at] = entryOf(e)
		return s.saveIndex(ctx, index)
	})
}

// isBehind is false for a finished execution's entry and an unfinished copy, which is the older of the two.
func (listed entry) isBehind(e *Execution) bool {
	switch finished := listed.Holds.IsZero(); {
	case e.State.Unfinished():
		return !finished && e.Expires.After(listed.Holds)
	case finished:
		return e.LingersUntil().After(listed.Keep)
	}
	return true
}

func (index *Index) remove(id string) {
	index.Entries = slices.DeleteFunc(index.Entries, func(e entry) bool { return e.ID == id })
}

// saveIndex first drops the entries that are past keeping, or one too many.
func (s *Store) saveIndex(ctx context.Context, index *Index) error {
	now := s.Now()
	index.Entries = slices.DeleteFunc(index.Entries, func(e entry) bool { return !now.Before(e.Keep) })
	finished := slices.DeleteFunc(slices.Clone(index.Entries), func(e entry) bool { return now.Before(e.Holds) })
	slices.SortFunc(finished, func(a, b entry) int { return a.Keep.Compare(b.Keep) })
	for _, oldest := range finished[:max(0, len(finished)-maxFinished)] {
		index.remove(oldest.ID)
	}
	keep := now.Add(slack)
	for _, e := range index.Entries {
		if e.Keep.After(keep) {
			keep = e.Keep
		}
	}
	if _, err := store.Save(ctx, s.State, index.key, index, keep, store.IfVersion(index.version)); err != nil {
		return fmt.Errorf("write a caller's executions: %w", err)
	}
	return nil
}

// Listed returns the ids of a tenant's executions that may be unfinished: of one workflow, or with "" of all.
func (s *Store) Listed(ctx context.Context, tenant, workflow string) (ids []string, _ error) {
	if workflow != "" {
		workflow += "/"
	}
	indexes, err := store.LoadAll[Index](ctx, s.State, store.Prefix(indexPartition(tenant), workflow))
	if err != nil {
		return nil, fmt.Errorf("list executions: %w", err)
	}
	for _, index := range indexes {
		for _, e := range index.Entries {
			if !e.Holds.IsZero() {
				ids = append(ids, e.ID)
			}
		}
	}
	return ids, nil
}
