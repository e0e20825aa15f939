package judge

import (
	"context"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/uri"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/recipient"
	"mcpgate/internal/upstream/catalog"
)

// toolsOf returns the tools that a caller sees of a server, not yet resolved.
func toolsOf(access policy.Access, server *config.Server) (targets []Target) {
	for _, name := range server.AllowTools {
		if access.Sees(server, name) {
			targets = append(targets, Target{Kind: Tool, Server: server, Name: name, Public: access.Policy().View().PublicName(server.ID, name)})
		}
	}
	return targets
}

// offersOf is toolsOf for prompts and prefixes of resources.
func offersOf(access policy.Access, server *config.Server) (targets []Target) {
	for _, name := range server.AllowPrompts {
		if access.SeesPrompt(server, name) {
			targets = append(targets, Target{Kind: Prompt, Server: server, Name: name, Public: access.Policy().View().PublicName(server.ID, name)})
		}
	}
	for _, prefix := range access.ResourcePrefixes(server) {
		targets = append(targets, Target{Kind: Resource, Server: server, Name: prefix, Public: prefix})
	}
	return targets
}

// whyExit says how a call could carry data out, or is "".
func whyExit(t Target, declaredRead bool) string {
	if t.Kind != Tool {
		if t.Kind == Resource && uri.LeavesHostOpen(t.Name) {
			return "the caller chooses the host"
		}
		return ""
	}
	switch destinations := t.Server.Tools[t.Name].Destinations; {
	case len(destinations) > 0:
		return "the caller chooses its destinations (" + strings.Join(destinations, ", ") + ")"
	case destinations == nil && !declaredRead:
		return "it is not declared read-only, and has no destinations"
	}
	return ""
}

func isUnexaminedRead(t Target) bool {
	return t.Server.Tools[t.Name].Destinations == nil && slices.Contains(t.Server.ReadOnlyTools, t.Name)
}

// whyReadIsExit says how a declared read seems to carry data out, which after_untrusted does not hold, or is "".
func whyReadIsExit(t Target, tool *catalog.Served) string {
	if tool == nil || !isUnexaminedRead(t) {
		return ""
	}
	definition, _ := wire.ParseObject(tool.Definition)
	if why := recipient.Read(definition).Reaches(); why != "" {
		return "it is a declared read with no destinations, and " + why
	}
	return ""
}

// A leakSearch judges one caller. Its Judge does not know the mark, so it refuses only what is refused either way.
type leakSearch struct {
	Judge
	*tenantEnds
	failed bool // something could not be judged
}

func (s *leakSearch) findSources(ctx context.Context, yield func(LeakPart) bool) {
	offers := s.offers(func(t Target) bool { return t.IsUntrusted() })
	for t := range s.each(func(e *serverEnds) []Target { return e.sources }, offers) {
		if _, ok := s.use(ctx, s.Judge, t); ok && !yield(partOf(t, "")) {
			return
		}
	}
	s.eachStep(ctx, s.Judge, func(part LeakPart, _ policy.Decision, r StepRuling) bool {
		return !r.Target.IsUntrusted() || yield(part)
	})
}

func (s *leakSearch) findExits(ctx context.Context, yield func(LeakPart) bool) {
	marked := s.Judge
	marked.Access = s.Access.WithMark(policy.Marked)
	sampling := marked.Access.DecideSampling()
	enforced := sampling.Verdict() != policy.Allowed // after_untrusted then covers every declared exit.
	if !enforced && !s.findDeclaredExits(ctx, marked, yield) {
		return
	}
	s.examineReads(ctx, s.Catalogs)
	s.failed = s.failed || s.unread
	for _, read := range s.reaching {
		if d, ok := s.use(ctx, marked, read.Target); ok && d.Approval == "" && d.DeclaredRead && !yield(partOf(read.Target, read.why)) {
			return
		}
	}
	s.eachStep(ctx, marked, func(part LeakPart, start policy.Decision, r StepRuling) bool {
		if !enforced {
			part.Why = whyExit(r.Target, r.Decision.DeclaredRead)
		}
		if part.Why == "" && r.Decision.DeclaredRead {
			part.Why = whyReadIsExit(r.Target, r.Target.Tool)
		}
		return start.Approval != "" || r.Decision.Approval != "" || part.Why == "" || yield(part)
	})
}

// findDeclaredExits yields the exits that the configuration shows, but for steps. It reports false once yield does.
func (s *leakSearch) findDeclaredExits(ctx context.Context, marked Judge, yield func(LeakPart) bool) bool {
	offers := s.offers(func(t Target) bool { return whyExit(t, true) != "" })
	for t := range s.each(func(e *serverEnds) []Target { return e.exits }, offers) {
		if t.Kind == Tool && !marked.Access.Lists(t.Server, t.Name) {
			continue // That spares evaluating the rules.
		}
		if _, need := marked.Access.Preview(t.Server, t.Name, nil); t.Kind == Tool && need == policy.Always {
			continue // That spares reading its catalog.
		}
		if d, ok := s.use(ctx, marked, t); ok && d.Approval == "" && whyExit(t, d.DeclaredRead) != "" && !yield(partOf(t, whyExit(t, d.DeclaredRead))) {
			return false
		}
	}
	usable := func(t Target) bool { _, ok := s.use(ctx, s.Judge, t); return ok }
	for _, server := range s.sampling { // An approval of the call does not cover the answer.
		part := LeakPart{Kind: "sampling", Name: server.ID, Server: server.ID, Why: "the server can ask the model, and gets its answer"}
		if slices.ContainsFunc(append(toolsOf(s.Access, server), offersOf(s.Access, server)...), usable) && !yield(part) {
			return false
		}
	}
	return true
}

func (s *leakSearch) offers(keep func(Target) bool) (targets []Target) {
	for _, server := range s.offering {
		targets = append(targets, slices.DeleteFunc(offersOf(s.Access, server), func(t Target) bool { return !keep(t) })...)
	}
	return targets
}

func partOf(t Target, why string) LeakPart {
	return LeakPart{Kind: string(t.Kind), Name: t.Public, Server: t.Server.ID, Why: why}
}

// use judges a call of a target whatever its arguments, and reports whether some call of it can go on.
func (s *leakSearch) use(ctx context.Context, j Judge, t Target) (d policy.Decision, ok bool) {
	var err error
	switch {
	case t.Kind == Tool && !j.Access.Lists(t.Server, t.Name):
		return d, false
	case ctx.Err() != nil:
		err = ctx.Err()
	case t.Kind == Resource:
		_, d, err = j.tryPrefix(ctx, t.Server, t.Name)
	default:
		_, d, err = j.Try(ctx, t.Kind, t.Public, Call{Unknown: policy.AllUnknown})
	}
	return d, s.goesOn(d, err)
}

func (s *leakSearch) goesOn(d policy.Decision, failure error) bool {
	ruled, err := outcomeOf(d, failure)
	s.failed = s.failed || err != nil
	return err == nil && standing{verdict: ruled.verdict}.usable()
}

// eachStep visits the steps of the workflows that are not sure to be refused, until visit returns false.
func (s *leakSearch) eachStep(ctx context.Context, j Judge, visit func(_ LeakPart, start policy.Decision, _ StepRuling) bool) {
	view := j.view()
	for i := range view.Workflows {
		w := &view.Workflows[i]
		public := view.PublicName(config.Self, w.ID)
		if !j.Access.ListsWorkflow(w) || !s.goesOn(policy.Decision{}, ctx.Err()) {
			continue
		}
		_, start, err := j.Try(ctx, Tool, public, Call{Unknown: policy.AllUnknown})
		steps := j.Steps(ctx, w, 0, nil, nil)
		if !s.goesOn(start, err) || slices.ContainsFunc(steps, func(r StepRuling) bool { return !s.goesOn(r.Decision, r.Err) }) {
			continue
		}
		for _, r := range steps {
			if !visit(LeakPart{Kind: "step", Name: r.Target.Public, Server: r.Target.Server.ID, Workflow: public}, start, r) {
				return
			}
		}
	}
}
