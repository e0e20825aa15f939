// Package growth holds `make bench-growth`, which measures operations on a gateway of 500 servers and on one
// of a tenth of that size.
package growth
