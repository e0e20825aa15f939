package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream"
)

// A Listing is what a server advertised, as it came.
type Listing struct {
	Protocol                             upstream.Protocol
	Tools, Prompts, Resources, Templates []jsontext.Value
	// Skipped says which lists could not be read, and why.
	Skipped []string
	// Settings are the values of the variables in the server's headers that are no secrets.
	Settings []string

	withheld      []string // see Redact
	inexpressible []item   // the operations of a REST API that could not be made tools
}

const (
	maxName   = 512
	maxReason = 400
	// definitionFactor bounds a whole definition by the schema limit: two schemas, text and icons.
	definitionFactor = 4
	maxSkipped       = 20
)

// validate checks each entry of l on its own, so that a bad one does not take the others with it.
func validate(l Listing, limits config.Limits) *content {
	c := newContent()
	c.Protocol, c.Tools, c.Skipped = l.Protocol, readTools(l.Tools, limits), slices.Clone(l.Skipped)
	c.Listed = listDigest(c.Tools)
	for i := range c.Tools {
		if t := &c.Tools[i]; t.Invalid == "" {
			t.Invalid = reasonText(t.checkSchemas())
		}
	}
	c.Tools = append(c.Tools, l.inexpressible...)
	l.withhold(c.Tools)
	c.Prompts = c.validateOffers(Prompt, "name", promptValidator(), l.Prompts, limits)
	c.Resources = c.validateOffers(Resource, "uri", resourceValidator("uri"), l.Resources, limits)
	c.Templates = c.validateOffers(Template, "uriTemplate", resourceValidator("uriTemplate"), l.Templates, limits)
	return c
}

// ListDigest returns what Head.Listed would be for these tools. It ignores their
// order and whatever a pin ignores, and compiles nothing.
func ListDigest(tools []jsontext.Value, limits config.Limits) string {
	return listDigest(readTools(tools, limits))
}

func listDigest(tools []item) string {
	digests := make([]string, len(tools))
	for i, t := range tools {
		digests[i] = t.Digest
	}
	return setDigest(digests)
}

func setDigest(parts []string) string {
	slices.Sort(parts)
	const kept = 32 // Heads stay small, and 128 bits tell one list from another.
	return strings.TrimPrefix(wire.Digest([]byte(strings.Join(parts, "\n"))), "sha256:")[:kept]
}

func readTools(raw []jsontext.Value, limits config.Limits) []item {
	tools := make([]item, 0, len(raw))
	index := make(map[string]int, len(raw))
	check := toolValidator()
	for _, definition := range raw {
		t := readTool(definition, check, limits)
		at, repeated := index[t.Name]
		switch {
		case !repeated || t.Name == "":
			index[t.Name] = len(tools)
			tools = append(tools, t)
		case tools[at].Digest != t.Digest: // Pages that overlap repeat a tool harmlessly.
			// Names should be unique (MCP 2026-07-28, Tools, "Tool Names"): nothing says which of these a
			// call would reach.
			tools[at] = item{Name: t.Name, Digest: wire.Digest([]byte(t.Name)), Invalid: "the server lists different tools under this name"}
		}
	}
	return tools
}

func readTool(raw jsontext.Value, check validator, limits config.Limits) item {
	members, _ := wire.ParseObject(raw)
	t := item{Name: members.Text("name")}
	definition, err := readDefinition(raw, check, limits)
	switch {
	case t.Name == "":
		err = errors.New("the tool has no name")
	case len(t.Name) > maxName:
		t.Name, err = "", fmt.Errorf("the tool's name is longer than %d bytes", maxName)
	case err == nil:
		members, _ = wire.ParseObject(definition)
		err = checkSchemaSizes(members, limits)
	}
	if err != nil {
		return invalidTool(t.Name, err)
	}
	t.Definition, t.Digest, t.Constraints = definition, withText.digest(Tool, members), withoutText.digest(Tool, members)
	return t
}

func invalidTool(name string, why error) item {
	reason := reasonText(why)
	return item{Name: name, Invalid: reason, Digest: wire.Digest([]byte(name + "\n" + reason))}
}

// readDefinition returns a copy of raw without white space or null optional members.
func readDefinition(raw jsontext.Value, check validator, limits config.Limits) (jsontext.Value, error) {
	definition, err := wire.Marshal(raw)
	if err != nil {
		return nil, err
	}
	if limit := definitionFactor * limits.SchemaBytes; len(definition) > limit {
		return nil, fmt.Errorf("the definition is over %d bytes; raise settings.limits.schema_bytes to allow it", limit)
	}
	if err := checkSyntax(definition, limits.JSONDepth); err != nil {
		return nil, err
	}
	return check(definition)
}

// checkSyntax refuses deep nesting, and repeated names, which a pin and a client could read differently.
func checkSyntax(v jsontext.Value, maxDepth int) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(v)), jsontext.AllowInvalidUTF8(true))
	for decoder.StackDepth() <= maxDepth {
		_, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, jsontext.ErrDuplicateName):
			return errors.New("the definition has an object with a repeated member name")
		case err != nil:
			return err
		}
	}
	return fmt.Errorf("the definition is nested deeper than %d levels; raise settings.limits.json_depth to allow it", maxDepth)
}

// checkSchemaSizes comes before the digests, which take many times a schema's size in memory.
func checkSchemaSizes(members wire.Object, limits config.Limits) error {
	for _, name := range []string{"inputSchema", "outputSchema"} {
		if size := len(members.Get(name)); size > limits.SchemaBytes {
			return fmt.Errorf("%s has %d bytes, and settings.limits.schema_bytes is %d", name, size, limits.SchemaBytes)
		}
	}
	return nil
}

func (t *item) checkSchemas() error {
	members, _ := wire.ParseObject(t.Definition)
	if _, err := compileInput(members.Get("inputSchema")); err != nil {
		return fmt.Errorf("inputSchema: %w", err)
	}
	// Clients compile every output schema as they list.
	if output := members.Get("outputSchema"); output != nil {
		compiled, err := schema.Compile(output)
		if err != nil {
			return fmt.Errorf("outputSchema: %w", err)
		}
		t.IrregularOutput = !compiled.Standard()
	}
	return nil
}

func (c *content) validateOffers(of Type, key string, check validator, raw []jsontext.Value, limits config.Limits) []item {
	var entries []item
	seen := make(map[string]bool, len(raw))
	for _, v := range raw {
		members, _ := wire.ParseObject(v)
		name := members.Text(key)
		definition, err := readDefinition(v, check, limits)
		if err == nil && name == "" {
			err = fmt.Errorf("%s is empty", key)
		}
		switch {
		case err != nil && len(c.Skipped) < maxSkipped:
			c.Skipped = append(c.Skipped, reasonText(fmt.Errorf("%s %.100q: %w", of, name, err)))
		case err == nil && !seen[name]:
			seen[name] = true
			entries = append(entries, item{Name: name, Definition: definition}.digested(of))
		}
	}
	return entries
}

// reasonText returns err as one short, masked line: it may quote the upstream.
func reasonText(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%.*s", maxReason, redact.MaskText(strings.Join(strings.Fields(err.Error()), " ")))
}
