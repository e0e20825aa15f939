package approval

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func (ap approvalStore) withdraw(id, reason string) error {
	_, err := ap.Withdraw(ap.Context(), id, grace, reason, ap.view)
	return err
}

func (ap approvalStore) wantError(err, want error, says ...string) {
	ap.Helper()
	if !errors.Is(err, want) {
		ap.Fatalf("got %v, want %v", err, want)
	}
	assert.Contains(ap, err.Error(), says...)
}

// queue returns the pending requests as they arrived, and checks their count.
func (ap approvalStore) queue() (ids []string) {
	ap.Helper()
	for filter := (Filter{Status: Pending, OldestFirst: true, Limit: 2}); ; {
		page := assert.Must(ap.List(ap.Context(), grace, filter, ap.view))
		for _, request := range page.Requests {
			ids = append(ids, request.ID)
		}
		if filter.Cursor = page.Next; page.Next == "" {
			assert.Equal(ap, assert.Must(ap.CountPending(ap.Context(), grace, ap.view)), len(ids), "the count")
			return ids
		}
	}
}

func TestOnlyAPlausibleRepeatGetsAHint(t *testing.T) {
	each(t, func(ap approvalStore) {
		for i, c := range []struct {
			approved, called string
			hint             bool
		}{
			{`{"id":13}`, `{"id":99}`, false},
			{`{"id":13,"repo":"a","force":true}`, `{"id":99,"repo":"a","force":true}`, false},
			{`{"host":"a","command":"ls -l"}`, `{"host":"a","command":"rm -r data"}`, false},
			{`{"repo":"a"}`, `{"repo":"a","id":99}`, false},
			{`{"id":13,"force":false}`, `{"id":13,"force":true}`, false},
			{`{"message":"hello"}`, `{"message":"goodbye"}`, false},
			{`{"id":13,"secret":"prod/db"}`, `{"id":13,"secret":"staging/old"}`, false},
			{`{"id":13}`, `{"id":"13"}`, true},
			{`{"id":13,"title":"Q3 plan"}`, `{"id":13.0,"title":"q3  plan "}`, true},
			{`{"id":13,"reason":"old"}`, `{"id":13,"reason":"It is stale."}`, true},
			{`{"id":13}`, `{"id":13,"force":false}`, true},
		} {
			approved, called := refund(c.approved), refund(c.called)
			approved.Tool, called.Tool = fmt.Sprint(i), fmt.Sprint(i)
			id := ap.ask(approved)
			ap.decide(id, true, "")
			assert.Equal(ap, strings.Contains(ap.refused(called, refusal.ApprovalRequired).Message, id), c.hint, c.approved+" then "+c.called)
		}
	})
}

func TestAReasonIsWholeOrRefused(t *testing.T) {
	each(t, func(ap approvalStore) {
		id, longest := ap.ask(refund(`{}`)), strings.Repeat("é", MaxReason)
		_, err := ap.Decide(ap.Context(), id, grace, false, longest+"!", ap.view)
		ap.wantError(err, ErrReason, "1001 characters", "limit is 1000")
		_, err = ap.Decide(ap.Context(), id, grace, false, "\xff", ap.view)
		ap.wantError(err, ErrReason, "UTF-8")
		ap.decide(id, false, longest)
		ap.refused(refund(`{}`), refusal.ApprovalDenied, longest)
	})
}

func TestADenialShowsOnTheNextRequest(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(`{"order":"A"}`)
		denied := ap.ask(call)
		ap.decide(denied, false, "wrong order")
		ap.Clock.Advance(20 * time.Minute)
		ap.refused(call, refusal.ApprovalDenied, "ends in 40m")
		ap.Clock.Advance(48 * time.Hour)
		if other := ap.get(ap.ask(refund(`{"order":"B"}`))); other.Earlier != nil {
			ap.Errorf("another call shows %+v", other.Earlier)
		}
		next := ap.refused(call, refusal.ApprovalRequired, denied, "wrong order").Approval
		if got := ap.get(next).Earlier; got == nil || got.Request != denied || got.By != "grace" || got.Reason != "wrong order" {
			ap.Errorf("the next request shows %+v", got)
		}
		ap.decide(next, true, "")
		ap.Clock.Advance(time.Hour)
		if got := ap.get(ap.ask(call)).Earlier; got != nil {
			ap.Errorf("after an approval it shows %+v", got)
		}
	})
}

func TestWithdrawingAnApproval(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(`{}`)
		id := ap.ask(call)
		ap.wantError(ap.withdraw(id, ""), ErrNotApproved, "still pending")
		ap.decide(id, true, "checked")
		found := ap.approved(call)
		assert.NoError(ap, ap.withdraw(id, "my mistake"))
		ap.wantError(ap.withdraw(id, ""), ErrNotApproved, "already withdrawn")
		ap.refusal(ap.spend(found), refusal.ApprovalRequired, "withdrew", "my mistake")
		if got := ap.get(id); got.Status != Expired || got.Ended != Withdrawn || got.Reason != "checked" || got.Withdrawal.By != "grace" {
			ap.Errorf("got %+v", got)
		}

		// A call that holds the approval and then is not sent does not bring it back.
		id = ap.refused(call, refusal.ApprovalRequired, "was withdrawn", "waiting for an operator").Approval
		ap.decide(id, true, "")
		found = ap.approved(call)
		assert.NoError(ap, ap.spend(found))
		ap.wantError(ap.withdraw(id, ""), ErrNotApproved, "already taken")
		assert.Equal(ap, ap.get(id).Status, Used)
		assert.NoError(ap, ap.Return(ap.Context(), found))
		assert.Equal(ap, ap.get(id).Ended, Withdrawn)
	})
}

func TestOfWithdrawalsAndSpendsThatRaceOneWins(t *testing.T) {
	each(t, func(ap approvalStore) {
		for round := range 4 {
			call := refund(fmt.Sprintf(`{"n":%d}`, round))
			id := ap.ask(call)
			ap.decide(id, true, "")
			found := *ap.approved(call)
			var spent, withdrawn atomic.Int32
			ap.race(func(ap approvalStore, i int) {
				if own := found; (i+round)%2 == 0 && ap.spend(&own) == nil {
					spent.Add(1)
				} else if (i+round)%2 == 1 && ap.withdraw(id, "") == nil {
					withdrawn.Add(1)
				}
			})
			if got := ap.get(id); spent.Load()+withdrawn.Load() != 1 || (got.Status == Used) != (spent.Load() == 1) {
				ap.Errorf("spent %d times, withdrawn %d times, and %s", spent.Load(), withdrawn.Load(), got.State())
			}
		}
	})
}

func TestTheQueueIsInOrderOfArrival(t *testing.T) {
	each(t, func(ap approvalStore) {
		// As an earlier version stored one: under its expiry, and not queued.
		expires := ap.Clock.Now().Add(time.Hour)
		old := record{Caller: ci.ID(), Request: Request{ID: fmt.Sprintf("apr-%08x%026d", expires.Unix(), 0), Status: Pending, Tenant: "acme", Expires: expires}}
		assert.Must(store.Save(ap.Context(), ap.State, requestKey(old.Request.ID), old, expires, store.Always))
		arrived := []string{old.Request.ID}

		behind := ap.instance()
		behind.Now = func() time.Time { return ap.Clock.Now().Add(-time.Second) }
		for i := range 8 {
			ap.view.Settings.Approvals.TTL = config.Duration(time.Duration(9-i) * time.Minute)
			arrived = append(arrived, []approvalStore{ap, behind}[i%2].ask(refund(fmt.Sprintf(`{"n":%d}`, i))))
		}
		assert.Strings(ap, ap.queue(), arrived...)

		ap.StateTable.Fail(func(op storetest.Op, _ store.Key) error {
			return map[storetest.Op]error{storetest.OpDelete: storetest.ErrDown}[op]
		})
		ap.decide(arrived[2], false, "")
		ap.StateTable.Fail(nil)
		ap.Clock.Advance(3 * time.Minute)
		assert.Strings(ap, ap.queue(), slices.Delete(arrived[:7], 2, 3)...)
	})
}
