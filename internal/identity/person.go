package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// A Person is someone, or some client, whom an issuer has vouched for.
type Person struct {
	Issuer  string // as configured
	Subject string
	Name    string // readable, for records
	claims  claims
	// issuerSince tells the issuer that vouched from a later entry with its URL.
	issuerSince   int
	renewal       Renewal
	groupsUnknown bool
}

func newPerson(view *config.View, issuer *config.Issuer, c claims) (*Person, error) {
	subject := c.subject()
	if subject == "" {
		return nil, reject("The token names no subject.")
	}
	name := c.first(issuer.PersonClaim, "email", "preferred_username", "upn", "unique_name", "username", "cognito:username", "sub")
	return &Person{Issuer: issuer.URL, Subject: subject, Name: cmp.Or(name, subject), claims: c, issuerSince: view.Since(config.KindIssuer, issuer.URL)}, nil
}

// A Proof is what an issuer said at a sign-in, for a session to keep where nobody can alter it.
type Proof struct {
	Issuer string `json:"issuer"`
	Since  int    `json:"since,omitzero"`
	// Claims are all kept, since a later entry may match any of them.
	Claims jsontext.Value `json:"claims"`
}

// Proof returns what Proof.Person needs to know the person again.
func (p *Person) Proof() Proof {
	return Proof{p.Issuer, p.issuerSince, wire.Object(p.claims).JSON()}
}

// Person returns whom a sign-in with the same claims would give under view. The error is a *Rejection.
func (p Proof) Person(view *config.View) (*Person, error) {
	if issuer := issuerAt(view, p.Issuer); issuer == nil || issuer.ClientID == "" || !view.Same(config.KindIssuer, p.Issuer, p.Since) {
		return nil, errIssuerGone
	}
	return p.Recall(view)
}

// Recall returns whom a new token with the same claims would give under view. That explains, and must admit nobody. The error is a *Rejection.
func (p Proof) Recall(view *config.View) (*Person, error) {
	issuer := issuerAt(view, p.Issuer)
	c, err := wire.ParseObject(p.Claims)
	if err != nil || issuer == nil {
		return nil, errIssuerGone
	}
	return newPerson(view, issuer, claims(c))
}

var errIssuerGone = &Rejection{Reason: "The issuer of this sign-in is no longer in the configuration."}

// PersonalClaims returns the person's values of config.Issuer.PersonalClaims.
func (p *Person) PersonalClaims(view *config.View) map[string]string {
	values := map[string]string{}
	if issuer := issuerAt(view, p.Issuer); issuer != nil {
		for _, name := range issuer.PersonalClaims() {
			if value := p.claims.first(name); value != "" {
				values[name] = value
			}
		}
	}
	return values
}

// WhyPlaced says, as a clause, what in its issuer's entry gives a person from view their tenant and profile.
func (p *Person) WhyPlaced(view *config.View) string {
	issuer := issuerAt(view, p.Issuer)
	placed, matched := "no mapping matches", p.firstMapping(issuer)
	if matched != nil {
		if placed = "the first mapping that matches is that of " + matched.Claim + " " + matched.Value; matched.Tenant != "" || matched.Agent != "" {
			return placed
		}
	}
	if issuer.TenantClaim != "" && p.claims.find(issuer.TenantClaim) != nil {
		return placed + ", and the claim " + issuer.TenantClaim + " gives the tenant"
	}
	return placed + ", and the issuer's entry gives the tenant"
}

func (p *Person) firstMapping(issuer *config.Issuer) *config.Mapping {
	if i := slices.IndexFunc(issuer.Mappings, func(m config.Mapping) bool { return p.claims.contains(m.Claim, m.Value) }); i >= 0 {
		return &issuer.Mappings[i]
	}
	return nil
}

// Caller places the person in a tenant and a profile. The error is a *Rejection.
func (p *Person) Caller(view *config.View) (Caller, error) {
	issuer := issuerAt(view, p.Issuer)
	if issuer == nil {
		return Caller{}, reject("The token's issuer is not one that this gateway trusts.")
	}
	groups := p.claims.values(issuer.GroupsIn())
	// Entra ID does so past 200 groups. Read as none, they would slip past a rule on one of them.
	if groups == nil && issuer.GroupsClaim != "" && p.claims.find("_claim_names."+issuer.GroupsClaim) != nil {
		return Caller{}, reject("The issuer left out the account's groups, since there are too many. Ask an admin to have it send only those that are assigned to the gateway.")
	}
	if p.groupsUnknown && slices.ContainsFunc(issuer.Mappings, func(m config.Mapping) bool { return m.Claim == issuer.GroupsClaim }) {
		return Caller{}, reject("The token has no %s claim, which places its person, and its issuer's UserInfo refuses it. Get a token with that claim.", issuer.GroupsClaim)
	}
	slices.Sort(groups)
	return Caller{Issuer: p.Issuer, Subject: p.Subject, Person: p.Name, Scopes: p.scopes(), Groups: slices.Compact(groups), GroupsUnknown: p.groupsUnknown}.PlacedBy(view, p.mapping(issuer))
}

// mapping returns the first mapping that matches, with the issuer's tenant and profile if it names neither.
func (p *Person) mapping(issuer *config.Issuer) (mapping config.Mapping) {
	if matched := p.firstMapping(issuer); matched != nil {
		mapping = *matched
	}
	if mapping.Tenant != "" || mapping.Agent != "" {
		return mapping
	}
	if issuer.TenantClaim == "" || p.claims.find(issuer.TenantClaim) == nil {
		mapping.Tenant, mapping.Agent = issuer.Tenant, issuer.Agent
	} else if tenants := p.claims.values(issuer.TenantClaim); len(tenants) == 1 {
		mapping.Tenant, mapping.Agent = tenants[0], issuer.Agent
	}
	return mapping
}

// scopes returns what the issuer granted for this API. Groups are not among
// them: they belong to a whole directory, where people may name their own.
func (p *Person) scopes() (scopes []string) {
	for _, name := range [...]string{"scope", "scp", "permissions", "roles"} {
		scopes = append(scopes, p.claims.values(name)...)
	}
	// Cognito writes a scope after its resource server's identifier.
	for _, audience := range p.claims.values("aud") {
		for _, scope := range scopes {
			if short, ok := strings.CutPrefix(scope, strings.TrimSuffix(audience, "/")+"/"); ok {
				scopes = append(scopes, short)
			}
		}
	}
	return scopes
}

// Operator returns the first of the configuration's operators that the person matches. The error is a *Rejection.
func (p *Person) Operator(view *config.View) (Operator, error) {
	if issuerAt(view, p.Issuer) == nil || !view.Same(config.KindIssuer, p.Issuer, p.issuerSince) {
		return Operator{}, errIssuerGone
	}
	account := visible.Line(visible.Clip(p.Name, maxAccountName))
	switch entry, absent := p.OperatorEntry(view); {
	case view.Suspension(p.Issuer, p.Subject) != nil:
		return Operator{}, reject("The account %s is suspended. Ask an admin.", account)
	case entry != nil:
		return Operator{Name: operatorName(p.Name), Issuer: p.Issuer, Subject: p.Subject, person: p}.as(view, entry), nil
	case absent == nil:
		return Operator{}, reject("The account %s is not an operator. Ask an admin to add it under operators.", account)
	default:
		return Operator{}, reject("The account %s is not an operator. Its issuer sent no %s claim for it, or none that counts. "+
			"Ask an admin to have the issuer send that, or to add the account under operators.", account, strings.Join(absent, " or "))
	}
}

// OperatorEntry returns the first entry that the person matches, suspended or not. Without one, it returns the claims that entries ask for and the person lacks.
func (p *Person) OperatorEntry(view *config.View) (_ *config.Operator, absent []string) {
	for i := range view.Operators {
		entry := &view.Operators[i]
		if entry.Issuer == "" || !discovery.SameURL(entry.Issuer, p.Issuer) {
			continue
		}
		claim := cmp.Or(entry.Claim, "sub")
		if values := p.claims.values(claim); slices.Contains(values, entry.Value) {
			return entry, nil
		} else if len(values) == 0 && !slices.Contains(absent, claim) {
			absent = append(absent, claim)
		}
	}
	return nil, absent
}

const maxAccountName = 128
