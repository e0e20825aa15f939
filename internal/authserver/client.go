package authserver

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net/url"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/text/visible"
)

// A client is an application that has named itself. Its Redirect is not yet chosen.
type client struct {
	identity.Client
	redirects []string
	secret    string // "" for a public client
}

const maxClientName = 80

// shownName makes a stranger's choice of name one short line, with nothing hidden in it.
func shownName(name string) string {
	return cmp.Or(visible.Clip(visible.Line(strings.TrimSpace(name)), maxClientName), "An unnamed client")
}

// findClient returns the client with an id. Only withMetadata has a document fetched, which a client that already holds a code can do without.
func (r *request) findClient(id string, withMetadata bool) (c client, err error) {
	switch entry := r.view.Client(id); {
	case id == "":
		return c, invalidClient("The request has no client_id.")
	case entry != nil:
		c.Client = identity.Client{Kind: identity.ClientEntry, ID: id, Name: shownName(cmp.Or(entry.Name, id)), Since: r.view.Since(config.KindClient, id)}
		c.redirects = entry.RedirectURIs
		if c.secret, _, err = r.Secrets.Expand(r.Context(), entry.Secret); err == nil && c.secret == "" && entry.Secret != "" {
			err = invalidClient("The secret of this client's entry is empty. Ask an admin to set it.")
		}
		return c, err
	case !strings.Contains(id, "://"):
		return r.registeredClient(id)
	case withMetadata:
		return r.documentClient(id)
	}
	return client{Client: identity.Client{Kind: identity.ClientDocument, ID: id}}, nil
}

// authenticateClient reads the form, and returns the client that posted it (RFC 6749, section 2.3).
func (r *request) authenticateClient() (client, error) {
	if err := r.ParseForm(); err != nil || len(r.PostForm) == 0 {
		return client{}, invalidRequest("Send the parameters in the body, as application/x-www-form-urlencoded of up to %d bytes.", maxBody)
	}
	if err := checkSingle(r.PostForm); err != nil {
		return client{}, err
	}
	id, secret := r.PostForm.Get("client_id"), r.PostForm.Get("client_secret")
	secrets := []string{secret}
	if user, password, ok := r.BasicAuth(); ok {
		// The header's two parts are to be form-encoded, and half of all clients leave them as they are.
		user, _ = url.QueryUnescape(user)
		decoded, _ := url.QueryUnescape(password)
		if id != "" && id != user {
			return client{}, invalidRequest("The header and the body name different clients.")
		}
		id, secrets = user, []string{password, decoded}
	}
	c, err := r.findClient(id, false)
	if err != nil || c.secret == "" {
		return c, err
	}
	for _, secret := range secrets {
		if equal(secret, c.secret) {
			return c, nil
		}
	}
	return client{}, invalidClient("The client's secret is missing or wrong.")
}

// holds reports whether the grant was made for this very client.
func (c client) holds(grant *identity.Grant) bool {
	return grant.Client.Kind == c.Kind && grant.Client.ID == c.ID
}

// checkSingle refuses a repeated parameter, of which two readers could take different values (RFC 6749, section 3.1).
func checkSingle(parameters url.Values) error {
	for name, values := range parameters {
		if len(values) > 1 {
			return invalidRequest("The parameter %s is given more than once.", visible.Clip(visible.Line(name), 40))
		}
	}
	return nil
}

func equal(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
