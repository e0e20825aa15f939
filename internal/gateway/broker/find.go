package broker

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
)

const (
	pageSize         = 12
	descriptionChars = 300
	queryChars       = 1000
)

type found struct {
	Server      string `json:"server"`
	Tool        string `json:"tool"`
	Description string `json:"description"`
}

func (b *Broker) list(ctx context.Context, r *gateway.Request, given arguments) (wire.Object, error) {
	offset := 0
	if kind := given.Offset.Kind(); kind != 0 && kind != 'n' {
		var err error
		if offset, err = strconv.Atoi(strings.Trim(string(given.Offset), `"`)); err != nil || offset < 0 {
			return nil, forms[toolList].invalid("offset must be a whole number, 0 or more")
		}
	}
	if given.Server != "" && !hasServer(r, given.Server) {
		return nil, b.unknown(ctx, r, given)
	}
	listing, failure := b.Gateway.Listing(ctx, r, wire.MethodListTools)
	if failure != nil {
		return nil, failure
	}

	onServer := func(at int) bool { return given.Server == "" || listing.Entries[at].Server == given.Server }
	var matches []int
	if query := strings.TrimSpace(given.Query); query != "" {
		matches = listing.Search(shorten(query, queryChars), onServer)
	} else {
		for at := range listing.Entries {
			if onServer(at) {
				matches = append(matches, at)
			}
		}
	}

	page := struct {
		Tools      []found `json:"tools"`
		NextOffset *int    `json:"next_offset"`
	}{}
	matches = matches[min(offset, len(matches)):]
	if len(matches) > pageSize {
		matches, page.NextOffset = matches[:pageSize], new(offset+pageSize)
	}
	for _, at := range matches {
		entry := listing.Entries[at]
		definition, _ := wire.ParseObject(entry.Definition)
		description := strings.Join(strings.Fields(definition.Text("description")), " ")
		page.Tools = append(page.Tools, found{entry.Server, entry.Name, shorten(description, descriptionChars)})
	}
	return structured(wire.MustMarshal(page)), nil
}

func (b *Broker) schema(ctx context.Context, r *gateway.Request, given arguments) (wire.Object, error) {
	listing, failure := b.Gateway.Listing(ctx, r, wire.MethodListTools)
	if failure != nil {
		return nil, failure
	}
	view := r.Snapshot.View
	at := positionOf(r, listing, given)
	if at < 0 {
		told := b.unknown(ctx, r, given)
		told.Cause = gateway.UnknownTool(publicName(r, given))
		return nil, told
	}
	entry := listing.Entries[at]
	definition, _ := wire.ParseObject(entry.Definition)
	input, limit := definition.Get("inputSchema"), view.Settings.Broker.MaxSchemaChars
	size := characters(limit, input)
	if size > limit {
		return nil, refusal.New(refusal.TooLarge, "broker.max_schema_chars",
			"This tool's schema has %d characters, over the limit of %d, and a part of it would mislead. Use another tool, or tell the user.", size, limit)
	}
	description := shorten(definition.Text("description"), max(limit-size, descriptionChars))
	// A tool can be called without its output schema, so that gives way first.
	output, note := definition.Get("outputSchema"), ""
	if room := limit - size - utf8.RuneCountInString(description); output != nil && characters(room, output) > room {
		output, note = nil, "The tool's outputSchema was left out, since it is too long."
	}
	return structured(wire.MustMarshal(struct {
		found
		InputSchema   jsontext.Value `json:"inputSchema"`
		OutputSchema  jsontext.Value `json:"outputSchema,omitzero"`
		Effect        config.Effect  `json:"effect"`
		NeedsApproval bool           `json:"needs_approval"`
		// MayNeedApproval is set when it depends on the arguments.
		MayNeedApproval bool   `json:"may_need_approval,omitzero"`
		Note            string `json:"note,omitzero"`
	}{
		found{entry.Server, entry.Name, description},
		input, output, entry.Effect, entry.Approval == policy.Always, entry.Approval == policy.Sometimes, note,
	})), nil
}

// shorten keeps a text to limit characters, the mark included.
func shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return visible.ClipChars(text, limit-1)
}

// positionOf returns where the listing has the tool that was named, or -1.
func positionOf(r *gateway.Request, listing *gateway.Listing, given arguments) int {
	public := publicName(r, given)
	return slices.IndexFunc(listing.Entries, func(e gateway.Entry) bool {
		return e.Server == given.Server && r.Snapshot.View.PublicName(e.Server, e.Name) == public
	})
}

// wrapperOf returns the name in which a tool's arguments were wrapped once too often, or "".
func (b *Broker) wrapperOf(ctx context.Context, r *gateway.Request, given arguments) string {
	inner, _ := wire.ParseNode(given.Arguments)
	at := slices.IndexFunc(otherWords, func(word string) bool { return inner.Get(word).Kind() == '{' && inner.Get(word).Len() > 0 })
	if at < 0 {
		return ""
	}
	listing, failure := b.Gateway.Listing(ctx, r, wire.MethodListTools)
	if failure != nil || positionOf(r, listing, given) < 0 {
		return "" // The call itself says what is wrong.
	}
	definition, _ := wire.ParseObject(listing.Entries[positionOf(r, listing, given)].Definition)
	if compiled, err := schema.Compile(definition.Get("inputSchema")); err != nil || compiled.Find(otherWords[at], false) != schema.Absent {
		return ""
	}
	return otherWords[at]
}
