package catalog

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// maxInstructions bounds a server's instructions, in bytes. Half of them could mislead, so longer ones count as none.
const maxInstructions = 32 << 10

// instructionsName names the one definition of the type Instructions, and its one member.
const instructionsName = string(Instructions)

// readInstructions takes those of a new listing, and keeps long ones out of the store.
func (c *content) readInstructions(server *config.Server) {
	if size := len(c.Protocol.Instructions); size > maxInstructions {
		if c.Protocol.Instructions = ""; server.AllowInstructions {
			c.Skipped = append(c.Skipped, fmt.Sprintf("the server's instructions, which have %d bytes where %d are allowed", size, maxInstructions))
		}
	}
	c.defineInstructions(true)
}

// defineInstructions gives the protocol's instructions the form of a definition, with its digests if they are to be
// compared. Having none is pinned too, so that text which appears later waits for review.
func (c *content) defineInstructions(toCompare bool) {
	text := c.Protocol.Instructions
	if len(text) > maxInstructions { // Release 0bc33ae stored any.
		text = ""
	}
	t := item{Name: instructionsName, Definition: InstructionsDefinition(text)}
	if toCompare {
		t = t.digested(Instructions)
	}
	c.instructions = []item{t}
}

// InstructionsDefinition returns the form in which instructions are pinned and scanned.
func InstructionsDefinition(text string) jsontext.Value {
	return wire.Object{{Name: instructionsName, Value: wire.Quote(text)}}.JSON()
}

// Instructions returns the server's instructions as clients may get them.
func (c *Catalog) Instructions() string {
	if s := c.Find(Ref{Instructions, instructionsName}); s != nil {
		members, _ := wire.ParseObject(s.Definition)
		return members.Text(instructionsName)
	}
	return ""
}
