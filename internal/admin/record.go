package admin

import (
	"context"
	"errors"
	"strings"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
)

// A RecordQuery selects from the audit log.
type RecordQuery struct {
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	Tenant  string    `json:"tenant,omitzero"`
	Agent   string    `json:"agent,omitzero"`
	Person  string    `json:"person,omitzero"` // a name, or ISSUER#SUBJECT
	Server  string    `json:"server,omitzero"`
	Tool    string    `json:"tool,omitzero"` // the public name or the upstream's
	Outcome string    `json:"outcome,omitzero"`
	Run     string    `json:"run,omitzero"` // an id for one caller's run, or a name for all that have it
	Flow    string    `json:"flow,omitzero"`
	Action  string    `json:"action,omitzero"` // a prefix, such as admin: or mcp:call:
	// Held selects the calls that after_untrusted held, or under observe would have.
	Held bool `json:"held,omitzero"`
	// Untrusted selects those that gave their caller untrusted text.
	Untrusted bool `json:"untrusted,omitzero"`

	OldestFirst bool `json:"oldest_first,omitzero"`
	// Follow starts at Since or the present, oldest first, and always gives a Next that leads to later records.
	Follow bool `json:"follow,omitzero"`
	Paging
}

// maxSearch is how long a listing looks for records that are few and far between. Any front door allows it.
const maxSearch = 10 * time.Second

// Records lists calls and changes, one row for each, newest first.
func (a *Admin) Records(ctx context.Context, operator identity.Operator, q RecordQuery) (audit.Page, error) {
	return perform(ctx, a, operator, reading("audit:list", q.Tenant), func(r *request) (audit.Page, error) {
		if q.Tenant = strings.TrimSpace(q.Tenant); r.limited() && strings.EqualFold(q.Tenant, r.operator.Tenant) {
			q.Tenant = r.operator.Tenant
		}
		tenant, err := r.tenantFilter(q.Tenant)
		if _, badSize := q.size(); err != nil || badSize != nil {
			return audit.Page{}, errors.Join(err, badSize)
		}
		filter := audit.Filter{
			Since: q.Since, Until: q.Until, Tenant: tenant, Agent: q.Agent, Server: q.Server, Tool: q.Tool, Outcome: q.Outcome,
			Run: q.Run, Flow: q.Flow, Action: q.Action, Held: q.Held, Untrusted: q.Untrusted, Limit: q.Limit, Cursor: q.Cursor, OldestFirst: q.OldestFirst,
			RunKeys: run.IndexKeys(q.Run), Readable: r.reads, Conceal: r.conceal, Patience: timeLeft(ctx, maxSearch+replyReserve) - replyReserve,
		}
		if filter.InRun, err = a.inRun(ctx, r, tenant, q.Run); err != nil {
			return audit.Page{}, err
		}
		filter.Person = strings.TrimSpace(q.Person)
		if filter.OfPerson, filter.PersonKeys, err = a.ofPerson(ctx, r, filter.Person); err != nil {
			return audit.Page{}, err
		}
		if q.Follow {
			return a.Audit.Follow(ctx, filter)
		}
		return a.Audit.List(ctx, filter)
	})
}

// inRun returns the test for the records of a run, given by its id or its name.
func (a *Admin) inRun(ctx context.Context, r *request, tenant, nameOrID string) (func(*audit.Record) bool, error) {
	id := strings.TrimSpace(nameOrID)
	if !run.IsID(id) {
		return run.Named(nameOrID), nil
	}
	if r.View.Tenant(tenant) == nil {
		tenant = "" // It was removed, or typed in another case.
	}
	stored, err := runsOf(r, tenant, func(tenant string) ([]run.Run, error) { return a.Runs.Find(ctx, tenant, id) })
	if err != nil {
		return nil, err
	}
	return a.Runs.Holds(ctx, id, stored)
}

// A Call is the records of one call or change, the intent first.
type Call struct {
	Records []audit.Record `json:"records"`
}

// Known returns all that is known of the call: its last record, or its intent if that one is damaged.
func (c Call) Known() audit.Record {
	first, last := c.Records[0], c.Records[len(c.Records)-1]
	if last.Damaged() {
		first.Outcome = last.Outcome
		return first
	}
	return last
}

// Damage says in a sentence what a damaged record leaves unknown, or is "".
func (c Call) Damage() string {
	first, last := c.Records[0], c.Records[len(c.Records)-1]
	switch {
	case first.Damaged() && last.Damaged():
		return "The stored record is damaged. Who acted, what was called, whether it was sent and how it ended are unknown."
	case last.Damaged():
		return "The record of the outcome is damaged. Whether the call was sent and how it ended are unknown. The rest is from its intent."
	case first.Damaged():
		return "The record of the intent is damaged. What is shown is from the outcome."
	}
	return ""
}

// Call returns the records with a call's id.
func (a *Admin) Call(ctx context.Context, operator identity.Operator, ref Ref) (Call, error) {
	return perform(ctx, a, operator, reading("audit:show", ref.ID), func(r *request) (Call, error) {
		return a.findCall(ctx, r, ref.ID)
	})
}

func (a *Admin) findCall(ctx context.Context, r *request, id string) (Call, error) {
	records, err := a.Audit.Call(ctx, strings.TrimSpace(id))
	// An operation may find its tenant only after its intent is recorded, so use the last record.
	if errors.Is(err, store.ErrNotFound) || err == nil && !r.reads(new(Call{records}.Known())) {
		return Call{}, Errorf(ErrNotFound, "there is no record of call %.64q; see `mcpgate audit list`", id)
	}
	for i := range records {
		r.conceal(&records[i])
	}
	return Call{records}, err
}

// reads reports whether the operator may know of a record. A limited role gets none of an earlier tenant of its name.
func (r *request) reads(record *audit.Record) bool {
	return !r.limited() || record.Tenant == r.operator.Tenant && record.TenantSince == r.View.Since(config.KindTenant, record.Tenant)
}

// runOfCall returns the run that a call was made in.
func (a *Admin) runOfCall(ctx context.Context, r *request, id string) ([]run.Run, error) {
	call, err := a.findCall(ctx, r, id)
	if err != nil {
		return nil, err
	}
	record := call.Known()
	if record.Run == "" {
		return nil, Errorf(ErrNotFound, "call %s is not known to be of any run", record.Call)
	}
	one, written, err := a.Runs.Of(ctx, &record)
	if written {
		one, _ = one.Within(r.View)
	}
	return []run.Run{one}, err
}

// conceal shows a limited role a call to what its tenant was not granted as a call to what does not
// exist. Its agents could otherwise guess names, and the records would confirm the guesses.
func (r *request) conceal(record *audit.Record) {
	r.hideURLKeys(record)
	if !r.limited() || !record.Unresolved() || record.Server == "" || record.Server == config.Self || record.Operator != "" {
		return
	}
	if server := r.View.Server(record.Server); server != nil && r.seesTool(server)(record.Name) {
		return
	}
	kind := record.Verb()
	record.Action = "mcp:" + kind + ":"
	if kind == "call" || kind == "prompt" {
		record.Action += ":" + record.Tool
	}
	record.Server, record.Name, record.Target = "", "", ""
}

// hideURLKeys is for the records of the first release, which are sealed with servers' whole URLs: as a call's
// target, in what a server echoed of it, and in an edit's diff.
func (r *request) hideURLKeys(record *audit.Record) {
	keys := redact.URLKeys(record.Target)
	if server := r.View.Server(record.Server); server != nil {
		keys = append(keys, redact.URLKeys(server.URL)...)
	}
	for _, key := range keys {
		hide := strings.NewReplacer(key, redact.Hidden(key)).Replace
		record.Target, record.Summary, record.Error = hide(record.Target), hide(record.Summary), hide(record.Error)
	}
	if record.Operator != "" && len(record.Arguments) > 0 {
		record.Arguments = []byte(redact.HideKeysInURLs(string(record.Arguments)))
	}
}

// VerifyInput is the input of Verify.
type VerifyInput struct {
	Since time.Time `json:"since,omitzero"` // zero for the whole log
}

// Verify compares the audit log with its seals. If time runs out, the result says where to resume.
func (a *Admin) Verify(ctx context.Context, operator identity.Operator, in VerifyInput) (audit.Verification, error) {
	return perform(ctx, a, operator, reading("audit:verify", "").allTenants(), func(*request) (audit.Verification, error) {
		return a.Sealer.Verify(ctx, in.Since)
	})
}

// CompareSealsInput is the input of CompareSeals.
type CompareSealsInput struct {
	Lines []string `json:"lines"` // from an export's seals
}

// SealComparison has a state for each line, in order.
type SealComparison struct {
	States []audit.SealState `json:"states"`
}

// CompareSeals checks seals from an export with the key, which stays here, and against the table.
func (a *Admin) CompareSeals(ctx context.Context, operator identity.Operator, in CompareSealsInput) (SealComparison, error) {
	return perform(ctx, a, operator, reading("audit:verify", "").allTenants(), func(*request) (SealComparison, error) {
		if len(in.Lines) > audit.MaxCompared {
			return SealComparison{}, Errorf(ErrInvalid, "send at most %d lines at a time", audit.MaxCompared)
		}
		states, err := a.Sealer.CompareSeals(ctx, in.Lines)
		return SealComparison{states}, err
	})
}

// Seals says how far sealing has come, and the sink if there is one.
func (a *Admin) Seals(ctx context.Context, operator identity.Operator) (audit.Status, error) {
	return perform(ctx, a, operator, reading("audit:seals", ""), func(*request) (audit.Status, error) {
		status, err := a.Sealer.Status(ctx)
		if err == nil {
			status.Sink, err = a.Sealer.SinkStatus(ctx)
		}
		return status, err
	})
}
