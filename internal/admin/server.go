package admin

import (
	"context"
	"slices"
	"time"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// A Server is an upstream, and how it is doing.
type Server struct {
	fleet.Status
	URL         string          `json:"url"`
	Description string          `json:"description,omitzero"`
	Network     config.Network  `json:"network"`
	Origin      string          `json:"origin,omitzero"`
	Auth        config.AuthType `json:"auth,omitzero"`
	// OpenAPI is the URL or the file name of a REST API's document. An MCP server has none.
	OpenAPI string `json:"openapi,omitzero"`
	// DocumentProblem says why the last discovery could not use that document, and whether the stored tools still work.
	DocumentProblem string `json:"document_problem,omitzero"`
	// Credential says whether the credential works, and if not, how to fix it.
	Credential credential.Status `json:"credential"`
	Tenants    []string          `json:"tenants"` // that were granted any of it
	EnabledBy  string            `json:"enabled_by,omitzero"`
	EnabledAt  time.Time         `json:"enabled_at,omitzero"`
	// Warnings name the settings that cannot work with the front door or the server, and Hints those that would help. A limited role gets neither.
	Warnings []string `json:"warnings,omitempty"`
	Hints    []string `json:"hints,omitempty"`
}

// Servers lists the servers, in order of id.
func (a *Admin) Servers(ctx context.Context, operator identity.Operator, paging Paging) (Page[Server], error) {
	return perform(ctx, a, operator, reading("server:list", ""), func(r *request) (Page[Server], error) {
		page, err := paginate(r.servers(), paging, func(s *config.Server) string { return s.ID })
		if err != nil {
			return Page[Server]{}, err
		}
		servers, err := a.describeServers(ctx, r, page.Items)
		return Page[Server]{Items: servers, Next: page.Next}, err
	})
}

// ServerState returns one of Servers.
func (a *Admin) ServerState(ctx context.Context, operator identity.Operator, ref Ref) (Server, error) {
	return perform(ctx, a, operator, reading("server:state", ref.ID), func(r *request) (Server, error) {
		return a.describeServer(ctx, r, ref.ID)
	})
}

func (a *Admin) describeServer(ctx context.Context, r *request, id string) (Server, error) {
	server, err := r.server(id)
	if err != nil {
		return Server{}, err
	}
	described, err := a.describeServers(ctx, r, []*config.Server{server})
	if err != nil {
		return Server{}, err
	}
	return described[0], nil
}

func (a *Admin) describeServers(ctx context.Context, r *request, servers []*config.Server) ([]Server, error) {
	heads, err := a.Fleet.Catalogs.Heads(ctx, "", "")
	if err != nil {
		return nil, err
	}
	statuses, err := a.statuses(ctx, r, servers, heads)
	if err != nil {
		return nil, err
	}
	enabled, err := a.loadEnabledBy(ctx)
	if err != nil {
		return nil, err
	}
	ctx = a.Fleet.Credentials.Batched(ctx, servers)
	described := make([]Server, len(servers))
	return described, parallel(servers, func(i int, s *config.Server) error {
		d := Server{
			Status: statuses[s.ID], URL: s.ShownURL(), Description: s.Description, Network: s.Network, Origin: s.Origin, Auth: s.Auth.Type,
			OpenAPI: shownDocument(s), Credential: a.Fleet.Credentials.Status(ctx, s),
		}
		if s.IsREST() && len(d.Tools.Missing) > 0 {
			d.WhyMissing = whyNoOperation(s)
		}
		if s.Enabled {
			d.EnabledBy, d.EnabledAt = enabled[s.ID].By, enabled[s.ID].Time
		}
		for _, tenant := range r.grantees(s) {
			d.Tenants = append(d.Tenants, tenant.ID)
		}
		d.PendingOffers = r.pendingOffers(s, d.PendingOffers)
		if r.limited() {
			if d.Tools = grantedOnly(d.Tools, r.grant(s)); len(d.Tools.Missing) == 0 {
				d.WhyMissing = ""
			}
			d.Prompts, d.Resources, d.Templates = 0, 0, 0 // They count what is advertised, granted or not.
		} else {
			c := a.compatibilityOf(ctx, s, heads[s.ID])
			d.Warnings, d.Hints = append(c.warnings(), filterWarnings(r.View, s)...), c.hints()
		}
		if r.Off.Off {
			d.Tools.Served = 0
		}
		if s.IsREST() {
			d.DocumentProblem = documentProblem(heads[s.ID], d.Status)
		}
		described[i] = d
		return nil
	})
}

// statuses returns every server's, but only those of servers are complete.
func (a *Admin) statuses(ctx context.Context, r *request, servers []*config.Server, heads map[string]catalog.Head) (map[string]fleet.Status, error) {
	faults, err := a.guardFaultsByServer(ctx, r, servers, heads)
	if err != nil {
		return nil, err
	}
	statuses, err := a.Fleet.Status(ctx, r.View)
	byID := make(map[string]fleet.Status, len(statuses))
	for _, status := range statuses {
		status.TenantBreakers = r.tenantBreakers(status.TenantBreakers)
		status.Tools = withGuardFaults(status.Tools, faults[status.ID])
		byID[status.ID] = status
	}
	return byID, err
}

func (a *Admin) loadEnabledBy(ctx context.Context) (map[string]enabledBy, error) {
	items, err := a.Config.Table.Query(ctx, store.Range{Partition: enabledPartition})
	byID := make(map[string]enabledBy, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		byID[items[i].Sort], err = store.Decode[enabledBy](items[i])
	}
	return byID, err
}

// grantedOnly counts and names only the tools of a grant.
func grantedOnly(all fleet.ToolStatus, g grant) fleet.ToolStatus {
	granted := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !g.tools[name] })
	}
	t := fleet.ToolStatus{Allowed: len(g.tools), Invalid: granted(all.Invalid), Missing: granted(all.Missing), Changed: granted(all.Changed), Reworded: granted(all.Reworded)}
	t.Unguarded, t.GuardWarnings = granted(all.Unguarded), granted(all.GuardWarnings)
	if all.Advertised > 0 {
		t.Advertised = t.Allowed - len(t.Missing)
	}
	if all.Served > 0 {
		t.Served = t.Advertised - len(withNames(slices.Concat(t.Invalid, t.Unguarded), t.Changed...))
	}
	return t
}

// A ServerDetail is all that is known of a server.
type ServerDetail struct {
	Version int    `json:"version"` // of the configuration
	Server  Server `json:"server"`
	// Entry has its defaults filled in. It is not shown to a limited role.
	Entry    *config.Server     `json:"entry,omitzero"`
	Protocol *upstream.Protocol `json:"protocol,omitzero"` // nil until a discovery succeeds
	API      *API               `json:"api,omitzero"`      // likewise, and only for a REST API
	// Tools are those that are advertised or allowlisted, in order of name.
	Tools []Tool `json:"tools"`
	// LikelyReads are among the allowlisted tools. They are not shown to a limited role.
	LikelyReads []LikelyRead `json:"likely_reads,omitempty"`
	// Changes are the allowlisted tools that differ from their pins.
	Changes []Change `json:"changes"`
	// OfferChanges are the same for prompts, resources and templates.
	OfferChanges []Change `json:"offer_changes,omitempty"`
	// Findings leave out the rules that compare servers. Scan has those.
	Findings  []scan.Finding `json:"findings"`
	Prompts   []Offer        `json:"prompts"`
	Resources []Offer        `json:"resources"` // and templates
	// Secrets are those that Entry refers to.
	Secrets []Secret `json:"secrets,omitempty"`
	// Skipped says which prompts, resources and templates, or which parts of a document, were left out, and why.
	Skipped []string `json:"skipped,omitempty"`
}

// ConfigVersion returns Version.
func (d ServerDetail) ConfigVersion() int { return d.Version }

// Redescribed returns the upstream's names of the tools whose descriptions the entry replaces.
func (d ServerDetail) Redescribed() (names []string) {
	for _, tool := range d.Tools {
		if d.Entry != nil && d.Entry.Tools[tool.Original].Description != "" {
			names = append(names, tool.Original)
		}
	}
	return names
}

// Server returns all that is known of a server, and does not contact it.
func (a *Admin) Server(ctx context.Context, operator identity.Operator, ref Ref) (ServerDetail, error) {
	return perform(ctx, a, operator, reading("server:show", ref.ID), func(r *request) (ServerDetail, error) {
		server, err := a.describeServer(ctx, r, ref.ID)
		if err != nil {
			return ServerDetail{}, err
		}
		s, err := a.loadServerView(ctx, r, r.View.Server(ref.ID))
		if err != nil {
			return ServerDetail{}, err
		}
		offers := s.offers()
		detail := ServerDetail{
			Version: r.Version, Server: server, Protocol: s.protocol(), API: apiOf(s.protocol()), Tools: s.tools(s.names()), Changes: s.changes(),
			OfferChanges: offers.changes(), Findings: scan.Review([]scan.Server{s.forScan(append(s.advertised(), offers.all...)...)}),
		}
		detail.Prompts, detail.Resources = offers.list()
		if !r.limited() {
			detail.Entry, detail.LikelyReads = new(*s.server), s.likelyReads(s.server.AllowTools)
			detail.Entry.URL, detail.Entry.OpenAPI = server.URL, server.OpenAPI
			if detail.Secrets, err = a.secretsOf(ctx, r, s.server); err != nil {
				return ServerDetail{}, err
			}
			if s.catalog != nil {
				detail.Skipped = s.catalog.Skipped
			}
		}
		return detail, a.addUses(ctx, r, ref.ID, detail.Tools)
	})
}
