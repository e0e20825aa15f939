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

	checker  atomic.Pointer[checker]
	compiled *ring
}

type checker struct {
	schema  *schema.Schema
	headers []wire.ParamHeader
}

// Withheld reports whether the tool may be neither listed nor called.
func (s *Served) Withheld() bool { return s.Changed || s.Invalid != "" }

// Check returns the pinned input schema, compiled at first use, and the headers that it asks for.
func (s *Served) Check() (*schema.Schema, []wire.ParamHeader, error) {
	if c := s.checker.Load(); c != nil {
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
	if s.checker.CompareAndSwap(nil, c) {
		s.compiled.add(s)
	}
	return c.schema, c.headers, nil
}

func compileInput(raw jsontext.Value) (*checker, error) {
	compiled, err := schema.Compile(raw)
	if err != nil {
		return nil, err
	}
	headers, err := schema.ParamHeaders(raw)
	return &checker{compiled, headers}, err
}

// Diff returns a unified diff from the pinned definition to the advertised one,
// or "" if they agree. It shows exactly what the two digests cover.
func (s *Served) Diff() string {
	if s.Digest == s.AdvertisedDigest || s.Advertised == nil {
		return ""
	}
	return udiff.Unified("pinned", "advertised", readable(s.Definition), readable(s.Advertised))
}

// compiledBudget bounds the definitions whose schemas stay compiled, in bytes.
// A compiled schema takes many times the room of its text.
const compiledBudget = 512 << 10

// A ring drops the oldest compiled schemas once they pass the budget. A nil ring keeps them all.
type ring struct {
	mu    sync.Mutex
	tools []*Served
	bytes int
}

func (r *ring) add(s *Served) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tools = append(r.tools, s)
	r.bytes += len(s.Definition)
	for r.bytes > compiledBudget && len(r.tools) > 1 {
		oldest := r.tools[0]
		r.tools[0], r.tools = nil, r.tools[1:]
		r.bytes -= len(oldest.Definition)
		oldest.checker.Store(nil)
	}
}
