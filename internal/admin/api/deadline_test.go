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
	"mcpgate/internal/test/assert"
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
	refresh := assert.OK(api.RefreshServer(ctx, hurried, notes))(t)
	state := func() admin.DiscoveryState {
		return assert.OK(api.Discoveries(ctx, g.root, admin.DiscoveryQuery{Since: refresh.Time}))(t).Items[0].State
	}
	assert.Equal(t, fmt.Sprintf("%v %d %s", refresh.Queued, s.Count(), state()), "true 0 pending", "queued, requests and state")
	g.RunJobs()
	assert.Equal(t, state(), admin.DiscoveryDone, "state after the job")

	plan := assert.OK(api.Plan(ctx, hurried, admin.PlanInput{File: file("servers: []").File, Replay: config.Duration(time.Hour)}))(t)
	assert.Equal(t, plan.ReplayPartial, true, "partial")
}

func TestApplyingAgainMakesUpForALostDiscovery(t *testing.T) {
	t.Parallel()
	g, s := newGate(t), notesServer(t, upstreamtest.Stateless)
	cutOff := watch(g.Instance(func(p *app.Platform) {
		p.Enqueue = func(context.Context, ...fleet.Job) error { return errors.New("the queue is down") }
	}))
	assert.Equal(t, cutOff.apply(notesFile, s.URL, "").Warnings, []string{"discovery was not queued; run `mcpgate servers refresh ID`, or wait for the next health check"}, "warnings")
	assert.Equal(t, assert.OK(api.Tool(t.Context(), g.root, admin.ToolRef{Name: "notes__get_note"}))(t).Tool.State, admin.ToolWithdrawn, "state")
	assert.Equal(t, g.apply(notesFile, s.URL, "").Discoveries, []string{"notes"}, "discoveries")
	g.Client("bot").Call("notes__get_note", "").Want(t, "ok")
}
