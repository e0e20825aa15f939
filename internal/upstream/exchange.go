package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// An exchange is one HTTP request, before redirects and renewals.
type exchange struct {
	method      string
	body        []byte
	ask         *ask   // set if the body is a JSON-RPC request
	lastEventID string // set to resume a stream
}

// do returns a 2xx response, or a failure. It holds the two rules for resending
// that need no session: a redirect within the origin, and a renewed credential.
func (l *link) do(ctx context.Context, x exchange) (*http.Response, *Failure) {
	url := l.Server.URL
	if l.legacy != nil {
		url = l.legacy.endpoint
	}
	for redirects := 0; ; {
		response, failure := l.roundTrip(ctx, url, x)
		if failure != nil || response.StatusCode/100 == 2 {
			return response, failure
		}
		if to := egress.Redirect(response); to != nil && redirects < egress.MaxRedirects {
			discard(response)
			url, redirects = to.String(), redirects+1
			continue
		}
		failure = l.rejection(response, x.ask)
		if l.Credential == nil || !isChallenge(response) || l.renewed.Swap(true) {
			return nil, failure
		}
		fresh, err := l.Credential.Renew(ctx, response.StatusCode, response.Header)
		if err != nil {
			failure.Err = fmt.Errorf("%w, and the credential could not be renewed: %w", failure.Err, err)
		}
		if err != nil || !fresh {
			return nil, failure
		}
	}
}

func isChallenge(response *http.Response) bool {
	return response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden &&
		strings.Contains(strings.Join(response.Header.Values("Www-Authenticate"), ","), "insufficient_scope")
}

// roundTrip sends the request once. It goes straight to the transport, so that each redirect is signed anew.
func (l *link) roundTrip(ctx context.Context, url string, x exchange) (*http.Response, *Failure) {
	var connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http asks for another connection only if it wrote nothing to the last.
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := http.NewRequestWithContext(traced, x.method, url, bytes.NewReader(x.body))
	if err != nil {
		return nil, &Failure{Kind: KindLocal, Err: errors.New("the server's URL is malformed")}
	}
	l.setHeaders(request.Header, x)
	if l.Credential != nil {
		if err := l.Credential.Sign(request, x.body); err != nil {
			return nil, local("signing the request", err)
		}
	}
	response, err := l.client.Guard.Client(l.Server.Network.Private()).Transport.RoundTrip(request)
	if err != nil {
		return nil, broken(ctx, err, connected.Load())
	}
	return response, nil
}

// Header values that all requests share. Header.Set and Add leave them as they are.
var (
	acceptBoth   = []string{"application/json, " + sse.ContentType}
	acceptStream = []string{sse.ContentType}
	contentJSON  = []string{"application/json"}
)

func (l *link) setHeaders(header http.Header, x exchange) {
	if x.ask != nil {
		modern := l.Protocol.Revision.Modern()
		for name, values := range x.ask.Header {
			if modern || !strings.HasPrefix(name, wire.HeaderParamPrefix) {
				header[name] = values
			}
		}
		if modern {
			header[wire.HeaderMethod] = []string{x.ask.Method}
		}
		if modern && x.ask.Name != "" {
			header[wire.HeaderName] = []string{wire.EncodeHeader(x.ask.Name)}
		}
	}
	header["User-Agent"] = l.client.userAgent
	switch x.method {
	case http.MethodPost:
		header["Accept"], header["Content-Type"] = acceptBoth, contentJSON
	case http.MethodGet:
		header["Accept"] = acceptStream
	}
	if l.Protocol.Revision != "" {
		header[wire.HeaderRevision] = []string{string(l.Protocol.Revision)}
	}
	if l.session != "" {
		header[wire.HeaderSession] = []string{l.session}
	}
	if x.lastEventID != "" {
		header.Set("Last-Event-ID", x.lastEventID)
	}
}

// tell posts a notification or a response, which gets no reply.
func (l *link) tell(ctx context.Context, m wire.Message) *Failure {
	return l.deliver(ctx, exchange{method: http.MethodPost, body: m.Append(nil)})
}

// deliver makes an exchange whose status is its whole answer.
func (l *link) deliver(ctx context.Context, x exchange) *Failure {
	response, failure := l.do(ctx, x)
	if failure == nil {
		discard(response)
	}
	return failure
}

func isStream(response *http.Response) bool {
	kind, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(kind), sse.ContentType)
}

// The most that is spent on the rest of a body to save its connection.
const (
	discardWait  = 25 * time.Millisecond
	discardBytes = 16 << 10
)

// discard closes a body, and reports whether it had ended, which lets its connection be reused.
func discard(response *http.Response) (ended bool) {
	defer response.Body.Close()
	timer := time.AfterFunc(discardWait, func() { response.Body.Close() })
	defer timer.Stop()
	_, err := io.CopyN(io.Discard, response.Body, discardBytes)
	return errors.Is(err, io.EOF)
}
