package admin

import (
	"errors"
	"fmt"
	"slices"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/credential"
)

// A Code is the stable name of a kind of failure. Match one with errors.Is.
type Code string

func (c Code) Error() string { return string(c) }

// The codes. Clients program against them, so none is ever renamed.
const (
	ErrInvalid         Code = "invalid"
	ErrUnauthenticated Code = "unauthenticated"
	ErrForbidden       Code = "forbidden"
	// ErrNotFound also stands for what belongs to a tenant that the operator does not cover.
	ErrNotFound Code = "not_found"
	// ErrConflict means that the request is sound, and the present state does not permit it.
	ErrConflict Code = "conflict"
	// ErrVersion means that something has changed since the operator saw it. Error.Diff may show how.
	ErrVersion Code = "version_mismatch"
	// ErrEdited means that an apply would discard edits. Error.Diff shows them.
	ErrEdited Code = "edited"
	// ErrUnconfirmed means that a credential would go to a new origin. Error.Exposures says which.
	ErrUnconfirmed Code = "confirmation_required"
	ErrTooLarge    Code = "too_large"
	// ErrUpstream means that a server, or its authorization server, did not answer as it should.
	ErrUpstream Code = "upstream_error"
	// ErrUnaudited means that the change could not be recorded, and so was not made.
	ErrUnaudited Code = "audit_unavailable"
	// ErrUnavailable means that a store failed. A change may or may not have been made.
	ErrUnavailable Code = "unavailable"
)

// An Error is what every operation fails with. All that it exports may be shown to the operator.
type Error struct {
	Code      Code            `json:"code"`
	Message   string          `json:"message"`
	Problems  config.Problems `json:"problems,omitempty"`
	Diff      string          `json:"diff,omitzero"`
	Exposures []string        `json:"exposures,omitempty"`
}

// Errorf returns an Error with a formatted message. Outside text may be a
// credential pasted in the wrong place, so the message is masked.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: redact.MaskText(fmt.Sprintf(format, args...))}
}

func (e *Error) Error() string {
	if len(e.Problems) > 0 {
		return e.Message + ":\n" + e.Problems.Error()
	}
	return e.Message
}

// Unwrap returns the Code, and the config.Problems if there are any.
func (e *Error) Unwrap() []error {
	if len(e.Problems) > 0 {
		return []error{e.Code, e.Problems}
	}
	return []error{e.Code}
}

// classify gives a code to the errors of the packages below.
func classify(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if problems, ok := errors.AsType[config.Problems](err); ok {
		return &Error{Code: ErrInvalid, Message: "the configuration is not valid, so nothing was changed", Problems: problems}
	}
	isAny := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	}
	code := ErrUnavailable
	switch {
	case isAny(config.ErrNoOpenAPI, secret.ErrInvalid, identity.ErrInvalid, audit.ErrCursor, approval.ErrReason):
		code = ErrInvalid
	case isAny(approval.ErrRole, approval.ErrSelfApproval, secret.ErrRefused):
		code = ErrForbidden
	case isAny(approval.ErrNotFound, execution.ErrNotFound, fleet.ErrUnknownServer):
		code = ErrNotFound
	case isAny(approval.ErrNotPending, approval.ErrNotApproved, approval.ErrNotExtended, approval.ErrNoExtension, approval.ErrNotConfirmable,
		execution.ErrState, catalog.ErrNotAcceptable, catalog.ErrEntryChanged, credential.ErrNoLogin, fleet.ErrDisabled, store.ErrConflict):
		code = ErrConflict
	case isAny(store.ErrTooLarge):
		code = ErrTooLarge
	}
	return Errorf(code, "%v", err)
}
