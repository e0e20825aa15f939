package breaker

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"mcpgate/internal/config"
)

// model is the breaker told another way. It has no generations: a transition strikes out every request in flight.
type model struct {
	limits               config.Breaker
	tripped              bool
	blockedUntil         time.Time
	calls, checks, trips int
	inFlight             map[int]bool
}

func (m *model) admit(id int, now, lease time.Time) bool {
	if m.tripped {
		if now.Before(m.blockedUntil) {
			return false
		}
		clear(m.inFlight)
		m.blockedUntil = lease
	}
	m.inFlight[id] = true
	return true
}

func (m *model) report(id int, check bool, result Result, now time.Time) {
	if !m.inFlight[id] {
		return
	}
	switch result {
	case Neutral:
		m.blockedUntil = now
	case Success:
		m.tripped, m.checks = false, 0
		if !check {
			m.calls, m.trips = 0, 0
		}
	case Failure:
		if check {
			m.checks++
		} else {
			m.calls++
		}
		if m.tripped || m.calls+m.checks >= m.limits.Threshold {
			clear(m.inFlight)
			m.tripped = true
			m.trips++
			m.blockedUntil = now.Add(time.Duration(math.Min(float64(m.limits.Base)*math.Pow(2, float64(m.trips-1)), float64(m.limits.Max))))
		}
	}
}

func (m *model) reset() {
	if m.tripped || m.calls+m.checks+m.trips > 0 {
		*m = model{limits: m.limits, inFlight: map[int]bool{}}
	}
}

func TestStateAgreesWithModel(t *testing.T) {
	type request struct {
		id     int
		permit Permit
	}
	probes := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		limits := config.Breaker{Threshold: 1 + random.IntN(5), Base: config.Duration(30 * time.Second), Max: config.Duration(200 * time.Second)}
		s, m, now := Initial(), &model{limits: limits, inFlight: map[int]bool{}}, time.Unix(1e9, 0)
		var out []request
		for step := range 400 {
			switch action := random.IntN(100); {
			case action < 40:
				lease := now.Add(45 * time.Second)
				next, permit, ok := s.Admit(now, lease)
				if ok != m.admit(step, now, lease) || ok && permit.Probe != m.tripped {
					t.Fatalf("seed %d, step %d: %+v gave %+v, %v; the model is %+v", seed, step, s, permit, ok, m)
				}
				if s, permit.Check = next, random.IntN(3) == 0; ok {
					out = append(out, request{step, permit})
				}
				if permit.Probe {
					probes++
				}
			case action < 75 && len(out) > 0:
				i, result := random.IntN(len(out)), []Result{Failure, Failure, Failure, Success, Neutral}[random.IntN(5)]
				s = s.Report(limits, out[i].permit, result, "", now)
				m.report(out[i].id, out[i].permit.Check, result, now)
				out = append(out[:i], out[i+1:]...)
			case action == 99:
				s = s.Reset()
				m.reset()
			default:
				now = now.Add(time.Duration(random.IntN(4)) * 15 * time.Second)
			}
			if (s.Phase != Closed) != m.tripped || s.Failures != m.calls || s.FailedChecks != m.checks || s.Trips != m.trips {
				t.Fatalf("seed %d, step %d: %+v; the model is %+v", seed, step, s, m)
			}
		}
	}
	if probes < 1000 {
		t.Errorf("the runs reached only %d probes", probes)
	}
}

func TestBackoff(t *testing.T) {
	for n, want := range map[int]time.Duration{1: 30, 2: 60, 5: 480, 6: 600, 40: 600, 64: 600, 1 << 20: 600} {
		if got := Backoff(30*time.Second, 600*time.Second, n); got != want*time.Second {
			t.Errorf("wait %d is %v, want %d s", n, got, want)
		}
	}
}
