package upstream

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

// The most that is spent on the body of a 4xx.
const (
	rejectionWait  = 2 * time.Second
	rejectionBytes = 64 << 10
)

// rejection explains a response that is not a 2xx, and closes it. a is nil unless it answers a JSON-RPC request.
func (l *link) rejection(response *http.Response, a *ask) *Failure {
	status := response.StatusCode
	failure := &Failure{Kind: KindStatus, Sent: true, Status: status, RetryAfter: retryAfter(response.Header, l.client.now())}
	advice := ""
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		failure.Kind, failure.Sent, advice = KindAuth, false, "; check the server's credential"
		// go-sdk refuses a session that another account opened, as after a new login, with a 403.
		if status == http.StatusForbidden && l.session != "" && !isChallenge(response) {
			l.readRejection(response, nil, failure)
		}
	case status == http.StatusTooManyRequests:
		failure.Sent = false
	case status/100 == 3:
		failure.Sent = status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect
		advice = "; only a few 307 and 308 redirects within the origin are followed, so configure the final URL"
	case status/100 == 4:
		if l.readRejection(response, a, failure); failure.sessionLost {
			advice = " and rejected the session"
		}
	}
	discard(response)
	failure.Err = fmt.Errorf("the server answered HTTP %s%s", strings.TrimSpace(strconv.Itoa(status)+" "+http.StatusText(status)), advice)
	return failure
}

// readRejection looks in the body of a 4xx for a lost session or a JSON-RPC error.
func (l *link) readRejection(response *http.Response, a *ask, failure *Failure) {
	timer := time.AfterFunc(rejectionWait, func() { response.Body.Close() })
	defer timer.Stop()
	var body []byte
	if isStream(response) {
		event, _ := sse.NewReader(response.Body, nil, rejectionBytes).Next()
		body = event.Data
	} else {
		body, _ = new(buffer).read(response.Body, response.ContentLength, rejectionBytes) // The status stands without it.
	}
	m, err := wire.ParseReply(body)
	if err != nil {
		m = wire.Message{}
	}
	switch {
	case (l.session != "" || l.legacy != nil) && rejectsSession(response.StatusCode, body, m, a):
		failure.Sent, failure.sessionLost = false, true
	case a != nil && m.Error != nil && m.Error.Code != 0 && a.answeredBy(m):
		// An error without "jsonrpc" or an id would be some web framework's own.
		if m.ID != nil || bytes.Contains(body, []byte(`"jsonrpc"`)) {
			failure.answer = &Reply{Error: m.Error, Extra: m.Extra}
		}
	}
}

// rejectsSession reports whether a response proves that the request stopped at
// its session id. The specification asks for a 404, and many servers send a 400.
func rejectsSession(status int, body []byte, m wire.Message, a *ask) bool {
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
	case a == nil || m.Error == nil || !bytes.Equal(m.ID, a.id):
		return status == http.StatusNotFound || says("session", "server not initialized")
	// An error with the request's id may come from the tool, about a session of its own.
	case m.Error.Code == wire.CodeInvalidParams, m.Error.Code == wire.CodeInternal:
		return false
	case a.Write && status == http.StatusBadRequest:
		return says("session id", "session-id", "sessionid", "mcp session", "session not found", "valid session", "unknown session")
	}
	return says("session")
}

func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(at.Sub(now), 0)
	}
	return 0
}
