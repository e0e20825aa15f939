package breaker_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
)

var callsFault = breaker.Verdict{Tenant: breaker.Failure, Cause: strings.Repeat("<", 300)}

func (sb *sharedBreaker) tryAs(instance int, tenant, tool string) (breaker.Pass, error) {
	return sb.instances[instance].AdmitCall(sb.Context(), sb.view, sb.server, breaker.ToolScope(sb.view, tenant, tool), sb.Clock.Now().Add(10*time.Second))
}

func (sb *sharedBreaker) failAs(tenant, tool string, times int) {
	sb.Helper()
	for range times {
		sb.instances[0].ReportCall(sb.Context(), sb.server, assert.OK(sb.tryAs(0, tenant, tool))(sb), callsFault)
	}
}

func TestATenantsBreakerHasOneProbeAndTheSameWaits(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sb := breakerOn(base)
		late := assert.OK(sb.tryAs(0, "acme", "get"))(t)
		sb.failAs("acme", "get", 5)
		for _, wait := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
			_, err := sb.tryAs(0, "acme", "get")
			sb.refused(err, wait)
			sb.Clock.Advance(wait)
			var group sync.WaitGroup
			var probes atomic.Int32
			var probe atomic.Value
			for i := range 16 {
				group.Go(func() {
					if pass, err := sb.tryAs(i%4, "acme", "get"); err == nil {
						probes.Add(1)
						probe.Store(pass)
					}
				})
			}
			group.Wait()
			assert.Equal(t, probes.Load(), 1, "probes")
			assert.OK(sb.tryAs(0, "bolt", "get"))(t)
			sb.instances[0].ReportCall(t.Context(), sb.server, probe.Load().(breaker.Pass), callsFault)
		}
		sb.expect(breaker.Closed, 0, 0)

		assert.NoError(t, sb.instances[0].Reset(t.Context(), "a"))
		sb.instances[0].ReportCall(t.Context(), sb.server, late, callsFault)
		sb.failAs("acme", "get", 5) // The late result was not the first of five.
	})
}

func TestARecordIsBoundedAndNoTenantPushesOutAnother(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	size := func() int {
		return len(assert.OK(sb.StateTable.Get(t.Context(), store.Key{Partition: "breaker#servers", Sort: "a"}))(t).Value)
	}
	sb.failAs("bolt", "get", 5)
	for i := range 100 {
		sb.failAs("acme", fmt.Sprint("tool", i), 1)
		sb.Clock.Advance(5 * time.Second)
	}
	sb.failAs("bolt", "get", 1)
	if t.Logf("one tenant: %d bytes", size()); size() > 10<<10 {
		t.Error("that is too many")
	}
	for i := range 200 {
		sb.failAs(fmt.Sprint("tenant", i/4), fmt.Sprint("tool", i), 1)
	}
	if t.Logf("fifty tenants: %d bytes", size()); size() > 64<<10 {
		t.Error("that is too many")
	}
	_, err := sb.tryAs(1, "bolt", "get")
	sb.refused(err, time.Minute)

	sb.Clock.Advance(2 * time.Hour)
	assert.Equal(t, len(assert.OK(sb.instances[0].List(t.Context(), sb.view))(t)["a"].Tenants), 0, "breakers after two idle hours")
}

func TestCallsThatFailOnManyToolsInTurnAreStillStopped(t *testing.T) {
	for _, c := range []struct{ tenants, tools int }{{1, 17}, {1, 100}, {30, 10}} {
		sb := breakerOn(storetest.New(t))
		sent := 0
		for range 6 { // one round more than the threshold
			sent = 0
			for i := range c.tenants * c.tools {
				if pass, err := sb.tryAs(0, fmt.Sprint("tenant", i%c.tenants), fmt.Sprint("tool", i/c.tenants)); err == nil {
					sb.instances[0].ReportCall(t.Context(), sb.server, pass, callsFault)
					sent++
				}
			}
		}
		assert.Equal(t, sent, 0, fmt.Sprint("calls sent in the last round of ", c))
		assert.OK(sb.tryAs(0, "bolt", "tool0"))(t)
	}
}

func TestACheckTakesTheProbeFromCallsButNotFromACheck(t *testing.T) {
	sb := breakerOn(storetest.New(t))
	check := func() error {
		_, err := sb.instances[0].AdmitCheck(t.Context(), sb.view, sb.server, sb.Clock.Now().Add(10*time.Second))
		return err
	}
	sb.call(0, breaker.Failure, 5)
	sb.Clock.Advance(30 * time.Second)
	sb.failAs("acme", "get", 1)
	sb.Clock.Advance(breaker.ProbePatience / 2)
	assert.OK(sb.tryAs(0, "acme", "get"))(t) // A second probe does not start the patience anew.
	sb.refused(check(), 5*time.Second)
	sb.Clock.Advance(breaker.ProbePatience / 2)
	assert.NoError(t, check())
	sb.Clock.Advance(breaker.ProbePatience)
	sb.refused(check(), 5*time.Second)
}
