package upstream

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// The limits on reading the body of an error. That of a 5xx only informs the record, so it gets less time.
const (
	errorBodyTimeout  = 2 * time.Second
	causeTimeout      = 250 * time.Millisecond
	maxErrorBodyBytes = 64 << 10
)

// statusFailure classifies a response that is not a 2xx, and closes it. pending is nil unless the request's
// body was a JSON-RPC request.
func (c *connection) statusFailure(response *http.Response, pending *pendingRequest) *Failure {
	status := response.StatusCode
	failure := &Failure{Kind: KindStatus, Sent: true, Status: status, RetryAfter: RetryAfter(response.Header, c.client.now())}
	advice := ""
	switch {
	case isChallenge(response):
		failure.Kind, failure.Sent, advice = KindAuth, false, "; check the server's credential"
	case status == http.StatusForbidden:
		// go-sdk refuses a session that another account opened, as after a new login, with a 403.
		c.readErrorBody(response, nil, failure)
		failure.Kind, failure.Sent, failure.forbidden = KindAuth, false, true
		advice = "; check the server's credential, and any firewall before it"
	case status == http.StatusTooManyRequests:
		failure.Sent = false
	case status/100 == 3:
		failure.Sent = status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect
		advice = "; only a few 307 and 308 redirects within the origin are followed, so configure the final URL"
	case status/100 == 4:
		if c.readErrorBody(response, pending, failure); failure.sessionLost {
			advice = " and rejected the session"
		}
	case status/100 == 5:
		failure.body = string(readBody(response, causeTimeout))
	}
	discard(response)
	failure.Err = fmt.Errorf("the server answered HTTP %s%s", strings.TrimSpace(strconv.Itoa(status)+" "+http.StatusText(status)), advice)
	return failure
}

// readErrorBody looks in the body of a 4xx for a lost session or a JSON-RPC error. A modern server sends
// some errors with a 400 or a 404 (MCP 2026-07-28, Streamable HTTP, "Protocol Version Header").
func (c *connection) readErrorBody(response *http.Response, pending *pendingRequest, failure *Failure) {
	body := readBody(response, errorBodyTimeout)
	failure.body = string(body)
	m, err := wire.ParseReply(content.WithoutOwnKeys(body))
	if err != nil {
		m = wire.Message{}
	}
	switch {
	case (c.sessionID != "" || c.legacySSE != nil) && rejectsSession(response.StatusCode, body, m, pending),
		pending != nil && !c.Protocol.Revision.Modern() && wantsHandshake(response.StatusCode, body, m):
		failure.Sent, failure.sessionLost = false, true
	case pending != nil && m.Error != nil && m.Error.Code != 0 && pending.answeredBy(m):
		// An error without "jsonrpc" or an id would be some web framework's own.
		if m.ID != nil || bytes.Contains(body, []byte(`"jsonrpc"`)) {
			failure.errorReply = &Reply{Error: m.Error, Extra: m.Extra}
		}
	}
}

// readBody returns as much of an error's body as comes within the limits. The status stands without it.
func readBody(response *http.Response, timeout time.Duration) []byte {
	timer := time.AfterFunc(timeout, func() { response.Body.Close() })
	defer timer.Stop()
	if isStream(response) {
		event, _ := sse.NewReader(response.Body, nil, maxErrorBodyBytes).Next()
		return event.Data
	}
	body, _ := new(buffer).read(response.Body, response.ContentLength, maxErrorBodyBytes)
	return body
}

// Body returns the start of what the server sent with an HTTP error. It may hold a credential, or the start of one at its end.
func (f *Failure) Body() string { return f.body }

// rejectsSession reports whether a response proves that the request was refused for its session id, and so
// did not run. That should be a 404 (MCP 2025-11-25, Transports, "Session Management"), but many servers
// send a 400.
func rejectsSession(status int, body []byte, m wire.Message, pending *pendingRequest) bool {
	if status == http.StatusForbidden {
		return bytes.HasPrefix(body, []byte("session user mismatch"))
	}
	if status != http.StatusNotFound && status != http.StatusBadRequest || m.Result != nil {
		return false
	}
	text := strings.ToLower(string(body))
	if m.Error != nil {
		text = strings.ToLower(m.Error.Message)
	}
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	}
	switch {
	case pending == nil || m.Error == nil || !pending.hasID(m.ID):
		return status == http.StatusNotFound || says("session", "server not initialized")
	// An error with the request's id may come from the tool, about a session of its own.
	case m.Error.Code == wire.CodeInvalidParams, m.Error.Code == wire.CodeInternal:
		return false
	case pending.Write && status == http.StatusBadRequest:
		return says("session id", "session-id", "sessionid", "mcp session", "session not found", "valid session", "unknown session")
	}
	return says("session")
}

// wantsHandshake reports whether a transport refused a request for coming before initialize. An error
// with an id could be a tool's.
func wantsHandshake(status int, body []byte, m wire.Message) bool {
	return status == http.StatusBadRequest && !hasID(m.ID) && bytes.Contains(bytes.ToLower(body), []byte("server not initialized"))
}

// RetryAfter reads a number of seconds or a date (RFC 9110, section 10.2.3), and returns zero for anything else.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(at.Sub(now), 0)
	}
	return 0
}
