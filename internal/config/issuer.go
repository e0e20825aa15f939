package config

import "cmp"

// An Issuer is an OIDC provider whose access tokens the gateway accepts.
type Issuer struct {
	URL     string  `json:"url"`
	Network Network `json:"network,omitzero"`
	// Audiences are accepted besides the gateway's own URL.
	Audiences []string `json:"audiences,omitempty"`

	// Tenant and Agent apply to tokens that no mapping matches. Without a tenant those are refused.
	Tenant   string    `json:"tenant,omitzero"`
	Agent    string    `json:"agent,omitzero"`
	Mappings []Mapping `json:"mappings,omitempty"` // the first match wins
	// TenantClaim names a claim whose value is the tenant's id.
	TenantClaim string `json:"tenant_claim,omitzero"`
	PersonClaim string `json:"person_claim,omitzero"`
	GroupsClaim string `json:"groups_claim,omitzero"` // "groups" by default

	// ClientID and ClientSecret let the gateway sign people in to its own pages.
	ClientID     string `json:"client_id,omitzero"`
	ClientSecret string `json:"client_secret,omitzero"` // a reference
	// Front makes the gateway the authorization server that clients see. It signs their people in here, as ClientID.
	Front bool `json:"front,omitzero"`
	// FrontOnly refuses the issuer's own tokens at the MCP endpoints, so that no client goes around consent and the limits on clients.
	FrontOnly bool `json:"front_only,omitzero"`
	// AuthorizeParams are added to a client's sign-in at the issuer, for one that gives refresh tokens in a way of its own.
	AuthorizeParams map[string]string `json:"authorize_params,omitempty"`
	// Scopes are advertised to clients as those to ask for.
	Scopes []string `json:"scopes,omitempty"`
	// CorrectMetadata has the gateway publish the issuer's metadata with PKCE support stated.
	CorrectMetadata bool `json:"correct_metadata,omitzero"`
	// StepUp answers a call that lacks a scope with HTTP 403 and a challenge, so that the client can ask for that scope.
	StepUp bool `json:"step_up,omitzero"`
}

// GroupsIn returns the name of the claim that holds a person's groups.
func (i *Issuer) GroupsIn() string { return cmp.Or(i.GroupsClaim, "groups") }

// A Mapping places the tokens whose claim is, or contains, a value.
type Mapping struct {
	Claim  string   `json:"claim"`
	Value  string   `json:"value"`
	Tenant string   `json:"tenant,omitzero"`
	Agent  string   `json:"agent,omitzero"`
	Scopes []string `json:"scopes,omitempty"`
}

// An Operator is a named user of the admin API and the console, or a group of them.
type Operator struct {
	ID     string `json:"id"`
	Role   Role   `json:"role"`
	Tenant string `json:"tenant,omitzero"` // limits the role
	Key    string `json:"key,omitzero"`    // as Agent.Key
	// Issuer, Claim and Value match the tokens of those who sign in with OIDC.
	Issuer string `json:"issuer,omitzero"`
	Claim  string `json:"claim,omitzero"`
	Value  string `json:"value,omitzero"`
	// Slack is the account whose clicks on a notice's buttons are this operator's.
	Slack SlackUser `json:"slack,omitzero"`
}

// A Role is what an operator may do.
type Role string

// An admin changes configuration, an operator approves calls and runs the fleet, an auditor reads.
const (
	RoleAdmin    Role = "admin"
	RoleOperator Role = "operator"
	RoleAuditor  Role = "auditor"
)
