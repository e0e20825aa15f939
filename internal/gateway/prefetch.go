package gateway

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/background"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

// Prefetched is what has been started for one call, and that no cache may hold. Whoever makes one must Close it.
type Prefetched struct {
	connection *egress.Preconnection
	reads      earlyReads
}

// earlyReads were begun after the call arrived, and so count as its own. Any of them may be nil.
type earlyReads struct {
	owner     readsOwner
	began     time.Time
	marks     func() ([]mark.Mark, error)
	run       func() (struct{}, error)
	approvals *approval.Store
}

// A readsOwner is whose state the reads are of. A lapsed snapshot may have taken the caller for another.
type readsOwner struct{ caller, run, markedRun string }

func (r *Request) readsOwner() readsOwner { return readsOwner{r.Caller.ID(), r.Run, r.markScope().Run} }

// Close ends a connection that the call has not used, and leaves nothing for a later call.
func (p *Prefetched) Close() {
	p.connection.Close()
	*p = Prefetched{}
}

// PrefetchSnapshot starts the load that Snapshot would have to make, and reports whether it would.
// It returns the last snapshot, however old, or nil.
func (g *Gateway) PrefetchSnapshot(ctx context.Context) (last *Snapshot, due bool) {
	g.prepare()
	return g.snapshots.Prefetch(ctx, struct{}{})
}

// Prefetch starts, all at once, the reads that a request's steps would make one after another, and opens the connection
// to its server. It decides nothing and sends nothing, so the request's snapshot and caller may have lapsed.
func (g *Gateway) Prefetch(ctx context.Context, r *Request) {
	if g.prepare(); r.Prefetched == nil {
		r.Prefetched = new(Prefetched)
	}
	if IsList(r.Method) {
		g.Catalogs.PrefetchHeads(ctx)
	}
	if method := callMethods[r.Method]; method != nil {
		c := &call{Request: r, gateway: g, method: method, view: r.Snapshot.View, judge: g.judge(r), meta: r.Params.Object("_meta")}
		if t := c.guessTarget(); t.Server != nil {
			c.prefetch(ctx, t)
		}
	}
}

// guessTarget has no Server if the call is sure not to reach one.
func (c *call) guessTarget() judge.Target {
	if c.Builtin != nil || c.Snapshot.Off.Off || c.Lapsed() {
		return judge.Target{}
	}
	return c.judge.Guess(c.method.reference(c.Params))
}

// PrefetchCatalog is Prefetch for an instance that has no snapshot yet, and so can only guess the server from the name.
func (g *Gateway) PrefetchCatalog(ctx context.Context, surface Surface, call *wire.Message) {
	server, tool := surface.Server, call.Params.Text("name")
	if server == "" {
		server, tool, _ = strings.Cut(tool, config.DefaultToolSeparator)
	}
	if call.Method == wire.MethodCallTool && tool != "" {
		g.Catalogs.Prefetch(ctx, server, tool)
	}
}

func (c *call) prefetch(ctx context.Context, t judge.Target) {
	t, due := c.prefetchServer(ctx, t)
	switch {
	case t.Catalog != nil:
		c.prefetchSession(ctx, t.Server, t.Catalog.Protocol)
	case due && !t.Server.IsREST():
		c.prefetchSession(ctx, t.Server, mostDemanding)
	}
	c.prefetchState(ctx, t)
	if due && t.Kind == judge.Tool && c.mayNeedApproval(t) && c.ownReads().approvals == nil { // A warm call is spared the guess.
		c.ownReads().approvals = c.prefetchApproval(ctx, t)
	}
}

// prefetchServer starts on the server's catalog, breaker, connection and credential. It returns the target with the
// catalog as it last was, if that is known. due is false if the server was called within the last second.
func (c *call) prefetchServer(ctx context.Context, t judge.Target) (_ judge.Target, due bool) {
	g, server, tool := c.gateway, t.Server, ""
	if t.Kind == judge.Tool {
		tool = t.Name
	}
	if t.Catalog, due = g.Catalogs.Prefetch(ctx, server.ID, tool); t.Catalog != nil {
		t.Tool = t.Catalog.Tool(tool)
	}
	open, breakerDue := g.Breakers.Prefetch(ctx, c.view, server, c.breakerScope(target{Target: t}))
	if due = due || breakerDue; due {
		if c.Prefetched.connection == nil && !open {
			c.Prefetched.connection = g.Upstream.Guard.Preconnect(ctx, server.URL, server.Network.Private())
		}
		g.Credentials.PrefetchSecrets(ctx, server)
	}
	g.Credentials.PrefetchToken(ctx, server, &c.Caller)
	return t, due
}

func (c *call) mayNeedApproval(t judge.Target) bool {
	var annotations jsontext.Value
	if t.Tool != nil {
		annotations = t.Tool.Annotations
	}
	_, need := c.judge.Access.Preview(t.Server, t.Name, annotations)
	return need != policy.Never
}

// mostDemanding stands for the protocol of a server whose catalog is still to be read.
var mostDemanding = upstream.Protocol{Revision: wire.Revision20251125, Stateful: true, Capabilities: jsontext.Value(`{"logging":{}}`)}

func (c *call) prefetchSession(ctx context.Context, server *config.Server, protocol upstream.Protocol) {
	route, _ := c.routeWith(server, protocol)
	c.gateway.Upstream.PrefetchSession(ctx, c.upstreamTarget(plan{target: target{Target: judge.Target{Server: server}}, route: route}), route.capabilities)
	if c.gateway.Streams && c.storesLogLevel(route.protocol) {
		c.gateway.logLevels.Prefetch(ctx, c.Caller.ID())
	}
}

// prefetchState reads the caller's marks and run, if the call turns on them or will change them.
func (c *call) prefetchState(ctx context.Context, t judge.Target) {
	if c.Run == "" && !c.judge.Access.KeepsMarks() {
		return
	}
	g, reads, caller, run, scope := c.gateway, c.ownReads(), c.Caller, c.Run, c.markScope()
	mayWrite := t.Kind == judge.Tool && !slices.Contains(t.Server.ReadOnlyTools, t.Name)
	if reads.run == nil && run != "" && mayWrite {
		reads.run = background.Start(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, g.Runs.Check(ctx, caller, run) })
	}
	if reads.marks == nil && c.judge.Access.KeepsMarks() && (mayWrite || t.IsUntrusted() || len(t.Server.Tools[t.Name].Destinations) > 0) {
		reads.marks = background.Start(ctx, func(ctx context.Context) ([]mark.Mark, error) { return g.Marks.Find(ctx, scope) })
	}
}

func (c *call) prefetchApproval(ctx context.Context, t judge.Target) *approval.Store {
	return c.gateway.Approvals.Prefetch(ctx, c.Caller.ID(), t.ServerID(), t.Name, c.meta.Text(metaApproval))
}

// ownReads returns the early reads, less any that are another's or too old to decide by.
func (c *call) ownReads() *earlyReads {
	if c.Prefetched == nil {
		return &earlyReads{}
	}
	reads, owner, now := &c.Prefetched.reads, c.readsOwner(), c.gateway.Now()
	if reads.owner != owner || now.Sub(reads.began).Abs() > store.Timeout {
		*reads = earlyReads{owner: owner, began: now}
	}
	return reads
}

func (c *call) findMarks(ctx context.Context) ([]mark.Mark, error) {
	if wait := c.ownReads().marks; wait != nil {
		return wait()
	}
	return c.gateway.Marks.Find(ctx, c.markScope())
}

func (c *call) checkRun(ctx context.Context) error {
	if wait := c.ownReads().run; wait != nil {
		_, err := wait()
		return err
	}
	return c.gateway.Runs.Check(ctx, c.Caller, c.Run)
}

// approvalsFor returns the Store in which to find the call's approval.
func (c *call) approvalsFor(ctx context.Context, t target) *approval.Store {
	reads := c.ownReads()
	early := reads.approvals
	if reads.approvals = nil; early != nil {
		return early
	}
	return c.prefetchApproval(ctx, t.Target)
}
