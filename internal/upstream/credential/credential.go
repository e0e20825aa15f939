package credential

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// A Credential signs the requests of one exchange with an upstream.
// A nil one signs nothing.
type Credential struct {
	source    *Source
	server    *config.Server
	assertion *assertion // nil unless the server has caller_assertion

	mu      sync.Mutex
	headers []header
	scheme  scheme   // nil if there are only headers
	values  []string // every secret that the headers have held, and those that a renewal replaced
}

// A scheme is a way of signing in, beyond static headers.
type scheme interface {
	sign(r *http.Request, body []byte) error
	secrets() []string
}

// Sign adds the credential to a request, whose body is body.
func (c *Credential) Sign(r *http.Request, body []byte) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	addStatic(c.headers, r.URL, r.Header)
	if c.assertion != nil { // Before the scheme, so that SigV4 covers it.
		if err := c.assertion.sign(r); err != nil {
			return err
		}
	}
	if c.scheme == nil {
		return nil
	}
	return c.scheme.sign(r, body)
}

// Renew is for after a 401, or a 403 that may concern the credential. It reports whether
// a different credential is now in place. Its error is a *refusal.Error, which
// the caller should get as it is: it may hold a link.
func (c *Credential) Renew(ctx context.Context, status int, challenge http.Header) (bool, error) {
	if c == nil {
		return false, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if status == http.StatusUnauthorized && c.reloadHeaders(ctx) {
		return true, nil
	}
	token, ok := c.scheme.(*bearer)
	if !ok {
		if _, signed := c.scheme.(*sigV4); status == http.StatusUnauthorized || signed && refusesSignature(challenge) {
			c.source.noteRejection(ctx, c.server, c.headers)
		}
		return false, nil
	}
	c.values = append(c.values, token.secrets()...)
	renewed, err := token.renew(ctx, status, challenge)
	if err != nil {
		return false, unavailable(c.server, err)
	}
	return renewed, nil
}

// Forbidden is for a 403 to the gateway's own listing, which is how AWS and many
// others refuse a credential. It lets Status say so. A 403 to a call may concern only that call.
func (c *Credential) Forbidden(ctx context.Context) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if token, ok := c.scheme.(*bearer); ok {
		token.noteRejection(ctx, token.state)
	} else if c.scheme != nil || len(c.values) > 0 || c.assertion != nil {
		c.source.noteRejection(ctx, c.server, c.headers)
	}
}

// Accepted is for a call that succeeded. It ends a rejection that Status would otherwise go on showing.
func (c *Credential) Accepted(ctx context.Context) {
	if c == nil || !unchecked(c.server) || c.source.State == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if token, ok := c.scheme.(*bearer); ok {
		token.dropRejection(ctx)
	} else {
		c.source.acceptances.Prefetch(ctx, rejectionKey(c.server)) // It only informs Status, so nobody waits.
	}
}

// Secrets returns every secret that the credential has sent, or is about to.
// Ask after the exchange, since a renewal adds to them.
func (c *Credential) Secrets() *redact.Secrets {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	values := c.values
	if c.scheme != nil {
		values = slices.Concat(values, c.scheme.secrets())
	}
	c.mu.Unlock()
	if c.assertion != nil {
		values = append(slices.Clip(values), assertionStart)
	}
	if len(values) == 0 {
		return nil
	}
	// Working out each value's spellings is too slow for every call. The load cannot fail.
	secrets, _, _ := c.source.redactions.Get(context.Background(), strings.Join(values, "\x00"))
	return secrets
}

func loadRedaction(_ context.Context, joined string, _ *redact.Secrets) (*redact.Secrets, error) {
	return redact.NewSecrets(strings.Split(joined, "\x00")...).WithTokensStarting(assertionStart), nil
}
