package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/store"
)

// Contract checks what every store.Table must do. open returns an empty table.
func Contract(t *testing.T, open func(t *testing.T, now func() time.Time) store.Table) {
	for _, test := range []struct {
		name string
		run  func(contract)
	}{
		{"items", contract.items},
		{"conditions", contract.conditions},
		{"expiry", contract.expiry},
		{"counters", contract.counters},
		{"ranges", contract.ranges},
		{"large pages", contract.largePages},
		{"expired pages", contract.expiredPages},
		{"a long run of expired items", contract.expiredRun},
		{"limits", contract.limits},
		{"cancellation", contract.cancellation},
		{"racing writes", contract.racingWrites},
		{"racing counters", contract.racingCounters},
	} {
		t.Run(test.name, func(t *testing.T) {
			clock := NewClock()
			clock.Advance(-time.Duration(clock.Now().Nanosecond()))
			test.run(contract{T: t, ctx: t.Context(), table: open(t, clock.Now), clock: clock})
		})
	}
}

type contract struct {
	*testing.T
	ctx   context.Context
	table store.Table
	clock *Clock
}

const racers = 8

var never time.Time

func key(sort string) store.Key { return store.Key{Partition: "p", Sort: sort} }

func (c contract) after(d time.Duration) time.Time { return c.clock.Now().Add(d) }

func (c contract) is(err, want error) {
	c.Helper()
	if !errors.Is(err, want) {
		c.Fatalf("got error %v, want %v", err, want)
	}
}

func (c contract) put(sort, value string, expires time.Time, cond store.Condition, want error) store.Version {
	c.Helper()
	version, err := c.table.Put(c.ctx, store.Item{Key: key(sort), Value: []byte(value), Expires: expires}, cond)
	c.is(err, want)
	return version
}

func (c contract) holds(sort, value string) store.Item {
	c.Helper()
	item, err := c.table.Get(c.ctx, key(sort))
	c.is(err, nil)
	if item.Key != key(sort) || !bytes.Equal(item.Value, []byte(value)) {
		c.Fatalf("%q holds %.40q under %v, want %.40q", sort, item.Value, item.Key, value)
	}
	return item
}

func (c contract) lacks(sort string) {
	c.Helper()
	_, err := c.table.Get(c.ctx, key(sort))
	c.is(err, store.ErrNotFound)
}

func (c contract) add(delta int64, expires time.Time, want int64) {
	c.Helper()
	if sum, err := c.table.Add(c.ctx, key("n"), delta, expires); err != nil || sum != want {
		c.Fatalf("adding %d gave %d, %v; want %d", delta, sum, err, want)
	}
}

func (c contract) lists(r store.Range, want ...string) {
	c.Helper()
	r.Partition = "p"
	items, err := c.table.Query(c.ctx, r)
	c.is(err, nil)
	var got []string
	for _, item := range items {
		got = append(got, item.Sort)
	}
	if !slices.Equal(got, want) {
		c.Fatalf("%+v lists %q, want %q", r, got, want)
	}
}

func (c contract) items() {
	c.lacks("a")
	seen := map[store.Version]bool{"": true}
	for _, value := range []string{"one", "one", "\x00\xff'\"", ""} {
		version := c.put("a", value, never, store.Always, nil)
		if item := c.holds("a", value); item.Version != version || seen[version] || !item.Expires.IsZero() {
			c.Fatalf("wrote version %q after %v, and read %+v", version, seen, item)
		}
		seen[version] = true
	}
	for range 2 {
		c.is(c.table.Delete(c.ctx, key("a"), store.Always), nil)
		c.lacks("a")
	}
}

func (c contract) conditions() {
	c.put("a", "x", never, store.IfVersion("made-up"), store.ErrConflict)
	first := c.put("a", "1", never, store.IfAbsent, nil)
	c.put("a", "x", never, store.IfAbsent, store.ErrConflict)
	second := c.put("a", "2", never, store.IfVersion(first), nil)
	c.put("a", "x", never, store.IfVersion(first), store.ErrConflict)
	c.is(c.table.Delete(c.ctx, key("a"), store.IfVersion(first)), store.ErrConflict)
	c.is(c.table.Delete(c.ctx, key("a"), store.IfAbsent), store.ErrConflict)
	c.holds("a", "2")
	c.is(c.table.Delete(c.ctx, key("a"), store.IfVersion(second)), nil)
	c.is(c.table.Delete(c.ctx, key("a"), store.IfVersion(second)), store.ErrConflict)
	c.is(c.table.Delete(c.ctx, key("a"), store.IfAbsent), nil)
}

func (c contract) expiry() {
	version := c.put("a", "1", c.after(1500*time.Millisecond), store.Always, nil)
	if got := c.holds("a", "1").Expires; !got.Equal(c.after(2 * time.Second)) {
		c.Fatalf("expires at %v, want it rounded up to %v", got, c.after(2*time.Second))
	}
	c.clock.Advance(2*time.Second - 1)
	c.put("a", "x", never, store.IfAbsent, store.ErrConflict)
	c.clock.Advance(1)
	c.lacks("a")
	c.lists(store.Range{})
	c.put("a", "x", never, store.IfVersion(version), store.ErrConflict)
	c.is(c.table.Delete(c.ctx, key("a"), store.IfVersion(version)), store.ErrConflict)
	c.put("a", "2", never, store.IfAbsent, nil)
	c.clock.Advance(1000 * time.Hour)
	c.holds("a", "2")
	c.put("b", "1", time.Unix(0, 0), store.Always, nil)
	c.lacks("b")
}

func (c contract) counters() {
	c.add(2, c.after(time.Second), 2)
	c.add(-5, c.after(time.Minute), -3)
	c.clock.Advance(time.Second)
	c.add(0, c.after(time.Second), -3)
	version := c.holds("n", "-3").Version
	c.clock.Advance(time.Second)
	c.lacks("n")
	c.add(7, never, 7)
	c.clock.Advance(time.Hour)
	c.add(1<<40, never, 1<<40+7)
	c.is(c.table.Delete(c.ctx, key("n"), store.IfVersion(version)), store.ErrConflict)
	c.put("n", "text", never, store.Always, nil)
	c.holds("n", "text")
	c.add(1, never, 1)
	c.holds("n", "1")
}

func (c contract) ranges() {
	// In UTF-16 the last two would change places, and in most collations the first four.
	all := []string{"10", "9", "B", "a", "a#1", "a#é", "a#😀", "ab", "\uFF5E", "😀"}
	for _, sort := range slices.Backward(all) {
		c.put(sort, sort, never, store.Always, nil)
	}
	_, err := c.table.Put(c.ctx, store.Item{Key: store.Key{Partition: "pp", Sort: "a"}}, store.Always)
	c.is(err, nil)
	c.lists(store.Range{}, all...)
	c.lists(store.Range{Limit: 100}, all...)
	c.lists(store.Range{Limit: 2}, "10", "9")
	c.lists(store.Range{Limit: 2, Descending: true}, "😀", "\uFF5E")
	c.lists(store.Range{From: "ab"}, "ab", "\uFF5E", "😀")
	c.lists(store.Range{To: "B"}, "10", "9", "B")
	c.lists(store.Range{From: "9", To: "a", Descending: true}, "a", "B", "9")
	c.lists(store.Range{From: "a", To: "a"}, "a")
	c.lists(store.Range{From: "b", To: "a"})
	c.lists(store.Prefix("p", "a#"), "a#1", "a#é", "a#😀")
}

func (c contract) largePages() {
	all := []string{"a", "b", "c", "d"}
	for _, sort := range all {
		c.put(sort, strings.Repeat(sort, 270<<10), never, store.Always, nil)
	}
	c.lists(store.Range{}, all...)
	c.lists(store.Range{Limit: 4, Descending: true}, "d", "c", "b", "a")
}

func (c contract) expiredRun() {
	var live []string
	for i := range 600 {
		sort, expires := fmt.Sprintf("%03d", i), c.after(time.Second)
		if i%290 == 5 {
			live, expires = append(live, sort), never
		}
		c.put(sort, "x", expires, store.Always, nil)
	}
	c.clock.Advance(time.Second)
	c.lists(store.Range{}, live...)
	c.lists(store.Range{Limit: 2, Descending: true}, live[2], live[1])
	// SQLite stops at random, in four queries of five.
	for tries, stops := 0, 0; stops == 0; tries++ {
		var found []string
		for r := (store.Range{Partition: "p", To: "400", Limit: 10, Resumable: true}); ; stops++ {
			items, err := c.table.Query(c.ctx, r)
			c.is(err, nil)
			for _, item := range items {
				if !item.Placeholder {
					found = append(found, item.Sort)
				}
			}
			if len(items) == 0 || !items[len(items)-1].Placeholder {
				break
			}
			if r.From = items[len(items)-1].Sort + "!"; r.From > r.To+"!" {
				c.Fatalf("the query stopped at %q, outside its range", r.From)
			}
		}
		if !slices.Equal(found, live[:2]) || tries == 20 {
			c.Fatalf("after %d tries and %d stops, found %q of %q", tries, stops, found, live)
		}
	}
}

func (c contract) expiredPages() {
	for i := range 30 {
		expires := c.after(time.Second)
		if i%12 == 5 {
			expires = never
		}
		c.put(fmt.Sprintf("%02d", i), "x", expires, store.Always, nil)
	}
	c.clock.Advance(time.Second)
	c.lists(store.Range{Limit: 2}, "05", "17")
	c.lists(store.Range{Limit: 4, Descending: true}, "29", "17", "05")
}

func (c contract) limits() {
	longest, largest := strings.Repeat("k", store.MaxSort), strings.Repeat("v", store.MaxValue)
	c.put(longest, largest, never, store.Always, nil)
	c.put(longest, largest+"v", never, store.Always, store.ErrTooLarge)
	c.holds(longest, largest)
	for _, sort := range []string{"", "\xff", longest + "k"} {
		_, putErr := c.table.Put(c.ctx, store.Item{Key: key(sort)}, store.Always)
		_, addErr := c.table.Add(c.ctx, key(sort), 1, never)
		if putErr == nil || addErr == nil {
			c.Errorf("key %.10q: put gave %v and add gave %v, want errors", sort, putErr, addErr)
		}
		c.lacks(sort)
	}
}

func (c contract) cancellation() {
	ctx, cancel := context.WithCancel(c.ctx)
	cancel()
	_, err := c.table.Put(ctx, store.Item{Key: key("a")}, store.Always)
	c.is(err, context.Canceled)
	_, err = c.table.Get(ctx, key("a"))
	c.is(err, context.Canceled)
	c.lacks("a")
}

func race(racer func()) {
	var group sync.WaitGroup
	for range racers {
		group.Go(racer)
	}
	group.Wait()
}

func (c contract) racingWrites() {
	cond := store.IfAbsent
	for range 3 {
		var winners atomic.Int32
		race(func() {
			if _, err := c.table.Put(c.ctx, store.Item{Key: key("a")}, cond); err == nil {
				winners.Add(1)
			} else if !errors.Is(err, store.ErrConflict) {
				c.Error(err)
			}
		})
		if winners.Load() != 1 {
			c.Fatalf("%d writers won under %+v", winners.Load(), cond)
		}
		cond = store.IfVersion(c.holds("a", "").Version)
	}
}

// racingCounters starts on an expired counter, which exactly one racer must restart.
func (c contract) racingCounters() {
	c.add(100, c.after(time.Second), 100)
	c.clock.Advance(time.Second)
	var sums sync.Map
	race(func() {
		for range 3 {
			sum, err := c.table.Add(c.ctx, key("n"), 1, never)
			if _, repeated := sums.LoadOrStore(sum, true); err != nil || repeated {
				c.Errorf("sum %d, repeated %t, error %v", sum, repeated, err)
			}
		}
	})
	c.holds("n", fmt.Sprint(3*racers))
}

// RefusesFormat checks the part of the contract for which the caller must plant an item of a later format.
func RefusesFormat(t *testing.T, table store.Table, planted store.Key) {
	t.Helper()
	_, addErr := table.Add(t.Context(), planted, 1, never)
	_, getErr := table.Get(t.Context(), planted)
	_, queryErr := table.Query(t.Context(), store.Range{Partition: planted.Partition})
	for op, err := range map[Op]error{OpAdd: addErr, OpGet: getErr, OpQuery: queryErr} {
		if !errors.Is(err, store.ErrFormat) {
			t.Errorf("%s gave %v", op, err)
		}
	}
}
