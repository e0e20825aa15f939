package catalog

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// Errors that callers act on.
var (
	ErrSuperseded    = errors.New("a later discovery has already been stored")
	ErrEntryChanged  = errors.New("the server's entry changed during its discovery")
	ErrNotAcceptable = errors.New("nothing was accepted")
)

// A Discovery is one attempt to list a server, from before its first request to its commit.
type Discovery struct {
	// Head is the server's head when the discovery began.
	Head Head

	store   *Store
	server  *config.Server
	began   time.Time
	current func(context.Context) (*config.Server, error)
}

// Begin starts a discovery. current reads the server's live entry, or nil, just before each write.
func (s *Store) Begin(ctx context.Context, server *config.Server, current func(context.Context) (*config.Server, error)) (*Discovery, error) {
	began := s.Now().UTC()
	head, err := s.Head(ctx, server.ID)
	return &Discovery{Head: head, store: s, server: server, began: began, current: current}, err
}

// Commit checks and stores what the server advertised, and compares it with the pins.
// If nothing has changed it writes only the head, and readers keep what they have.
func (d *Discovery) Commit(ctx context.Context, listing Listing, limits config.Limits) (Changes, error) {
	found := validate(listing, limits)
	found.readInstructions(d.server)
	var changes Changes
	err := d.store.replace(ctx, d.server.ID, d.stillCurrent, func(head *Head) (*content, error) {
		if err := d.claim(head); err != nil {
			return nil, err
		}
		old, err := readToEdit(ctx, d.store.Table, *head)
		if err != nil {
			return nil, err
		}
		changes = found.inheritPins(old, *head, d.server, listing.Settings)
		head.Endpoint, head.Listed, head.Discovered = d.server.Endpoint(), found.Listed, d.store.Now().UTC()
		head.Failure, head.Failures = "", 0
		head.Sessions = found.Protocol.Stateful || found.Protocol.Transport == config.TransportSSE
		if head.Stored() && !changes.Catalog && samePins(found, old) && found.resourcesDigest() == old.resourcesDigest() {
			return nil, nil
		}
		return found, nil
	})
	if err != nil {
		return Changes{}, err
	}
	return changes, nil
}

// Fail withdraws the server's catalog until a discovery succeeds. The catalog and its pins stay stored.
func (d *Discovery) Fail(ctx context.Context, fault Fault) error {
	return d.store.replace(ctx, d.server.ID, d.stillCurrent, func(head *Head) (*content, error) {
		head.Failure = fault
		head.Failures++
		return nil, d.claim(head)
	})
}

// claim marks head as written by this discovery, unless one that began later has written it. Clocks are
// compared only when two discoveries overlap.
func (d *Discovery) claim(head *Head) error {
	if head.Sequence != d.Head.Sequence && !d.began.After(head.Began) && !store.InFuture(head.Began, d.store.Now()) {
		return ErrSuperseded
	}
	head.Sequence++
	head.Began, head.Fingerprint = d.began, d.server.Fingerprint()
	return nil
}

func (d *Discovery) stillCurrent(ctx context.Context) error {
	live, err := d.current(ctx)
	if err == nil && (live == nil || live.Fingerprint() != d.server.Fingerprint()) {
		return ErrEntryChanged
	}
	return err
}

// An edit changes a head, and returns the content for it to point at, or nil to keep what it has.
type edit func(*Head) (*content, error)

// replace applies an edit under a conditional write. After a conflict it retries from what the winner
// stored, so neither a discovery nor an accept undoes the other.
func (s *Store) replace(ctx context.Context, id string, guard func(context.Context) error, change edit) error {
	return store.Retry(ctx, func() error { return s.replaceOnce(ctx, id, guard, change) })
}

func (s *Store) replaceOnce(ctx context.Context, id string, guard func(context.Context) error, change edit) error {
	head, version, err := s.head(ctx, id)
	if err != nil {
		return err
	}
	old := head
	c, err := change(&head)
	if err == nil && c != nil {
		c.Replaced = old.Blob
		err = c.write(ctx, s.Table, &head)
	}
	if err != nil {
		return err
	}
	if guard != nil {
		err = guard(ctx)
	}
	unused := err != nil
	if err == nil {
		_, err = store.Save(ctx, s.Table, headKey(id), head, time.Time{}, store.IfVersion(version))
		// After any other error the head may have been written, so both blobs must stay.
		unused = errors.Is(err, store.ErrConflict)
	}
	switch {
	case c != nil && unused:
		s.retire(ctx, head)
	case c != nil && err == nil:
		s.saveSummary(ctx, id, head.Blob, c)
		s.retire(ctx, old)
	}
	return err
}

func (s *Store) retire(ctx context.Context, head Head) {
	if err := errors.Join(head.Blob.Retire(ctx, s.Table, s.Now()), head.deleteParts(ctx, s.Table)); err != nil {
		slog.WarnContext(ctx, "superseded catalog not retired", "blob", head.Blob.ID, "error", err)
	}
}
