package breaker_test

import (
	"strings"
	"testing"
	"time"

	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
)

func (sb *sharedBreaker) state() breaker.State {
	sb.Helper()
	return assert.OK(sb.instances[0].State(sb.Context(), "a"))(sb)
}

func TestTheCauseIsKeptUntilASuccess(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sb := breakerOn(base)
		b := sb.instances[0]
		b.ReportCause(t.Context(), sb.server, sb.admit(0), breaker.Failure, "connection\nrefused"+strings.Repeat("!", 1000))
		if s := sb.state(); !strings.HasPrefix(s.Cause, "connection") || strings.Contains(s.Cause, "\n") || len(s.Cause) > 210 || !s.LastFailure.Equal(sb.Clock.Now()) {
			t.Errorf("the breaker is %+v", s)
		}
		b.Report(t.Context(), sb.server, assert.OK(b.AdmitCheck(t.Context(), sb.view, sb.server, sb.Clock.Now()))(t), breaker.Success)
		assert.Equal(t, sb.state().Cause, "")
	})
}

func TestATestGoesOutOfTurn(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		sb := breakerOn(base)
		test := func(result breaker.Result) {
			b := sb.instances[1]
			b.ReportCause(t.Context(), sb.server, assert.OK(b.AdmitTest(t.Context(), sb.view, sb.server))(t), result, "still down")
		}
		sb.call(0, breaker.Failure, 5)
		want := sb.state()
		sb.Clock.Advance(10 * time.Second)
		test(breaker.Failure)
		want.Cause, want.LastFailure = "still down", sb.Clock.Now().UTC()
		assert.Equal(t, sb.state(), want)

		sb.Clock.Advance(20 * time.Second)
		probe := sb.admit(0)
		test(breaker.Success)
		sb.instances[0].Report(t.Context(), sb.server, probe, breaker.Failure)
		sb.expect(breaker.Closed, 5, 1)
	})
}

func TestATimeFromAFastClockIsNotTrusted(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		for _, probing := range []bool{false, true} {
			sb := breakerOn(base)
			assert.NoError(t, sb.instances[0].Reset(t.Context(), "a"))
			sb.Clock.Advance(time.Hour)
			sb.call(0, breaker.Failure, 5)
			if probing {
				sb.Clock.Advance(30 * time.Second)
				sb.admit(0)
			}
			sb.Clock.Advance(-time.Hour)
			assert.OK(sb.instances[1].Peek(t.Context(), sb.view, sb.server))(t)
			assert.Equal(t, len(sb.stampede()), 1, "probes")
		}
	})
}
