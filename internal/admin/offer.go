package admin

import (
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/upstream/catalog"
)

// An Offer is a prompt, a resource or a resource template that a server advertises.
type Offer struct {
	Type    catalog.Type `json:"type"`
	Name    string       `json:"name"`
	Allowed bool         `json:"allowed"`
	// Pending is the kind of change that waits for review.
	Pending catalog.ChangeKind `json:"pending,omitzero"`
}

// An offerScope says which of a server's offers concern one operator.
type offerScope struct {
	server  *config.Server
	access  policy.Access // of a tenant that had the whole of the enabled server
	tenant  string        // of a limited operator
	granted bool          // to a limited operator's tenant
}

func (r *request) offerScope(server *config.Server) offerScope {
	enabled := *server
	enabled.Enabled = true
	view := config.NewView(&config.Document{Servers: []config.Server{enabled}, Tenants: []config.Tenant{{ID: "any", AllowServers: []string{enabled.ID}}}})
	return offerScope{
		server: view.Server(server.ID), access: policy.New(view).For(identity.Caller{Tenant: "any"}, policy.Restriction{}),
		tenant: r.operator.Tenant, granted: r.grant(server).whole,
	}
}

func (o offerScope) allows(ref catalog.Ref) bool {
	switch ref.Type {
	case catalog.Prompt:
		return o.access.SeesPrompt(o.server, ref.Name)
	case catalog.Instructions:
		return o.server.AllowInstructions
	}
	normal, err := uri.Normal(ref.Name)
	if err != nil {
		return false
	}
	logical, inRoot := sandbox.LogicalURI(o.server, o.tenant, normal)
	return inRoot && o.access.SeesResource(o.server, logical) || o.access.SeesResource(o.server, normal) && !sandbox.Shadows(o.server, normal)
}

func (o offerScope) sees(ref catalog.Ref) bool { return o.tenant == "" || o.granted && o.allows(ref) }

// reviews reports whether the operator is shown a change to ref.
func (o offerScope) reviews(ref catalog.Ref) bool {
	return o.sees(ref) && (o.allows(ref) || ref.MayBeAllowed(o.server))
}

func (r *request) pendingOffers(server *config.Server, all []catalog.Pending) []catalog.Pending {
	if len(all) == 0 {
		return nil
	}
	scope := r.offerScope(server)
	return slices.DeleteFunc(slices.Clone(all), func(p catalog.Pending) bool { return !scope.reviews(p.Ref()) })
}

// An offerView is those of a server's offers that one operator may see, in the upstream's order.
type offerView struct {
	serverView
	scope offerScope
	all   []*catalog.Served
}

func (s serverView) offers() offerView {
	v := offerView{serverView: s, scope: s.r.offerScope(s.server)}
	if s.catalog != nil {
		v.all = slices.DeleteFunc(s.catalog.Offers(), func(offer *catalog.Served) bool { return !v.scope.sees(offer.Ref) })
	}
	return v
}

func (v offerView) pending(offer *catalog.Served) catalog.ChangeKind {
	if kind := offer.Pending(); kind != "" && v.scope.reviews(offer.Ref) {
		return kind
	}
	return ""
}

// list counts templates among the resources. The instructions are shown with the protocol.
func (v offerView) list() (prompts, resources []Offer) {
	for _, served := range v.all {
		offer := Offer{Type: served.Type, Name: served.Name, Allowed: v.scope.allows(served.Ref), Pending: v.pending(served)}
		switch offer.Type {
		case catalog.Prompt:
			prompts = append(prompts, offer)
		case catalog.Resource, catalog.Template:
			resources = append(resources, offer)
		}
	}
	return prompts, resources
}

func (v offerView) changes() (changes []Change) {
	for _, offer := range v.all {
		if v.pending(offer) != "" {
			changes = append(changes, v.change(offer))
		}
	}
	return changes
}
