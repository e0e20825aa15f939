package catalog

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
)

// A Served is an advertised tool, as clients get it.
type Served struct {
	Name        string
	Definition  jsontext.Value // the pinned one
	Digest      string         // of the pin
	Annotations jsontext.Value // of Definition; nil if it has none

	// Advertised is the upstream's current definition. Accept takes its digest.
	Advertised       jsontext.Value
	AdvertisedDigest string

	Pinned   bool   // false until a discovery has seen it allowlisted
	Changed  bool   // its constraints or annotations differ from the pin: it is withheld
	Reworded bool   // only its descriptive text differs: it keeps working
	Invalid  string // why it is withheld, if it failed the checks at discovery

	input   atomic.Pointer[compiledInput]
	schemas *schemaCache
}

type compiledInput struct {
	schema  *schema.Schema
	headers []wire.ParamHeader
}

// Withheld reports whether the tool may be neither listed nor called.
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
	return udiff.Unified("pinned", "advertised", formatForReview(s.Definition), formatForReview(s.Advertised))
}

// compiledBudget bounds the definitions whose schemas stay compiled, in bytes.
// A compiled schema takes many times the room of its text.
const compiledBudget = 512 << 10

// A schemaCache drops the oldest compiled schemas once they exceed the budget. A nil one keeps them all.
type schemaCache struct {
	mu    sync.Mutex
	tools []*Served
	bytes int
}

func (c *schemaCache) add(s *Served) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tools = append(c.tools, s)
	c.bytes += len(s.Definition)
	for c.bytes > compiledBudget && len(c.tools) > 1 {
		oldest := c.tools[0]
		c.tools[0], c.tools = nil, c.tools[1:]
		c.bytes -= len(oldest.Definition)
		oldest.input.Store(nil)
	}
}
