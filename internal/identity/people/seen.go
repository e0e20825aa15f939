package people

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/background"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

const (
	// Interval is how often an instance notes a person of whom nothing has changed.
	Interval = time.Hour
	// retryAfter follows a write that failed.
	retryAfter = time.Minute
	// alternateAfter spaces out the writes for a person whose clients' tokens differ.
	alternateAfter = 10 * time.Minute
	// writeTimeout bounds what the directory can add to a request. A function is frozen between them, so nothing is left for later.
	writeTimeout = 500 * time.Millisecond
	// minRetention is long, since someone who no longer calls can still own agents when they leave.
	minRetention = 400 * 24 * time.Hour

	maxEarlierNames = 8
	maxProof        = store.MaxValue / 3
	maxRemembered   = 20_000
	maxVariants     = 4
)

// Seen notes a caller. It is identity.Authenticator's Seen.
func (d *Directory) Seen(ctx context.Context, view *config.View, person *identity.Person, caller identity.Caller) {
	facts := fingerprint([]string{person.Name, caller.TenantID(), caller.AgentID()}, caller.Scopes, caller.Groups)
	d.note(ctx, view, person, "caller", facts, func(r *record, proof string) {
		if r.Entry.Tenant != "" && r.Entry.Tenant != caller.Tenant {
			r.Elsewhere = r.Entry.LastSeen
		}
		if !caller.GroupsUnknown || r.Caller == "" { // Their groups may give them a role that a lesser operator must not suspend.
			r.Caller = proof
		}
		r.Entry.Tenant, r.Entry.TenantSince = caller.Tenant, caller.TenantSince
	})
}

// SeenOperator notes an operator. It is identity.Authenticator's SeenOperator.
func (d *Directory) SeenOperator(ctx context.Context, view *config.View, person *identity.Person, operator identity.Operator) {
	d.note(ctx, view, person, "operator", fingerprint([]string{person.Name, operator.Entry, operator.Tenant}), func(r *record, proof string) {
		if r.Operator, r.Entry.Operator = proof, true; r.Caller == "" {
			r.Entry.Tenant, r.Entry.TenantSince = operator.Tenant, view.Since(config.KindTenant, operator.Tenant)
		}
	})
}

// note leaves a suspended person as the suspension found them.
func (d *Directory) note(ctx context.Context, view *config.View, person *identity.Person, use string, facts uint64, change func(r *record, proof string)) {
	who := fingerprint([]string{use, person.Issuer, person.Subject})
	if view.Suspension(person.Issuer, person.Subject) != nil || !d.noted.claim(who, facts, d.Now()) {
		return
	}
	background.Go(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		if err := d.write(ctx, view, person, change); err != nil {
			d.noted.failed(who, d.Now())
			cmp.Or(d.Logger, slog.Default()).WarnContext(ctx, "person not noted", "error", err.Error())
		}
	})
}

func (d *Directory) write(ctx context.Context, view *config.View, person *identity.Person, change func(r *record, proof string)) error {
	account, now := Entry{Issuer: person.Issuer, Subject: person.Subject}, d.Now().UTC().Truncate(time.Second)
	proof, err := d.Box.EncryptJSON(ctx, proofPurpose, person.Proof(), []byte(account.Account()))
	if err != nil {
		return err
	}
	if len(proof) > maxProof {
		proof = ""
	}
	expires := now.Add(max(minRetention, view.Settings.AuditRetention.Std()))
	r, err := store.Update(ctx, d.State, account.recordKey(), func(r *record, exists bool) (time.Time, error) {
		if !exists {
			r.Entry.FirstSeen = now
		}
		change(r, proof)
		r.Entry.Issuer, r.Entry.Subject, r.Entry.LastSeen = person.Issuer, person.Subject, now
		r.Entry.rename(person.Name)
		return expires, nil
	})
	if err != nil {
		return err
	}
	// Every row is written each time, which mends what a failure or another instance's write left behind.
	for _, name := range r.Entry.Names() {
		_, failure := store.Save(ctx, d.State, r.Entry.rowKey(name), r.Entry, expires, store.Always)
		err = errors.Join(err, failure)
	}
	return err
}

// rename keeps a readable name over the subject, which stands in where a token has none.
func (e *Entry) rename(name string) {
	names := slices.DeleteFunc(e.Names(), func(old string) bool { return old == "" || strings.EqualFold(old, name) })
	at := 0
	if name == e.Subject {
		at = min(1, len(names))
	}
	names = slices.Insert(names, at, name)
	e.Name, e.EarlierNames = names[0], names[1:min(len(names), 1+maxEarlierNames)]
}

var seed = maphash.MakeSeed()

func fingerprint(lists ...[]string) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	for _, list := range lists {
		maphash.WriteComparable(&h, len(list))
		for _, text := range list {
			maphash.WriteComparable(&h, text)
		}
	}
	return h.Sum64()
}

// recentWrites is what an instance remembers of the people whom it has noted.
type recentWrites struct {
	mu     sync.Mutex
	people map[uint64]recentWrite
}

type recentWrite struct {
	time     time.Time
	variants []uint64 // the fingerprints last written, the latest first; none after a failure
}

func (w recentWrite) due(facts uint64, now time.Time) bool {
	wait := time.Duration(0)
	switch at := slices.Index(w.variants, facts); {
	case len(w.variants) == 0:
		wait = retryAfter
	case at == 0:
		wait = Interval
	case at > 0:
		wait = alternateAfter
	}
	return now.Sub(w.time).Abs() >= wait
}

// claim reports whether this request is to write. Others that come meanwhile do not wait for it.
func (r *recentWrites) claim(who, facts uint64, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, known := r.people[who]
	if known && !last.due(facts, now) {
		return false
	}
	if r.people == nil {
		r.people = map[uint64]recentWrite{}
	}
	for other := range r.people { // Whoever is forgotten is only noted again early.
		if known || len(r.people) < maxRemembered {
			break
		}
		delete(r.people, other)
	}
	variants := slices.Insert(slices.DeleteFunc(last.variants, func(v uint64) bool { return v == facts }), 0, facts)
	r.people[who] = recentWrite{now, variants[:min(len(variants), maxVariants)]}
	return true
}

func (r *recentWrites) failed(who uint64, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.people[who]; known {
		r.people[who] = recentWrite{time: now}
	}
}
