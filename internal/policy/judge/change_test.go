package judge_test

import (
	"context"
	"fmt"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream/catalog"
)

// noCatalogs stands for a fleet that has not been discovered, which leaves the comparison all its other work.
type noCatalogs struct{}

func (c noCatalogs) GetFor(ctx context.Context, server *config.Server, _ string) (*catalog.Catalog, bool, error) {
	return c.Get(ctx, server)
}

func (noCatalogs) Get(context.Context, *config.Server) (*catalog.Catalog, bool, error) {
	return nil, false, nil
}

// BenchmarkCompare edits a configuration of 10,000 tools, 20 tenants that each have a fifth of them, 1,000 agents and 4 rules.
func BenchmarkCompare(b *testing.B) {
	doc := &config.Document{}
	for i := range 500 {
		server := config.Server{ID: fmt.Sprint("s", i), Enabled: true}
		for j := range 20 {
			server.AllowTools = append(server.AllowTools, fmt.Sprint("tool", j))
		}
		doc.Servers = append(doc.Servers, server)
	}
	for i := range 20 {
		tenant := config.Tenant{ID: fmt.Sprint("t", i)}
		for _, server := range doc.Servers[i*20:][:100] {
			tenant.AllowServers = append(tenant.AllowServers, server.ID)
		}
		for j := range 50 {
			doc.Agents = append(doc.Agents, config.Agent{ID: fmt.Sprint("a", i, "-", j), Tenant: tenant.ID, ReadOnly: j%2 == 0})
		}
		doc.Tenants = append(doc.Tenants, tenant)
	}
	for i := range 4 {
		doc.Rules = append(doc.Rules, config.Rule{ID: fmt.Sprint("r", i), Cedar: fmt.Sprintf(`forbid (principal, action, resource == Tool::"s%d__tool1");`, i)})
	}
	for name, edit := range map[string]func(*config.Document){
		"disable a server": func(d *config.Document) { d.Servers[99].Enabled = false },
		"add an agent":     func(d *config.Document) { d.Agents = append(d.Agents, config.Agent{ID: "new", Tenant: "t0"}) },
		"remove a rule":    func(d *config.Document) { d.Rules = d.Rules[1:] },
	} {
		b.Run(name, func(b *testing.B) {
			edited := doc.Clone()
			edit(edited)
			for b.Loop() {
				if changes, err := judge.Compare(b.Context(), config.NewView(doc), config.NewView(edited), noCatalogs{}, ""); err != nil || len(changes) == 0 {
					b.Fatal(changes, err)
				}
			}
		})
	}
}
