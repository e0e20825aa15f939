package mark

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"regexp"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

var idPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9a-f]{24}(-[0-9a-f]{24})?$`) })

// All yields a tenant's marks in order of id, from the one after an id. It reads batch of them at a time.
func (s *Store) All(ctx context.Context, tenant, after string, batch int) iter.Seq2[Mark, error] {
	return func(yield func(Mark, error) bool) {
		for after := after; ; {
			// "!" sorts before the "-" that leads to a caller's runs.
			marks, err := store.LoadAll[Mark](ctx, s.State, store.Range{Partition: partition(tenant), From: after + "!", Limit: batch})
			if err != nil {
				yield(Mark{}, err)
				return
			}
			for _, m := range marks {
				if after = m.ID; !yield(m, nil) {
					return
				}
			}
			if len(marks) < batch {
				return
			}
		}
	}
}

// WithID returns a tenant's mark with that id, or none.
func (s *Store) WithID(ctx context.Context, tenant, id string) ([]Mark, error) {
	if !idPattern().MatchString(id) {
		return nil, nil
	}
	return store.LoadAll[Mark](ctx, s.State, store.Range{Partition: partition(tenant), From: id, To: id})
}

// OfSameCaller returns the first few marks that m's caller has now. The one that is of no run comes first.
func (s *Store) OfSameCaller(ctx context.Context, m Mark) ([]Mark, error) {
	return s.firstFrom(ctx, store.Key{Partition: partition(m.Tenant), Sort: m.callerPart()})
}

// Clear deletes a mark, unless review refuses it as it stands at that moment. One that is gone gives store.ErrNotFound.
func (s *Store) Clear(ctx context.Context, tenant, id string, review func(Mark) error) (cleared Mark, _ error) {
	key := store.Key{Partition: partition(tenant), Sort: id}
	var refused error
	err := store.Retry(ctx, func() error {
		m, version, err := store.Load[Mark](ctx, s.State, key)
		if err != nil {
			return err
		}
		if cleared, refused = m, review(m); refused != nil {
			return nil
		}
		return s.State.Delete(ctx, key, store.IfVersion(version))
	})
	return cleared, errors.Join(refused, err)
}

func (m Mark) callerPart() string {
	caller, _, _ := strings.Cut(m.ID, "-")
	return caller
}

// IsOf reports whether the mark is that of a token's subject, or with none that of its agent's keys.
func (m Mark) IsOf(issuer, subject string) bool {
	caller := identity.CallerWithID(m.Holder)
	caller.Issuer, caller.Subject = issuer, subject
	return Scope{Caller: caller}.key().Sort == m.callerPart()
}

// SameCaller reports whether a record is of the mark's caller. Records do not tell an agent from a later one of its name.
func (m Mark) SameCaller(r *audit.Record) bool {
	holder := identity.CallerWithID(m.Holder)
	return r.Tenant == holder.Tenant && r.TenantSince == holder.TenantSince && r.Agent == holder.Agent && m.IsOf(r.Issuer, r.Subject)
}

// Unlisted returns the period around the mark's last write in which its caller can have read more than Reads says.
// That is the slack after the write, and as long before it, since a read of a new source ends an earlier slack.
func (m Mark) Unlisted(ttl time.Duration) (from, to time.Time) {
	written := m.Latest().Time
	from, to = written.Add(-Slack(ttl)), written.Add(Slack(ttl))
	if from.Before(m.Since) {
		from = m.Since
	}
	if end := m.Expires.Add(-ttl); end.After(to) { // ttl has been shortened since.
		to = end
	}
	return from, to
}

// Latest returns the last read that the mark has.
func (m Mark) Latest() Read {
	if len(m.Reads) == 0 {
		return Read{Time: m.Since}
	}
	return m.Reads[0]
}

// Source names what was read.
func (r Read) Source() string {
	if r.Name == "" {
		return "the list of resources of " + r.Server
	}
	if r.Kind == "tool" {
		return r.Name
	}
	return r.Kind + " " + r.Name + " of " + r.Server
}

// WhyInactive says in a clause why the mark holds nothing under a configuration, or is "".
func (m Mark) WhyInactive(view *config.View) string {
	switch {
	case !identity.Current(view, m.Holder):
		return "its caller was removed"
	case !view.Tenant(m.Tenant).KeepsMarks():
		return "its tenant's after_untrusted is allow"
	}
	return ""
}

// Who names the mark's caller within its tenant, and its run if it has one.
func (m Mark) Who() string {
	who := cmp.Or(m.Agent, m.Person)
	if m.Agent != "" && m.Person != "" {
		who += " (" + m.Person + ")"
	}
	if m.Run != "" {
		who += " in run " + m.Run
	}
	return who
}
