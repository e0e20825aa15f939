package approval

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

var (
	ci    = identity.Caller{Tenant: "acme", Agent: "ci", Person: "ada@example.com"}
	grace = identity.Operator{Name: "grace", Role: config.RoleOperator}
)

// An approvalStore is one instance's Store, with a count of what all the instances announce.
type approvalStore struct {
	*storetest.Base
	*Store
	view      *config.View
	announced *atomic.Int32
}

func each(t *testing.T, test func(ap approvalStore)) {
	storetest.Each(t, func(_ *testing.T, base *storetest.Base) {
		ap := approvalStore{Base: base, Store: &Store{State: storetest.Queue(base.StateTable)}, announced: new(atomic.Int32)}
		ap.view = config.NewView(&config.Document{
			Tenants: []config.Tenant{{ID: "acme"}, {ID: "solo", AllowSelfApproval: true}},
			Agents:  []config.Agent{{ID: "profile", Tenant: "acme", Owner: "lin"}, {ID: "ci", Tenant: "acme"}, {ID: "bot", Tenant: "acme"}, {ID: "self", Tenant: "solo"}},
		})
		test(ap.instance())
	})
}

func (ap approvalStore) instance() approvalStore {
	ap.Store = &Store{State: ap.State, Now: ap.Clock.Now, Box: boxOf("the deployment's key"), Announce: func(context.Context, *Request) { ap.announced.Add(1) }}
	return ap
}

func boxOf(material string) *secret.Box {
	return secret.NewBox(func(context.Context) ([]byte, error) { return []byte(material), nil })
}

// race runs 32 racers on 4 instances.
func (ap approvalStore) race(racer func(ap approvalStore, i int)) {
	instances := []approvalStore{ap, ap.instance(), ap.instance(), ap.instance()}
	var racers sync.WaitGroup
	for i := range 32 {
		racers.Go(func() { racer(instances[i%4], i) })
	}
	racers.Wait()
}

func refund(arguments string) Call {
	return Call{
		Caller: ci, Server: "shop", Tool: "refund", PublicName: "shop__refund", Target: "https://shop.example/mcp", Basis: Basis{Pin: "pin1"},
		Effect: config.EffectDestructive, Rule: "tenant.require_approval", CallID: "call1", Arguments: jsontext.Value(arguments),
	}
}

func (ap approvalStore) find(call Call) (*Request, error) {
	return ap.Find(ap.Context(), call, ap.view.Settings.Approvals, func(id string) string { return "https://gate.example/console/approvals/" + id })
}

func (ap approvalStore) refusal(err error, code refusal.Code, says ...string) refusal.Error {
	ap.Helper()
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || refused.Code != code || refused.Rule == "" {
		ap.Errorf("got %v, want %s", err, code)
		return refusal.Error{}
	}
	for _, text := range says {
		if !strings.Contains(refused.Message, text) {
			ap.Errorf("%q does not say %q", refused.Message, text)
		}
	}
	return *refused
}

func (ap approvalStore) refused(call Call, code refusal.Code, says ...string) refusal.Error {
	ap.Helper()
	_, err := ap.find(call)
	return ap.refusal(err, code, says...)
}

// ask returns the id of the pending request for a call.
func (ap approvalStore) ask(call Call) string {
	ap.Helper()
	return ap.refused(call, refusal.ApprovalRequired, "waiting for an operator").Approval
}

func (ap approvalStore) decide(id string, approve bool, reason string) {
	ap.Helper()
	_, err := ap.Decide(ap.Context(), id, grace, approve, reason, ap.view)
	assert.NoError(ap, err)
}

func (ap approvalStore) approved(call Call) *Request {
	ap.Helper()
	request, err := ap.find(call)
	assert.NoError(ap, err)
	return request
}

func (ap approvalStore) spend(request *Request) error {
	return ap.Spend(ap.Context(), request, ap.Clock.Now().Add(45*time.Second))
}

func (ap approvalStore) get(id string) *Request {
	ap.Helper()
	request, err := ap.Get(ap.Context(), id, grace, ap.view)
	assert.NoError(ap, err)
	return request
}

func TestLifeOfAnApproval(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(`{"order":"A","amount":9007199254740993}`)
		asked := ap.refused(call, refusal.ApprovalRequired, "not sent", "https://gate.example/console/approvals/apr-")
		id := asked.Approval
		if got := ap.get(id); got.Status != Pending || string(got.Arguments) != string(call.Arguments) || got.Person != ci.Person || got.Target != call.Target || got.Link != asked.Link {
			ap.Errorf("the operator sees %+v", got)
		}
		ap.Clock.Advance(59 * time.Minute)
		ap.decide(id, true, "checked")
		ap.Clock.Advance(59 * time.Minute)

		repeat := refund(`{ "amount": 9007199254740993, "order": "\u0041" }`)
		repeat.CallID = "call2"
		assert.NoError(ap, ap.spend(ap.approved(repeat)))
		if got := ap.get(id); got.Status != Used || got.UsedBy != "call2" || got.DecidedBy != "grace" || got.Reason != "checked" {
			ap.Errorf("got %+v", got)
		}
		ap.Clock.Advance(45*time.Second + 59*time.Second)
		if used := ap.refused(call, refusal.ApprovalRequired, "already used"); used.Approval != id || ap.announced.Load() != 1 {
			ap.Errorf("a repeat within the minute opened %s", used.Approval)
		}
		ap.Clock.Advance(time.Second)
		call.ID = id
		if again := ap.ask(call); again == id || ap.get(id).Status != Used {
			ap.Error("a later request reused the id")
		}
		ap.Clock.Advance(Retention + time.Minute)
		if _, err := ap.Get(ap.Context(), id, grace, ap.view); !errors.Is(err, ErrNotFound) {
			ap.Errorf("after retention: %v", err)
		}
	})
}

func TestAnApprovalCoversOnlyItsCall(t *testing.T) {
	each(t, func(ap approvalStore) {
		const arguments = `{"amount":9007199254740993,"password":"one"}`
		id := ap.ask(refund(arguments))
		ap.decide(id, true, "")
		for name, change := range map[string]func(*Call){
			"tenant":        func(c *Call) { c.Caller.Tenant = "solo" },
			"agent":         func(c *Call) { c.Caller.Agent = "bot" },
			"subject":       func(c *Call) { c.Caller.Subject = "eve" },
			"server":        func(c *Call) { c.Server = "bank" },
			"tool":          func(c *Call) { c.Tool = "charge" },
			"target":        func(c *Call) { c.Target = "https://other.example/mcp" },
			"definition":    func(c *Call) { c.Pin = "pin2" },
			"last digit":    func(c *Call) { c.Arguments = jsontext.Value(`{"amount":9007199254740992,"password":"one"}`) },
			"masked value":  func(c *Call) { c.Arguments = jsontext.Value(`{"amount":9007199254740993,"password":"two"}`) },
			"one more name": func(c *Call) { c.Arguments = jsontext.Value(`{"amount":9007199254740993,"password":"one","x":null}`) },
		} {
			for _, named := range []string{id, ""} {
				call := refund(arguments)
				call.ID = named
				change(&call)
				refused := ap.refused(call, refusal.ApprovalRequired)
				if call.Caller.ID() != ci.ID() && strings.Contains(refused.Message+refused.Approval, id) {
					ap.Errorf("another %s learns of the request: %v", name, refused)
				}
			}
		}
		call := refund(arguments)
		call.Caller.Key, call.ID = "rotated", "not an id \xff"
		assert.NoError(ap, ap.spend(ap.approved(call)))
	})
}

func TestARewordedRepeatIsToldWhatDiffers(t *testing.T) {
	each(t, func(ap approvalStore) {
		id := ap.ask(refund(`{"order":"A","amount":5,"note":"broken","to":"x"}`))
		ap.decide(id, true, "")

		named := refund(`{"order":"A","amount":6,"extra":1,"to":"x"}`)
		named.ID = id
		if got := ap.refused(named, refusal.ApprovalRequired, `in "amount", "extra", "note".`); got.Approval != id || ap.announced.Load() != 1 {
			ap.Errorf("a repeat that names the id opened %s", got.Approval)
		}
		reworded := refund(`{"order":"A","amount":5,"note":"it broke","to":"x"}`)
		if got := ap.refused(reworded, refusal.ApprovalRequired, "approved request "+id, `in "note".`); got.Approval == id {
			ap.Error("a call that names no id has no request of its own")
		}
		if got := ap.refused(refund(`{"order":"B","amount":9,"note":"late","to":"y"}`), refusal.ApprovalRequired); strings.Contains(got.Message, "differs") {
			ap.Errorf("an unrelated call is taken for a repeat: %v", got)
		}
		changed := refund(`{"order":"A","amount":5,"note":"broken","to":"x"}`)
		changed.Pin = "pin2"
		ap.refused(changed, refusal.ApprovalRequired, "definition")
		changed.Tool, changed.ID = "charge", id
		ap.refused(changed, refusal.ApprovalRequired, "another tool")
	})
}

func TestRacingRepeatsAskOnceAndRunOnce(t *testing.T) {
	each(t, func(ap approvalStore) {
		call, ids := refund(`{"order":"A"}`), make([]string, 32)
		ap.race(func(ap approvalStore, i int) { ids[i] = ap.ask(call) })
		if ids = slices.Compact(ids); len(ids) != 1 || ap.announced.Load() != 1 {
			ap.Fatalf("%d announcements of %v", ap.announced.Load(), ids)
		}
		var decided, sent atomic.Int32
		ap.race(func(ap approvalStore, _ int) {
			if _, err := ap.Decide(ap.Context(), ids[0], grace, true, "", ap.view); err == nil {
				decided.Add(1)
			} else if !errors.Is(err, ErrNotPending) {
				ap.Error(err)
			}
		})
		found := make([]*Request, 32)
		for i := range found {
			found[i] = ap.approved(call)
		}
		ap.race(func(ap approvalStore, i int) {
			err := ap.spend(found[i])
			if err == nil {
				sent.Add(1)
				return
			}
			ap.refusal(err, refusal.ApprovalRequired, "already used")
			if err := ap.Return(ap.Context(), found[i]); err != nil {
				ap.Error(err)
			}
			ap.refused(call, refusal.ApprovalRequired, "already used")
		})
		if decided.Load() != 1 || sent.Load() != 1 || ap.announced.Load() != 1 {
			ap.Errorf("decided %d times, sent %d times, announced %d times", decided.Load(), sent.Load(), ap.announced.Load())
		}
	})
}

func TestReturnUndoesOnlyItsOwnSpend(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(``)
		ap.decide(ap.ask(call), true, "")
		first := ap.approved(call)
		ap.StateTable.Lose(func(op storetest.Op, _ store.Key) error {
			return map[storetest.Op]error{storetest.OpPut: storetest.ErrDown}[op]
		})
		if err := ap.spend(first); !errors.Is(err, storetest.ErrDown) {
			ap.Errorf("a spend whose reply was lost: %v", err)
		}
		ap.StateTable.Lose(nil)
		assert.NoError(ap, ap.Return(ap.Context(), first))
		assert.NoError(ap, ap.spend(ap.approved(refund(`{}`))))
		assert.NoError(ap, ap.Return(ap.Context(), first))
		ap.refused(call, refusal.ApprovalRequired, "already used")
	})
}

func TestDenialAndExpiry(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(`{}`)
		denied := ap.ask(call)
		ap.decide(denied, false, "wrong order")
		ap.Clock.Advance(59 * time.Minute)
		ap.refused(call, refusal.ApprovalDenied, "wrong order")
		ap.Clock.Advance(time.Minute)

		ignored := ap.ask(call)
		ap.Clock.Advance(time.Hour)
		if _, err := ap.Decide(ap.Context(), ignored, grace, true, "", ap.view); !errors.Is(err, ErrNotPending) || ap.get(ignored).Status != Expired {
			ap.Errorf("approving an expired request: %v", err)
		}
		unused := ap.ask(call)
		ap.decide(unused, true, "")
		request := ap.approved(call)
		ap.Clock.Advance(time.Hour)
		ap.refusal(ap.spend(request), refusal.ApprovalRequired, "expired")
		if last := ap.ask(call); len(slices.Compact([]string{denied, ignored, unused, last})) != 4 || ap.get(denied).Status != Denied {
			ap.Error("requests share an id")
		}
	})
}

func TestCaps(t *testing.T) {
	each(t, func(ap approvalStore) {
		ap.view.Settings.Approvals.MaxPending = 5
		ids := make([]string, 32)
		ap.race(func(ap approvalStore, i int) {
			_, err := ap.find(refund(fmt.Sprintf(`{"n":%d}`, i)))
			if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Approval != "" {
				ids[i] = refused.Approval
			} else {
				ap.refusal(err, refusal.RateLimited, "5 requests waiting")
			}
		})
		if ap.announced.Load() != 5 {
			ap.Fatalf("%d requests were opened", ap.announced.Load())
		}
		other := refund(`{}`)
		other.Caller.Agent = "bot"
		ap.ask(other)
		ap.decide(slices.Max(ids), false, "")
		ap.ask(refund(`{"n":100}`))
		ap.refused(refund(`{"n":101}`), refusal.RateLimited)
		ap.Clock.Advance(time.Hour)
		ap.ask(refund(`{"n":101}`))
		if d, _, err := store.Load[callerIndex](ap.Context(), ap.StateTable, callerIndexKey(ci.ID())); err != nil || len(d.Entries) != 1 {
			ap.Errorf("the caller's index keeps %d entries, %v", len(d.Entries), err)
		}

		text := func(size int) Call { return refund(`{"t":"` + strings.Repeat(" ", size-8) + `"}`) }
		if got := ap.get(ap.ask(text(64 << 10))); len(got.Arguments) != 64<<10 {
			ap.Errorf("the operator sees %d bytes", len(got.Arguments))
		}
		ap.refused(text(64<<10+1), refusal.TooLarge)
		ap.view.Settings.Approvals.MaxArgumentBytes = 1 << 20
		ap.refused(text(store.MaxValue), refusal.TooLarge)
	})
}

func TestACrashWhileOpeningLeavesNoDuplicate(t *testing.T) {
	each(t, func(ap approvalStore) {
		ap.StateTable.Fail(func(op storetest.Op, key store.Key) error {
			if op == storetest.OpPut && key.Partition == requestPartition {
				return storetest.ErrDown
			}
			return nil
		})
		if _, err := ap.find(refund(`{}`)); !errors.Is(err, storetest.ErrDown) {
			ap.Errorf("got %v", err)
		}
		ap.StateTable.Fail(nil)
		ap.Clock.Advance(time.Minute)
		id := ap.ask(refund(`{}`))
		if page, err := ap.List(ap.Context(), grace, Filter{Status: Pending}, ap.view); err != nil || len(page.Requests) != 1 || page.Requests[0].ID != id || ap.announced.Load() != 1 {
			ap.Errorf("got %+v, %v", page, err)
		}
	})
}

func TestSecretsAreNotStored(t *testing.T) {
	each(t, func(ap approvalStore) {
		call := refund(`{"order":"A","db":{"password":"hunter2"},"note":"use upstream-credential","upstream-credential":1}`)
		call.Secrets, call.Run = redact.NewSecrets("upstream-credential"), "upstream-credential"
		id := ap.ask(call)
		ap.decide(id, false, "the password is wrong")
		if got := ap.get(id); !slices.Equal(got.Masked, []string{"db", "note", redact.Marker}) || !strings.Contains(string(got.Arguments), `"order":"A"`) {
			ap.Errorf("got %s, masked %v", got.Arguments, got.Masked)
		}
		for _, key := range []store.Key{requestKey(id), callerIndexKey(ci.ID())} {
			item, err := ap.StateTable.Get(ap.Context(), key)
			if text := string(item.Value); err != nil || strings.Contains(text, "hunter2") || strings.Contains(text, "upstream-credential") {
				ap.Errorf("stored %s, %v", text, err)
			}
		}
	})
}

func TestWait(t *testing.T) {
	each(t, func(ap approvalStore) {
		id, start := ap.ask(refund(`{}`)), ap.Clock.Now()
		ap.Sleep = func(_ context.Context, d time.Duration) error {
			if ap.Clock.Advance(d); ap.Clock.Now().Sub(start) == MaxWait+3*time.Second {
				ap.decide(id, true, "")
			}
			return nil
		}
		for _, want := range []struct {
			status Status
			after  time.Duration
			advice string
		}{{Pending, MaxWait, "waiting"}, {Approved, MaxWait + 3*time.Second, "Repeat the call"}} {
			got, err := ap.Wait(ap.Context(), ci, id, time.Hour, ap.view, nil)
			assert.NoError(ap, err)
			if now := ap.Clock.Now(); got.Status != want.status || now.Sub(start) != want.after || !strings.Contains(got.Advice(now), want.advice) {
				ap.Errorf("after %s: %s", now.Sub(start), got.Advice(now))
			}
		}
		if _, err := ap.Wait(ap.Context(), identity.Caller{Tenant: "acme", Agent: "bot"}, id, 0, ap.view, nil); !errors.Is(err, ErrNotFound) {
			ap.Errorf("another caller: %v", err)
		}
	})
}
