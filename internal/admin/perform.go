package admin

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/redact"
	"mcpgate/internal/text/visible"
)

// An action describes an operation to perform.
type action struct {
	name   string // <noun>:<verb>
	role   config.Role
	global bool // it is not for a role that is limited to a tenant
	writes bool
	target string
}

// reading, operating and changing return actions that take the roles auditor, operator and admin.
func reading(name, target string) action {
	return action{name: name, role: config.RoleAuditor, target: target}
}

func operating(name, target string) action {
	return action{name: name, role: config.RoleOperator, writes: true, target: target}
}

func changing(name, target string) action {
	return action{name: name, role: config.RoleAdmin, writes: true, target: target}
}

func (act action) allTenants() action { act.global = true; return act }

func (act action) unlessDryRun(options EditOptions) action { act.writes = !options.DryRun; return act }

func (act action) authorize(operator identity.Operator) error {
	name := strings.Replace(act.name, "secret:", "secrets ", 1) // Masking would take the rest for a secret.
	if !operator.Has(act.role) {
		return Errorf(ErrForbidden, "%s takes the role %s, and yours is %s", name, act.role, operator.Role)
	}
	if act.global && operator.Tenant != "" {
		return Errorf(ErrForbidden, "%s concerns every tenant, and your role is limited to tenant %s", name, operator.Tenant)
	}
	return nil
}

// A request is one authorized operation under way.
type request struct {
	*config.Live
	operator identity.Operator
	action   action
	// record is what the audit log will say. The operation adds what it learns.
	record audit.Record
	rules  atomic.Pointer[policy.Policy]
}

// policy returns that of the version that the request now acts on.
func (r *request) policy() *policy.Policy {
	rules := r.rules.Load()
	if rules == nil || rules.View() != r.View {
		rules = policy.New(r.View)
		r.rules.Store(rules)
	}
	return rules
}

// authorize works the operator's role out from the version that the request acts on, and checks the action against it.
func (r *request) authorize() error {
	operator, err := r.operator.Current(r.View)
	if err != nil {
		return &Error{Code: ErrUnauthenticated, Message: err.Error()}
	}
	r.operator = operator
	return r.action.authorize(operator)
}

// limited reports whether the operator's role is limited to one tenant.
func (r *request) limited() bool { return r.operator.Tenant != "" }

// summarize tells the audit log what the operation did.
func (r *request) summarize(format string, args ...any) {
	r.record.Summary = fmt.Sprintf(format, args...)
}

// recordable returns as much of a request for approval as its tenant lets a record hold.
func (r *request) recordable(asked *approval.Request) *approval.Request {
	if r.View.OmitsPayloads(asked.Tenant) {
		return asked.WithoutPayloads()
	}
	return asked
}

// outcomeTimeout is when a change with no outcome reads as outcome_unknown, if its request has no deadline.
const outcomeTimeout = 15 * time.Minute

// perform authorizes an operation, runs it and audits it. A change is recorded
// before it is made, or it is not made, and again with its outcome. A read is
// recorded only if it is refused.
func perform[T any](ctx context.Context, a *Admin, operator identity.Operator, act action, do func(*request) (T, error)) (result T, _ error) {
	var none T
	began := a.Now()
	r := &request{operator: operator, action: act, record: audit.Record{
		Call: audit.NewID(began), Action: "admin:" + act.name, Target: visible.Clip(redact.MaskText(redact.HideKeysInURLs(act.target)), maxTarget),
		Tenant: operator.Tenant, Operator: operator.Name, Issuer: operator.Issuer, Subject: operator.Subject,
	}}
	var err error
	if r.Live, err = a.load(ctx); err != nil {
		return none, a.errorForOperator(ctx, r, err)
	}
	r.rules.Store(a.policyOf(r.View))
	err = r.authorize()
	r.record.Tenant = r.operator.Tenant
	if err != nil {
		return none, a.recordOutcome(ctx, r, began, err)
	}
	if act.writes {
		if err := a.recordIntent(ctx, r); err != nil {
			return none, err
		}
		defer a.dropCaches()
	}
	if result, err = do(r); err != nil {
		failure := a.errorForOperator(ctx, r, err)
		if act.writes || failure.Code == ErrForbidden || failure.Code == ErrNotFound && r.limited() {
			return none, a.recordOutcome(ctx, r, began, failure)
		}
		return none, failure
	}
	if act.writes {
		return result, a.recordOutcome(ctx, r, began, nil)
	}
	return result, nil
}

// recordIntent stores the intent to make a change.
func (a *Admin) recordIntent(ctx context.Context, r *request) error {
	intent := r.record
	intent.TenantSince = r.View.Since(config.KindTenant, intent.Tenant)
	intent.Phase, intent.Deadline = audit.PhaseIntent, a.Now().Add(timeLeft(ctx, outcomeTimeout)).UTC()
	if a.Audit.Write(ctx, &intent, r.View.Settings.AuditRetention.Std()) != nil {
		return Errorf(ErrUnaudited, "the audit log cannot be written, so nothing was changed; try again")
	}
	return nil
}

// recordOutcome stores an operation's outcome, and returns err.
func (a *Admin) recordOutcome(ctx context.Context, r *request, began time.Time, err error) error {
	record := &r.record
	record.Phase, record.Outcome = audit.PhaseOutcome, audit.OutcomeOK
	record.TenantSince = r.View.Since(config.KindTenant, record.Tenant)
	record.DurationMS = milliseconds(a.Now().Sub(began))
	record.Summary = visible.Clip(redact.MaskText(redact.HideKeysInURLs(record.Summary)), maxSummary)
	if err != nil {
		failure := classify(err)
		record.Outcome, record.Error = string(failure.Code), visible.Clip(redact.HideKeysInURLs(failure.Message), maxSummary)
		record.Summary = "" // It says what would have been done.
		if record.Approval != "" && r.View.OmitsPayloads(record.Tenant) {
			record.Error, record.PayloadsOmitted = "", true // What stands in a call's way may quote the call.
		}
	}
	// Any change is already made, so a failure here does not fail the operation. Write logs the record.
	_ = a.Audit.Write(ctx, record, r.View.Settings.AuditRetention.Std())
	return err
}

// errorForOperator turns err into what the operator is told.
func (a *Admin) errorForOperator(ctx context.Context, r *request, err error) *Error {
	failure := classify(err)
	if r.limited() {
		for i, problem := range failure.Problems {
			if problem.Nearest != "" {
				failure.Problems[i].Suggestion, failure.Problems[i].Nearest = "", "" // It may be another tenant's id.
			}
		}
	}
	if failure.Code != ErrUnavailable {
		return failure
	}
	a.logger().ErrorContext(ctx, "operation failed", "action", r.record.Action, "error", failure.Message)
	if r.limited() {
		// The cause may name what belongs to another tenant.
		return Errorf(ErrUnavailable, "the gateway's store is unavailable; try again")
	}
	return failure
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

const (
	maxTarget  = 256
	maxSummary = 1000
)
