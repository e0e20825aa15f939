// Package schema checks a tool's arguments against the tool's own JSON Schema. Both are untrusted, so
// nothing is fetched and all work is bounded (MCP 2026-07-28, Overview, "$ref Resolution" and
// "Composition-Keyword Resource Use").
package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcpgate/internal/mcp/wire"
)

// ErrTooCostly is wrapped by the error of a check that gave up at a limit. The arguments may be valid.
var ErrTooCostly = errors.New("the arguments could not be checked against the tool's schema")

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
//
// The library reads the schema and resolves its references. Its validator is not used: it needs the arguments
// decoded, keeps every error, and checks a value again for each branch that reaches it.
type Schema struct {
	root       *node
	subschemas int
	unread     []string
	standard   bool
}

// UnreadPatterns returns the start of each pattern that is written for another engine. Only the server checks those.
func (s *Schema) UnreadPatterns() []string { return s.unread }

// Standard reports whether the schema needed none of the allowances that a client's own validator may not make.
func (s *Schema) Standard() bool { return s.standard }

// location is the address of every schema. It has a path, so that a relative $ref names another document.
const location = "mcp://tool/schema"

// Compile reads a schema in the dialect that it states or is written in, 2020-12 by default (MCP 2026-07-28,
// Overview, "Schema Dialect"). Formats are annotations. A $ref may point only within the schema.
func Compile(raw jsontext.Value) (*Schema, error) { return CompileRedacted(raw, "") }

// CompileRedacted is Compile for values in whose texts a marker stands for what was taken out. Such a text
// is of no standard format, and clients that assert formats would reject it.
func CompileRedacted(raw jsontext.Value, marker string) (s *Schema, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			s, err = nil, fmt.Errorf("the schema cannot be compiled: %s", excerpt(fmt.Sprint(failure)))
		}
	}()
	document, err := decodeSchema(raw)
	if err != nil {
		return nil, err
	}
	s = &Schema{standard: !repair(document)}
	draft, err := normalizeDialect(document)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // The default one reads files.
	compiler.UseRegexpEngine(s.readPattern)
	if marker != "" {
		compiler.AssertFormat() // or it would drop them
	}
	var root *jsonschema.Schema
	if err = compiler.AddResource(location, document); err == nil {
		root, err = compiler.Compile(location)
	}
	if err != nil {
		return nil, explainCompile(err)
	}
	compiled, resources := withDynamicTargets(compiler, document, root)
	if err := checkChains(compiled); err != nil {
		return nil, err
	}
	slices.Sort(s.unread)
	nodes := newNodes(compiled, resources)
	if marker != "" {
		nodes.keepOutOfFormats([]byte(marker))
	}
	s.root, s.subschemas, s.unread = nodes[root], len(compiled), slices.Compact(s.unread)
	return s, nil
}

func (s *Schema) readPattern(source string) (jsonschema.Regexp, error) {
	p, err := compilePattern(source)
	if err != nil {
		return nil, err
	}
	if p.regexp == nil {
		s.unread = append(s.unread, excerpt(source))
	}
	s.standard = s.standard && p.regexp != nil && !strings.Contains(source, "(?P")
	return p, nil
}

// Validate returns an error that names each faulty field and what was expected, and quotes no value. Absent
// arguments are an empty object. A check that reaches no verdict returns ErrTooCostly, or the context's error.
func (s *Schema) Validate(ctx context.Context, arguments jsontext.Value) error {
	return s.ValidateKnown(ctx, arguments, "")
}

// ValidateKnown is Validate for arguments in which a placeholder stands for values, or parts of texts, that are not
// known. It finds only the faults that the arguments have whatever those are.
func (s *Schema) ValidateKnown(ctx context.Context, arguments jsontext.Value, placeholder string) error {
	_, err := s.validate(ctx, arguments, placeholder)
	return err
}

// validate also returns the steps that it took.
func (s *Schema) validate(ctx context.Context, arguments jsontext.Value, placeholder string) (steps int, err error) {
	value, err := parseArguments(arguments)
	if err != nil {
		return 0, err
	}
	c := s.newCheck(ctx, value, placeholder)
	err = c.validate(s.root, value)
	return c.spent, err
}

func parseArguments(arguments jsontext.Value) (wire.Node, error) {
	if len(arguments) == 0 {
		arguments = jsontext.Value("{}")
	}
	value, err := wire.ParseNode(arguments)
	switch {
	case err != nil:
		return value, fmt.Errorf("the arguments cannot be checked: %w", errSyntax)
	case value.RootDepth() > maxDepth:
		return value, fmt.Errorf("%w: they are nested more than %d deep", ErrTooCostly, maxDepth)
	case value.RepeatedName().Kind() != 0:
		return value, fmt.Errorf("the arguments cannot be checked: %w", errDuplicate)
	}
	return value, nil
}

func (s *Schema) newCheck(ctx context.Context, arguments wire.Node, placeholder string) *check {
	return &check{budget: newBudget(ctx, s.subschemas, len(arguments.Raw())), placeholder: placeholder}
}

func (c *check) validate(root *node, value wire.Node) error {
	var valid bool
	if err := untilStopped(func() { valid = c.verdict(root, value) }); err != nil || valid {
		return err
	}
	// The verdict stands, even if the search for its reasons is cut short.
	found := &report{room: new(maxFound)}
	c.limit += c.spent
	_ = untilStopped(func() { c.apply(root, value, nil, found) })
	return errors.New(explain(found.all(), "arguments"))
}
