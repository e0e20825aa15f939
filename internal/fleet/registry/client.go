package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
)

// OfficialURL is the MCP project's own registry.
const OfficialURL = "https://registry.modelcontextprotocol.io"

const (
	listPath        = "/v0.1/servers"
	defaultMaxPages = 1000
	maxPageBytes    = 8 << 20
	pageTimeout     = 30 * time.Second
)

// A Client reads an MCP Registry.
type Client struct {
	HTTP    *http.Client   // from package egress
	URL     string         // OfficialURL if empty
	Token   string         // sent as a bearer token, for a registry that needs one
	Network config.Network // of the servers that it lists
	// MaxPages caps a listing, at 100 entries a page. Zero means 1,000.
	MaxPages int
	// Progress, if set, is told the number of entries after each page.
	Progress func(entries int)
}

// List returns the latest version of each server whose name contains search.
// A page that fails fails the listing: half of one would propose false removals.
func (c *Client) List(ctx context.Context, search string) (Listing, error) {
	base, err := c.base()
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{Prefix: originPrefix(base), Network: c.Network}
	// Without include_deleted, a search could not tell a deleted server from one that it did not match.
	query := url.Values{"limit": {"100"}, "version": {"latest"}, "include_deleted": {"true"}}
	if search != "" {
		query.Set("search", search)
	}
	cursors := map[string]bool{}
	for range cmp.Or(c.MaxPages, defaultMaxPages) {
		p, err := c.page(ctx, base+listPath+"?"+query.Encode())
		if err != nil {
			return Listing{}, fmt.Errorf("registry %s: %w", base, err)
		}
		listing.Entries = append(listing.Entries, p.entries...)
		if c.Progress != nil {
			c.Progress(len(listing.Entries))
		}
		if p.next == "" {
			listing.Complete = search == "" && !slices.ContainsFunc(listing.Entries, func(e Entry) bool { return e.Name == "" })
			break
		}
		if cursors[p.next] {
			return Listing{}, fmt.Errorf("registry %s: its pages go round in a loop", base)
		}
		cursors[p.next] = true
		query.Set("cursor", p.next)
	}
	listing.Entries = slices.DeleteFunc(listing.Entries, func(e Entry) bool { return e.Name == "" })
	return listing, nil
}

// base returns the registry's URL without the API's path, which people often paste with it.
func (c *Client) base() (string, error) {
	u, err := url.Parse(strings.TrimSpace(cmp.Or(c.URL, OfficialURL)))
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return "", errors.New("expected a registry's URL with no credential or query, such as " + OfficialURL)
	}
	path := strings.TrimRight(u.EscapedPath(), "/")
	for _, suffix := range []string{"/servers", "/v0.1", "/v0"} {
		path = strings.TrimSuffix(path, suffix)
	}
	return u.Scheme + "://" + strings.ToLower(u.Host) + path, nil
}

// originPrefix keeps registries apart, so that one cannot move or remove what came from another.
func originPrefix(base string) string {
	if base == OfficialURL {
		return "registry:"
	}
	_, place, _ := strings.Cut(base, "://")
	return "registry@" + place + "#"
}

type page struct {
	entries []Entry
	next    string
}

func (c *Client) page(ctx context.Context, address string) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return page{}, err
	}
	request.Header.Set("Accept", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return page{}, fmt.Errorf("%s answered %d %s", listPath, response.StatusCode, http.StatusText(response.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes+1))
	if err != nil {
		return page{}, err
	}
	if len(body) > maxPageBytes {
		return page{}, fmt.Errorf("a page is larger than %d MiB", maxPageBytes>>20)
	}
	return readPage(body)
}

func readPage(body []byte) (page, error) {
	var reply struct {
		Servers  jsontext.Value `json:"servers"`
		Metadata struct {
			NextCursor string `json:"nextCursor"`
		} `json:"metadata"`
	}
	var items []jsontext.Value
	if wire.Unmarshal(body, &reply) != nil || wire.Unmarshal(reply.Servers, &items) != nil {
		return page{}, errors.New("the reply is not a list of servers; check that the URL is an MCP Registry's")
	}
	p := page{next: reply.Metadata.NextCursor}
	for _, item := range items {
		if entry, latest := readEntry(item); latest {
			p.entries = append(p.entries, entry)
		}
	}
	return p, nil
}
