// Package openapi compiles an OpenAPI or Swagger document into tools, each with the binding that package rest follows.
// The document is a stranger's: all work is bounded, and nothing that it refers to is loaded.
package openapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/rest"
)

// turn lets a process compile one document at a time. A large one in YAML takes a few hundred megabytes.
var turn = make(chan struct{}, 1)

const (
	maxNotes = 20
	// maxTime is counted from a document's turn.
	maxTime = time.Minute
)

var errTooSlow = errors.New("the document was not compiled in a minute; narrow it with include_tags or include_paths")

// Compile returns a tool for each operation within a server's include_tags and include_paths, of which
// there may be at most limit. An error concerns the whole document, and says how to mend it.
func Compile(ctx context.Context, data []byte, server *config.Server, limit int) (*rest.API, error) {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxTime, errTooSlow)
	defer cancel()
	d, err := parse(data)
	if err != nil {
		return nil, err
	}
	all, notes, err := d.routes()
	if err != nil {
		return nil, err
	}
	chosen, unused := choose(all, server)
	switch {
	case len(all) == 0:
		return nil, errors.New(strings.Join(append([]string{"the document has no operations"}, notes[:min(len(notes), 1)]...), "; "))
	case len(chosen) == 0:
		return nil, errors.New(strings.Join(append([]string{"include_tags and include_paths leave none of the document's operations"}, unused...), "; "))
	case len(chosen) > limit:
		return nil, fmt.Errorf("the document has %d operations, and settings.limits.tools_per_server is %d; narrow it with include_tags or include_paths", len(chosen), limit)
	}
	info := d.root.Object("info")
	api := &rest.API{Title: scalar(info.Get("title")), Version: scalar(info.Get("version")), Servers: d.servers()}
	api.Notes = slices.Concat(unused, notes[:min(len(notes), maxNotes)])
	api.Tools, err = d.tools(ctx, chosen, all)
	api.Schemes = d.schemes
	return api, err
}

func (d *document) tools(ctx context.Context, chosen, all []*route) ([]rest.Tool, error) {
	d.readKeys()
	tools, size := make([]rest.Tool, len(chosen)), 0
	for i, r := range chosen {
		definition, err := d.tool(r, all)
		if size += len(definition); size > upstream.MaxListBytes || d.steps > maxSteps {
			return nil, errTooComplex
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if tools[i] = (rest.Tool{Name: r.name, Method: r.method, Path: r.path, Definition: definition}); err != nil {
			tools[i].Withheld = fmt.Sprintf("%s %s: %v", r.method, quote(r.path), err)
		}
	}
	return tools, nil
}

// choose narrows the routes, and says which of the entry's tags and paths no operation has.
func choose(all []*route, server *config.Server) (chosen []*route, unused []string) {
	chosen = slices.Clone(all)
	for _, filter := range []struct {
		key     string
		values  []string
		matches func(*route, string) bool
	}{{"include_tags", server.IncludeTags, (*route).hasTag}, {"include_paths", server.IncludePaths, (*route).isUnder}} {
		for _, value := range filter.values {
			if !slices.ContainsFunc(all, func(r *route) bool { return filter.matches(r, value) }) {
				unused = append(unused, fmt.Sprintf("%s of %s, which no operation has", quote(value), filter.key))
			}
		}
		chosen = slices.DeleteFunc(chosen, func(r *route) bool {
			return len(filter.values) > 0 && !slices.ContainsFunc(filter.values, func(value string) bool { return filter.matches(r, value) })
		})
	}
	return chosen, unused
}

func (r *route) hasTag(tag string) bool {
	return slices.ContainsFunc(texts(r.members.Get("tags")), func(own string) bool { return strings.EqualFold(own, tag) })
}

// isUnder compares whole segments, and not the names of their variables.
func (r *route) isUnder(prefix string) bool {
	start := slices.DeleteFunc(patternsOf(prefix), func(segment string) bool { return segment == "" })
	return len(r.patterns) > len(start) && slices.Equal(r.patterns[1:1+len(start)], start)
}
