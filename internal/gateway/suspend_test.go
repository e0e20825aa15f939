package gateway_test

import (
	"net/http"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func suspendOwner(g *gatetest.Gate, name string) {
	live := assert.Must(g.Config.Load(g.Context(), nil))
	assert.Must(g.Config.Suspend(g.Context(), live, config.Suspension{Issuer: "https://login.example", Subject: "1", Names: []string{name}}))
	g.Forget()
}

func TestAnAnswerIsNotPassedOnOnceItsAgentsOwnerIsSuspended(t *testing.T) {
	t.Parallel()
	g, s, _ := startAsking(t, upstreamtest.Stateful, asks)
	client := gatetest.Setup{Server: asks, Agent: "owner: pat"}.Apply(g, s).Initialized(canDoAll)
	behind := g.Instance()
	reply := client.OnQuestion(func(question wire.Message) {
		client.On(behind).Tools()
		suspendOwner(g, "pat")
		client.Respond(question, accepted).WantStatus(t, http.StatusBadRequest)
		client.On(behind).Respond(question, accepted).WantStatus(t, http.StatusAccepted) // It has not yet heard.
	}).Call("notes__put", "")
	assert.Contains(t, reply.Text(), "suspended")
	assert.Strings(t, outcomesOf(g, "answer:"), "suspended")
}

func TestATaskIsNotPolledOnceItsAgentsOwnerIsSuspended(t *testing.T) {
	t.Parallel()
	g := startTasks(t, upstreamtest.Stateful)
	gatetest.Setup{Server: taskSetup, Agent: "owner: pat"}.Apply(g.Gate, g.server.Server)
	id := g.start("put")
	suspendOwner(g.Gate, "pat")
	g.server.Reset()
	for _, method := range []string{wire.MethodGetTask, wire.MethodTaskResult, wire.MethodCancelTask} {
		poll(g.client, method, id).Want(t, "suspended")
		assert.Equal(t, g.server.Count(method), 0, method)
	}
}
