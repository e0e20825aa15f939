package cache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/store/cache"
)

var errDown = errors.New("down")

// A source numbers its loads, and is what its cache loads from.
type source struct {
	cache.Cache[string, int]
	loads atomic.Int32
	takes time.Duration
	err   error
}

func run(t *testing.T, test func(*testing.T, *source)) {
	synctest.Test(t, func(t *testing.T) {
		s := &source{}
		s.Fresh, s.Grace, s.Now = cache.Fresh, cache.Grace, time.Now
		s.Load = func(ctx context.Context, _ string, _ int) (int, error) {
			n := s.loads.Add(1)
			time.Sleep(s.takes)
			return int(n), errors.Join(s.err, ctx.Err())
		}
		test(t, s)
	})
}

func (s *source) gives(t *testing.T, want int, wantStale bool, wantErr error) {
	t.Helper()
	if got, stale, err := s.Get(t.Context(), "k"); got != want || stale != wantStale || !errors.Is(err, wantErr) {
		t.Errorf("got %d, %t, %v; want %d, %t, %v", got, stale, err, want, wantStale, wantErr)
	}
}

func TestValueIsFreshThenStaleThenGone(t *testing.T) {
	run(t, func(t *testing.T, s *source) {
		s.gives(t, 1, false, nil)
		time.Sleep(cache.Fresh - 1)
		s.gives(t, 1, false, nil)
		time.Sleep(time.Nanosecond)
		s.gives(t, 2, false, nil)
		s.err = errDown
		time.Sleep(cache.Grace - 1)
		s.gives(t, 2, true, nil)
		time.Sleep(time.Nanosecond)
		s.gives(t, 0, false, errDown)
		s.err = nil
		s.gives(t, 0, false, errDown) // A failed load is not repeated at once.
		time.Sleep(time.Second)
		s.gives(t, 4, false, nil)
	})
}

func TestClockSetBackReloads(t *testing.T) {
	run(t, func(t *testing.T, s *source) {
		s.gives(t, 1, false, nil)
		s.Now = func() time.Time { return time.Now().Add(-time.Hour) }
		s.gives(t, 2, false, nil)
	})
}

func TestRequestsShareLoads(t *testing.T) {
	for takes, want := range map[time.Duration]int{time.Second: 1, 2 * cache.Fresh: 2} {
		run(t, func(t *testing.T, s *source) {
			s.takes = takes
			var group sync.WaitGroup
			group.Go(func() { s.gives(t, 1, false, nil) })
			synctest.Wait()
			for range 20 {
				group.Go(func() { s.gives(t, want, false, nil) })
			}
			group.Wait()
		})
	}
}

func TestCallerThatLeavesFailsOnlyItself(t *testing.T) {
	run(t, func(t *testing.T, s *source) {
		s.takes = time.Second
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		go func() { _, _, _ = s.Get(ctx, "k") }()
		synctest.Wait()
		if _, _, err := s.Get(ctx, "k"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a waiter that left got %v", err)
		}
		s.gives(t, 1, false, nil)
	})
}

func TestOvertakenLoadIsNotKept(t *testing.T) {
	for _, test := range []struct {
		overtake func(*source)
		want     int
	}{
		{func(s *source) { s.Set("k", 99) }, 99},
		{func(s *source) { s.Forget("k") }, 2},
		{func(s *source) { s.ForgetAll() }, 2},
	} {
		run(t, func(t *testing.T, s *source) {
			s.takes = time.Second
			go s.gives(t, 1, false, nil)
			synctest.Wait()
			test.overtake(s)
			time.Sleep(2 * time.Second)
			s.gives(t, test.want, false, nil)
		})
	}
}

func TestForgottenValueIsOfferedToLoadButNeverServed(t *testing.T) {
	run(t, func(t *testing.T, s *source) {
		offered := 0
		s.Load = func(_ context.Context, _ string, previous int) (int, error) {
			offered = previous
			return 0, errDown
		}
		s.Set("k", 7)
		s.Forget("k")
		if s.gives(t, 0, false, errDown); offered != 7 {
			t.Errorf("Load was offered %d", offered)
		}
	})
}

func TestLimitEvictsButNotUnderALoad(t *testing.T) {
	run(t, func(t *testing.T, s *source) {
		s.Limit, s.takes = 1, time.Second
		go s.gives(t, 1, false, nil)
		synctest.Wait()
		s.Set("other", 0)
		s.gives(t, 1, false, nil)
		synctest.Wait()
		s.Set("third", 0)
		s.gives(t, 2, false, nil)
	})
}

func TestPanicInLoadFreesTheKey(t *testing.T) {
	run(t, func(t *testing.T, s *source) {
		load := s.Load
		s.Load = func(context.Context, string, int) (int, error) { panic("load") }
		func() {
			defer func() { _ = recover() }()
			_, _, _ = s.Get(t.Context(), "k")
		}()
		s.Load = load
		s.gives(t, 1, false, nil)
	})
}
