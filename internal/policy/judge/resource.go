package judge

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/upstream/catalog"
)

// qualifiedPrefix starts mcpgate://servers/<id>/<uri>, which stands for a URI that two servers claim.
const qualifiedPrefix = policy.OwnScheme + "servers/"

func qualified(server, name string) string { return qualifiedPrefix + server + "/" + name }

func (j Judge) resolveResource(ctx context.Context, t Target, given string) (_ Target, err error) {
	id, name := j.Server, given
	rest, isQualified := strings.CutPrefix(given, qualifiedPrefix)
	if isQualified = isQualified && id == ""; isQualified {
		id, name, _ = strings.Cut(rest, "/")
	}
	if name, err = uri.Normal(name); err != nil {
		return t, &NotFoundError{Resource, given, ruleAmbiguous}
	}
	switch t.Public = name; {
	case isQualified:
		t.Public = qualified(id, name)
	case id == "" && strings.HasPrefix(name, policy.OwnScheme):
		return j.resolveOwn(Resource, name)
	}
	if t.Server, err = j.route(ctx, id, name); err != nil {
		return t, err
	}
	if t.Name = name; t.Server == nil {
		return t, &NotFoundError{Resource, given, RuleAllowlist}
	}
	return j.withCatalog(ctx, t)
}

// route returns the server that a URI leads to: the one with that id, or without an id any that the caller has.
// It is nil if there is none, or more than one.
func (j Judge) route(ctx context.Context, id, normal string) (*config.Server, error) {
	var allowed []*config.Server
	view := j.view()
	for i := range view.Servers {
		if server := &view.Servers[i]; (id == "" || id == server.ID) && j.Access.SeesResource(server, normal) {
			allowed = append(allowed, server)
		}
	}
	if len(allowed) == 1 {
		return allowed[0], nil
	}
	return j.strongestClaim(ctx, allowed, normal)
}

// strongestClaim settles overlapping allowlists by what the servers advertise.
func (j Judge) strongestClaim(ctx context.Context, servers []*config.Server, normal string) (winner *config.Server, err error) {
	best := unclaimed
	for _, server := range servers {
		found, _, err := j.Catalogs.Get(ctx, server)
		if err != nil {
			return nil, err
		}
		if claim := claimOn(found, j.realURI(server, normal)); claim > best {
			winner, best = server, claim
		} else if claim == best {
			winner = nil
		}
	}
	return winner, nil
}

// realURI is for comparing with what a server advertises. What cannot be mapped is refused later.
func (j Judge) realURI(server *config.Server, normal string) string {
	if mapped, err := j.Sandbox(server).InwardURI(normal); err == nil {
		return mapped
	}
	return normal
}

// Sandbox returns the caller's mapping of a server's paths, which is nil if it has no sandbox.
func (j Judge) Sandbox(server *config.Server) *sandbox.Mapping {
	return sandbox.For(server, j.Access.Caller().Tenant, j.Run)
}

type resourceClaim int

const (
	unclaimed resourceClaim = iota
	fitsTemplate
	advertised
)

func claimOn(found *catalog.Catalog, normal string) resourceClaim {
	fits := func(e catalog.Entry) bool {
		literal, _, _ := strings.Cut(e.Name, "{")
		return strings.HasPrefix(normal, uri.NormalPrefix(literal))
	}
	switch {
	case found == nil:
		return unclaimed
	case spellingIn(found.Resources, normal) != "":
		return advertised
	case slices.ContainsFunc(found.Templates, fits):
		return fitsTemplate
	}
	return unclaimed
}

// spellingIn returns a URI as the entries spell it, or "".
func spellingIn(entries []catalog.Entry, normal string) string {
	at := slices.IndexFunc(entries, func(e catalog.Entry) bool { return e.Name == normal })
	if at < 0 {
		at = slices.IndexFunc(entries, func(e catalog.Entry) bool { return uri.Same(e.Name, normal) })
	}
	if at < 0 {
		return ""
	}
	return entries[at].Name
}

// asAdvertised returns a URI in its server's own spelling, since some look theirs up as text.
func asAdvertised(found *catalog.Catalog, normal string) string {
	if found == nil {
		return normal
	}
	if spelling := cmp.Or(spellingIn(found.Resources, normal), spellingIn(found.Templates, normal)); spelling != "" {
		return spelling
	}
	scheme, rest, _ := strings.Cut(normal, ":")
	for _, template := range found.Templates {
		if own, _, _ := strings.Cut(template.Name, ":"); strings.EqualFold(own, scheme) {
			return own + ":" + rest
		}
	}
	return normal
}

// PublicURI returns the URI by which the caller can read one of a server's resources, or false if it cannot.
func (j Judge) PublicURI(ctx context.Context, server *config.Server, spelling string) (_ string, ok bool) {
	normal, err := uri.Normal(spelling)
	if err != nil || !j.Access.SeesResource(server, normal) {
		return spelling, false
	}
	if j.Server != "" {
		return spelling, true
	}
	if owner, _ := j.route(ctx, "", normal); owner == server && !strings.HasPrefix(normal, policy.OwnScheme) {
		return spelling, true
	}
	return qualified(server.ID, spelling), true
}
