package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/notice"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
)

// decide acts on a click, and returns what to tell the channel. Its error is for the person alone.
func (h *Handler) decide(ctx context.Context, view *config.View, c *click) (string, error) {
	operator, err := identity.SlackOperator(view, config.SlackUser{Workspace: c.User.TeamID, User: c.User.ID})
	if err != nil {
		return "", err
	}
	request, err := h.Admin.Approval(ctx, operator, admin.Ref{ID: c.button.Approval})
	if err != nil {
		return "", err
	}
	if c.destination(view) == nil || c.button.Tenant != request.Tenant {
		return "", errors.New("this tenant's approvals no longer come here, so decide it in the console")
	}
	act, did := h.Admin.Deny, "Denied"
	if c.approve {
		act, did = h.Admin.Approve, "Approved"
	}
	if c.approve && request.Status == approval.Pending {
		reason := cmp.Or(changedSince(&request), notice.CheckShown(view, &request.Request, c.Message.Blocks))
		if !request.Own { // Approve refuses what is known to be, and records that.
			reason = cmp.Or(reason, mayBeOwn(view, &request.Request, operator))
		}
		if reason != "" {
			return "", fmt.Errorf("this call cannot be approved in Slack, because %s; use the console", reason)
		}
	}
	if _, err := act(ctx, operator, admin.Decision{ID: request.ID, Seen: admin.Seen{request.Version}}); err != nil {
		return "", err
	}
	return did + " by " + operator.Name + ".", nil
}

// changedSince says what an approver should know that no message can have shown, or is "".
func changedSince(r *admin.Approval) string {
	switch {
	case len(r.ReadSince) > 0:
		return "the caller has read untrusted text since it asked"
	case slices.Contains(r.Undecided, policy.CheckGroups):
		return "a rule about a group may have come to hold it"
	}
	return ""
}

// mayBeOwn says why a call could be the operator's own without that being seen, or is "".
// A sign-in gives both a subject and a name, but an entry may have only one of them.
func mayBeOwn(view *config.View, r *approval.Request, operator identity.Operator) string {
	if tenant := view.Tenant(r.Tenant); tenant != nil && tenant.AllowSelfApproval {
		return ""
	}
	const unknown = "it could be your own, and your operator's entry has nothing to compare with the name of "
	if agent := view.Agent(r.Agent); agent != nil && !canCompareOwner(view, operator, agent.Owner) {
		return unknown + "its agent's owner"
	}
	bySubject, byAddress := operator.Subject != "" && operator.Issuer == r.Issuer, operator.HasAddress() && config.IsAddress(r.Person)
	if r.Subject != "" && !bySubject && !byAddress {
		return unknown + "its caller"
	}
	return ""
}

func canCompareOwner(view *config.View, operator identity.Operator, owner string) bool {
	switch {
	case owner == "":
		return true
	case strings.Contains(owner, "#"): // an issuer and a subject
		return operator.Subject != ""
	case config.IsAddress(owner):
		return operator.HasAddress()
	}
	// A plain name could be the one that a sign-in gives an operator who is known only by subject.
	isEntry := slices.ContainsFunc(view.Operators, func(o config.Operator) bool { return strings.EqualFold(o.ID, owner) })
	return isEntry || operator.Subject == "" || operator.HasAddress()
}
