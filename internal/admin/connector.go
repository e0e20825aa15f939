package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/upstream/breaker"
)

// A Connector is a destination that the gateway connects to.
type Connector struct {
	ID      string         `json:"id"`   // a server's, issuer:N, webhook:approvals, webhook:TENANT:ID or filter:ID
	Kind    string         `json:"kind"` // server, issuer, webhook or filter
	URL     string         `json:"url"`  // a webhook's or a filter's is its origin, or its reference
	Network config.Network `json:"network"`
	Enabled bool           `json:"enabled"`
	// Only servers have these.
	Limits  *ConnectorLimits `json:"limits,omitzero"`
	Breaker *breaker.State   `json:"breaker,omitzero"`
	// TenantBreakers are as in Server.
	TenantBreakers []breaker.TenantBreaker `json:"tenant_breakers,omitempty"`
}

// ConnectorLimits bound the calls to a server.
type ConnectorLimits struct {
	Timeout          config.Duration             `json:"timeout"`
	MaxResponseBytes int                         `json:"max_response_bytes"`
	Breaker          config.Breaker              `json:"breaker"`
	Rates            map[string]config.RateLimit `json:"rates,omitempty"` // by the upstream's name for the tool
}

// Connectors lists each destination with its network boundary, limits and breaker.
func (a *Admin) Connectors(ctx context.Context, operator identity.Operator, paging Paging) (Page[Connector], error) {
	return perform(ctx, a, operator, reading("connector:list", ""), func(r *request) (Page[Connector], error) {
		connectors, err := a.connectors(ctx, r)
		if err != nil {
			return Page[Connector]{}, err
		}
		return paginate(connectors, paging, func(c Connector) string { return c.Kind + " " + c.ID })
	})
}

// Connector returns one of Connectors.
func (a *Admin) Connector(ctx context.Context, operator identity.Operator, ref Ref) (Connector, error) {
	return perform(ctx, a, operator, reading("connector:show", ref.ID), func(r *request) (Connector, error) {
		connectors, err := a.connectors(ctx, r)
		for _, c := range connectors {
			if c.ID == ref.ID {
				return c, nil
			}
		}
		return Connector{}, cmp.Or[error](err, Errorf(ErrNotFound, "there is no connector %.64q", ref.ID))
	})
}

func (a *Admin) connectors(ctx context.Context, r *request) (connectors []Connector, _ error) {
	breakers, err := a.Fleet.Breakers.List(ctx, r.View)
	if err != nil {
		return nil, err
	}
	for _, s := range r.servers() {
		found := breakers[s.ID]
		limits := &ConnectorLimits{Timeout: s.Timeout, MaxResponseBytes: s.MaxResponseBytes, Breaker: s.Breaker, Rates: map[string]config.RateLimit{}}
		sees := r.seesTool(s)
		for name, tool := range s.Tools {
			if tool.RateLimit.Calls > 0 && sees(name) {
				limits.Rates[name] = tool.RateLimit
			}
		}
		connectors = append(connectors, Connector{s.ID, "server", s.ShownURL(), s.Network, s.Enabled, limits, &found.Server, r.tenantBreakers(found.Tenants)})
	}
	if r.limited() {
		return connectors, nil
	}
	for i, issuer := range r.View.Issuers {
		connectors = append(connectors, Connector{ID: fmt.Sprint("issuer:", i+1), Kind: "issuer", URL: issuer.URL, Network: cmp.Or(issuer.Network, config.NetworkPublic), Enabled: true})
	}
	addService := func(kind, name, address string, network config.Network) {
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			address = u.Scheme + "://" + u.Host
		}
		if address != "" {
			connectors = append(connectors, Connector{ID: kind + ":" + name, Kind: kind, URL: address, Network: cmp.Or(network, config.NetworkPublic), Enabled: true})
		}
	}
	hook := r.View.Settings.Approvals.Webhook
	addService("webhook", "approvals", hook.URL, hook.Network)
	for _, tenant := range r.View.Tenants {
		for _, destination := range tenant.Notices {
			addService("webhook", tenant.ID+":"+destination.ID, destination.URL, destination.Network)
		}
	}
	for _, filter := range r.View.Filters {
		addService("filter", filter.ID, filter.URL, filter.Network)
	}
	return connectors, nil
}
