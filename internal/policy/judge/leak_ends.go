package judge

import (
	"context"
	"iter"
	"slices"
	"sync"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
)

// LeakEnds remembers which tools of each server may be a source or an exit, so that each is looked at once
// for all the callers of one policy.
type LeakEnds struct {
	rules    *policy.Policy
	catalogs Catalogs
	raised   map[string]bool // the declared reads of which a skill can make a write
	servers  sync.Map        // a *config.Server to its *serverEnds
}

// NewLeakEnds returns one that knows nothing yet.
func NewLeakEnds(rules *policy.Policy, catalogs Catalogs) *LeakEnds {
	e := &LeakEnds{rules: rules, catalogs: catalogs, raised: map[string]bool{}}
	for _, skill := range rules.View().Skills {
		for public, override := range skill.Overrides {
			e.raised[public] = e.raised[public] || override.Effect != ""
		}
	}
	return e
}

// serverEnds are among all that a server allows. A caller may see only some.
type serverEnds struct {
	server         *config.Server
	sources, exits []Target
	reads          []Target // declared reads of whose destinations nothing is declared

	examine  sync.Once
	reaching []reachingRead
	unread   error // why the catalog could not say which those are
}

// A reachingRead is a declared read that seems to be an exit.
type reachingRead struct {
	Target
	why string
}

func (e *LeakEnds) of(server *config.Server) *serverEnds {
	stored, known := e.servers.Load(server)
	if !known {
		ends := &serverEnds{server: server}
		for _, name := range server.AllowTools {
			t := Target{Kind: Tool, Server: server, Name: name, Public: e.rules.View().PublicName(server.ID, name)}
			if t.IsUntrusted() {
				ends.sources = append(ends.sources, t)
			}
			if whyExit(t, slices.Contains(server.ReadOnlyTools, name) && !e.raised[t.Public]) != "" {
				ends.exits = append(ends.exits, t)
			}
			if isUnexaminedRead(t) {
				ends.reads = append(ends.reads, t)
			}
		}
		stored, _ = e.servers.LoadOrStore(server, ends)
	}
	ends, _ := stored.(*serverEnds)
	return ends
}

func (e *serverEnds) examineReads(ctx context.Context, catalogs Catalogs) error {
	e.examine.Do(func() {
		found, _, err := catalogs.Get(ctx, e.server)
		if e.unread = err; err != nil || found == nil {
			return
		}
		for _, t := range e.reads {
			if why := whyReadIsExit(t, found.Tool(t.Name).For(t.Server)); why != "" {
				e.reaching = append(e.reaching, reachingRead{t, why})
			}
		}
	})
	return e.unread
}

// tenantEnds are those of the servers of which a tenant and a caller's groups were granted anything.
type tenantEnds struct {
	servers  []*serverEnds
	offering []*config.Server // of prompts or resources, of which skills can give an agent a part
	sampling []*config.Server

	examined bool
	reaching []reachingRead
	unread   bool // a catalog that this takes could not be read
}

func (e *LeakEnds) ofTenant(caller identity.Caller) *tenantEnds {
	ends, access := &tenantEnds{}, e.rules.For(identity.Caller{Tenant: caller.Tenant, Groups: caller.Groups}, policy.Restriction{})
	for _, server := range (Judge{Access: access}).Servers() {
		if ends.servers = append(ends.servers, e.of(server)); server.AllowSampling {
			ends.sampling = append(ends.sampling, server)
		}
		if len(server.AllowPrompts)+len(server.AllowResources) > 0 {
			ends.offering = append(ends.offering, server)
		}
	}
	return ends
}

// each yields one list of every server, and then more.
func (e *tenantEnds) each(list func(*serverEnds) []Target, more []Target) iter.Seq[Target] {
	return func(yield func(Target) bool) {
		for _, server := range e.servers {
			for _, t := range list(server) {
				if !yield(t) {
					return
				}
			}
		}
		slices.Values(more)(yield)
	}
}

// examineReads fills in reaching.
func (e *tenantEnds) examineReads(ctx context.Context, catalogs Catalogs) {
	if e.examined {
		return
	}
	e.examined = true
	servers := slices.DeleteFunc(slices.Clone(e.servers), func(s *serverEnds) bool { return len(s.reads) == 0 })
	found := make([][]reachingRead, len(servers))
	err := inParallel(ctx, len(servers), func(i int) error {
		err := servers[i].examineReads(ctx, catalogs)
		found[i] = servers[i].reaching
		return err
	})
	e.reaching, e.unread = slices.Concat(found...), err != nil && len(servers) > 0
}
