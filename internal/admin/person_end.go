package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/credential"
)

// Ended is what one operation ended of a person's and their agents'. A limited role is told only of its tenant's.
type Ended struct {
	Grants []identity.Grant        `json:"grants,omitempty"`
	Tokens []credential.Revocation `json:"tokens,omitempty"`
	// Sessions counts those with upstream servers.
	Sessions int `json:"sessions,omitzero"`
	// Requests are the ids of their own open requests for approval, and Approvals of those that they had approved and no call had used.
	Requests  []string `json:"requests,omitempty"`
	Approvals []string `json:"approvals,omitempty"`
	// Extensions are the ids of those that they held or gave.
	Extensions []string `json:"extensions,omitempty"`
}

// String counts them, as in "2 grants and 1 upstream token".
func (e Ended) String() string {
	var parts []string
	add := func(n int, noun, rest string) {
		if n == 1 {
			parts = append(parts, "1 "+noun+rest)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss%s", n, noun, rest))
		}
	}
	add(len(e.Grants), "grant", "")
	add(len(e.Tokens), "upstream token", "")
	add(e.Sessions, "upstream session", "")
	add(len(e.Requests), "request", " for approval")
	add(len(e.Approvals), "unused approval", " that they gave")
	add(len(e.Extensions), "extension", "")
	if last := len(parts) - 1; last > 0 {
		return strings.Join(parts[:last], ", ") + " and " + parts[last]
	}
	return cmp.Or(strings.Join(parts, ""), "nothing")
}

// sessionsTimeout keeps servers that hang from using up the time for revoking tokens.
const sessionsTimeout = 6 * time.Second

// endHoldings ends all that a suspended person and their agents hold, and adds it to change.
// The suspension stands whatever happens here, and each step finds for itself what is left.
func (a *Admin) endHoldings(ctx context.Context, r *request, p people.Person, s *config.Suspension, change *PersonChange) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeLeft(ctx, afterSaveTimeout+2*store.Timeout)-2*store.Timeout)
	defer cancel()
	theirs := callersOf(r.View, s)
	check := func(what string, err error) {
		if err != nil {
			a.logger().WarnContext(ctx, "suspension not settled", "left", what, "error", err.Error())
			change.Incomplete, change.Warnings = true, append(change.Warnings, "some "+what+" may be left; repeat the suspension to end them")
		}
	}
	grants, err := a.Authenticator.Grants.EndAll(ctx, p.Issuer, p.Subject, "the person was suspended")
	change.Ended.Grants = append(change.Ended.Grants, slices.DeleteFunc(grants, func(g identity.Grant) bool { return !r.operator.Covers(g.Tenant) })...)
	check("grants", err)
	check("approvals", a.endApprovals(ctx, r, p, s, theirs, &change.Ended))
	check("upstream sessions", a.endSessions(ctx, r, theirs, &change.Ended)) // Ending one takes its token.
	check("upstream tokens", a.endTokens(ctx, r, s, theirs, change))
}

// endApprovals also takes back what they approved: they may be suspended for that very approval, and it costs only asking again.
func (a *Admin) endApprovals(ctx context.Context, r *request, p people.Person, s *config.Suspension, theirs func(string) bool, ended *Ended) error {
	const own, given = "Its caller was suspended.", "The operator who approved it was suspended."
	names, approves := s.Owners(r.View), p.Operator || len(operatorsOf(r.View, p, s)) > 0
	withdrawn, revoked, err := a.Approvals.WithdrawAll(ctx, r.operator.Name, func(caller string, asked *approval.Request) string {
		switch {
		case theirs(caller):
			return own
		// A request has only its approver's name. Whoever approved under it well after the suspension is someone else.
		case approves && r.operator.CoversCaller(caller) && slices.Contains(names, config.OwnerKey(asked.DecidedBy)) && asked.Decided.Before(s.Time.Add(time.Minute)):
			return given
		}
		return ""
	})
	ended.Extensions = revoked
	for _, asked := range withdrawn {
		if asked.Withdrawal.Reason == given {
			ended.Approvals = append(ended.Approvals, asked.ID)
		} else if r.operator.Covers(asked.Tenant) {
			ended.Requests = append(ended.Requests, asked.ID)
		}
	}
	return err
}

func (a *Admin) endSessions(ctx context.Context, r *request, theirs func(string) bool, ended *Ended) error {
	ctx, cancel := context.WithTimeout(ctx, sessionsTimeout)
	defer cancel()
	var mu sync.Mutex
	return parallel(r.View.Servers, func(i int, _ config.Server) error {
		found, err := a.Fleet.EndSessionsOf(ctx, r.View, &r.View.Servers[i], theirs)
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			ended.Sessions += found
		}
		return err
	})
}

// endTokens takes an agent's too, which is as a rule its owner's account. A server's shared login stays, since everyone's calls need it.
func (a *Admin) endTokens(ctx context.Context, r *request, s *config.Suspension, theirs func(string) bool, change *PersonChange) error {
	tokens, err := a.Fleet.Credentials.Tokens(ctx, "")
	if err != nil {
		return err
	}
	names := s.Owners(r.View)
	for _, t := range tokens {
		if t.ID == credential.SharedID && !r.limited() && slices.Contains(names, config.OwnerKey(t.Person)) {
			change.Warnings = append(change.Warnings, fmt.Sprintf("server %s still uses the shared login that they made; replace it with `mcpgate servers login %[1]s`", t.Server))
		}
	}
	tokens = slices.DeleteFunc(tokens, func(t credential.Token) bool { return !theirs(t.Caller) })
	revoked := make([]credential.Revocation, len(tokens))
	err = parallel(tokens, func(i int, t credential.Token) (err error) {
		if revoked[i], err = a.Fleet.Credentials.Revoke(ctx, r.View, t.Server, t.ID); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	})
	for _, one := range revoked {
		if one.Token.ID == "" || !r.operator.CoversCaller(one.Token.Caller) {
			continue
		}
		if change.Ended.Tokens = append(change.Ended.Tokens, one); !one.Upstream {
			change.Warnings = append(change.Warnings, fmt.Sprintf("their token for %s was deleted here, but not revoked there: %s", one.Token.Server, one.Problem))
		}
	}
	return err
}
