//go:build unix

package growth

import (
	"time"

	"mcpgate/internal/fleet"
	"mcpgate/internal/test/assert"
)

func init() {
	operations = append(operations, []operation{
		{"list every tool again, four tenants", listTools(wideTenants, func(n int) int { return n * agentsPerTenant })},
		{"list every tool on a new instance, four tenants", onNewInstance(listTools(wideTenants, func(n int) int { return n * agentsPerTenant }))},
		{"list every tool again, forty agents", listTools(wideTenants*agentsPerTenant, func(n int) int { return n })},
		{"list tools again, an agent of each of 40 tenants", listTools(40, func(n int) int { return (wideTenants + n) * agentsPerTenant })},
		{"search every tool, four tenants", searchTools},
		{"a round of health checks", healthRound},
		{"a round of discoveries", discoveryRound},
	}...)
}

func listTools(callers int, agent func(n int) int) func(*fixture) func() {
	return func(f *fixture) func() {
		return func() {
			for n := range callers {
				f.listPages(f.agent(agent(n)))
			}
		}
	}
}

func searchTools(f *fixture) func() {
	return func() {
		for n := range wideTenants {
			f.agent(n*agentsPerTenant).At("/mcp/broker").Call("list_mcp_tools", `{"query":"get record 4"}`).Want(f, "ok")
		}
	}
}

// healthRound runs the first of the rounds that a minute's tick queues.
func healthRound(f *fixture) func() {
	return func() {
		f.Clock.Advance(time.Minute)
		assert.NoError(f, f.Fleet.Tick(f.Context()))
		jobs := f.TakeJobs()
		for _, job := range jobs {
			if job.Kind == fleet.JobCheck && job.Due.Equal(jobs[0].Due) {
				assert.NoError(f, f.Fleet.Run(f.Context(), job))
			}
		}
	}
}

func discoveryRound(f *fixture) func() {
	return func() {
		for _, server := range f.document.Servers {
			assert.NoError(f, f.Fleet.Run(f.Context(), fleet.Job{Kind: fleet.JobDiscover, Servers: []string{server.ID}}))
		}
	}
}
