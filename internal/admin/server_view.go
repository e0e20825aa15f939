package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// A serverView is a server's entry and its catalog, limited to what one operator may see.
type serverView struct {
	r       *request
	server  *config.Server
	catalog *catalog.Catalog // nil if no discovery has been tried
	sees    func(tool string) bool
}

func (a *Admin) loadServerView(ctx context.Context, r *request, server *config.Server) (serverView, error) {
	c, err := a.Fleet.Catalogs.Get(ctx, server.ID)
	return r.serverView(server, c), err
}

func (r *request) serverView(server *config.Server, c *catalog.Catalog) serverView {
	return serverView{r: r, server: server, catalog: c, sees: r.seesTool(server)}
}

// protocol is nil until a discovery succeeds.
func (s serverView) protocol() *upstream.Protocol {
	if s.catalog == nil || s.catalog.Protocol.Transport == "" {
		return nil
	}
	return &s.catalog.Protocol
}

func (s serverView) served(name string) *catalog.Served {
	if s.catalog == nil {
		return nil
	}
	return s.catalog.Tool(name).For(s.server)
}

func (s serverView) annotations(name string) jsontext.Value {
	if served := s.served(name); served != nil {
		return served.Annotations
	}
	return nil
}

// advertised returns the tools in the upstream's order.
func (s serverView) advertised() []*catalog.Served {
	if s.catalog == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.catalog.Tools()), func(t *catalog.Served) bool { return !s.sees(t.Name) })
}

// names returns the names of the tools that are advertised, allowlisted or restricted, sorted.
func (s serverView) names() []string {
	names := slices.DeleteFunc(slices.AppendSeq(slices.Clone(s.server.AllowTools), maps.Keys(s.server.Tools)), func(name string) bool { return !s.sees(name) })
	for _, tool := range s.advertised() {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// maxDescription keeps a list of thousands of tools small.
const maxDescription = 300

func (s serverView) tools(names []string) []Tool {
	tenants := s.r.grantees(s.server)
	grants := make([]grant, len(tenants))
	for i, tenant := range tenants {
		grants[i] = grantOf(s.r.View, tenant, s.server)
	}
	tools := make([]Tool, len(names))
	for i, name := range names {
		tools[i] = s.tool(name)
		for j, g := range grants {
			if g.tools[name] {
				tools[i].grantTo(tenants[j].ID, g.groups[name])
			}
		}
	}
	return tools
}

func (s serverView) tool(name string) Tool {
	t := Tool{Name: s.r.View.PublicName(s.server.ID, name), Server: s.server.ID, Original: name, Allowed: slices.Contains(s.server.AllowTools, name)}
	t.Effect, t.EffectSource = policy.Classify(s.server, name, s.annotations(name))
	served := s.served(name)
	if served != nil {
		t.Advertised, t.Description = true, visible.Clip(cmp.Or(s.server.Tools[name].Description, description(served.Definition)), maxDescription)
		t.Digest, t.Changed, t.Reworded = served.AdvertisedDigest, served.Changed, served.Reworded
		if t.describeOperation(served); t.Allowed {
			t.Cautions = cautions(t, served)
		}
	}
	if t.State, t.Withheld = s.state(t, served); served != nil && t.State != ToolUnguarded {
		absent, unsure := judge.GuardWarnings(s.r.policy(), s.server, served)
		t.Warnings = append(absent, unsure...)
	}
	return t
}

func description(definition jsontext.Value) string {
	var tool struct {
		Description string `json:"description"`
	}
	_ = wire.Unmarshal(definition, &tool) // An invalid tool is listed without one.
	return tool.Description
}

func (s serverView) state(t Tool, served *catalog.Served) (ToolState, string) {
	switch {
	case served != nil && served.Invalid != "":
		return ToolInvalid, served.Invalid
	case !t.Allowed:
		return ToolNotAllowed, ""
	case served != nil && served.Changed:
		what := "constraints or annotations"
		if s.server.IsREST() {
			what = "method, path or arguments"
		}
		return ToolChanged, "its " + what + " differ from the pinned ones; review the difference, then run `mcpgate tools accept " + t.Name + "`"
	case served != nil && judge.Unguarded(s.server, served) != "":
		return ToolUnguarded, judge.Unguarded(s.server, served)
	case !s.server.Enabled:
		return ToolDisabled, "its server is disabled"
	case s.catalog == nil:
		return ToolWithdrawn, "its server has not been discovered yet"
	case s.catalog.Withdrawn(s.server) != "":
		return ToolWithdrawn, s.catalog.Withdrawn(s.server)
	case served == nil && s.server.IsREST():
		return ToolMissing, whyNoOperation(s.server)
	case served == nil:
		return ToolMissing, s.catalog.WhyMissing()
	}
	return ToolServed, ""
}

func (s serverView) changes() (changes []Change) {
	for _, tool := range s.advertised() {
		if (tool.Changed || tool.Reworded) && tool.Invalid == "" && slices.Contains(s.server.AllowTools, tool.Name) {
			changes = append(changes, s.change(tool))
		}
	}
	return changes
}

func (s serverView) change(served *catalog.Served) Change {
	return Change{
		Type: served.Type, Name: s.publicName(served.Ref), Server: s.server.ID, Original: served.Name,
		Withheld: served.Changed, New: served.New, Pinned: served.Digest, Digest: served.AdvertisedDigest, Diff: served.Diff(),
		Warnings: s.warningsOfChange(served),
	}
}

func (s serverView) warningsOfChange(served *catalog.Served) (warnings []string) {
	if served.Type == catalog.Tool && served.Changed {
		for _, fault := range guardFaultsOf(s.r.policy(), s.server, &catalog.Served{Ref: served.Ref, Definition: served.Advertised}) {
			warnings = append(warnings, "once accepted, "+s.publicName(served.Ref)+fault.String())
		}
		if warnings = append(warnings, s.fixedWarningsOfChange(served)...); served.BecomesUnsafe(s.server) {
			warnings = append(warnings, s.publicName(served.Ref)+" is in read_only_tools, and now has a method that may write; take it out of that list unless it still changes nothing, since no approval of writes holds a declared read")
		}
	}
	for _, finding := range scan.Review([]scan.Server{s.forScan(served)}) {
		if finding.Severity == scan.High {
			warnings = append(warnings, "the scanner finds "+finding.Rule+": "+finding.Message)
		}
	}
	return warnings
}

// publicName leaves a URI as it is advertised.
func (s serverView) publicName(ref catalog.Ref) string {
	if ref.Type == catalog.Tool || ref.Type == catalog.Prompt {
		return s.r.View.PublicName(s.server.ID, ref.Name)
	}
	return ref.Name
}

func (s serverView) forScan(definitions ...*catalog.Served) scan.Server {
	server := scan.Server{ID: s.server.ID, ReadOnly: s.server.ReadOnlyTools}
	for _, served := range definitions {
		if len(served.Advertised) == 0 {
			server.Dropped = append(server.Dropped, scan.Dropped{Name: served.Name, Reason: served.Invalid})
		} else {
			server.Add(served.Type, served.Advertised)
		}
	}
	return server
}
