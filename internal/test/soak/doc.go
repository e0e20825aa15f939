// Package soak holds the tests that show the gateway keeping its promises under
// faults, and at its limits. It has no code but theirs. See docs/faults.md.
package soak
