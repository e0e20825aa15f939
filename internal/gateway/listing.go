package gateway

import (
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/search"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// A Listing is everything of one kind that a caller may use, ready to send. It never changes.
type Listing struct {
	Entries   []Entry
	pages     []jsontext.Value
	size      int
	index     func() *search.Index
	untrusted []string // the servers of the entries that are
}

// An Entry is one tool, prompt, resource or template of a Listing.
type Entry struct {
	Server     string         // config.Self for the gateway's own
	Name       string         // as the server knows it
	Definition jsontext.Value // as the client gets it
	Effect     config.Effect  // of a tool
	Approval   policy.Need    // of a tool
	untrusted  bool           // it shows an outsider's text that is not pinned
}

// pageBytes is as much as a buffered front door surely carries. Many clients
// ignore cursors, so a list is split only when it has to be.
const pageBytes = 4 << 20

func newListing(entries []Entry) *Listing {
	l := &Listing{Entries: entries}
	for rest := entries; len(rest) > 0 || len(l.pages) == 0; {
		count, size := 0, len("[]")
		for ; count < len(rest) && (count == 0 || size+len(rest[count].Definition) < pageBytes); count++ {
			size += len(rest[count].Definition) + len(",")
		}
		l.pages, l.size = append(l.pages, pack(rest[:count], size)), l.size+size
		rest = rest[count:]
	}
	for _, e := range entries {
		if e.untrusted && !slices.Contains(l.untrusted, e.Server) {
			l.untrusted = append(l.untrusted, e.Server)
		}
	}
	l.index = sync.OnceValue(l.buildIndex)
	return l
}

// pack joins the entries' definitions into an array, and points each entry into it, so that they are held once.
func pack(entries []Entry, size int) jsontext.Value {
	page := append(make([]byte, 0, size), '[')
	for i := range entries {
		if i > 0 {
			page = append(page, ',')
		}
		start := len(page)
		page = append(page, entries[i].Definition...)
		entries[i].Definition = page[start:len(page):len(page)]
	}
	return append(page, ']')
}

// Search returns the positions of the tools that match query and keep, best first.
func (l *Listing) Search(query string, keep func(position int) bool) []int {
	return l.index().Search(query, keep)
}

func (l *Listing) buildIndex() *search.Index {
	documents := make([]search.Document, len(l.Entries))
	for i, entry := range l.Entries {
		definition, _ := wire.ParseObject(entry.Definition)
		documents[i] = search.Document{
			Server: entry.Server, Name: entry.Name, Title: definition.Text("title"),
			Description: definition.Text("description"), Schema: definition.Get("inputSchema"),
		}
	}
	return search.New(documents)
}

// A listCache keeps listings for as long as the configuration and the catalogs stay the same.
type listCache struct {
	mu       sync.Mutex
	view     *config.View
	heads    *catalog.Heads
	listings map[listKey]func() (*Listing, error)
	size     int
}

type listKey struct {
	method, access, server, run string
	modern, apps, tasks         bool
}

const (
	listCacheBytes = 24 << 20
	listOverhead   = 1 << 10 // so that many empty listings count too
)

// get returns the cached listing, or builds it once for all who are waiting.
func (c *listCache) get(view *config.View, heads *catalog.Heads, key listKey, build func() (*Listing, error)) (*Listing, error) {
	c.mu.Lock()
	result := c.listings[key]
	if c.view != view || c.heads != heads || result == nil && c.size > listCacheBytes {
		c.view, c.heads, c.listings, c.size, result = view, heads, map[listKey]func() (*Listing, error){}, 0, nil
	}
	if result == nil {
		listings := c.listings
		result = sync.OnceValues(func() (*Listing, error) {
			listing, err := build()
			c.mu.Lock()
			defer c.mu.Unlock()
			if err != nil {
				delete(listings, key)
			} else {
				c.size += listing.size + listOverhead
			}
			return listing, err
		})
		listings[key] = result
	}
	c.mu.Unlock()
	return result()
}
