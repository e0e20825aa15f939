package catalog

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/rest"
)

// A restTool is the part of a REST API's tool that stays in the gateway.
type restTool struct {
	binding, context jsontext.Value
	// pinned is the definition with its binding.
	pinned jsontext.Value
	// last is what For returned last.
	last atomic.Pointer[Served]
	// stored is the tool before any entry is applied.
	stored *Served
}

// takeBinding moves the members that clients must not get out of a tool's definition.
func (s *Served) takeBinding() {
	members, _ := wire.ParseObject(s.Definition) // A tool that was not kept has no members.
	if binding := members.Get(rest.BindingMember); binding != nil {
		s.rest = &restTool{binding: binding, context: members.Get(rest.ContextMember), pinned: s.Definition, stored: s}
		s.Definition = members.Without(rest.BindingMember, rest.ContextMember).JSON()
	}
}

// Route returns the method and the path of a REST API's tool, and "" for any other.
func (s *Served) Route() (method, path string) {
	if s.rest == nil {
		return "", ""
	}
	binding, _ := wire.ParseObject(s.rest.binding)
	return binding.Text("method"), binding.Text("path")
}

// For returns a REST API's tool as an entry serves it: with its Operation, and without the arguments that the entry gives.
// That is no part of the pin, so an operator's own change holds at once and needs no review. Any other tool is returned as it is.
func (s *Served) For(server *config.Server) *Served {
	if s == nil || s.rest == nil || s.entry.Value() == server {
		return s
	}
	if last := s.rest.last.Load(); last != nil && last.entry.Value() == server {
		return last
	}
	stored := s.rest.stored
	served := &Served{
		Ref: s.Ref, Definition: stored.Definition, Digest: s.Digest, Annotations: s.Annotations, Advertised: s.Advertised, AdvertisedDigest: s.AdvertisedDigest,
		Pinned: s.Pinned, Changed: s.Changed, Reworded: s.Reworded, Invalid: stored.Invalid, schemas: s.schemas, rest: s.rest, entry: weak.Make(server),
	}
	operation, err := rest.NewOperation(s.rest.binding, s.rest.context, server, s.Name)
	if served.Operation = operation; err != nil {
		served.Invalid = "its binding cannot be read; upgrade mcpgate"
	} else if hidden := operation.Hidden(); len(hidden) > 0 {
		served.Definition = withoutArguments(stored.Definition, hidden)
	}
	s.rest.last.Store(served)
	return served
}

func withoutArguments(definition jsontext.Value, names []string) jsontext.Value {
	members, _ := wire.ParseObject(definition)
	input := members.Object("inputSchema")
	var required []string
	_ = wire.Unmarshal(input.Get("required"), &required) // It may have none.
	input = input.With("properties", input.Object("properties").Without(names...).JSON())
	if required = slices.DeleteFunc(required, func(name string) bool { return slices.Contains(names, name) }); len(required) > 0 {
		input = input.With("required", wire.MustMarshal(required))
	} else {
		input = input.Without("required")
	}
	return members.With("inputSchema", input.JSON()).JSON()
}

// FixedFault says how the values that an entry fixes do not fit a tool, or is "".
func (s *Served) FixedFault(server *config.Server) string {
	operation := s.For(server).Operation
	if operation == nil || len(operation.Fixed()) == 0 {
		return ""
	}
	arguments, err := operation.FixedArguments()
	if err == nil {
		members, _ := wire.ParseObject(s.rest.stored.Definition)
		var compiled *schema.Schema
		if compiled, err = schema.Compile(members.Object("inputSchema").Without("required").JSON()); err == nil {
			err = compiled.Validate(context.Background(), arguments.JSON())
		}
	}
	if err != nil {
		return "a fixed value does not fit its schema: " + err.Error()
	}
	return ""
}

// turnsUnsafe reports whether a change gives a declared read another method, and one that may write. The declaration
// would then exempt it from approval, so accept_changes leaves that change for review.
func turnsUnsafe(server *config.Server, tool string, pinned, advertised jsontext.Value) bool {
	if !server.IsREST() || !slices.Contains(server.ReadOnlyTools, tool) {
		return false
	}
	method := func(definition jsontext.Value) string {
		members, _ := wire.ParseObject(definition)
		return members.Object(rest.BindingMember).Text("method")
	}
	return method(pinned) != method(advertised) && !rest.IsSafe(method(advertised))
}

// BecomesUnsafe is turnsUnsafe for the change that waits for review.
func (s *Served) BecomesUnsafe(server *config.Server) bool {
	return s.rest != nil && turnsUnsafe(server, s.Name, s.rest.pinned, s.Advertised)
}

// CallDigest identifies what a call's arguments lead to: the pin, and the values that the entry adds to them.
func (s *Served) CallDigest(server *config.Server) string {
	if operation := s.For(server).Operation; operation != nil && len(operation.Fixed()) > 0 {
		return canonicalDigest(wire.Array([]jsontext.Value{wire.Quote(s.Digest), operation.Fixed().JSON()}))
	}
	return s.Digest
}

// AddAPI makes a listing of what a document describes.
func (l *Listing) AddAPI(api *rest.API) {
	l.Protocol, l.Skipped = upstream.RESTProtocol(api), append(l.Skipped, api.Notes...)
	for _, tool := range api.Tools {
		if tool.Withheld == "" {
			l.Tools = append(l.Tools, tool.Definition)
		} else {
			l.inexpressible = append(l.inexpressible, invalidTool(tool.Name, errors.New(tool.Withheld)))
		}
	}
}
