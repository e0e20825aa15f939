package judge

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/config"
	"mcpgate/internal/policy"
)

// An Item is something that exists for a caller, with what its use would meet.
type Item struct {
	Kind Kind
	// Name is as the endpoint serves it. For a server's resources it is a prefix.
	Name     string
	Server   string           // config.Self for the gateway's own
	Workflow *config.Workflow // if it is one
	Explanation
}

// KindName is Kind, but tells a workflow from a tool.
func (i Item) KindName() string {
	if i.Kind == Tool && i.Server == config.Self {
		return "workflow"
	}
	return string(i.Kind)
}

// ServerItems returns the tools, the prompts and the prefixes of resources that the caller sees of a server.
func (j Judge) ServerItems(ctx context.Context, server *config.Server) (items []Item, err error) {
	add := func(kind Kind, name string, explain func() (Explanation, error)) {
		if err == nil {
			item := Item{Kind: kind, Name: name, Server: server.ID}
			if item.Explanation, err = explain(); item.Verdict != policy.Hidden {
				items = append(items, item)
			}
		}
	}
	named := func(kind Kind, names []string, sees func(*config.Server, string) bool) {
		for _, name := range slices.Sorted(slices.Values(names)) {
			if served := j.ServedName(server.ID, name); sees(server, name) {
				add(kind, served, func() (Explanation, error) { return j.Explain(ctx, kind, served) })
			}
		}
	}
	named(Tool, server.AllowTools, j.Access.Sees)
	named(Prompt, server.AllowPrompts, j.Access.SeesPrompt)
	for _, prefix := range j.Access.ResourcePrefixes(server) {
		add(Resource, prefix, func() (Explanation, error) { return j.ExplainPrefix(ctx, server, prefix) })
	}
	return items, err
}

// catalogsAtOnce keeps a question about hundreds of servers from waiting for each catalog in turn.
const catalogsAtOnce = 16

// inParallel runs do for each of n servers, until one fails or ctx ends.
func inParallel(ctx context.Context, n int, do func(i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(catalogsAtOnce)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// OwnItems returns the workflows, and the gateway's own prompts and resources, that the caller sees.
func (j Judge) OwnItems(ctx context.Context) (items []Item, err error) {
	if j.Server != "" {
		return nil, nil
	}
	view := j.view()
	for i := range view.Workflows {
		if w := &view.Workflows[i]; j.Access.SeesWorkflow(w) {
			items = append(items, Item{Kind: Tool, Name: view.PublicName(config.Self, w.ID), Workflow: w})
		}
	}
	for _, prompt := range j.Access.OwnPrompts() {
		items = append(items, Item{Kind: Prompt, Name: prompt.Public})
	}
	for _, resource := range j.Access.OwnResources() {
		items = append(items, Item{Kind: Resource, Name: resource.URI})
	}
	for i := 0; i < len(items) && err == nil; i++ {
		item := &items[i]
		if item.Server = config.Self; item.Kind == Tool {
			item.Explanation, err = j.Explain(ctx, Tool, item.Name)
		} else { // Resolving each would list them all again.
			t, r, refused := j.decideResolved(ctx, j.ownTarget(item.Kind, item.Name), nil, Call{Unknown: policy.AllUnknown})
			item.Explanation, err = j.explain(t, r.Decision, refused)
		}
	}
	return items, err
}
