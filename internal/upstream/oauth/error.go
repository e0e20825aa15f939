package oauth

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/redact"
)

// An Error is an authorization server's refusal (RFC 6749, section 5.2).
type Error struct {
	Status      int
	Code        string
	Description string
	RetryAfter  time.Duration // or zero
	// Resource reports that the resource parameter was sent, and seems to be what was refused.
	Resource bool
	// second is the code with which the client's other method was refused, where that told no more.
	second string
}

// newError makes a refusal fit to show. resource is the parameter that was sent, if one was.
func newError(status int, code, description, resource string, sent *redact.Secrets) *Error {
	// Servers that predate RFC 8707 say so only in words. A "resource owner" is a person.
	words := strings.ReplaceAll(strings.ToLower(description), "resource owner", "")
	named := code == "invalid_target" || code == "invalid_resource" ||
		strings.HasPrefix(code, "invalid_") && code != "invalid_client" && strings.Contains(words, "resource") ||
		strings.Contains(description, resource)
	return &Error{Status: status, Code: printable(sent.Text(code)), Description: printable(sent.Text(description)), Resource: resource != "" && named}
}

func (e *Error) Error() string {
	text := "the authorization server answered " + cmp.Or(e.Code, strconv.Itoa(e.Status))
	if e.Description != "" {
		text += " (" + e.Description + ")"
	}
	switch {
	case e.Resource:
		text += "; if it does not take the resource parameter, set auth.omit_resource: true"
	case e.Code == "invalid_scope":
		text += "; set auth.scopes to those that it allows"
	}
	return text
}

// Refused reports whether err is an authorization server's refusal, rather than an outage.
func Refused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status < http.StatusInternalServerError && e.Status != http.StatusTooManyRequests && e.Code != "temporarily_unavailable"
}

// RefusedAs reports whether err is a refusal with one of the codes.
func RefusedAs(err error, codes ...string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && Refused(err) && (slices.Contains(codes, e.Code) || slices.Contains(codes, e.second))
}

// ResourceRefused reports whether err seems to be a refusal of the resource parameter.
func ResourceRefused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && Refused(err) && e.Resource
}

// GrantRefused reports whether err says that a code or refresh token will never work again.
func GrantRefused(err error) bool {
	// The second is GitHub's spelling.
	return RefusedAs(err, "invalid_grant", "bad_refresh_token") && !ResourceRefused(err)
}

// ClientRefused reports whether err says that the client's own credentials are wrong.
func ClientRefused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	// The last two are Slack's and GitHub's spellings, and come in a 200.
	return RefusedAs(err, "invalid_client", "unauthorized_client", "bad_client_secret", "incorrect_client_credentials") ||
		ok && Refused(err) && !GrantRefused(err) && !e.Resource && e.Status == http.StatusUnauthorized
}

// telling returns the outcome of a request that was made with both of a client's methods. The second may have
// failed only because the server does not take it, and the first refusal is then the true one.
func telling(first, second error) error {
	refused, ok := errors.AsType[*Error](first)
	switch {
	case ClientRefused(second):
		return first
	case ok && RefusedAs(second, "invalid_request") && !ResourceRefused(second):
		refused.second = "invalid_request"
		return refused
	}
	return second
}
