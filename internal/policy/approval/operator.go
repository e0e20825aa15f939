package approval

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// MaxReason is the most characters that a reason may have.
const MaxReason = 1000

// CheckDecision returns the reason as the caller will read it: whole and unmasked, since the operator wrote it for them.
func CheckDecision(operator identity.Operator, reason string) (string, error) {
	reason = strings.TrimSpace(reason)
	switch length := utf8.RuneCountInString(reason); {
	case !operator.Has(config.RoleOperator):
		return "", ErrRole
	case !utf8.ValidString(reason):
		return "", fmt.Errorf("%w: it is not UTF-8 text", ErrReason)
	case length > MaxReason:
		return "", fmt.Errorf("%w: it has %d characters, and the limit is %d", ErrReason, length, MaxReason)
	}
	return reason, nil
}

// Decide approves or denies a pending request, and returns it. The decision lasts
// as long as the request could have waited. The caller is told the reason.
func (s *Store) Decide(ctx context.Context, id string, operator identity.Operator, approve bool, reason string, view *config.View) (*Request, error) {
	return s.decide(ctx, id, view, func(r *record, now time.Time) error { return r.decideAs(operator, approve, reason, view, now) })
}

func (r *record) decideAs(operator identity.Operator, approve bool, reason string, view *config.View, now time.Time) (err error) {
	if r.Request.Reason, err = CheckDecision(operator, reason); err != nil {
		return err
	}
	if !r.shownTo(operator, view) {
		return ErrNotFound
	}
	if err := r.checkPending(view, now); err != nil {
		return err
	}
	if approve && !r.Request.MayApprove(operator, view) {
		return ErrSelfApproval
	}
	r.setDecision(approve, operator.Name, now)
	return nil
}

func (r *record) checkPending(view *config.View, now time.Time) error {
	if current := r.snapshotIn(view, now); current.Status != Pending {
		return fmt.Errorf("%s: %w", current.Standing(), ErrNotPending)
	}
	return nil
}

func (r *record) setDecision(approve bool, by string, now time.Time) {
	request := &r.Request
	if request.Status = Denied; approve {
		request.Status = Approved
	}
	request.Decided, request.DecidedBy, request.Expires = now, by, now.Add(r.TTL.Std())
}

// decide stores a decision with one conditional write, so that of all who race for it one succeeds.
func (s *Store) decide(ctx context.Context, id string, view *config.View, decision func(r *record, now time.Time) error) (*Request, error) {
	r, err := s.update(ctx, id, decision)
	if err != nil {
		return nil, err
	}
	// The decision stands if these fail. The request then counts toward its caller's limit until its wait would have ended.
	s.dequeue(ctx, id)
	_ = s.markDecided(ctx, r)
	_ = s.noteRejection(ctx, r)
	return r.snapshotIn(view, s.Now()), nil
}

// Withdraw takes back an approval that no call has spent, with its extension, and returns its request.
// Of a Withdraw and a Spend that race, one succeeds.
func (s *Store) Withdraw(ctx context.Context, id string, operator identity.Operator, reason string, view *config.View) (*Request, error) {
	reason, err := CheckDecision(operator, reason)
	if err != nil {
		return nil, err
	}
	var found *Request
	r, err := s.update(ctx, id, func(r *record, now time.Time) error {
		if !r.shownTo(operator, view) {
			return ErrNotFound
		}
		withdrawal := &Rejection{Request: id, Withdrawn: true, By: operator.Name, Time: now, Reason: reason}
		switch found = r.snapshotIn(view, now); {
		case found.Status == Approved:
			r.withdraw(withdrawal)
		case found.Status == Used && !found.ended(now) && r.LateWithdrawal == nil:
			r.LateWithdrawal = withdrawal
		default:
			return store.ErrUnchanged
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if found.Status != Approved && found.Extension.Revocable(s.Now()) {
		return nil, fmt.Errorf("%s, and its extension goes on until it is revoked: %w", found.Standing(), ErrNotApproved)
	}
	if found.Status == Used && !found.ended(s.Now()) {
		return nil, fmt.Errorf("a call has already taken this approval, which ends even if that call is not sent: %w", ErrNotApproved)
	}
	if found.Status != Approved {
		return nil, fmt.Errorf("%s: %w", found.Standing(), ErrNotApproved)
	}
	_ = s.noteRejection(ctx, r) // The withdrawal stands if this fails.
	return r.snapshot(s.Now()), nil
}

func (r *record) withdraw(withdrawal *Rejection) {
	r.Request.Status, r.Request.Ended, r.Request.Withdrawal, r.Request.Expires = Expired, Withdrawn, withdrawal, withdrawal.Time
	if e := r.Request.Extension; e.Revocable(withdrawal.Time) {
		e.Revoked, e.RevokedBy = withdrawal.Time, withdrawal.By
	}
}

// Standing tells an operator where the request stands, as a clause.
func (r Request) Standing() string {
	switch {
	case r.Ended == CallerGone:
		return "the agent or tenant that made this request has been removed"
	case r.Ended == ExecutionOver:
		return "execution " + r.Execution + ", which made this request, was cancelled or has ended"
	case r.Ended == Extended:
		return "an extension has covered the call of this request"
	case r.Ended == ConfirmationVoid:
		return "this request was confirmed by its caller, which no longer counts"
	case r.Status == Pending:
		return "this request is still pending"
	}
	return "this request is already " + r.State()
}

// MayApprove reports whether the call is not the operator's own, or its tenant allows self-approval.
func (r *Request) MayApprove(operator identity.Operator, view *config.View) bool {
	if tenant := view.Tenant(r.Tenant); tenant != nil && tenant.AllowSelfApproval {
		return true
	}
	named := operator.Is
	if agent := view.Agent(r.Agent); agent != nil && named(agent.Owner) {
		return false
	}
	sameToken := r.Subject != "" && r.Issuer == operator.Issuer && r.Subject == operator.Subject
	return !sameToken && !named(r.Person) && !named(r.Agent)
}
