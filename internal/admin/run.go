package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"mcpgate/internal/identity"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/store"
	"mcpgate/internal/text/visible"
)

// maxRuns bounds a tenant's share of a listing. Fenced runs come first, so they are the last to be cut.
const maxRuns = 10_000

// A RunQuery selects runs.
type RunQuery struct {
	Tenant string `json:"tenant,omitzero"`
	Fenced bool   `json:"fenced,omitzero"` // only the fenced ones
	// ByID orders them by tenant and id. A page in the usual order reads every run, and one in this order only its own.
	ByID bool `json:"by_id,omitzero"`
	Paging
}

// ListRuns lists the named runs that have written: the fenced ones, then the latest.
func (a *Admin) ListRuns(ctx context.Context, operator identity.Operator, q RunQuery) (Page[run.Run], error) {
	return perform(ctx, a, operator, reading("run:list", q.Tenant), func(r *request) (Page[run.Run], error) {
		if q.ByID {
			return a.runsByID(ctx, r, q)
		}
		runs, err := runsOf(r, q.Tenant, func(tenant string) ([]run.Run, error) { return a.Runs.List(ctx, tenant, maxRuns) })
		if err != nil {
			return Page[run.Run]{}, err
		}
		return paginateInOrder(slices.DeleteFunc(runs, func(one run.Run) bool { return q.Fenced && !one.Fenced }), q.Paging)
	})
}

// runsOf gathers runs from one tenant, or from all that the operator covers.
func runsOf(r *request, tenant string, find func(tenant string) ([]run.Run, error)) ([]run.Run, error) {
	found, err := acrossTenants(r, tenant, find)
	runs := r.shownRuns(found)
	slices.SortFunc(runs, run.Compare)
	return runs, err
}

// shownRuns returns, as they now stand, those of the runs that the operator may know of.
func (r *request) shownRuns(found []run.Run) []run.Run {
	runs := found[:0]
	for _, one := range found {
		if one, ownTenant := one.Within(r.View); ownTenant || !r.limited() {
			runs = append(runs, one)
		}
	}
	return runs
}

func (a *Admin) runsByID(ctx context.Context, r *request, q RunQuery) (page Page[run.Run], _ error) {
	size, badSize := q.size()
	after, badCursor := q.after()
	tenants, err := acrossTenants(r, q.Tenant, func(tenant string) ([]string, error) { return []string{tenant}, nil })
	if err = cmp.Or(err, badSize, badCursor); err != nil {
		return page, err
	}
	lastTenant, lastID, resumed := strings.Cut(after, " ")
	if after != "" && !resumed {
		return page, foreignCursor()
	}
	tenants = slices.DeleteFunc(tenants, func(tenant string) bool { return tenant < lastTenant })
	slices.Sort(tenants)
	// Tenants are read side by side, each for a share of the page, so that little is read in vain.
	share, found := size/maxParallel+1, []run.Run{}
	for batch := range slices.Chunk(tenants, maxParallel) {
		firsts := make([][]run.Run, len(batch))
		err := parallel(batch, func(i int, tenant string) (err error) {
			from := ""
			if tenant == lastTenant {
				from = lastID
			}
			firsts[i], err = a.Runs.After(ctx, tenant, from, share)
			return err
		})
		for i := 0; i < len(batch) && len(found) <= size && err == nil; i++ {
			if found = append(found, firsts[i]...); len(firsts[i]) == share && len(found) <= size {
				var rest []run.Run
				rest, err = a.Runs.After(ctx, batch[i], firsts[i][share-1].ID, size+1-len(found))
				found = append(found, rest...)
			}
		}
		if err != nil {
			return page, err
		}
		if len(found) > size {
			found, page.Next = found[:size], cursorAfter(found[size-1].Tenant+" "+found[size-1].ID)
			break
		}
	}
	page.Items = slices.DeleteFunc(r.shownRuns(found), func(one run.Run) bool { return q.Fenced && !one.Fenced })
	return page, nil
}

// A RunRef names a run. A name is its caller's own text, so it travels outside the path.
type RunRef struct {
	Run    string `json:"run,omitzero"`  // its name or its id
	Call   string `json:"call,omitzero"` // or else one of its calls
	Tenant string `json:"tenant,omitzero"`
}

// A RunDetail holds one run for each caller that used a name. Records has their timeline.
type RunDetail struct {
	Runs []run.Run `json:"runs"`
}

// Run returns what a run changed, and what is uncertain.
func (a *Admin) Run(ctx context.Context, operator identity.Operator, ref RunRef) (RunDetail, error) {
	return perform(ctx, a, operator, reading("run:show", ref.Run), func(r *request) (RunDetail, error) {
		runs, err := a.findRuns(ctx, r, ref)
		return RunDetail{runs}, err
	})
}

func (a *Admin) findRuns(ctx context.Context, r *request, ref RunRef) ([]run.Run, error) {
	if ref.Run == "" && ref.Call != "" {
		return a.runOfCall(ctx, r, ref.Call)
	}
	if ref.Run == "" {
		return nil, Errorf(ErrInvalid, "give the run's name or id")
	}
	runs, err := runsOf(r, ref.Tenant, func(tenant string) ([]run.Run, error) { return a.Runs.Show(ctx, tenant, ref.Run) })
	if err == nil && len(runs) == 0 {
		return nil, noRun(ref)
	}
	return runs, err
}

func noRun(ref RunRef) error {
	return Errorf(ErrNotFound, "there is no run %.128q; a run is kept from its first write until a week after its last", ref.Run)
}

// ClearRunInput is the input of ClearRun.
type ClearRunInput struct {
	RunRef
	// Seen takes the run's Version, so that no write is cleared that the operator did not see.
	Seen Seen `json:"seen,omitempty"`
}

// A ClearedRun is a run after ClearRun.
type ClearedRun struct {
	run.Run
	ClearedWrites int `json:"cleared_writes"` // 0 if it was not fenced
	// Warnings name the run's executions that stay stopped all the same.
	Warnings []string `json:"warnings,omitempty"`
}

// ClearRun lifts a run's fence. If several callers' runs of that name are fenced, it asks for the id.
func (a *Admin) ClearRun(ctx context.Context, operator identity.Operator, in ClearRunInput) (ClearedRun, error) {
	return perform(ctx, a, operator, operating("run:clear", in.Run), func(r *request) (ClearedRun, error) {
		runs, err := a.findRuns(ctx, r, in.RunRef)
		if err != nil {
			return ClearedRun{}, err
		}
		var fenced []string
		for _, one := range runs {
			if one.Fenced {
				fenced = append(fenced, one.ID+" (tenant "+one.Tenant+", agent "+one.Agent+")")
			}
		}
		if len(fenced) > 1 {
			return ClearedRun{}, &Error{Code: ErrConflict, Message: "several fenced runs have that name; give the id of one: " + strings.Join(fenced, ", ")}
		}
		first := runs[0] // the fenced one, if any
		r.record.Tenant, r.record.Run, r.record.RunID = first.Tenant, first.Name, first.ID
		if first.Ended || first.Updated.IsZero() { // or it never wrote
			return ClearedRun{Run: first}, nil
		}
		after, cleared, err := a.Runs.Clear(ctx, first.Tenant, first.ID, r.operator.Name, func(now run.Run) error { return in.Seen.check(shownRun(now)) })
		if errors.Is(err, store.ErrNotFound) {
			return ClearedRun{}, noRun(in.RunRef)
		}
		r.summarize("cleared %d uncertain writes", cleared)
		if err != nil {
			return ClearedRun{}, err
		}
		return ClearedRun{after, cleared, a.heldInRun(ctx, r, first)}, nil
	})
}

func shownRun(r run.Run) shown {
	var writes []string
	for _, w := range r.Uncertain {
		writes = append(writes, "call "+w.Call+" to "+w.Tool)
	}
	return shown{what: "run " + r.Name, version: r.Version, now: "what is uncertain now is " + visible.Clip(strings.Join(writes, ", "), maxSummary)}
}
