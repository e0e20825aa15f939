package endpoint

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// An httpError refuses a request before any of its messages is served.
type httpError struct {
	status int
	told   *wire.Error
}

func (e *httpError) Error() string { return e.told.Message }

func errorf(status int, code int64, format string, args ...any) error {
	return &httpError{status, wire.Errorf(code, format, args...)}
}

// writeError answers and logs every request that a handler refuses. Of any error but an httpError, the client is told nothing.
func (h *Handler) writeError(w http.ResponseWriter, r *http.Request, err error) {
	refused, ok := errors.AsType[*httpError](err)
	var id jsontext.Value
	switch {
	case !ok:
		if !errors.Is(err, context.Canceled) { // Its client has left.
			h.Logger.Error("a request could not be checked", "error", err)
		}
		w.Header().Set("Retry-After", "5")
		refused = &httpError{http.StatusServiceUnavailable, wire.Errorf(wire.CodeInternal, "The gateway cannot check requests just now. Try again shortly.")}
	case refused.status == http.StatusUnauthorized, refused.status == http.StatusForbidden:
		// It has no caller. Storing it would let anyone fill the audit log.
		h.Logger.Info("request rejected", "status", refused.status, "reason", refused.told.Message, "remote", r.RemoteAddr)
		if refused.status == http.StatusUnauthorized && r.Header.Get("Authorization") != "" {
			id = rejectedID(w, r)
		}
		if h.Rejected != nil {
			h.Rejected()
		}
	}
	writeJSON(w, refused.status, (&wire.Message{ID: id, Error: refused.told}).Append(nil))
}

// These bound what is parsed for a stranger.
const (
	maxRejectedBody  = 64 << 10
	maxRejectedDepth = 128
)

// rejectedID returns the id of a request that has no caller, or nil. Where a front door renames WWW-Authenticate,
// Codex takes an error with no id for the answer to another request, and waits for ever.
func rejectedID(w http.ResponseWriter, r *http.Request) jsontext.Value {
	body, err := readBody(w, r, maxRejectedBody)
	if err != nil {
		return nil
	}
	message, _ := wire.ParseRequest(body, maxRejectedDepth)
	return message.ID
}
