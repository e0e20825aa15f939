package store

import "time"

// ClockSkew is how far another instance's clock may be ahead of this one's.
const ClockSkew = time.Minute

// InFuture reports whether the stored time of something that has happened lies too far ahead to be true.
// A clock was wrong, then or now, so the time says nothing of how long ago that was.
func InFuture(stored, now time.Time) bool { return stored.Sub(now) > ClockSkew }
