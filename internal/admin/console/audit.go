package console

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/store"
)

const (
	// verifyTimeout leaves time to reply within the shortest timeout of any front door.
	verifyTimeout = 20 * time.Second
)

// query encodes names and values in pairs, and leaves the empty ones out.
func query(pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values.Encode()
}

type auditPage struct {
	audit.Page
	NextPage        string
	Filtered        bool
	Held, Untrusted bool
	Since, Until    string // as their fields take them
	Outcomes        []string
	Seals           audit.Status
}

// outcomes are those that the filter suggests.
const outcomes = `ok tool_error rpc_error input_required not_found cancelled in_flight unreadable
	approval_required approval_denied policy_denied scope_missing read_only out_of_scope invalid_arguments rate_limited run_fenced
	definition_changed circuit_open server_unavailable authorization_required upstream_error timeout outcome_unknown too_large
	audit_unavailable suspended forbidden`

func showAudit(r *request) (err error) {
	q := admin.RecordQuery{
		Tenant: r.field("tenant"), Agent: r.field("agent"), Server: r.field("server"), Tool: r.Form.Get("tool"),
		Outcome: r.field("outcome"), Run: r.Form.Get("run"), Flow: r.Form.Get("flow"), Action: r.field("action"),
		Person: r.field("person"), Held: r.checked("held"), Untrusted: r.checked("untrusted"),
	}
	var badSince, badUntil error
	q.Since, badSince = r.timeField("since")
	q.Until, badUntil = r.timeField("until")
	page := auditPage{Filtered: q != admin.RecordQuery{}, Held: q.Held, Untrusted: q.Untrusted, Since: timeValue(q.Since, 0), Until: timeValue(q.Until, 1), Outcomes: strings.Fields(outcomes)}
	if err = cmp.Or(badSince, badUntil); err == nil && !q.Until.IsZero() && q.Until.Before(q.Since) {
		err = admin.Errorf(admin.ErrInvalid, "the time in Since is later than the one in Until, so no record can match")
	}
	if err == nil {
		q.Paging = admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}
		page.Page, err = r.admin.Records(r.ctx, r.operator, q)
		page.NextPage = r.more(page.Next)
	}
	if err != nil {
		r.failure = r.explain(err) // The page keeps the filters, so that they can be corrected.
	}
	if page.Seals, err = r.admin.Seals(r.ctx, r.operator); err != nil {
		return err
	}
	return r.show("audit", "Audit", page)
}

// timeField reads the field since or until, as UTC.
func (r *request) timeField(name string) (time.Time, error) {
	t, ok := audit.ParseBound(r.field(name), time.UTC, name == "until")
	if !ok && r.field(name) != "" {
		return t, admin.Errorf(admin.ErrInvalid, "write the time for %s like 2026-01-31T09:30", strings.ToUpper(name[:1])+name[1:])
	}
	return t, nil
}

// timeValue fills in a datetime-local field, to the minute if t is short of a whole one by just that much.
func timeValue(t time.Time, short time.Duration) string {
	switch whole := t.Add(short); {
	case t.IsZero():
		return ""
	case whole.Equal(whole.Truncate(time.Minute)):
		return t.UTC().Format("2006-01-02T15:04")
	}
	return t.UTC().Format("2006-01-02T15:04:05")
}

// Future reports whether a record's time is not to be trusted.
func (d templateData) Future(t time.Time) bool { return store.InFuture(t, d.Now) }

// holdClause puts a record's hold into words.
func holdClause(hold string) string { return cmp.Or(policy.HoldReason(hold).Clause(), hold) }

type callPage struct {
	audit.Record // all that is known
	Records      []audit.Record
	Damage       string
	Diff         string // of the configuration, for an operator's edit
	Sealed       bool
}

func showCall(r *request) error {
	call, err := r.admin.Call(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	seals, err := r.admin.Seals(r.ctx, r.operator)
	if err != nil {
		return err
	}
	page := callPage{Record: call.Known(), Records: call.Records, Damage: call.Damage()}
	page.Sealed = call.Records[len(call.Records)-1].Time.Before(seals.Through)
	if len(page.Arguments) == 0 {
		page.Arguments = call.Records[0].Arguments
	}
	if page.Operator != "" {
		detail, _ := wire.ParseObject(page.Arguments) // Only edits have any.
		page.Diff = detail.Text("diff")
	}
	return r.show("call", cmp.Or(page.What(), "Damaged record"), page)
}

type sealsPage struct {
	audit.Status
	Verified *audit.Verification
}

func showSeals(r *request) error {
	status, err := r.admin.Seals(r.ctx, r.operator)
	if err != nil {
		return err
	}
	return r.show("seals", "Seals", sealsPage{Status: status})
}

func verifySeals(r *request) error {
	since, err := r.timeField("since")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.ctx, verifyTimeout)
	defer cancel()
	verified, err := r.admin.Verify(ctx, r.operator, admin.VerifyInput{Since: since})
	if err != nil {
		return err
	}
	return r.show("seals", "Seals", sealsPage{verified.Status, &verified})
}
