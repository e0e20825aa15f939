package admin

import (
	"context"

	"mcpgate/internal/config"
	"mcpgate/internal/health"
	"mcpgate/internal/identity"
)

// Status is the gateway at a glance.
type Status struct {
	Version    string `json:"version"` // mcpgate's
	GatewayURL string `json:"gateway_url,omitzero"`
	// RedirectURIs are those to register at each issuer that has front: true.
	RedirectURIs []string `json:"redirect_uris,omitempty"`
	// FrontIssuers are those issuers. A limited role is not shown them.
	FrontIssuers []string      `json:"front_issuers,omitempty"`
	Config       Revision      `json:"config"`
	Switch       config.Switch `json:"switch"`
	Servers      []Server      `json:"servers"`
	// Problems are the gateway's own, and count against no server.
	Problems         []health.Problem `json:"problems,omitempty"`
	PendingApprovals int              `json:"pending_approvals"`
	// Warnings name the tenants' settings that cannot work. A server has its own.
	Warnings []string `json:"warnings,omitempty"`
}

// ConfigVersion returns the version of the live configuration.
func (s Status) ConfigVersion() int { return s.Config.Version }

// Status reports on the gateway and each server, and contacts none of them.
func (a *Admin) Status(ctx context.Context, operator identity.Operator) (Status, error) {
	return perform(ctx, a, operator, reading("operator:status", ""), func(r *request) (Status, error) {
		servers, err := a.describeServers(ctx, r, r.servers())
		if err != nil {
			return Status{}, err
		}
		pending, err := a.Approvals.CountPending(ctx, r.operator, r.View)
		return Status{
			Version: a.Version, GatewayURL: a.gatewayURL(ctx, r), Config: r.revision(), Switch: r.Off,
			Problems: a.ownProblems(ctx, r), Warnings: tenantWarnings(r.policy(), r.operator.Tenant),
			Servers: servers, PendingApprovals: pending,
			RedirectURIs: a.redirectURIs(ctx, r), FrontIssuers: r.frontIssuers(),
		}, err
	})
}

func (a *Admin) redirectURIs(ctx context.Context, r *request) []string {
	if !r.View.HasFront() {
		return nil
	}
	return identity.RedirectURIs(a.urlOrEmpty(ctx, r, a.Addresses.AuthURL), a.urlOrEmpty(ctx, r, a.Addresses.AdminURL))
}

func (r *request) frontIssuers() (urls []string) {
	for _, issuer := range r.View.Issuers {
		if issuer.Front && !r.limited() {
			urls = append(urls, issuer.URL)
		}
	}
	return urls
}

func (a *Admin) ownProblems(ctx context.Context, r *request) []health.Problem {
	problems := a.Health.Problems(ctx)
	if r.limited() {
		problems = a.withoutOthersNotices(ctx, r, problems)
		for i := range problems {
			problems[i].Cause, problems[i].Remedy = "", ""
		}
	}
	return problems
}
