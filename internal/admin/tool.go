package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// A ToolState says in a word whether clients get a tool.
type ToolState string

// The states of a tool.
const (
	ToolServed     ToolState = "served"
	ToolNotAllowed ToolState = "not_allowed"
	ToolDisabled   ToolState = "disabled"  // its server is
	ToolWithdrawn  ToolState = "withdrawn" // until a discovery succeeds
	ToolMissing    ToolState = "missing"   // allowlisted, and not advertised
	ToolChanged    ToolState = "changed"   // until its new definition is accepted
	ToolInvalid    ToolState = "invalid"
	ToolUnguarded  ToolState = "unguarded" // see judge.Unguarded
)

// A Tool is one that a server advertises, or that its allowlist names.
type Tool struct {
	Name        string `json:"name"` // the public one
	Server      string `json:"server"`
	Original    string `json:"original"`             // the upstream's name
	Description string `json:"description,omitzero"` // its start
	// Method and Path are those of a REST API's tool, as they are pinned. The path is under the server's URL.
	Method string `json:"method,omitzero"`
	Path   string `json:"path,omitzero"`

	Advertised bool      `json:"advertised"`
	Allowed    bool      `json:"allowed"`
	State      ToolState `json:"state"`
	Withheld   string    `json:"withheld,omitzero"`  // the reason for the state
	Warnings   []string  `json:"warnings,omitempty"` // of guards that name what its schema lacks
	Tenants    []string  `json:"tenants"`            // that were granted it
	// Cautions are the other things to know of an allowed tool: a read whose method writes, or an argument's name that some model APIs refuse.
	Cautions []string `json:"cautions,omitempty"`
	// Groups holds, for each of those that has it for some groups and not for all its callers, those groups.
	Groups map[string][]string `json:"groups,omitempty"`

	Effect       config.Effect `json:"effect"`
	EffectSource policy.Source `json:"effect_source"`

	Digest   string `json:"digest,omitzero"`   // of the advertised definition
	Changed  bool   `json:"changed,omitzero"`  // its constraints or annotations differ from the pin
	Reworded bool   `json:"reworded,omitzero"` // only its text does

	// Only Admin.Server and Admin.Tool fill these in.
	LastCall  audit.Use `json:"last_call,omitzero"`
	LastError audit.Use `json:"last_error,omitzero"`
}

func (t *Tool) grantTo(tenant string, groups []string) {
	if t.Tenants = append(t.Tenants, tenant); len(groups) == 0 {
		return
	}
	if t.Groups == nil {
		t.Groups = map[string][]string{}
	}
	t.Groups[tenant] = groups
}

// GrantedTo returns Tenants, each with its Groups.
func (t Tool) GrantedTo() []string {
	tenants := slices.Clone(t.Tenants)
	for i, id := range tenants {
		if groups := t.Groups[id]; groups != nil {
			tenants[i] += " (only " + strings.Join(groups, ", ") + ")"
		}
	}
	return tenants
}

func (a *Admin) addUses(ctx context.Context, r *request, server string, tools []Tool) error {
	uses, err := a.Sealer.Tools(ctx, server)
	for i := range tools {
		use := uses[tools[i].Original]
		if r.seesUse(use.LastCall) {
			tools[i].LastCall = use.LastCall
		}
		if r.seesUse(use.LastError) {
			tools[i].LastError = use.LastError
		}
	}
	return err
}

func (r *request) seesUse(use audit.Use) bool {
	return r.operator.Covers(use.Tenant) && !use.Time.Before(r.View.TenantAdded(r.operator.Tenant))
}

// A ToolQuery selects tools.
type ToolQuery struct {
	Server  string `json:"server,omitzero"`
	Allowed bool   `json:"allowed,omitzero"` // only the allowlisted ones
	Paging
}

// Tools lists the tools that are advertised or allowlisted, by server and name.
func (a *Admin) Tools(ctx context.Context, operator identity.Operator, q ToolQuery) (Page[Tool], error) {
	return perform(ctx, a, operator, reading("tool:list", q.Server), func(r *request) (page Page[Tool], _ error) {
		servers, err := r.serverOrAll(q.Server)
		if err != nil {
			return page, err
		}
		size, badSize := q.size()
		after, badCursor := q.after()
		if err := errors.Join(badSize, badCursor); err != nil {
			return page, err
		}
		key := func(t Tool) string { return t.Server + " " + t.Name }
		first, _, _ := strings.Cut(after, " ")
		// Only the catalogs that the page reaches are read.
		for _, server := range servers {
			if server.ID < first || len(page.Items) > size {
				continue
			}
			s, err := a.loadServerView(ctx, r, server)
			if err != nil {
				return page, err
			}
			page.Items = append(page.Items, slices.DeleteFunc(s.tools(s.names()), func(t Tool) bool { return key(t) <= after || q.Allowed && !t.Allowed })...)
		}
		return paginate(page.Items, q.Paging, key)
	})
}

// A ToolRef names a tool.
type ToolRef struct {
	// Name is the public name, or with Server the upstream's own.
	Name   string `json:"-" path:"name"`
	Server string `json:"server,omitzero"`
	// Agent asks what that agent's call would meet.
	Agent string `json:"agent,omitzero"`
	// Tenant and Groups ask that of a person, with Agent as their profile. Tenant is needed only if several could be meant.
	Tenant string   `json:"tenant,omitzero"`
	Groups []string `json:"group,omitempty"`
	// Endpoint is the path that the call would use, by default /mcp.
	Endpoint string `json:"endpoint,omitzero"`
}

func (ref ToolRef) asksAboutCaller() bool { return ref.Agent+ref.Tenant != "" || len(ref.Groups) > 0 }

// A ToolDetail is all that is known of a tool.
type ToolDetail struct {
	Version int  `json:"version"` // of the configuration
	Tool    Tool `json:"tool"`
	// Definition is what clients get, schemas included. It is empty unless the tool is advertised.
	Definition jsontext.Value `json:"definition,omitzero"`
	// OwnDescription is the server's pinned one, if the declaration has another that is served in its place.
	OwnDescription string `json:"own_description,omitzero"`
	// Notes say how the gateway treats the tool otherwise than most.
	Notes       []string            `json:"notes,omitempty"`
	Declaration config.Tool         `json:"declaration,omitzero"`
	Change      *Change             `json:"change,omitzero"`
	Findings    []scan.Finding      `json:"findings"`
	Explanation *policy.Explanation `json:"explanation,omitzero"`
	// Inferred is the effect that the tool's name and annotations suggest.
	Inferred config.Effect `json:"inferred_effect,omitzero"`
	// Untrusted is what holds: the declaration's, or else the server's.
	Untrusted bool `json:"untrusted,omitzero"`
	// Filters and ArgumentFilters are those that apply, its server's included.
	Filters         []string `json:"filters,omitempty"`
	ArgumentFilters []string `json:"argument_filters,omitempty"`
	// Fixed has the values that the entry gives to a REST API's tool, its server's included. One that is null is never sent.
	Fixed jsontext.Value `json:"fixed,omitzero"`
	// SetByEntry names the other parameters that callers cannot give, since the entry's headers, query or URL do.
	SetByEntry []string `json:"set_by_entry,omitempty"`
	// Workflow is set if the tool is one.
	Workflow *config.Workflow `json:"workflow,omitzero"`
}

// ConfigVersion returns Version.
func (d ToolDetail) ConfigVersion() int { return d.Version }

// Tool returns all that is known of a tool.
func (a *Admin) Tool(ctx context.Context, operator identity.Operator, ref ToolRef) (ToolDetail, error) {
	return perform(ctx, a, operator, reading("tool:show", ref.Name), func(r *request) (ToolDetail, error) {
		if w := r.workflow(ref); w != nil {
			return a.describeWorkflow(ctx, r, w, ref)
		}
		selections, err := a.selectTools(ctx, r, ref.Server, []string{ref.Name}, false)
		if err != nil {
			return ToolDetail{}, err
		}
		s, name := selections[0].serverView, selections[0].names[0]
		tools := s.tools([]string{name})
		if err := a.addUses(ctx, r, s.server.ID, tools); err != nil {
			return ToolDetail{}, err
		}
		detail := ToolDetail{Version: r.Version, Tool: tools[0], Declaration: s.server.Tools[name], Inferred: s.inferredEffect(name), Untrusted: s.server.IsUntrusted(name)}
		detail.Filters, detail.ArgumentFilters = s.server.FiltersOf(name)
		if served := s.served(name); served != nil {
			detail.define(s.server, served)
			detail.setGiven(s, served)
			detail.Findings = scan.Review([]scan.Server{s.forScan(served)})
			if served.Changed || served.Reworded {
				detail.Change = new(s.change(served))
			}
		}
		if !ref.asksAboutCaller() {
			return detail, nil
		}
		x, err := a.explainerAs(ctx, r, ref.Tenant, ref.Agent, ref.Groups, ref.Endpoint)
		if err == nil {
			detail.Explanation, err = x.explainTool(ctx, s.server, name)
		}
		return detail, err
	})
}

func (d *ToolDetail) define(server *config.Server, served *catalog.Served) {
	if served.Definition == nil {
		return
	}
	if d.Definition = served.Presented(server).JSON(); d.Declaration.Description != "" {
		d.OwnDescription = description(served.Definition)
	}
	if served.AppOnly {
		d.Notes = append(d.Notes, "it is only for the server's own app, so the broker and clients without MCP Apps do not list it")
	}
	if served.IrregularOutput {
		d.Notes = append(d.Notes, "its outputSchema is not listed, since a client that cannot compile it would reject the whole list")
	}
	if compiled, _, err := served.InputSchema(); err == nil {
		for _, pattern := range compiled.UnreadPatterns() {
			d.Notes = append(d.Notes, "only the server checks the pattern "+pattern+", which is written for another engine")
		}
	}
}

func undiscovered(id string) error {
	return Errorf(ErrConflict, "the tools of server %s are not known; discover them with `mcpgate servers test %[1]s`", id)
}
