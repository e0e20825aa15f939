package registry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// A Change is what a Proposal would do.
type Change string

// The changes.
const (
	Add    Change = "add"
	Move   Change = "move" // to another URL
	Remove Change = "remove"
)

// A Proposal is one change to the fleet.
type Proposal struct {
	Change Change `json:"change"`
	// Server is the whole new entry for Add. For Move it has the id, the origin
	// and the new address, and for Remove the id, the origin and the present URL.
	Server config.Server `json:"server"`
	OldURL string        `json:"old_url,omitzero"`
	Note   string        `json:"note,omitzero"`
}

// Skipped is a listed server that cannot be used.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Withdrawn is a server of the fleet that its registry has deprecated or deleted, and for which no removal is proposed.
type Withdrawn struct {
	Server string `json:"server"`
	Name   string `json:"name"` // in the registry
	Status Status `json:"status"`
}

// A Comparison is how listings differ from the fleet.
type Comparison struct {
	Proposals []Proposal  `json:"proposals"`
	Skipped   []Skipped   `json:"skipped"`
	Withdrawn []Withdrawn `json:"withdrawn,omitempty"`
}

// Compare matches listings with the fleet by Server.Origin. A server that did not
// come from a listing is never moved or removed, and a URL in use is not proposed again.
func Compare(view *config.View, listings ...Listing) Comparison {
	c := &comparer{view: view, byOrigin: map[string][]*config.Server{}, urls: map[string]bool{}, ids: map[string]bool{}}
	for i := range view.Servers {
		s := &view.Servers[i]
		c.byOrigin[s.Origin], c.urls[normalizeURL(s.URL)] = append(c.byOrigin[s.Origin], s), true
	}
	for _, listing := range listings {
		c.compare(listing)
		c.findWithdrawn(listing)
	}
	return c.Comparison
}

type comparer struct {
	Comparison
	view      *config.View
	byOrigin  map[string][]*config.Server
	urls, ids map[string]bool // in use or proposed
}

// normalizeURL hides keys, as the export that a listing is compared with does.
func normalizeURL(url string) string { return strings.TrimSuffix(redact.HideURLKeys(url), "/") }

func (c *comparer) compare(listing Listing) {
	listed := map[string]bool{}
	// Sorting gives each entry the same id in whatever order they were listed.
	for _, entry := range slices.SortedStableFunc(slices.Values(listing.Entries), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }) {
		origin := listing.Prefix + entry.Name
		if listed[origin] {
			continue
		}
		listed[origin] = true
		for _, s := range c.byOrigin[origin] {
			c.update(s, entry)
		}
		if c.byOrigin[origin] == nil && cmp.Or(entry.Status, StatusActive) == StatusActive {
			c.add(origin, entry, listing.Network)
		}
	}
	for i, s := range c.view.Servers {
		if listing.Complete && listing.Prefix != "" && strings.HasPrefix(s.Origin, listing.Prefix) && !listed[s.Origin] {
			c.remove(&c.view.Servers[i], "it is no longer listed")
		}
	}
}

// findWithdrawn also looks for servers that came from elsewhere, by their URLs. One that
// an active entry lists too is still offered, as after a change of name.
func (c *comparer) findWithdrawn(listing Listing) {
	byOrigin, byURL := map[string]Entry{}, map[string]Entry{}
	for _, entry := range listing.Entries {
		byOrigin[listing.Prefix+entry.Name] = entry
		for _, remote := range entry.Remotes {
			if other, seen := byURL[normalizeURL(remote.URL)]; !seen || other.Status.withdrawn() {
				byURL[normalizeURL(remote.URL)] = entry
			}
		}
	}
	for _, s := range c.view.Servers {
		entry, cameFromHere := byOrigin[s.Origin]
		if !cameFromHere {
			entry = byURL[normalizeURL(s.URL)]
		}
		if entry.Status.withdrawn() && (!cameFromHere || entry.Status != StatusDeleted) {
			c.Withdrawn = append(c.Withdrawn, Withdrawn{s.ID, entry.Name, entry.Status})
		}
	}
}

func (c *comparer) add(origin string, entry Entry, network config.Network) {
	if slices.ContainsFunc(entry.Remotes, func(r Remote) bool { return c.urls[normalizeURL(r.URL)] }) {
		return
	}
	remote, err := firstUsableRemote(entry, network)
	if err != nil {
		c.Skipped = append(c.Skipped, Skipped{entry.Name, err.Error()})
		return
	}
	c.urls[normalizeURL(remote.URL)] = true
	server := config.Server{
		ID: c.view.NewServerID(cmp.Or(entry.Label, entry.Name), c.ids), URL: remote.URL, Description: entry.Description,
		Transport: remote.Transport, Network: network, Origin: origin,
	}
	c.Proposals = append(c.Proposals, Proposal{Change: Add, Server: server, Note: remote.note()})
}

func (c *comparer) update(s *config.Server, entry Entry) {
	if entry.Status == StatusDeleted {
		c.remove(s, "it was deleted from the registry")
		return
	}
	if slices.ContainsFunc(entry.Remotes, func(r Remote) bool { return r.matches(s.URL) }) {
		return
	}
	remote, err := firstUsableRemote(entry, s.Network)
	if err != nil {
		c.Skipped = append(c.Skipped, Skipped{entry.Name, fmt.Sprintf("the URL of server %s is no longer listed, and %v", s.ID, err)})
		return
	}
	moved := config.Server{ID: s.ID, URL: remote.URL, Transport: remote.Transport, Origin: s.Origin}
	c.Proposals = append(c.Proposals, Proposal{Change: Move, Server: moved, OldURL: s.ShownURL(), Note: remote.note()})
}

func (c *comparer) remove(s *config.Server, note string) {
	c.Proposals = append(c.Proposals, Proposal{Change: Remove, Server: config.Server{ID: s.ID, URL: s.ShownURL(), Origin: s.Origin}, Note: note})
}

// firstUsableRemote returns the first remote that a configuration would accept.
func firstUsableRemote(entry Entry, network config.Network) (Remote, error) {
	var first error
	for _, r := range entry.Remotes {
		probe := config.Server{ID: "probe", URL: r.URL, Transport: r.Transport, Network: network}
		problems, _ := errors.AsType[config.Problems](config.Validate(&config.Document{Servers: []config.Server{probe}}, config.Environment{}))
		if len(problems) == 0 {
			return r, nil
		}
		first = cmp.Or(first, fmt.Errorf("its address cannot be used: %s", problems[0].Message))
	}
	return Remote{}, cmp.Or(first, errors.New("it has no remote address"))
}

// matches reports whether url is this remote's, or could be once its {variables} are filled in.
func (r Remote) matches(url string) bool {
	first, last := strings.IndexByte(r.URL, '{'), strings.LastIndexByte(r.URL, '}')
	if first < 0 || last < first {
		return normalizeURL(r.URL) == normalizeURL(url)
	}
	return strings.HasPrefix(url, r.URL[:first]) && strings.HasSuffix(normalizeURL(url), normalizeURL(r.URL[last+1:]))
}

func (r Remote) note() string {
	if len(r.Headers) == 0 {
		return ""
	}
	return "it asks for these headers: " + strings.Join(r.Headers, ", ")
}

// ErrStale is returned for a proposal that was made against another state of the fleet.
var ErrStale = errors.New("the fleet has changed since this was proposed; compare again")

// Apply makes the change in doc, which the caller then validates and saves. What
// is added is disabled, allows nothing and has a session for each client, whatever the proposal says.
func (p Proposal) Apply(doc *config.Document) error {
	s := p.Server
	at := slices.IndexFunc(doc.Servers, func(other config.Server) bool { return other.ID == s.ID })
	same := func(url string) bool {
		return at >= 0 && doc.Servers[at].Origin == s.Origin && doc.Servers[at].ShownURL() == redact.HideURLKeys(url)
	}
	switch {
	case p.Change == Add && at < 0:
		doc.Servers = append(doc.Servers, config.Server{
			ID: s.ID, URL: s.URL, Description: s.Description, Transport: s.Transport, Network: s.Network, Origin: s.Origin, Session: config.SessionClient,
		})
	case p.Change == Move && same(p.OldURL):
		doc.Servers[at].URL, doc.Servers[at].Transport = s.URL, s.Transport
	case p.Change == Remove && same(s.URL):
		doc.Servers = slices.Delete(doc.Servers, at, at+1)
	default:
		return fmt.Errorf("%s %s: %w", p.Change, s.ID, ErrStale)
	}
	return nil
}
