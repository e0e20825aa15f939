package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/policy/run"
)

const (
	// runLead is how long before its first known call a run's timeline starts.
	runLead = time.Hour
	// leadTimeout bounds the search of that stretch, in which most runs have nothing.
	leadTimeout = 8 * time.Second
)

type runsPage struct {
	Items []run.Run
	More  string
}

func showRuns(r *request) error {
	found, err := r.admin.ListRuns(r.ctx, r.operator, admin.RunQuery{Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}})
	if err != nil {
		return err
	}
	return r.show("runs", "Runs", runsPage{found.Items, r.more(found.Next)})
}

type runPage struct {
	run.Run
	Timeline []timelineBar
	Since    time.Time // from when the timeline is complete
	More     string
}

// A timelineBar is a call and its place on a timeline, in percent.
type timelineBar struct {
	audit.Record
	X, Width, Tone string
}

// showRun takes a run's id, or one of its calls. A name leads to a choice if several runs have it.
func showRun(r *request) error {
	ref := admin.RunRef{Run: cmp.Or(r.field("id"), r.Form.Get("name")), Call: r.field("call"), Tenant: r.field("tenant")}
	detail, err := r.admin.Run(r.ctx, r.operator, ref)
	switch {
	case errors.Is(err, admin.ErrNotFound) && ref.Call == "" && r.failure == nil: // A run that only read has records, and no stored state.
		return r.goTo("audit?" + query("run", ref.Run, "tenant", ref.Tenant))
	case err != nil:
		return err
	case len(detail.Runs) > 1:
		return r.show("runs", "Runs", runsPage{Items: detail.Runs})
	}
	page := runPage{Run: detail.Runs[0]}
	if err := page.loadTimeline(r); err != nil {
		return err
	}
	return r.show("run", "Run "+page.Name, page)
}

// loadTimeline reads both ways from the run's first known call, so that the first page has that call however busy the log.
func (page *runPage) loadTimeline(r *request) error {
	first := page.Started
	if seconds, err := strconv.ParseInt(r.field("at"), 10, 64); err == nil && seconds > 0 && seconds < first.Unix() {
		first = time.Unix(seconds, 0)
	}
	q := admin.RecordQuery{Run: page.ID, Tenant: page.Tenant, Since: first, OldestFirst: true, Paging: admin.Paging{Limit: rowsPerPage, Cursor: r.field("cursor")}}
	after, err := r.admin.Records(r.ctx, r.operator, q)
	if err != nil {
		return err
	}
	var before audit.Page
	if q.Cursor == "" {
		ctx, cancel := context.WithTimeout(r.ctx, leadTimeout)
		defer cancel()
		q.Since, q.Until, q.OldestFirst = first.Add(-runLead), first.Add(-time.Nanosecond), false
		if before, err = r.admin.Records(ctx, r.operator, q); err != nil {
			return err
		}
		slices.Reverse(before.Records)
		switch {
		case !before.More:
			page.Since = q.Since
		case len(before.Records) > 0:
			page.Since = before.Records[0].Time
		default:
			page.Since = first
		}
	}
	page.Timeline, page.More = timeline(append(before.Records, after.Records...)), r.more(after.Next)
	return nil
}

// timeline places records, oldest first. Each was written as its call ended.
func timeline(records []audit.Record) (placed []timelineBar) {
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
		placed = append(placed, timelineBar{r, fmt.Sprintf("%.1f%%", x), fmt.Sprintf("%.1f%%", width), tone(r.Outcome)})
	}
	return placed
}

func clearRun(r *request) error {
	after, err := r.admin.ClearRun(r.ctx, r.operator, admin.ClearRunInput{RunRef: admin.RunRef{Run: r.field("id"), Tenant: r.field("tenant")}, Seen: r.seen()})
	if err != nil {
		return err
	}
	text := "Cleared the fence. The run may write again."
	if after.ClearedWrites == 0 {
		text = "The run was no longer fenced, so there was nothing to clear."
	}
	return r.done("audit/run?"+query("id", after.ID, "tenant", after.Tenant), notice{Text: text, Warnings: after.Warnings})
}
