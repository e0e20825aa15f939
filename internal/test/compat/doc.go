// Package compat holds a record of each release's interface, and the test that
// today's program still offers all of it. It has no code but the test's. See docs/upgrade.md.
package compat
