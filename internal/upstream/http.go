package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

// An httpRequest describes a request, which do builds and signs anew for each attempt.
type httpRequest struct {
	method      string
	body        []byte
	rpc         *pendingRequest // set if the body is a JSON-RPC request
	lastEventID string          // set to resume a stream

	// These are set for a REST API.
	header http.Header // in place of MCP's
	path   string      // what the URL's escaped path must end in
	once   bool        // net/http must not resend it
}

// do returns a 2xx response, or a failure. It retries after a redirect within the origin, and once with a
// renewed credential.
func (c *connection) do(ctx context.Context, r httpRequest) (*http.Response, *Failure) {
	url := c.Server.URL
	if c.legacySSE != nil {
		url = c.legacySSE.endpoint
	}
	for redirects := 0; ; {
		response, failure := c.roundTrip(ctx, url, r)
		if failure != nil || response.StatusCode/100 == 2 {
			return response, failure
		}
		if to := egress.Redirect(response); to != nil && redirects < egress.MaxRedirects {
			discard(response)
			url, redirects = to.String(), redirects+1
			continue
		}
		failure = c.statusFailure(response, r.rpc)
		if c.Credential == nil || !isChallenge(response) || c.renewed.Swap(true) {
			return nil, failure
		}
		fresh, err := c.Credential.Renew(ctx, response.StatusCode, response.Header)
		if err != nil {
			failure.Err = fmt.Errorf("%w, and the credential could not be renewed: %w", failure.Err, err)
		}
		if err != nil || !fresh {
			return nil, failure
		}
	}
}

// isChallenge reports whether another credential could succeed: after a 401, which means that the request
// was not applied (RFC 9110, section 15.5.2), or a 403 for lack of a scope (MCP 2026-07-28, Authorization,
// "Runtime Insufficient Scope Errors").
func isChallenge(response *http.Response) bool {
	return response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden &&
		strings.Contains(strings.Join(response.Header.Values("Www-Authenticate"), ","), "insufficient_scope")
}

// roundTrip sends the request once. It goes straight to the transport, so that each redirect is signed anew.
func (c *connection) roundTrip(ctx context.Context, url string, r httpRequest) (*http.Response, *Failure) {
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http asks for another connection only if it wrote nothing to the last.
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(traced, r.method, url, bytes.NewReader(r.body))
	if err != nil {
		return nil, &Failure{Kind: KindLocal, Err: errors.New("the server's URL is malformed")}
	}
	c.setHeaders(request.Header, r)
	if c.Credential != nil {
		if err := c.Credential.Sign(request, r.body); err != nil {
			return nil, localFailure("signing the request", err)
		}
	}
	c.jar.addTo(request)
	if r.path != "" && !strings.HasSuffix(request.URL.EscapedPath(), r.path) {
		return nil, &Failure{Kind: KindLocal, Err: errors.New("the path of the server's URL has a character that must be escaped")}
	}
	if r.once && rest.IsSafe(r.method) {
		// net/http resends a GET whose connection was closed after it was sent, unless it has a body that cannot be read twice.
		request.Body, request.GetBody = io.NopCloser(bytes.NewReader(r.body)), nil
	}
	response, err := c.client.Guard.Client(c.Server.Network.Private()).Transport.RoundTrip(request)
	if err != nil {
		return nil, networkFailure(ctx, err, connected.Load())
	}
	c.jar.takeFrom(response, c.client.now())
	return response, decompress(response)
}

// Header values that all requests share, which is safe because Header.Set and Add do not write into them.
var (
	acceptBoth   = []string{"application/json, " + sse.ContentType}
	acceptStream = []string{sse.ContentType}
	identity     = []string{"identity"}
	contentJSON  = []string{"application/json"}
)

func (c *connection) setHeaders(header http.Header, r httpRequest) {
	header["User-Agent"], header["Accept-Encoding"] = c.client.userAgent, identity // Without it, any encoding is acceptable (RFC 9110, section 12.5.3).
	if r.header != nil {
		maps.Copy(header, r.header)
		return
	}
	if r.rpc != nil {
		// Only a modern server gets the body mirrored in headers (MCP 2026-07-28, Streamable HTTP, "Request Metadata").
		modern := c.Protocol.Revision.Modern()
		for name, values := range r.rpc.Header {
			if modern || !strings.HasPrefix(name, wire.HeaderParamPrefix) {
				header[name] = values
			}
		}
		if modern {
			header[wire.HeaderMethod] = []string{r.rpc.Method}
		}
		if modern && r.rpc.Name != "" {
			header[wire.HeaderName] = []string{wire.EncodeHeader(r.rpc.Name)}
		}
	}
	// The sections named below are those of MCP 2025-11-25, Transports.
	switch r.method {
	case http.MethodPost: // "Sending Messages to the Server"
		header["Accept"], header["Content-Type"] = acceptBoth, contentJSON
	case http.MethodGet: // "Listening for Messages from the Server"
		header["Accept"] = acceptStream
	}
	if c.Protocol.Revision != "" { // "Protocol Version Header"
		header[wire.HeaderRevision] = []string{string(c.Protocol.Revision)}
	}
	if c.sessionID != "" { // "Session Management"
		header[wire.HeaderSession] = []string{c.sessionID}
	}
	if r.lastEventID != "" { // "Resumability and Redelivery"
		header.Set("Last-Event-ID", r.lastEventID)
	}
}

// post sends a notification or a response, which a server accepts with a bare 202 (MCP 2025-11-25,
// Transports, "Sending Messages to the Server").
func (c *connection) post(ctx context.Context, m wire.Message) *Failure {
	return c.doAndDiscard(ctx, httpRequest{method: http.MethodPost, body: m.Append(nil)})
}

// doAndDiscard is do for a request whose response body does not matter.
func (c *connection) doAndDiscard(ctx context.Context, r httpRequest) *Failure {
	response, failure := c.do(ctx, r)
	if failure == nil {
		discard(response)
	}
	return failure
}

// isStream ignores the media type's case and parameters (RFC 9110, section 8.3.1).
func isStream(response *http.Response) bool {
	return rest.Essence(response.Header.Get("Content-Type")) == sse.ContentType
}

// The limits on draining a body so that its TCP connection can be reused.
const (
	discardTimeout  = 25 * time.Millisecond
	maxDiscardBytes = 16 << 10
)

// discard drains and closes a body, and reports whether it reached the end within the limits.
func discard(response *http.Response) (ended bool) {
	defer response.Body.Close()
	timer := time.AfterFunc(discardTimeout, func() { response.Body.Close() })
	defer timer.Stop()
	_, err := io.CopyN(io.Discard, response.Body, maxDiscardBytes)
	return errors.Is(err, io.EOF)
}
