package upstream

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// The bounds on one listing, over all its pages. A server's MaxResponseBytes is for calls only.
const (
	MaxListBytes = 32 << 20
	MaxListPages = 1000
	MaxListItems = 100_000
)

// List returns the array named field from every page of a list method. More than limit items (MaxListItems
// for zero) is a failure. A repeated cursor ends the list, since it can lead to nothing new.
func (c *Client) List(ctx context.Context, target Target, method, field string, limit int) ([]jsontext.Value, error) {
	ctx, cancel := withDeadline(ctx, target.Server)
	defer cancel()
	conn := c.newConnection(target)
	defer conn.close()

	if limit <= 0 {
		limit = MaxListItems
	}
	list := listing{field: field, limit: limit, bytesLeft: MaxListBytes, items: []jsontext.Value{}, seen: map[digest]int{}}
	request := &Request{Method: method, Params: wire.Object{}, Capabilities: ownCapabilities(target.Server, target.Protocol)}
	cursors := map[digest]bool{}
	for page := range MaxListPages {
		reply, failure := conn.call(ctx, request, list.bytesLeft)
		if failure == nil {
			failure = list.add(page, reply)
		}
		if failure != nil {
			return nil, failure.inStep(method)
		}
		cursor := reply.Result.Get("nextCursor")
		// The list ends where nextCursor is missing. Older servers often send "" for that, but from a modern
		// one it is a valid cursor (MCP 2026-07-28, Pagination, "Implementation Guidelines").
		if cursor.Kind() != '"' || string(cursor) == `""` && !conn.Protocol.Revision.Modern() || cursors[sha256.Sum256(cursor)] {
			return list.items, nil
		}
		cursors[sha256.Sum256(cursor)] = true
		request.Params = wire.Object{{Name: "cursor", Value: cursor.Clone()}}
	}
	return nil, unreadableFailure("the list has more than %d pages", MaxListPages).inStep(method)
}

type digest = [sha256.Size]byte

// A listing gathers the pages of a list.
type listing struct {
	field     string
	limit     int
	bytesLeft int
	items     []jsontext.Value
	seen      map[digest]int // the page on which each item first came
}

func (l *listing) add(page int, reply *Reply) *Failure {
	if reply.Error != nil {
		return rpcFailure(reply.Error)
	}
	if l.bytesLeft -= reply.Result.Size(); reply.Truncated != nil || l.bytesLeft <= 0 {
		return unreadableFailure("the list is larger than %d MiB", MaxListBytes>>20)
	}
	array := reply.Result.Get(l.field)
	if array.Kind() == 'n' { // Go servers encode a nil slice as null.
		return nil
	}
	if array.Kind() != '[' {
		return unreadableFailure("the result has no %q array", l.field)
	}
	// One item at a time, so that millions of tiny ones are refused before they take memory.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(array)), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	_, _ = decoder.ReadToken() // The reply's parse has validated it all.
	for decoder.PeekKind() != ']' {
		item, err := decoder.ReadValue()
		if err != nil {
			return unreadableFailure("the %q array is not valid JSON", l.field)
		}
		sum := sha256.Sum256(item)
		if first, ok := l.seen[sum]; ok && first < page {
			continue
		}
		if len(l.items) == l.limit {
			return unreadableFailure("the list has more than %d items, which is the limit", l.limit)
		}
		l.seen[sum], l.items = page, append(l.items, item.Clone())
	}
	return nil
}
