// Package schema checks a tool's arguments against the tool's own JSON Schema. Both are untrusted, so
// nothing is fetched and all work is bounded (MCP 2026-07-28, Overview, "$ref Resolution" and
// "Composition-Keyword Resource Use").
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// ErrTooCostly is wrapped by the error of a check that ran out of time or steps.
var ErrTooCostly = errors.New("the arguments could not be checked against the tool's schema")

// A Schema is a compiled JSON Schema.
type Schema struct {
	raw jsontext.Value
	// A checker counts the work of one check at a time. Checks that overlap get
	// one each, so that a slow check delays no other.
	idle chan *checker
}

// Compile reads a schema in the dialect that it states or is written in, 2020-12 by default (MCP 2026-07-28,
// Overview, "Schema Dialect"). Formats are annotations. A $ref may point only within the schema.
func Compile(raw jsontext.Value) (*Schema, error) {
	c, err := newChecker(raw)
	if err != nil {
		return nil, err
	}
	s := &Schema{raw: bytes.Clone(raw), idle: make(chan *checker, runtime.GOMAXPROCS(0))}
	s.idle <- c
	return s, nil
}

// Validate returns an error that names each faulty field and what was expected,
// and quotes no value. Absent arguments are an empty object.
func (s *Schema) Validate(arguments jsontext.Value) (err error) {
	if len(arguments) == 0 {
		arguments = jsontext.Value("{}")
	}
	var c *checker
	select {
	case c = <-s.idle:
	default:
		if c, err = newChecker(s.raw); err != nil {
			return err
		}
	}
	err = c.check(arguments)
	select {
	case s.idle <- c:
	default:
	}
	return err
}

type checker struct {
	root   *jsonschema.Schema
	budget budget
}

// location is the address of every schema. It has a path, so that a relative $ref names another document.
const location = "mcp://tool/schema"

func newChecker(raw jsontext.Value) (c *checker, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			c, err = nil, fmt.Errorf("the schema cannot be compiled: %s", excerpt(fmt.Sprint(failure)))
		}
	}()
	document, err := decodeSchema(raw)
	if err != nil {
		return nil, err
	}
	draft, err := normalizeDialect(document)
	if err != nil {
		return nil, err
	}
	c = new(checker)
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // The default one reads files.
	compiler.UseRegexpEngine(c.budget.compilePattern)
	if err = compiler.AddResource(location, document); err == nil {
		c.root, err = compiler.Compile(location)
	}
	if err != nil {
		return nil, explainCompile(err)
	}
	nodes := reachable(append(dynamicTargets(compiler, document), c.root))
	if err := checkChains(nodes); err != nil {
		return nil, err
	}
	for _, node := range nodes {
		c.budget.meter(node)
	}
	return c, nil
}

func (c *checker) check(arguments jsontext.Value) (err error) {
	defer func() { // The library offers no other way out of a validation.
		switch failure := recover().(type) {
		case nil:
		case budgetExceeded:
			err = fmt.Errorf("%w: %s", ErrTooCostly, string(failure))
		default:
			err = fmt.Errorf("%w: the validator failed", ErrTooCostly)
		}
	}()
	c.budget.reset(len(arguments))
	value, err := decodeArguments(arguments, &c.budget)
	if err != nil {
		return err
	}
	err = c.root.Validate(value)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return errors.New(explain(invalid, "arguments"))
	}
	return err
}
