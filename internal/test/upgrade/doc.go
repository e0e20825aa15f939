// Package upgrade holds stored data as each version left it, and the tests that
// open it with today's code. It has no code but theirs. See docs/faults.md.
package upgrade
