package storetest

import (
	"sync/atomic"
	"time"
)

// A Clock moves only when it is told to.
type Clock struct {
	start   time.Time
	elapsed atomic.Int64
}

// NewClock returns a clock that starts at the real time.
func NewClock() *Clock { return &Clock{start: time.Now().Round(0)} }

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return c.start.Add(time.Duration(c.elapsed.Load())) }

// Advance moves the clock by d.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// Set moves the clock to t.
func (c *Clock) Set(t time.Time) { c.elapsed.Store(int64(t.Sub(c.start))) }
