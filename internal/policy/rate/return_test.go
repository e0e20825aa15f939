package rate

import (
	"math/rand/v2"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestAPlaceThatIsGivenBackIsFreeForOneCall(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		base.Clock.Set(base.Clock.Now().Truncate(time.Minute).Add(time.Minute))
		here, there := &Limiter{State: base.StateTable, Now: base.Clock.Now}, &Limiter{State: base.StateTable, Now: base.Clock.Now}
		one := limit("agent", 1)
		quota := assert.OK(here.Take(t.Context(), []Limit{one}))(t)
		assert.Equal(t, take(t, here, one)+" "+take(t, there, one), "agent.rate_limit agent.rate_limit")
		assert.NoError(t, here.Return(t.Context(), quota))
		assert.NoError(t, here.Return(t.Context(), assert.OK(here.Take(t.Context(), []Limit{one}))(t)))
		base.Clock.Advance(trustFull)
		assert.Equal(t, take(t, there, one), "")
		assert.Equal(t, take(t, here, one), "agent.rate_limit")
	})
}

func TestNoWindowPassesMoreThanItsLimit(t *testing.T) {
	base := storetest.New(t)
	random := rand.New(rand.NewPCG(1, 1))
	sometimes := func(storetest.Op, store.Key) error {
		if random.IntN(20) == 0 {
			return storetest.ErrDown
		}
		return nil
	}
	base.StateTable.Fail(sometimes)
	base.StateTable.Lose(sometimes)
	instances := [2]Limiter{{State: base.StateTable, Now: base.Clock.Now}, {State: base.StateTable, Now: base.Clock.Now}}
	var out []Quota
	held, returned := map[window]int{}, 0
	for step := range 1500 {
		l := &instances[random.IntN(2)]
		if base.Clock.Advance(time.Duration(random.IntN(3)) * time.Second); len(out) > 0 && random.IntN(4) == 0 {
			quota := out[len(out)-1]
			out, returned = out[:len(out)-1], returned+1
			_ = l.Return(t.Context(), quota)
			for _, w := range quota.windows {
				held[w]--
			}
		} else if quota, err := l.Take(t.Context(), []Limit{limit([]string{"a", "b"}[random.IntN(2)], 3), limit("tenant", 5)}); err == nil {
			out = append(out, quota)
			for _, w := range quota.windows {
				if held[w]++; held[w] > w.Calls {
					t.Fatalf("step %d: %d calls hold %v", step, held[w], w)
				}
			}
		}
	}
	if returned < 100 {
		t.Errorf("only %d calls gave their quota back", returned)
	}
}
