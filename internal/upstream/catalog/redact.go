package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
)

const holdsCredential = "its name, schema or annotations hold a credential that the gateway sends to this server, and would not be true without it; " +
	"change the credential or the definition"

// Redact removes the credentials that a server has echoed into what clients will read, and says so in Skipped.
// An entry that would no longer be called in the same way is withheld.
func (l *Listing) Redact(secrets *redact.Secrets, limits config.Limits) {
	var notes []string
	for i, raw := range l.Tools {
		if l.Tools[i] = secrets.JSON(raw); bytes.Equal(l.Tools[i], raw) {
			continue
		}
		before, after := readTool(raw, toolValidator(), limits), readTool(l.Tools[i], toolValidator(), limits)
		if before.Constraints == after.Constraints {
			notes = append(notes, fmt.Sprintf("the server's credential, from the text of tool %.100q", after.Name))
			continue
		}
		l.withheld = append(l.withheld, after.Name)
		notes = append(notes, fmt.Sprintf("tool %.100q: %s", after.Name, holdsCredential))
	}
	for i, t := range l.inexpressible {
		l.inexpressible[i] = invalidTool(secrets.Text(t.Name), errors.New(secrets.Text(t.Invalid)))
	}
	for i, note := range l.Skipped {
		l.Skipped[i] = secrets.Text(note)
	}
	redactEntries := func(noun, key string, entries []jsontext.Value) (kept []jsontext.Value) {
		for _, raw := range entries {
			cleaned := secrets.JSON(raw)
			if !bytes.Equal(cleaned, raw) {
				before, _ := wire.ParseObject(raw)
				after, _ := wire.ParseObject(cleaned)
				if before.Text(key) != after.Text(key) {
					notes = append(notes, fmt.Sprintf("%s %.100q: its %s holds the server's credential", noun, after.Text(key), key))
					continue
				}
				notes = append(notes, fmt.Sprintf("the server's credential, from the text of %s %.100q", noun, after.Text(key)))
			}
			kept = append(kept, cleaned)
		}
		return kept
	}
	l.Prompts = redactEntries("prompt", "name", l.Prompts)
	l.Resources = redactEntries("resource", "uri", l.Resources)
	l.Templates = redactEntries("template", "uriTemplate", l.Templates)
	if cleaned := secrets.Text(l.Protocol.Instructions); cleaned != l.Protocol.Instructions {
		l.Protocol.Instructions, notes = cleaned, append(notes, "the server's credential, from its instructions")
	}
	if more := len(notes) - maxSkipped; more > 0 {
		notes = append(notes[:maxSkipped], fmt.Sprintf("the server's credential, from %d more definitions", more))
	}
	l.Skipped = append(l.Skipped, notes...)
	slices.Sort(l.withheld)

	l.Protocol.Capabilities, l.Protocol.Info = secrets.JSON(l.Protocol.Capabilities), secrets.JSON(l.Protocol.Info)
	if older := l.Protocol.Older; older != nil {
		l.Protocol.Older = new(*older)
		l.Protocol.Older.Capabilities, l.Protocol.Older.Info = secrets.JSON(older.Capabilities), secrets.JSON(older.Info)
	}
}

// withhold marks the tools that Redact has changed in more than their text.
func (l *Listing) withhold(tools []item) {
	for i := range tools {
		if _, found := slices.BinarySearch(l.withheld, tools[i].Name); found {
			tools[i].Invalid = holdsCredential
		}
	}
}
