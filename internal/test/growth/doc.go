// Package growth holds `make bench-growth`, which measures operations on a gateway of 500 servers and on one
// of a tenth of that size. docs/growth.md has the method and the results.
package growth
