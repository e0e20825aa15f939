package authserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
)

const (
	maxDocumentURL  = 512
	maxDocument     = 16 << 10
	maxDocuments    = 256
	documentTimeout = 5 * time.Second
	// A document is kept for as long as its Cache-Control says, within documentMost, and otherwise for documentDefault.
	documentDefault = 5 * time.Minute
	documentMost    = time.Hour
)

// A document is a client ID metadata document (draft-ietf-oauth-client-id-metadata-document).
type document struct {
	clientMetadata `json:",inline"`
	AuthMethods    []string `json:"token_endpoint_auth_methods_supported"`

	expires time.Time
}

func (r *request) documentClient(id string) (client, error) {
	u, err := url.Parse(id)
	// Its section 3. A dot segment or a user name would let the address seem another's.
	if err != nil || len(id) > maxDocumentURL || u.Scheme != "https" || u.User != nil || strings.Contains(id, "#") || u.String() != id ||
		strings.ContainsFunc(id, func(c rune) bool { return c > '~' }) || len(u.Path) < 2 || path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/") {
		return client{}, invalidClient("A client_id that is a URL must be https, in ASCII, with a plain path and no user name or fragment.")
	}
	reads, private := r.view.Settings.SignIn.ReadsMetadataAt(u.Hostname())
	if !reads {
		return client{}, invalidClient("Clients from %s cannot sign in here. An admin can add the host to settings.sign_in.metadata_hosts.", u.Hostname())
	}
	found, known := r.documents.get(documentKey{id, private}, r.Now())
	if !known {
		if found, err = r.fetchDocument(id, private); err != nil {
			return client{}, err
		}
		r.documents.put(documentKey{id, private}, found)
	}
	return client{Client: identity.Client{Kind: identity.ClientDocument, ID: id, Name: shownName(found.Name)}, redirects: found.RedirectURIs}, nil
}

func (r *request) fetchDocument(id string, private bool) (found document, _ error) {
	body, life, err := r.download(id, private)
	if err != nil {
		// The cause would tell a stranger what the name resolves to, and what listens there.
		r.Logger.WarnContext(r.Context(), "a client's metadata document was not read", "error", err)
		return found, invalidClient("The client's metadata document could not be read, and the gateway's log says why. " +
			"It must answer 200 at a public address, unless its host is in settings.sign_in.private_metadata_hosts.")
	}
	switch err := wire.Unmarshal(body, &found); {
	case err != nil || found.ID != id:
		return found, invalidClient("The client's metadata document must be a JSON object whose client_id is exactly its own URL.")
	case strings.TrimSpace(found.Name) == "" || len(found.RedirectURIs) == 0:
		return found, invalidClient("The client's metadata document needs client_name and redirect_uris.")
	case found.AuthMethod != "" && found.AuthMethod != "none" && !slices.Contains(found.AuthMethods, "none"):
		return found, invalidClient("The client's metadata document must have the token_endpoint_auth_method none.")
	}
	found.expires = r.Now().Add(life)
	return found, nil
}

func (r *request) download(address string, private bool) (body []byte, life time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(r.Context(), documentTimeout)
	defer cancel()
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, 0, err
	}
	get.Header.Set("Accept", "application/json")
	direct := *r.Identity.Guard.Client(private) // The document is what this very address holds.
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return errors.New("it redirects") }
	response, err := direct.Do(get)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, 0, fmt.Errorf("%s answered %d", address, response.StatusCode)
	}
	if body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocument)); err != nil {
		return nil, 0, fmt.Errorf("%s, within %d bytes: %w", address, maxDocument, err)
	}
	return body, cacheLife(response.Header.Get("Cache-Control")), nil
}

func cacheLife(cacheControl string) time.Duration {
	life := documentDefault
	for directive := range strings.SplitSeq(strings.ToLower(cacheControl), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			seconds, _ := strconv.ParseUint(value, 10, 32)
			life = min(time.Duration(seconds)*time.Second, documentMost)
		}
	}
	return life
}

type documentKey struct {
	id      string
	private bool
}

// A documentCache holds only good documents, each until its own time, which is why it is no cache.Cache.
type documentCache struct {
	mu        sync.Mutex
	documents map[documentKey]document
}

func (c *documentCache) get(key documentKey, now time.Time) (document, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.documents[key]
	return found, now.Round(0).Before(found.expires)
}

func (c *documentCache) put(key documentKey, found document) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.documents == nil || len(c.documents) >= maxDocuments {
		c.documents = map[documentKey]document{}
	}
	c.documents[key] = found
}
