package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/run"
)

const (
	// maxReads bounds the search for a page of records: the log returns short pages when few match.
	maxReads = 3
	// runLead is how long before its first known call a run's timeline starts.
	runLead = time.Hour
	// verifyTime leaves room for the reply behind the door with the shortest limit.
	verifyTime = 20 * time.Second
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
	Records  []audit.Record
	More     string
	Filtered bool
	Seals    audit.Status
}

func showAudit(v *visit) (err error) {
	q := admin.RecordQuery{
		Tenant: v.field("tenant"), Agent: v.field("agent"), Server: v.field("server"), Tool: v.r.Form.Get("tool"),
		Outcome: v.field("outcome"), Run: v.r.Form.Get("run"), Flow: v.r.Form.Get("flow"), Action: v.field("action"),
	}
	var page auditPage
	if q.Since, err = v.moment("since"); err == nil {
		q.Until, err = v.moment("until")
	}
	if err == nil {
		page.Filtered = q != admin.RecordQuery{}
		page.Records, page.More, err = v.records(q)
	}
	if err != nil {
		v.failure = v.explain(err) // The filters stay, to be mended.
	}
	if page.Seals, err = v.admin.Seals(v.ctx, v.operator); err != nil {
		return err
	}
	return v.show("audit", "Audit", page)
}

// moment reads a datetime-local field as UTC.
func (v *visit) moment(name string) (time.Time, error) {
	if v.field(name) == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.Parse(layout, v.field(name)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, admin.Errorf(admin.ErrInvalid, "write the time for %q like 2026-01-31T09:30", name)
}

func (v *visit) records(q admin.RecordQuery) (records []audit.Record, more string, _ error) {
	q.Cursor = v.field("cursor")
	for range maxReads {
		q.Limit = rowsPerPage - len(records)
		page, err := v.admin.Records(v.ctx, v.operator, q)
		if err != nil {
			return nil, "", err
		}
		records = append(records, page.Records...)
		if q.Cursor = page.Next; page.Next == "" || len(records) >= rowsPerPage {
			break
		}
	}
	return records, v.more(q.Cursor), nil
}

type callPage struct {
	audit.Record // the last
	Records      []audit.Record
	Diff         string // of the configuration, for an operator's edit
	Sealed       bool
}

func showCall(v *visit) error {
	call, err := v.admin.Call(v.ctx, v.operator, v.ref())
	if err != nil {
		return err
	}
	seals, err := v.admin.Seals(v.ctx, v.operator)
	if err != nil {
		return err
	}
	page := callPage{Record: call.Records[len(call.Records)-1], Records: call.Records}
	page.Sealed = page.Time.Before(seals.Through)
	if len(page.Arguments) == 0 {
		page.Arguments = call.Records[0].Arguments
	}
	if page.Operator != "" {
		detail, _ := wire.ParseObject(page.Arguments) // Only edits have any.
		page.Diff = detail.Text("diff")
	}
	return v.show("call", cmp.Or(page.Tool, page.Action), page)
}

type runsPage struct {
	Items []run.Run
	More  string
}

func showRuns(v *visit) error {
	found, err := v.admin.ListRuns(v.ctx, v.operator, admin.RunQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: v.field("cursor")}})
	if err != nil {
		return err
	}
	return v.show("runs", "Runs", runsPage{found.Items, v.more(found.Next)})
}

type runPage struct {
	Name, Tenant string
	Runs         []run.Run // one for each caller that wrote under the name
	Since        time.Time
	Moments      []moment
	More         string
}

// A moment is a call, and its place on a timeline, in percent.
type moment struct {
	audit.Record
	X, Width, Tone string
}

func showRun(v *visit) error {
	page := runPage{Name: v.r.Form.Get("name"), Tenant: v.field("tenant"), Since: v.admin.Now()}
	// A run that only read has records, and no entry in the ledger.
	detail, err := v.admin.Run(v.ctx, v.operator, admin.RunRef{Run: page.Name, Tenant: page.Tenant})
	if err != nil && !errors.Is(err, admin.ErrNotFound) {
		return err
	}
	if seconds, err := strconv.ParseInt(v.field("at"), 10, 64); err == nil {
		page.Since = time.Unix(seconds, 0)
	}
	for _, one := range detail.Runs {
		if one.Started.Before(page.Since) {
			page.Since = one.Started
		}
	}
	page.Runs, page.Since = detail.Runs, page.Since.Add(-runLead)
	records, more, err := v.records(admin.RecordQuery{Run: page.Name, Tenant: page.Tenant, Since: page.Since, OldestFirst: true})
	if err != nil {
		return err
	}
	page.Moments, page.More = timeline(records), more
	return v.show("run", "Run "+page.Name, page)
}

// timeline places records, oldest first. Each was written as its call ended.
func timeline(records []audit.Record) (moments []moment) {
	if len(records) == 0 {
		return nil
	}
	took := func(r audit.Record) time.Duration { return time.Duration(r.DurationMS * float64(time.Millisecond)) }
	first, last := records[0].Time, records[len(records)-1].Time
	for _, r := range records {
		if began := r.Time.Add(-took(r)); began.Before(first) {
			first = began
		}
	}
	const least = 1.5 // The briefest call must still show.
	scale := (100 - least) / float64(max(last.Sub(first), 1))
	for _, r := range records {
		x, width := float64(r.Time.Add(-took(r)).Sub(first))*scale, float64(took(r))*scale+least
		moments = append(moments, moment{r, fmt.Sprintf("%.1f%%", x), fmt.Sprintf("%.1f%%", width), tone(r.Outcome)})
	}
	return moments
}

func clearRun(v *visit) error {
	cleared, err := v.admin.ClearRun(v.ctx, v.operator, admin.RunRef{Run: v.field("id"), Tenant: v.field("tenant")})
	if err != nil {
		return err
	}
	return v.done("audit/run?"+query("name", cleared.Name, "tenant", cleared.Tenant), notice{Text: "Cleared the fence. The run may write again."})
}

type sealsPage struct {
	audit.Status
	Verified *audit.Verification
}

func showSeals(v *visit) error {
	status, err := v.admin.Seals(v.ctx, v.operator)
	if err != nil {
		return err
	}
	return v.show("seals", "Seals", sealsPage{Status: status})
}

func verifySeals(v *visit) error {
	since, err := v.moment("since")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(v.ctx, verifyTime)
	defer cancel()
	verified, err := v.admin.Verify(ctx, v.operator, admin.VerifyInput{Since: since})
	if err != nil {
		return err
	}
	return v.show("seals", "Seals", sealsPage{verified.Status, &verified})
}
