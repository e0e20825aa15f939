package authserver

import (
	"errors"
	"fmt"
	"net/http"

	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
)

// An oauthError is a refusal as RFC 6749 words it. Anyone can cause one, so it names no secret and no private host.
type oauthError struct {
	status            int
	code, description string
}

func (e *oauthError) Error() string { return e.code + ": " + e.description }

func refuse(code, format string, args ...any) error {
	return &oauthError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

func invalidRequest(format string, args ...any) error {
	return refuse("invalid_request", format, args...)
}

func invalidGrant(format string, args ...any) error { return refuse("invalid_grant", format, args...) }

func invalidClient(format string, args ...any) error {
	return &oauthError{http.StatusUnauthorized, "invalid_client", fmt.Sprintf(format, args...)}
}

func denied(description string) error {
	return &oauthError{http.StatusForbidden, "access_denied", description}
}

// explain returns what the client or the person is told of an error, and logs a fault that is not theirs.
func (r *request) explain(err error) *oauthError {
	if refused, ok := errors.AsType[*oauthError](err); ok {
		return refused
	}
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		if rejection.Fault != nil {
			r.IssuerFailed(r.Context(), rejection.Fault)
		}
		return &oauthError{http.StatusForbidden, "access_denied", rejection.Reason}
	}
	if _, ok := errors.AsType[browser.CrossOriginError](err); ok {
		return &oauthError{http.StatusForbidden, "access_denied", "The form was sent from another site, so nothing was allowed."}
	}
	r.Logger.ErrorContext(r.Context(), "a client's sign-in failed", "path", r.URL.Path, "error", err)
	description := "The gateway met a fault of its own, which its log names. Try again."
	if fault, ok := errors.AsType[*identity.IssuerError](err); ok {
		r.IssuerFailed(r.Context(), fault)
		description = "The issuer at " + browser.Host(fault.Issuer) + " failed, could not be reached, or refused the gateway. Try again, and tell an admin if this lasts."
	}
	return &oauthError{http.StatusServiceUnavailable, "temporarily_unavailable", description}
}

func isInvalidGrant(err error) bool {
	refused, ok := errors.AsType[*oauthError](err)
	return ok && refused.code == "invalid_grant"
}
