package gateway

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/search"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// A Listing is everything of one kind that a caller may use. It never changes once it is cached.
type Listing struct {
	Entries   []Entry
	index     func() *search.Index
	untrusted []string // the servers of the entries that are

	// catalogs are kept in memory, since most of each is listed, and the entries point into them.
	catalogs []*catalog.Catalog
	size     int // in memory, without those
}

// An Entry is one tool, prompt, resource or template of a Listing.
type Entry struct {
	Server string // config.Self for the gateway's own
	Name   string // as the server knows it
	// Definition is as the client gets it, but for a tool's name. So it is mostly the catalog's own, and takes no memory.
	Definition jsontext.Value
	Effect     config.Effect // of a tool
	Approval   policy.Need   // of a tool

	// servedName, if set, is sent in place of Definition[nameStart:nameEnd].
	servedName         jsontext.Value
	nameStart, nameEnd int
	stored             bool // Definition is the catalog's
	untrusted          bool // it shows an outsider's text that is not pinned
}

// entryBytes is about what an Entry and its names take.
const entryBytes = 160

func (e *Entry) length() int {
	return len(e.Definition) + len(e.servedName) - (e.nameEnd - e.nameStart)
}

// pieces are the entry as it is sent.
func (e *Entry) pieces() [3][]byte {
	return [...][]byte{e.Definition[:e.nameStart], e.servedName, e.Definition[e.nameEnd:]}
}

// A section is the entries that one catalog gives, or the gateway's own.
type section struct {
	entries []Entry
	kept    *catalog.Catalog // see Listing.catalogs
	size    int
}

func newSection(entries []Entry, from *catalog.Catalog) section {
	s, stored := section{entries: entries}, 0
	for i := range entries {
		if s.size += entryBytes + len(entries[i].Definition); entries[i].stored {
			stored += len(entries[i].Definition)
		}
	}
	if stored > 0 && stored >= from.Size()/2 {
		s.kept, s.size = from, s.size-stored
	}
	return s
}

func newListing(sections []section) *Listing {
	const builtins = 16 // room for as many as most lists have
	count := builtins
	for _, s := range sections {
		count += len(s.entries)
	}
	l := &Listing{Entries: make([]Entry, 0, count)}
	for _, s := range sections {
		l.add(s)
	}
	return l
}

func (l *Listing) add(s section) {
	l.Entries, l.size = append(l.Entries, s.entries...), l.size+s.size
	if s.kept != nil {
		l.catalogs = append(l.catalogs, s.kept)
	}
	if at := slices.IndexFunc(s.entries, func(e Entry) bool { return e.untrusted }); at >= 0 {
		l.untrusted = append(l.untrusted, s.entries[at].Server)
	}
}

type digest = [sha256.Size]byte

// digests returns one that is equal for listings with the same definitions, and one for those that also say the same of them.
func (l *Listing) digests() (definitions, whole digest) {
	ofDefinitions, ofWhole := sha256.New(), sha256.New()
	var text []byte
	for i := range l.Entries {
		e := &l.Entries[i]
		text = fmt.Appendf(text[:0], "%q %q %d ", e.Server, e.Name, e.length())
		for _, piece := range e.pieces() {
			text = append(text, piece...)
		}
		ofDefinitions.Write(text)
		ofWhole.Write(fmt.Appendf(text[:0], "%q %d %t ", e.Effect, e.Approval, e.untrusted))
	}
	ofWhole.Write(ofDefinitions.Sum(definitions[:0]))
	ofWhole.Sum(whole[:0])
	return definitions, whole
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
