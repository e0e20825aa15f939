package run

import (
	"context"
	"slices"
	"strings"

	"mcpgate/internal/audit"
	"mcpgate/internal/identity"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// A run's name is stored masked and cut, and two callers can use the same one. Only its id tells which records are its own.

// ID returns the id of the run that a caller makes under a name, whether or not it writes.
func ID(caller identity.Caller, name string) string {
	return keyOf(caller.Tenant, caller.ID(), name).Sort
}

// IsID reports whether text has the form of an id.
func IsID(text string) bool {
	name, caller, _ := strings.Cut(text, "-")
	return len(name) == len(caller) && len(name) == len(digest("")) && strings.Trim(name+caller, "0123456789abcdef") == ""
}

// idOf makes up the id that a record of the first release lacks. It is the run's own unless the name was masked or cut.
func idOf(r *audit.Record) string {
	if r.RunID != "" || r.Run == "" || r.Operator != "" {
		return r.RunID
	}
	return ID(identity.Caller{Tenant: r.Tenant, Agent: r.Agent, Issuer: r.Issuer, Subject: r.Subject}, r.Run)
}

func sameCaller(id, other string) bool {
	_, caller, _ := strings.Cut(id, "-")
	return strings.HasSuffix(other, "-"+caller)
}

// shownAlike allows for runs and records cutting a long name at different lengths.
func shownAlike(a, b string) bool {
	const kept = maxName - 8
	return a == b || len(a) > kept && len(b) > kept && a[:kept] == b[:kept] &&
		(strings.HasSuffix(a, visible.Ellipsis) || strings.HasSuffix(b, visible.Ellipsis))
}

// nameIsWhole reports whether Name is as its caller wrote it.
func (r *Run) nameIsWhole() bool { return strings.HasPrefix(r.ID, digest(r.Name)+"-") }

func (r *Run) lists(call string) bool {
	has := func(writes []Write) bool {
		return slices.ContainsFunc(writes, func(w Write) bool { return w.Call == call })
	}
	return has(r.Changes) || has(r.Uncertain) || has(r.InFlight)
}

// ShownAs returns a tenant's runs whose names are shown as name. It reads all of the tenant's runs.
func (s *Store) ShownAs(ctx context.Context, tenant, name string) (alike []Run, _ error) {
	err := s.eachPage(ctx, tenant, func(page []Run) {
		alike = append(alike, slices.DeleteFunc(page, func(r Run) bool { return !shownAlike(r.Name, name) })...)
	})
	return alike, err
}

// Of returns the run that a record is of. One that has not written has no more than the record tells.
func (s *Store) Of(ctx context.Context, r *audit.Record) (_ Run, written bool, _ error) {
	id := idOf(r)
	runs, err := s.Find(ctx, r.Tenant, id)
	if err == nil && len(runs) == 0 && r.RunID == "" {
		runs, err = s.ShownAs(ctx, r.Tenant, r.Run)
		runs = slices.DeleteFunc(runs, func(one Run) bool { return !sameCaller(id, one.ID) })
	}
	if i := slices.IndexFunc(runs, func(one Run) bool { return len(runs) == 1 || one.lists(r.Call) }); i >= 0 {
		return runs[i], true, err
	}
	return Run{ID: id, Name: r.Run, Tenant: r.Tenant, Agent: r.Agent, Person: r.Person, Started: r.Time}, false, err
}

// Holds returns a test for the records of the run with an id. stored is that run, if it has written.
// A record without an id goes by its caller and its name as shown, unless another run lists its call.
func (s *Store) Holds(ctx context.Context, id string, stored []Run) (func(*audit.Record) bool, error) {
	if len(stored) == 0 || stored[0].nameIsWhole() {
		return func(r *audit.Record) bool { return idOf(r) == id }, nil
	}
	run := stored[0]
	alike, err := s.ShownAs(ctx, run.Tenant, run.Name)
	return func(r *audit.Record) bool {
		if r.RunID != "" {
			return r.RunID == id
		}
		return shownAlike(r.Run, run.Name) && sameCaller(id, idOf(r)) &&
			!slices.ContainsFunc(alike, func(other Run) bool { return other.ID != id && other.lists(r.Call) })
	}, err
}

// IndexKeys lead to the records that Holds accepts for an id, or Named for anything else.
func IndexKeys(nameOrID string) []audit.IndexKey {
	if id := strings.TrimSpace(nameOrID); IsID(id) {
		return []audit.IndexKey{audit.RunIDKey(id), audit.RunIDKey("")}
	}
	return []audit.IndexKey{audit.RunNameKey(nameOrID), audit.RunNameKey(shownName(nameOrID)), audit.RunIDKey(digest(nameOrID))}
}

func shownName(name string) string { return visible.ClipWithin(redact.MaskText(name), maxName) }

// Named returns a test for the records of every run with a name, as its caller wrote it or as it is shown.
func Named(name string) func(*audit.Record) bool {
	prefix, trimmed, shown := digest(name)+"-", strings.TrimSpace(name), shownName(name)
	return func(r *audit.Record) bool {
		return r.Run != "" && (r.Run == name || r.Run == trimmed || strings.HasPrefix(r.RunID, prefix) || r.RunID == "" && r.Run == shown)
	}
}
