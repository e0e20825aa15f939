package catalog

import (
	"errors"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

// A Served is an advertised definition, as clients get it.
type Served struct {
	Ref
	Definition  jsontext.Value // the pinned one
	Digest      string         // of the pin
	Annotations jsontext.Value // of a tool's Definition; nil if it has none

	// Advertised is the upstream's current definition. Accept takes its digest.
	Advertised       jsontext.Value
	AdvertisedDigest string

	Pinned   bool   // of a tool: false until a discovery has seen it allowlisted
	Changed  bool   // its constraints, annotations or arguments differ from the pin: it is withheld
	Reworded bool   // only its descriptive text differs: it keeps working
	New      bool   // it is a resource whose text no operator has seen; it is Reworded too
	Invalid  string // why it is withheld, if it failed the checks at discovery

	AppOnly bool // a tool for the server's own app to call, and not for a model
	// IrregularOutput says that a tool's outputSchema is not listed. Clients compile each as they list, and one that they
	// cannot read would cost them the whole list.
	IrregularOutput bool
	taskSupport     string

	// Operation is set by For, for a REST API's tool.
	Operation *rest.Operation
	rest      *restTool
	// entry is the one that For has applied. It must not keep its whole configuration in memory.
	entry weak.Pointer[config.Server]

	input   atomic.Pointer[compiledInput]
	schemas *schemaCache
}

type compiledInput struct {
	schema  *schema.Schema
	headers []wire.ParamHeader
}

// serve applies t's pin. With none it is served as stored, which is what the next commit pins.
func (l list) serve(t item) *Served {
	s := &Served{Ref: Ref{l.of, t.Name}, Definition: t.Definition, Digest: t.Digest, Invalid: t.Invalid, Advertised: t.Definition, AdvertisedDigest: t.Digest}
	if p, ok := l.pins[t.Name]; ok {
		kind := p.compare(t)
		s.Pinned, s.Definition, s.Digest = true, p.Definition, p.Digest
		s.Changed, s.Reworded, s.New = kind == Redefined, kind == Reworded || kind == New, kind == New
	}
	if l.of == Tool {
		members, _ := wire.ParseObject(s.Definition) // A tool that was not kept has no members.
		s.Annotations = members.Get("annotations")
		s.AppOnly, s.IrregularOutput, s.taskSupport = isAppOnly(members.Object("_meta")), t.IrregularOutput, members.Object("execution").Text("taskSupport")
	}
	return s
}

// Pending says what kind of change waits for review, or is empty.
func (s *Served) Pending() ChangeKind {
	switch {
	case s.Changed:
		return Redefined
	case s.New:
		return New
	case s.Reworded:
		return Reworded
	}
	return ""
}

// Withheld reports whether it may be neither listed nor called.
func (s *Served) Withheld() bool { return s.Changed || s.Invalid != "" }

// InputSchema returns the pinned input schema, compiled at first use, and the headers that it asks for.
func (s *Served) InputSchema() (*schema.Schema, []wire.ParamHeader, error) {
	if c := s.input.Load(); c != nil {
		return c.schema, c.headers, nil
	}
	if s.Invalid != "" {
		return nil, nil, errors.New(s.Invalid)
	}
	members, err := wire.ParseObject(s.Definition)
	if err != nil {
		return nil, nil, err
	}
	c, err := compileInput(members.Get("inputSchema"))
	if err != nil {
		return nil, nil, err
	}
	if s.input.CompareAndSwap(nil, c) {
		s.schemas.add(s)
	}
	return c.schema, c.headers, nil
}

func compileInput(raw jsontext.Value) (*compiledInput, error) {
	compiled, err := schema.Compile(raw)
	if err != nil {
		return nil, err
	}
	headers, err := schema.ParamHeaders(raw)
	return &compiledInput{compiled, headers}, err
}

// Diff returns a unified diff from the pinned definition to the advertised one,
// or "" if they agree. It shows exactly what the two digests cover.
func (s *Served) Diff() string {
	if s.Digest == s.AdvertisedDigest || s.Advertised == nil {
		return ""
	}
	pinned := s.Definition
	if s.rest != nil {
		pinned = s.rest.pinned
	}
	return udiff.Unified("pinned", "advertised", formatForReview(s.Type, pinned), formatForReview(s.Type, s.Advertised))
}

// compiledBudget bounds the definitions whose schemas stay compiled, in bytes.
// A compiled schema takes many times the room of its text.
const compiledBudget = 512 << 10

// A schemaCache drops the oldest compiled schemas once they exceed the budget. A nil one keeps them all.
type schemaCache struct {
	mu    sync.Mutex
	tools []compiledTool
	bytes int
}

// A compiledTool is weak, since each configuration gives a REST API's tools anew.
type compiledTool struct {
	tool  weak.Pointer[Served]
	bytes int
}

func (c *schemaCache) add(s *Served) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tools = append(c.tools, compiledTool{weak.Make(s), len(s.Definition)})
	c.bytes += len(s.Definition)
	for c.bytes > compiledBudget && len(c.tools) > 1 {
		oldest := c.tools[0]
		c.tools, c.bytes = c.tools[1:], c.bytes-oldest.bytes
		if tool := oldest.tool.Value(); tool != nil {
			tool.input.Store(nil)
		}
	}
}
