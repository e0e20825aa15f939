package approval

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/test/assert"
)

func TestWhoMayDecide(t *testing.T) {
	each(t, func(ap approvalStore) {
		token := identity.Caller{Tenant: "acme", Issuer: "https://login.example", Subject: "u1", Person: "u1@example.com"}
		admin := func(name, tenant, issuer, subject string) identity.Operator {
			return identity.Operator{Name: name, Role: config.RoleAdmin, Tenant: tenant, Issuer: issuer, Subject: subject}
		}
		for i, c := range []struct {
			caller   identity.Caller
			operator identity.Operator
			approve  bool
			want     error
		}{
			{ci, admin("grace", "acme", "", ""), true, nil},
			{ci, admin("grace", "solo", "", ""), false, ErrNotFound},
			{ci, identity.Operator{Name: "grace", Role: config.RoleAuditor}, false, ErrRole},
			{ci, admin("Ada@Example.com", "", "", ""), true, ErrSelfApproval},
			{ci, admin("ci", "", "", ""), true, ErrSelfApproval},
			{ci, admin("ada@example.com", "", "", ""), false, nil},
			{token, admin("ops", "", token.Issuer, "u1"), true, ErrSelfApproval},
			{token, admin("ops", "", "https://other.example", "u1"), true, nil},
			{identity.Caller{Tenant: "acme", Agent: "profile", Subject: "u2", Person: "u2"}, admin("lin", "", "", ""), true, ErrSelfApproval},
			{identity.Caller{Tenant: "solo", Agent: "self"}, admin("self", "", "", ""), true, nil},
		} {
			call := refund(fmt.Sprintf(`{"n":%d}`, i))
			call.Caller = c.caller
			id := ap.ask(call)
			_, err := ap.Decide(ap.Context(), id, c.operator, c.approve, "", ap.view)
			if !errors.Is(err, c.want) || (ap.get(id).Status == Pending) != (c.want != nil) {
				ap.Errorf("case %d: got %v, want %v", i, err, c.want)
			}
		}
	})
}

func TestList(t *testing.T) {
	each(t, func(ap approvalStore) {
		var latestFirst []string
		for i := range queryLimit + 4 {
			call := refund(`{}`)
			if call.Caller.Agent, call.Caller.Subject = "", fmt.Sprint(i); i%50 == 0 {
				call.Caller.Tenant = "solo"
			}
			ap.Clock.Advance(time.Second)
			latestFirst = slices.Insert(latestFirst, 0, ap.ask(call))
		}
		all := func(operator identity.Operator, filter Filter) (ids []string) {
			for {
				page, err := ap.List(ap.Context(), operator, filter, ap.view)
				assert.NoError(ap, err)
				for _, request := range page.Requests {
					ids = append(ids, request.ID)
				}
				if filter.Cursor = page.Next; page.Next == "" {
					return ids
				}
			}
		}
		want := func(got []string, ids ...string) {
			ap.Helper()
			if !slices.Equal(got, ids) {
				ap.Errorf("got %v, want %v", got, ids)
			}
		}
		limited := identity.Operator{Name: "sam", Role: config.RoleAuditor, Tenant: "solo"}
		want(all(grace, Filter{}), latestFirst...)
		want(all(limited, Filter{}), latestFirst[3], latestFirst[53], latestFirst[103])
		want(all(limited, Filter{Tenant: "acme"}))
		if _, err := ap.Get(ap.Context(), latestFirst[0], limited, ap.view); !errors.Is(err, ErrNotFound) {
			ap.Errorf("another tenant's request: %v", err)
		}
		ap.decide(latestFirst[1], false, "")
		ap.Clock.Advance(time.Hour - 3*time.Second)
		want(all(grace, Filter{Status: Pending, Limit: 1}), latestFirst[0], latestFirst[2])
		want(all(grace, Filter{Status: Denied}), latestFirst[1])
		want(all(grace, Filter{Status: Pending, Cursor: latestFirst[50]}))
	})
}
