package approval

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/policy"
	"mcpgate/internal/store"
)

// ConfirmPath is below the admin API's base URL. Followed by a request's id, it is the page on which a person confirms that.
const ConfirmPath = "/me/confirm/"

func confirmsOwnCalls(view *config.View, tenant string) bool {
	t := view.Tenant(tenant)
	return t != nil && t.ConfirmOwnCalls
}

// ConfirmationCovers reports whether its caller's own confirmation is enough for a call that heldBy holds.
func ConfirmationCovers(view *config.View, tenant string, heldBy []string) bool {
	return levelOnly(heldBy) && confirmsOwnCalls(view, tenant)
}

// Confirmable reports whether the person whose request it is can confirm it, at ConfirmPath.
func (r *Request) Confirmable(view *config.View) bool {
	return r.Status == Pending && r.WhyNotConfirmable(view) == ""
}

// WhyNotConfirmable returns the cause as a clause, or "" if a pending request is its own caller's to confirm.
func (r *Request) WhyNotConfirmable(view *config.View) string {
	atIssuer := func(url string) bool { return discovery.SameURL(url, r.Issuer) }
	switch {
	case r.Subject == "": // An agent's owner is a name, which no sign-in proves.
		return "it was made with an agent's key"
	case !confirmsOwnCalls(view, r.Tenant):
		return "its tenant does not set confirm_own_calls"
	case !slices.ContainsFunc(identity.SignInIssuers(view), atIssuer):
		return "its caller's issuer has no client_id to sign in with"
	case r.Earlier != nil && !r.Earlier.ByCaller:
		return "an operator has said no to the same call"
	}
	return r.whyNotLevelOnly()
}

func (r *Request) whyNotLevelOnly() string {
	switch others := beyondLevel(r.HeldBy); {
	case r.levelOnly():
		return ""
	case others != "":
		return "it is held by " + others
	case r.Workflow != "" && r.Execution == "":
		return "it starts a workflow"
	}
	return "an earlier version opened it"
}

func beyondLevel(heldBy []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(heldBy), func(rule string) bool { return rule == policy.RuleLevel }), " and ")
}

func (r *record) confirmLinkIn(view *config.View) string {
	if r.ConfirmLink == "" || !r.Request.Confirmable(view) {
		return ""
	}
	return r.ConfirmLink
}

// belongsTo reports whether the request is that of the person as they are now: not suspended, and never since.
func (r *record) belongsTo(issuer, subject string, view *config.View) bool {
	return subject != "" && config.PersonID(issuer, subject) == config.PersonID(r.Request.Issuer, r.Request.Subject) &&
		view.Suspension(issuer, subject) == nil && identity.Current(view, r.Caller)
}

// GetOwn returns a request that the person made with their own token.
func (s *Store) GetOwn(ctx context.Context, id, issuer, subject string, view *config.View) (*Request, error) {
	r, err := s.load(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.belongsTo(issuer, subject, view) {
		return nil, ErrNotFound
	}
	request := r.snapshotIn(view, s.Now())
	if request.Status == Pending { // Another execution's request for the same call may have been denied since this one was opened.
		request.Earlier, err = s.lastRejection(ctx, cmp.Or(r.Denial, r.Binding))
	}
	return request, err
}

// DecideOwn confirms or declines a person's own request. Whoever calls it has had them sign in afresh, for this request.
func (s *Store) DecideOwn(ctx context.Context, id, issuer, subject string, confirm bool, view *config.View) (*Request, error) {
	asked, err := s.GetOwn(ctx, id, issuer, subject, view)
	if err != nil {
		return nil, err
	}
	return s.decide(ctx, id, view, func(r *record, now time.Time) error {
		if err := r.checkPending(view, now); err != nil {
			return err
		}
		if cause := cmp.Or(asked.WhyNotConfirmable(view), r.Request.WhyNotConfirmable(view)); cause != "" {
			return fmt.Errorf("%w, because %s", ErrNotConfirmable, cause)
		}
		r.setDecision(confirm, cmp.Or(r.Request.Person, subject), now)
		r.Request.DecidedByCaller = true
		return nil
	})
}

// reconsider holds a call's own request to what holds the call now, and returns nil if it no longer applies.
// A pending one learns the new reasons and scopes, and a confirmation that is no longer enough ends.
func (l *lookup) reconsider(ctx context.Context, r *record) (*record, error) {
	c := l.call
	change := func(r *record, now time.Time) error {
		request := &r.Request
		added := slices.DeleteFunc(slices.Clone(c.HeldBy), func(rule string) bool { return slices.Contains(request.HeldBy, rule) })
		switch status := request.statusAt(now); {
		case status == Pending && request.levelOnly() && len(added) > 0:
			request.HeldBy = append(request.HeldBy, added...)
		case status == Pending && request.levelOnly() && c.levelOnly() && c.scopes() != cmp.Or(r.Latest, r.Scopes):
			r.Latest = c.scopes()
		case status == Approved && request.DecidedByCaller && !ConfirmationCovers(c.View, request.Tenant, c.HeldBy):
			request.Status, request.Ended, request.Expires = Expired, ConfirmationVoid, l.now
		default:
			return store.ErrUnchanged
		}
		return nil
	}
	if change(r, l.now) == nil { // Most repeats change nothing, and so need no second read.
		var err error
		if r, err = l.update(ctx, r.Request.ID, func(r *record, _ time.Time) error { return change(r, l.now) }); err != nil {
			return nil, err
		}
	}
	if r.Request.Ended == ConfirmationVoid || r.Request.Status == Used && r.Request.ID == c.Outgrown {
		l.voided = true
		return nil, nil
	}
	if r.Request.ended(l.now) {
		return nil, nil
	}
	return r, nil
}

// whyOperator tells a caller who might expect an extension or a confirmation to do why neither does.
func (l *lookup) whyOperator() (text string) {
	if l.voided {
		text = "The user's confirmation no longer counts. "
	}
	c, others := l.call, beyondLevel(l.call.HeldBy)
	if others == "" {
		return text
	}
	wanted := c.scopesIfLevelOnly()
	if slices.ContainsFunc(l.index.Extensions, func(e extensionEntry) bool { return wanted.has(e.Scope) && l.now.Before(e.Until) }) {
		return text + "No extension covers it, because it is held by " + others + ". "
	}
	if c.Caller.Subject != "" && confirmsOwnCalls(c.View, c.Caller.Tenant) {
		return text + cannotConfirm(others)
	}
	return text
}

func cannotConfirm(heldBy string) string {
	return "The user cannot confirm it, because it is held by " + heldBy + ". "
}
