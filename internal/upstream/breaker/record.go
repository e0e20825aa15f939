package breaker

import (
	"cmp"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
)

// A Scope names one of a tenant's breakers at a server. The zero Scope names the server's own.
type Scope struct {
	Subject
	Since int `json:"since,omitzero"` // tells the tenant from others that have had its name
}

// A Subject is whose calls a tenant's breaker counts, and which.
type Subject struct {
	Tenant string `json:"tenant"`
	// Kind is tool, prompt, resource or completion. Only tools have a breaker each: callers can make up the others' names.
	// The kind tool with no Tool stands for the tools that the record has no room for.
	Kind string `json:"kind"`
	Tool string `json:"tool,omitzero"` // the upstream's name
}

// ToolScope returns the Scope of a tenant's calls to a tool.
func ToolScope(view *config.View, tenant, tool string) Scope {
	return Scope{Subject{tenant, "tool", tool}, view.Since(config.KindTenant, tenant)}
}

// KindScope returns the Scope of all a tenant's requests of a kind other than tool.
func KindScope(view *config.View, tenant, kind string) Scope {
	return Scope{Subject{Tenant: tenant, Kind: kind}, view.Since(config.KindTenant, tenant)}
}

// What names the calls, as in "tool search" or "prompts".
func (s Subject) What() string {
	switch {
	case s.Tool != "":
		return "tool " + s.Tool
	case s.Kind == "tool":
		return "other tools"
	}
	return s.Kind + "s"
}

var wholeServer Scope

const (
	// The bounds on a record's entries, since every instance that calls the server reads it once a second.
	maxPerTenant = 16
	maxEntries   = 128
	// entryLifetime is how long a tenant's breaker is kept after its last change, or the end of its wait.
	entryLifetime = time.Hour
	// crowdMemory is how long after its last failure, or the end of its wait, a breaker keeps its place in a full record.
	crowdMemory = time.Minute
	// ProbePatience is how long calls may keep a server half-open before a check may take the probe from them.
	ProbePatience = 2 * time.Second
)

// A record is all the breakers of one server. It is one item, so that a call reads no more for having two.
type record struct {
	State
	Since    int   `json:"since,omitzero"`    // tells the server from others that have had its id
	Revision int64 `json:"revision,omitzero"` // counts writes
	// Takeover is set while the server's probe is with calls, to when a check may take it.
	Takeover time.Time `json:"takeover,omitzero"`
	Tenants  []entry   `json:"tenants,omitempty"`
}

type entry struct {
	Scope   Scope     `json:"scope"`
	State   State     `json:"state"`
	Expires time.Time `json:"expires"`
}

// of returns r if it belongs to the server that was added at that version, and otherwise a clean record.
func (r record) of(since int) record {
	if r.Since != since {
		return record{State: Initial(), Since: since, Revision: r.Revision}
	}
	return r
}

func (r record) state(scope Scope, now time.Time) State {
	if scope == wholeServer {
		return r.State
	}
	for i := range r.Tenants {
		if e := &r.Tenants[i]; e.Scope == scope && now.Before(e.Expires) {
			return e.State
		}
	}
	return Initial()
}

// countedIn returns the breaker for a call in scope. A tenant whose calls fail on more tools than it has room for
// shares one for the rest. They would otherwise push each other's counts out, and none would open.
func (r record) countedIn(scope Scope, now time.Time) Scope {
	if scope.Tool == "" {
		return scope
	}
	shared := scope
	shared.Tool = ""
	sharing, own, all := false, 0, 0
	for _, e := range r.Tenants {
		switch {
		case e.Scope == scope && now.Before(e.Expires):
			return scope
		case !e.failing(now):
		case e.Scope == shared:
			sharing = true
		case e.Scope.Tenant == scope.Tenant:
			own, all = own+1, all+1
		default:
			all++
		}
	}
	if sharing || own >= maxPerTenant-1 || own > 0 && all >= maxEntries/2 {
		return shared
	}
	return scope
}

func (e entry) failing(now time.Time) bool {
	return !e.State.Clean() && now.Before(e.Expires.Add(crowdMemory-entryLifetime))
}

// with returns r with one breaker changed. Copies of r are shared, so it leaves r's entries as they are.
func (r record) with(scope Scope, s State, now time.Time) record {
	switch {
	case s == r.state(scope, now):
	case scope == wholeServer:
		if r.State = s; s.Phase != HalfOpen {
			r.Takeover = time.Time{}
		}
	default:
		r.Tenants = slices.DeleteFunc(slices.Clone(r.Tenants), func(e entry) bool { return e.Scope == scope || !now.Before(e.Expires) })
		// A clean breaker that has moved is kept for its generation, which voids the results still to come.
		if s != Initial() {
			r.Tenants = append(makeRoom(r.Tenants, scope.Tenant, now), entry{scope, s, now.Add(max(s.Until.Sub(now), 0)).Add(entryLifetime)})
		}
	}
	return r
}

// makeRoom drops an entry if one more for tenant would pass a bound. It takes it from a tenant that has the
// most, so that no tenant's failures push out those of one that has fewer.
func makeRoom(entries []entry, tenant string, now time.Time) []entry {
	held := map[string]int{}
	for _, e := range entries {
		held[e.Scope.Tenant]++
	}
	if held[tenant] < maxPerTenant && len(entries) < maxEntries {
		return entries
	}
	held[tenant]++
	victim := slices.MinFunc(entries, func(a, b entry) int {
		return cmp.Or(held[b.Scope.Tenant]-held[a.Scope.Tenant], a.worth(now)-b.worth(now), a.Expires.Compare(b.Expires))
	})
	return slices.DeleteFunc(entries, func(e entry) bool { return e.Scope == victim.Scope })
}

// worth ranks what would be lost with an entry.
func (e entry) worth(now time.Time) int {
	switch {
	case e.State.Clean():
		return 0
	case !e.failing(now):
		return 1
	case e.State.Phase == Closed:
		return 2
	}
	return 3
}

// A request is a call, or with the zero scope a check, that asks to go out.
type request struct {
	server *config.Server
	since  int
	scope  Scope
	check  bool
	lease  time.Time
}

func newRequest(view *config.View, server *config.Server, scope Scope) request {
	return request{server: server, since: view.Since(config.KindServer, server.ID), scope: scope}
}

// admit asks the server's breaker and then the tenant's. The pass is good once next is stored, if it holds a probe.
func (r record) admit(q request, now time.Time) (next record, pass Pass, err error) {
	whole := r.Trusted(q.server, now)
	if wait := r.Takeover.Sub(now); q.check && !r.Takeover.IsZero() && (wait <= 0 || wait > ProbePatience+store.ClockSkew) {
		whole.Until = time.Time{} // One tenant's slow or failing calls must not keep the server from the others.
	}
	admitted, permit, ok := whole.Admit(now, q.lease)
	if !ok {
		return r, Pass{}, circuitOpenError(q.server.ID, wholeServer, whole, now)
	}
	permit.Check, permit.Since = q.check, q.since
	q.scope = r.countedIn(q.scope, now)
	next, pass = r.with(wholeServer, admitted, now), Pass{scope: q.scope, server: permit}
	if permit.Probe && q.check {
		next.Takeover = time.Time{}
	} else if permit.Probe && r.Takeover.IsZero() {
		next.Takeover = now.Add(ProbePatience)
	}
	if q.scope == wholeServer {
		return next, pass, nil
	}
	own := r.state(q.scope, now).Trusted(q.server, now)
	if admitted, pass.tenant, ok = own.Admit(now, q.lease); !ok {
		return r, Pass{}, circuitOpenError(q.server.ID, q.scope, own, now)
	}
	return next.with(q.scope, admitted, now), pass, nil
}

// reset closes the server's breaker, and those of a tenant or, for "", of all tenants.
func (r record) reset(tenant string, now time.Time) record {
	next := r.with(wholeServer, r.Reset(), now)
	for _, e := range r.Tenants {
		if tenant == "" || e.Scope.Tenant == tenant {
			next = next.with(e.Scope, next.state(e.Scope, now).Reset(), now)
		}
	}
	return next
}

func (r record) equal(other record) bool {
	return r.State == other.State && r.Takeover.Equal(other.Takeover) && slices.Equal(r.Tenants, other.Tenants)
}
