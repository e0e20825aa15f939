package admin

import (
	"context"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/upstream/catalog"
)

// A guardFault is a name that an allowed tool's guard inspects, and that its schema lacks, or a doubt about its destinations.
type guardFault struct {
	tool, text string
	withholds  bool
	isDoubt    bool // It is a guess, which status leaves out: nothing could clear it.
}

// String follows the tool's name.
func (f guardFault) String() string {
	if f.withholds {
		return " is withheld: " + f.text
	}
	return ": " + f.text
}

// guardFaults reads the server's catalog only if something inspects its tools' arguments.
func guardFaults(ctx context.Context, rules *policy.Policy, server *config.Server, catalogs judge.Catalogs) (faults []guardFault, _ error) {
	for _, name := range server.AllowTools {
		if !judge.IsGuarded(rules, server, name) {
			continue
		}
		found, _, err := catalogs.Get(ctx, server)
		if err != nil || found == nil {
			return nil, err
		}
		if tool := found.Tool(name); tool != nil {
			faults = append(faults, guardFaultsOf(rules, server, tool)...)
		}
	}
	return faults, nil
}

func guardFaultsOf(rules *policy.Policy, server *config.Server, tool *catalog.Served) (faults []guardFault) {
	if why := judge.Unguarded(server, tool); why != "" {
		return []guardFault{{tool: tool.Name, text: why, withholds: true}}
	}
	absent, _ := judge.GuardWarnings(rules, server, tool)
	for _, text := range absent {
		faults = append(faults, guardFault{tool: tool.Name, text: text})
	}
	for _, text := range judge.DestinationWarnings(server, tool) {
		faults = append(faults, guardFault{tool: tool.Name, text: text, isDoubt: true})
	}
	return faults
}

// guardFaultsByServer is guardFaults for each of some servers. What it finds holds until the configuration or the catalog changes.
func (a *Admin) guardFaultsByServer(ctx context.Context, r *request, servers []*config.Server, heads map[string]catalog.Head) (map[string][]guardFault, error) {
	faults := make([][]guardFault, len(servers))
	err := parallel(servers, func(i int, server *config.Server) (err error) {
		of := guardedVersion{server, heads[server.ID].Version()}
		stored, _ := a.guards.Load(server.ID)
		if known, ok := stored.(knownGuardFaults); ok && known.of == of {
			faults[i] = known.faults
		} else if faults[i], err = guardFaults(ctx, r.policy(), server, a.catalogsAt(heads)); err == nil {
			a.guards.Store(server.ID, knownGuardFaults{of, faults[i]})
		}
		return err
	})
	byID := map[string][]guardFault{}
	for i, server := range servers {
		byID[server.ID] = faults[i]
	}
	return byID, err
}

type guardedVersion struct {
	server  *config.Server // of one view, whose rules count too
	catalog string
}

type knownGuardFaults struct {
	of     guardedVersion
	faults []guardFault
}

func withGuardFaults(t fleet.ToolStatus, faults []guardFault) fleet.ToolStatus {
	for _, fault := range faults {
		switch {
		case fault.isDoubt:
		case !fault.withholds:
			t.GuardWarnings = withNames(t.GuardWarnings, fault.tool)
		case !slices.Contains(t.Changed, fault.tool):
			t.Unguarded, t.Served = append(t.Unguarded, fault.tool), max(0, t.Served-1)
		}
	}
	return t
}
