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
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

var (
	ci    = identity.Caller{Tenant: "acme", Agent: "ci", Person: "ada@example.com"}
	grace = identity.Operator{Name: "grace", Role: config.RoleOperator}
)

type fixture struct {
	*testing.T
	*Store
	clock     *storetest.Clock
	state     *storetest.Watched
	view      *config.View
	announced *atomic.Int32
}

func each(t *testing.T, test func(f fixture)) {
	storetest.Each(t, func(t *testing.T, tables store.Tables, clock *storetest.Clock) {
		f := fixture{T: t, clock: clock, state: storetest.Watch(storetest.Queue(tables.State)), announced: new(atomic.Int32)}
		f.view = config.NewView(&config.Document{
			Tenants: []config.Tenant{{ID: "acme"}, {ID: "solo", AllowSelfApproval: true}},
			Agents:  []config.Agent{{ID: "profile", Tenant: "acme", Owner: "lin"}},
		})
		test(f.instance())
	})
}

func (f fixture) instance() fixture {
	f.Store = &Store{State: f.state, Now: f.clock.Now, Announce: func(context.Context, *Request) { f.announced.Add(1) }}
	return f
}

// race runs 32 racers on 4 instances.
func (f fixture) race(racer func(f fixture, i int)) {
	instances := []fixture{f, f.instance(), f.instance(), f.instance()}
	var racers sync.WaitGroup
	for i := range 32 {
		racers.Go(func() { racer(instances[i%4], i) })
	}
	racers.Wait()
}

func refund(arguments string) Call {
	return Call{
		Caller: ci, Server: "shop", Tool: "refund", PublicName: "shop__refund", Target: "https://shop.example/mcp", Pin: "pin1",
		Effect: config.EffectDestructive, Rule: "tenant.require_approval", CallID: "call1", Arguments: jsontext.Value(arguments),
	}
}

func (f fixture) find(call Call) (*Request, error) {
	return f.Find(f.Context(), call, f.view.Settings.Approvals, func(id string) string { return "https://gate.example/console/approvals/" + id })
}

func (f fixture) refusal(err error, code refusal.Code, says ...string) refusal.Error {
	f.Helper()
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || refused.Code != code || refused.Rule == "" {
		f.Errorf("got %v, want %s", err, code)
		return refusal.Error{}
	}
	for _, text := range says {
		if !strings.Contains(refused.Message, text) {
			f.Errorf("%q does not say %q", refused.Message, text)
		}
	}
	return *refused
}

func (f fixture) refused(call Call, code refusal.Code, says ...string) refusal.Error {
	f.Helper()
	_, err := f.find(call)
	return f.refusal(err, code, says...)
}

// ask returns the id of the pending request for a call.
func (f fixture) ask(call Call) string {
	f.Helper()
	return f.refused(call, refusal.ApprovalRequired, "waiting for an operator").Approval
}

func (f fixture) decide(id string, approve bool, reason string) {
	f.Helper()
	_, err := f.Decide(f.Context(), id, grace, approve, reason, f.view)
	assert.NoError(f, err)
}

func (f fixture) approved(call Call) *Request {
	f.Helper()
	request, err := f.find(call)
	assert.NoError(f, err)
	return request
}

func (f fixture) spend(request *Request) error {
	return f.Spend(f.Context(), request, f.clock.Now().Add(45*time.Second))
}

func (f fixture) get(id string) *Request {
	f.Helper()
	request, err := f.Get(f.Context(), id, grace)
	assert.NoError(f, err)
	return request
}

func TestLifeOfAnApproval(t *testing.T) {
	each(t, func(f fixture) {
		call := refund(`{"order":"A","amount":9007199254740993}`)
		asked := f.refused(call, refusal.ApprovalRequired, "not sent", "https://gate.example/console/approvals/apr-")
		id := asked.Approval
		if got := f.get(id); got.Status != Pending || string(got.Arguments) != string(call.Arguments) || got.Person != ci.Person || got.Target != call.Target || got.Link != asked.Link {
			f.Errorf("the operator sees %+v", got)
		}
		f.clock.Advance(59 * time.Minute)
		f.decide(id, true, "checked")
		f.clock.Advance(59 * time.Minute)

		repeat := refund(`{ "amount": 9007199254740993, "order": "\u0041" }`)
		repeat.CallID = "call2"
		assert.NoError(f, f.spend(f.approved(repeat)))
		if got := f.get(id); got.Status != Used || got.UsedBy != "call2" || got.DecidedBy != "grace" || got.Reason != "checked" {
			f.Errorf("got %+v", got)
		}
		f.clock.Advance(45*time.Second + 59*time.Second)
		if used := f.refused(call, refusal.ApprovalRequired, "already used"); used.Approval != id || f.announced.Load() != 1 {
			f.Errorf("a repeat within the minute opened %s", used.Approval)
		}
		f.clock.Advance(time.Second)
		call.ID = id
		if again := f.ask(call); again == id || f.get(id).Status != Used {
			f.Error("a later request reused the id")
		}
		f.clock.Advance(Retention + time.Minute)
		if _, err := f.Get(f.Context(), id, grace); !errors.Is(err, ErrNotFound) {
			f.Errorf("after retention: %v", err)
		}
	})
}

func TestAnApprovalCoversOnlyItsCall(t *testing.T) {
	each(t, func(f fixture) {
		const arguments = `{"amount":9007199254740993,"password":"one"}`
		id := f.ask(refund(arguments))
		f.decide(id, true, "")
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
				refused := f.refused(call, refusal.ApprovalRequired)
				if call.Caller.ID() != ci.ID() && strings.Contains(refused.Message+refused.Approval, id) {
					f.Errorf("another %s learns of the request: %v", name, refused)
				}
			}
		}
		call := refund(arguments)
		call.Caller.Key, call.ID = "rotated", "not an id \xff"
		assert.NoError(f, f.spend(f.approved(call)))
	})
}

func TestARewordedRepeatIsToldWhatDiffers(t *testing.T) {
	each(t, func(f fixture) {
		id := f.ask(refund(`{"order":"A","amount":5,"note":"broken","to":"x"}`))
		f.decide(id, true, "")

		named := refund(`{"order":"A","amount":6,"extra":1,"to":"x"}`)
		named.ID = id
		if got := f.refused(named, refusal.ApprovalRequired, `in "amount", "extra", "note".`); got.Approval != id || f.announced.Load() != 1 {
			f.Errorf("a repeat that names the id opened %s", got.Approval)
		}
		reworded := refund(`{"order":"A","amount":5,"note":"it broke","to":"x"}`)
		if got := f.refused(reworded, refusal.ApprovalRequired, "approved request "+id, `in "note".`); got.Approval == id {
			f.Error("a call that names no id has no request of its own")
		}
		if got := f.refused(refund(`{"order":"B","amount":9,"note":"late","to":"y"}`), refusal.ApprovalRequired); strings.Contains(got.Message, "differs") {
			f.Errorf("an unrelated call is taken for a repeat: %v", got)
		}
		changed := refund(`{"order":"A","amount":5,"note":"broken","to":"x"}`)
		changed.Pin = "pin2"
		f.refused(changed, refusal.ApprovalRequired, "definition")
		changed.Tool, changed.ID = "charge", id
		f.refused(changed, refusal.ApprovalRequired, "another tool")
	})
}

func TestRacingRepeatsAskOnceAndRunOnce(t *testing.T) {
	each(t, func(f fixture) {
		call, ids := refund(`{"order":"A"}`), make([]string, 32)
		f.race(func(f fixture, i int) { ids[i] = f.ask(call) })
		if ids = slices.Compact(ids); len(ids) != 1 || f.announced.Load() != 1 {
			f.Fatalf("%d announcements of %v", f.announced.Load(), ids)
		}
		var decided, sent atomic.Int32
		f.race(func(f fixture, _ int) {
			if _, err := f.Decide(f.Context(), ids[0], grace, true, "", f.view); err == nil {
				decided.Add(1)
			} else if !errors.Is(err, ErrNotPending) {
				f.Error(err)
			}
		})
		found := make([]*Request, 32)
		for i := range found {
			found[i] = f.approved(call)
		}
		f.race(func(f fixture, i int) {
			err := f.spend(found[i])
			if err == nil {
				sent.Add(1)
				return
			}
			f.refusal(err, refusal.ApprovalRequired, "already used")
			if err := f.Return(f.Context(), found[i]); err != nil {
				f.Error(err)
			}
			f.refused(call, refusal.ApprovalRequired, "already used")
		})
		if decided.Load() != 1 || sent.Load() != 1 || f.announced.Load() != 1 {
			f.Errorf("decided %d times, sent %d times, announced %d times", decided.Load(), sent.Load(), f.announced.Load())
		}
	})
}

func TestReturnUndoesOnlyItsOwnSpend(t *testing.T) {
	each(t, func(f fixture) {
		call := refund(``)
		f.decide(f.ask(call), true, "")
		first := f.approved(call)
		f.state.Lose(func(op storetest.Op, _ store.Key) error {
			return map[storetest.Op]error{storetest.OpPut: storetest.ErrDown}[op]
		})
		if err := f.spend(first); !errors.Is(err, storetest.ErrDown) {
			f.Errorf("a spend whose reply was lost: %v", err)
		}
		f.state.Lose(nil)
		assert.NoError(f, f.Return(f.Context(), first))
		assert.NoError(f, f.spend(f.approved(refund(`{}`))))
		assert.NoError(f, f.Return(f.Context(), first))
		f.refused(call, refusal.ApprovalRequired, "already used")
	})
}

func TestDenialAndExpiry(t *testing.T) {
	each(t, func(f fixture) {
		call := refund(`{}`)
		denied := f.ask(call)
		f.decide(denied, false, "wrong order")
		f.clock.Advance(59 * time.Minute)
		f.refused(call, refusal.ApprovalDenied, "wrong order")
		f.clock.Advance(time.Minute)

		ignored := f.ask(call)
		f.clock.Advance(time.Hour)
		if _, err := f.Decide(f.Context(), ignored, grace, true, "", f.view); !errors.Is(err, ErrNotPending) || f.get(ignored).Status != Expired {
			f.Errorf("approving an expired request: %v", err)
		}
		unused := f.ask(call)
		f.decide(unused, true, "")
		request := f.approved(call)
		f.clock.Advance(time.Hour)
		f.refusal(f.spend(request), refusal.ApprovalRequired, "expired")
		if last := f.ask(call); len(slices.Compact([]string{denied, ignored, unused, last})) != 4 || f.get(denied).Status != Denied {
			f.Error("requests share an id")
		}
	})
}

func TestCaps(t *testing.T) {
	each(t, func(f fixture) {
		f.view.Settings.Approvals.MaxPending = 5
		ids := make([]string, 32)
		f.race(func(f fixture, i int) {
			_, err := f.find(refund(fmt.Sprintf(`{"n":%d}`, i)))
			if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Approval != "" {
				ids[i] = refused.Approval
			} else {
				f.refusal(err, refusal.RateLimited, "5 requests waiting")
			}
		})
		if f.announced.Load() != 5 {
			f.Fatalf("%d requests were opened", f.announced.Load())
		}
		other := refund(`{}`)
		other.Caller.Agent = "bot"
		f.ask(other)
		f.decide(slices.Max(ids), false, "")
		f.ask(refund(`{"n":100}`))
		f.refused(refund(`{"n":101}`), refusal.RateLimited)
		f.clock.Advance(time.Hour)
		f.ask(refund(`{"n":101}`))
		if d, _, err := store.Load[callerIndex](f.Context(), f.state, callerIndexKey(ci.ID())); err != nil || len(d.Entries) != 1 {
			f.Errorf("the caller's index keeps %d entries, %v", len(d.Entries), err)
		}

		text := func(size int) Call { return refund(`{"t":"` + strings.Repeat(" ", size-8) + `"}`) }
		if got := f.get(f.ask(text(64 << 10))); len(got.Arguments) != 64<<10 {
			f.Errorf("the operator sees %d bytes", len(got.Arguments))
		}
		f.refused(text(64<<10+1), refusal.TooLarge)
		f.view.Settings.Approvals.MaxArgumentBytes = 1 << 20
		f.refused(text(store.MaxValue), refusal.TooLarge)
	})
}

func TestACrashWhileOpeningLeavesNoDuplicate(t *testing.T) {
	each(t, func(f fixture) {
		f.state.Fail(func(op storetest.Op, key store.Key) error {
			if op == storetest.OpPut && key.Partition == requestPartition {
				return storetest.ErrDown
			}
			return nil
		})
		if _, err := f.find(refund(`{}`)); !errors.Is(err, storetest.ErrDown) {
			f.Errorf("got %v", err)
		}
		f.state.Fail(nil)
		f.clock.Advance(time.Minute)
		id := f.ask(refund(`{}`))
		if page, err := f.List(f.Context(), grace, Filter{Status: Pending}); err != nil || len(page.Requests) != 1 || page.Requests[0].ID != id || f.announced.Load() != 1 {
			f.Errorf("got %+v, %v", page, err)
		}
	})
}

func TestSecretsAreNotStored(t *testing.T) {
	each(t, func(f fixture) {
		call := refund(`{"order":"A","db":{"password":"hunter2"},"note":"use upstream-credential","upstream-credential":1}`)
		call.Secrets, call.Run = redact.NewSecrets("upstream-credential"), "upstream-credential"
		id := f.ask(call)
		f.decide(id, false, "password=hunter2 is wrong")
		if got := f.get(id); !slices.Equal(got.Masked, []string{"db", "note", redact.Marker}) || !strings.Contains(string(got.Arguments), `"order":"A"`) {
			f.Errorf("got %s, masked %v", got.Arguments, got.Masked)
		}
		for _, key := range []store.Key{requestKey(id), callerIndexKey(ci.ID())} {
			item, err := f.state.Get(f.Context(), key)
			if text := string(item.Value); err != nil || strings.Contains(text, "hunter2") || strings.Contains(text, "upstream-credential") {
				f.Errorf("stored %s, %v", text, err)
			}
		}
	})
}

func TestWait(t *testing.T) {
	each(t, func(f fixture) {
		id, start := f.ask(refund(`{}`)), f.clock.Now()
		f.Sleep = func(_ context.Context, d time.Duration) error {
			if f.clock.Advance(d); f.clock.Now().Sub(start) == MaxWait+3*time.Second {
				f.decide(id, true, "")
			}
			return nil
		}
		for _, want := range []struct {
			status Status
			after  time.Duration
			advice string
		}{{Pending, MaxWait, "waiting"}, {Approved, MaxWait + 3*time.Second, "Repeat the call"}} {
			got, err := f.Wait(f.Context(), ci, id, time.Hour)
			assert.NoError(f, err)
			if now := f.clock.Now(); got.Status != want.status || now.Sub(start) != want.after || !strings.Contains(got.Advice(now), want.advice) {
				f.Errorf("after %s: %s", now.Sub(start), got.Advice(now))
			}
		}
		if _, err := f.Wait(f.Context(), identity.Caller{Tenant: "acme", Agent: "bot"}, id, 0); !errors.Is(err, ErrNotFound) {
			f.Errorf("another caller: %v", err)
		}
	})
}
