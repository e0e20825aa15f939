// Package model interleaves operators' and callers' actions at random, and after each
// compares what every credential ever issued can do with a simple model's answer.
package model
