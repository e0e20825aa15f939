package api_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

// nearlyOver always has a little time left, however slow the machine is.
type nearlyOver struct{ context.Context }

func (nearlyOver) Deadline() (time.Time, bool) { return time.Now().Add(2500 * time.Millisecond), true }

func TestLongWorkGivesWayToTheDeadline(t *testing.T) {
	t.Parallel()
	g, s, ctx := newGate(t), notesServer(t, upstreamtest.Stateless), t.Context()
	g.notes(s, "").Call("notes__put_note", "").Want(t, "ok")
	hurried := g.with(gatetest.AdminToken)
	hurried.URL = g.Behind(func(next http.Handler, w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(nearlyOver{r.Context()}))
	})

	s.Reset()
	refresh := ok(api.RefreshServer(ctx, hurried, notes))(t)
	state := func() admin.DiscoveryState {
		return ok(api.Discoveries(ctx, g.root, admin.DiscoveryQuery{Since: refresh.Time}))(t).Items[0].State
	}
	want(t, "queued, requests and state", fmt.Sprintf("%v %d %s", refresh.Queued, s.Count(), state()), "true 0 pending")
	g.RunJobs()
	want(t, "state after the job", state(), admin.DiscoveryDone)

	plan := ok(api.Plan(ctx, hurried, admin.PlanInput{File: file("servers: []").File, Replay: config.Duration(time.Hour)}))(t)
	want(t, "partial", plan.ReplayPartial, true)
}

func TestApplyingAgainMakesUpForALostDiscovery(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), notesServer(t, upstreamtest.Stateless)
	cutOff := watch(t, g.Instance(func(p *app.Platform) {
		p.Enqueue = func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
	}))
	want(t, "warnings", cutOff.apply(notesFile, s.URL, "").Warnings, []string{"discovery was not queued; run `mcpgate servers refresh ID`, or wait for the next health check"})
	want(t, "state", ok(api.Tool(t.Context(), g.root, admin.ToolRef{Name: "notes__get_note"}))(t).Tool.State, admin.ToolWithdrawn)
	want(t, "discoveries", g.apply(notesFile, s.URL, "").Discoveries, []string{"notes"})
	g.Client("bot").Call("notes__get_note", "").Want(t, "ok")
}
