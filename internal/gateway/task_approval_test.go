package gateway_test

import (
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func (g *taskGate) askToDelete(arguments string) string {
	g.Helper()
	return g.client.Call("notes__delete", arguments).Want(g, "approval_required").Refusal().Text("approval")
}

// finish returns the record with which a task ended.
func (g *taskGate) finish(task string) (approval, extension string, selfConfirmed bool) {
	g.Helper()
	g.server.setStatus("completed")
	assert.Equal(g, g.result(task).Text(), "done with [REDACTED]")
	g.Settle()
	records := assert.OK(g.Audit.Call(g.Context(), task))(g)
	last := records[len(records)-1]
	assert.Equal(g, last.Outcome, "ok")
	return last.Approval, last.Extension, last.SelfConfirmed
}

func TestATaskOutlastsTheExtensionThatItNames(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Modern)
	id := g.askToDelete(`{}`)
	assert.OK(g.Admin.Extend(t.Context(), gatetest.Operator, admin.ExtendInput{Decision: admin.Decision{ID: id}, For: config.Duration(time.Hour)}))(t)
	task := g.start("delete")
	assert.OK(g.Admin.RevokeExtension(t.Context(), gatetest.Operator, admin.Ref{ID: id}))(t)
	approval, extension, _ := g.finish(task)
	assert.Equal(t, []string{approval, extension}, []string{id, id})
	g.askToDelete(`{"n":1}`)
}

func TestAConfirmedCallBecomesOneTask(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Modern)
	company := gatetest.Setup{}.Company(g.Gate)
	company.Notes = g.server.Server
	company.Reapply(gatetest.Setup{Server: taskSetup, Tenant: "confirm_own_calls: true"})
	g.Discover("notes")
	g.client = company.Person("pat").Modern(hasTasks)
	const arguments = `{"password":"hunter2hunter2"}`
	id := g.askToDelete(arguments)
	assert.OK(g.Admin.DecideOwn(t.Context(), admin.OwnRef{ID: id, Issuer: company.Issuer.URL, Subject: "sub-pat"}, true, nil))(t)
	task := g.start("delete")
	g.askToDelete(arguments)
	approval, _, selfConfirmed := g.finish(task)
	assert.Equal(t, []any{approval, selfConfirmed}, []any{id, true})
	gatetest.WantCalls(t, g.server.Server, 1)
}
