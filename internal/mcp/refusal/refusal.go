// Package refusal names the ways in which the gateway declines or fails a call.
package refusal

import (
	"fmt"
	"time"
)

// A Code is the stable name of a refusal, sent in _meta["mcpgate/error"].
type Code string

// The codes. Clients program against them, so none is ever renamed.
const (
	InvalidArguments      Code = "invalid_arguments"
	ScopeMissing          Code = "scope_missing"
	ReadOnly              Code = "read_only"
	PolicyDenied          Code = "policy_denied"
	OutOfScope            Code = "out_of_scope"
	RateLimited           Code = "rate_limited"
	ApprovalRequired      Code = "approval_required"
	ApprovalDenied        Code = "approval_denied"
	RunFenced             Code = "run_fenced"
	DefinitionChanged     Code = "definition_changed"
	CircuitOpen           Code = "circuit_open"
	ServerUnavailable     Code = "server_unavailable"
	AuthorizationRequired Code = "authorization_required"
	UpstreamError         Code = "upstream_error"
	Timeout               Code = "timeout"
	OutcomeUnknown        Code = "outcome_unknown"
	TooLarge              Code = "too_large"
	AuditUnavailable      Code = "audit_unavailable"
	Filtered              Code = "filtered"
	Suspended             Code = "suspended"
)

// An Error is a refusal: what the caller is told, and the rule that the record names.
type Error struct {
	Code Code
	// Message tells a model what happened and what to do next. It holds no secret.
	Message string
	// Rule names what caused the refusal, such as "tenant.require_approval" or "rule:big-refunds".
	Rule       string
	Approval   string
	Link       string // a page that a person must visit
	RetryAfter time.Duration
	Scopes     []string // those that the caller lacks
	// Cause is for the record and the log. The caller never sees it.
	Cause error
}

// New returns a refusal with a formatted message.
func New(code Code, rule, format string, args ...any) *Error {
	return &Error{Code: code, Rule: rule, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func (e *Error) Unwrap() error { return e.Cause }
