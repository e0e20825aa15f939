//go:build unix

package growth

import (
	"context"
	"fmt"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

func init() {
	operations = append(operations, []operation{
		{"plan, no change", plan(func(*config.Document) {})},
		{"plan, a new rule for all", plan(func(doc *config.Document) {
			doc.Rules = append(doc.Rules, config.Rule{ID: "no-writes", Cedar: `forbid (principal, action, resource) when { resource.name like "set_*" };`})
		})},
		{"plan, every entry changed", plan(func(doc *config.Document) {
			for i := range doc.Servers {
				doc.Servers[i].AllowTools = doc.Servers[i].AllowTools[: toolsPerServer-3 : toolsPerServer-3]
				doc.Servers[i].AllowTools = append(doc.Servers[i].AllowTools, toolName(17), toolName(19))
				doc.Servers[i].ReadOnlyTools = doc.Servers[i].ReadOnlyTools[:toolsPerServer/2-1]
			}
			for i := range doc.Agents {
				doc.Agents[i].Description = "Changed."
			}
		})},
		{"plan, every agent's tenant misspelt", planMisspelt},
		{"plan, with a replay of no calls", planReplay},
		{"apply, to an empty gateway", firstApply},
		{"apply, new keys for all at 6 ms a request", applyKeys},
		{"add and remove an agent", addAndRemoveAgent},
		{"grant and revoke a server", grantAndRevoke},
	}...)
}

func plan(change func(*config.Document)) func(*fixture) func() {
	return func(f *fixture) func() {
		doc := f.document.Clone()
		change(doc)
		in := f.applyInput(doc, keyIn)
		return func() {
			if assert.OK(api.Plan(f.Context(), f.client(), admin.PlanInput{File: in.File, Keys: in.Keys}))(f).AccessPartial {
				f.Log("the review of access ran out of time")
			}
		}
	}
}

func planMisspelt(f *fixture) func() {
	doc := f.document.Clone()
	for i := range doc.Agents {
		doc.Agents[i].Tenant += "x"
	}
	in := admin.PlanInput{File: f.applyInput(doc, keyIn).File}
	return func() {
		_, err := api.Plan(f.Context(), f.client(), in)
		assert.Contains(f, fmt.Sprint(err), "there is no tenant")
	}
}

func planReplay(f *fixture) func() {
	return request(api.Plan, admin.PlanInput{File: f.applyInput(f.document, keyIn).File, Replay: config.Duration(time.Second)})(f)
}

// firstApply has a store of its own at each run, so its store operations are not counted.
func firstApply(f *fixture) func() {
	in := f.applyInput(f.document, keyIn)
	return func() {
		client := f.client()
		client.URL = gatetest.New(f.TB).Behind(f.measureReply)
		assert.OK(api.Apply(f.Context(), client, in))(f)
	}
}

// applyKeys is about the time on the clock, which is the benchmark's ns/op.
func applyKeys(f *fixture) func() {
	in, round := f.applyInput(f.document, keyIn), 0
	gate, ctx, client := f.Gate, f.Context(), f.client()
	f.Cleanup(func() {
		gate.FailStore(nil)
		assert.Must(api.Apply(context.WithoutCancel(ctx), client, in))
	})
	f.FailStore(func(storetest.Op, store.Key) error { time.Sleep(6 * time.Millisecond); return nil })
	return func() {
		round++
		next := in
		next.Keys = assert.OK(admin.KeyHashes(f.document, func(name string) string { return fmt.Sprint(keyIn(name), round) }))(f)
		assert.Strings(f, assert.OK(api.Apply(f.Context(), client, next))(f).Warnings)
	}
}

func addAndRemoveAgent(f *fixture) func() {
	return func() {
		assert.OK(api.AddAgent(f.Context(), f.client(), admin.AddAgentInput{Agent: config.Agent{ID: "new", Tenant: someTenant}}))(f)
		assert.OK(api.RemoveAgent(f.Context(), f.client(), admin.EditRef{ID: "new"}))(f)
	}
}

func grantAndRevoke(f *fixture) func() {
	grant := admin.GrantInput{Tenant: someTenant, Server: serverID(1)}
	return func() {
		assert.OK(api.GrantServer(f.Context(), f.client(), grant))(f)
		assert.OK(api.RevokeServer(f.Context(), f.client(), grant))(f)
	}
}
