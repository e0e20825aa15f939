package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	callsPerTurn = 50
	callers      = 16
)

// A sample is one column's figures in one run.
type sample struct{ p50, p99, ratio, perSecond, loadedP99 float64 }

// A result holds each column's sample from each run.
type result struct {
	name    string
	columns [][]sample
}

// lastID numbers requests, since a peer may refuse an id that is in use.
var lastID atomic.Int64

func measure(ctx context.Context, c benchCase, targets []*target, o options) (result, error) {
	r := result{name: c.name, columns: make([][]sample, len(targets))}
	if _, err := takeTurns(ctx, c, targets, 4*callsPerTurn); err != nil { // to warm up
		return r, err
	}
	for range o.runs {
		times, err := takeTurns(ctx, c, targets, o.calls)
		if err != nil {
			return r, err
		}
		for i, t := range targets {
			s := sample{p50: quantile(times[i], 0.5), p99: quantile(times[i], 0.99)}
			s.ratio = s.p50 / quantile(times[bareProxy], 0.5)
			if s.perSecond, s.loadedP99, err = underLoad(ctx, c, t, o.loadFor); err != nil {
				return r, err
			}
			r.columns[i] = append(r.columns[i], s)
		}
	}
	return r, nil
}

// takeTurns returns each target's times for one caller, in microseconds.
func takeTurns(ctx context.Context, c benchCase, targets []*target, calls int) ([][]float64, error) {
	times := make([][]float64, len(targets))
	var reply bytes.Buffer
	for range calls / callsPerTurn {
		for i, t := range targets {
			request := t.request(c)
			for range callsPerTurn {
				began := time.Now()
				if _, err := t.post(ctx, request, lastID.Add(1), &reply); err != nil {
					return nil, err
				}
				times[i] = append(times[i], float64(time.Since(began).Nanoseconds())/1000)
			}
		}
	}
	return times, nil
}

func underLoad(ctx context.Context, c benchCase, t *target, length time.Duration) (perSecond, p99 float64, _ error) {
	times := make([][]float64, callers)
	var group errgroup.Group
	request, began := t.request(c), time.Now()
	for i := range callers {
		group.Go(func() error {
			var reply bytes.Buffer
			for sent := began; sent.Sub(began) < length; sent = time.Now() {
				if _, err := t.post(ctx, request, lastID.Add(1), &reply); err != nil {
					return err
				}
				times[i] = append(times[i], float64(time.Since(sent).Nanoseconds())/1000)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, 0, err
	}
	all := slices.Concat(times...)
	return float64(len(all)) / time.Since(began).Seconds(), quantile(all, 0.99), nil
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

// report prints a Markdown table for each figure, with the median of the runs.
func report(w io.Writer, targets []*target, results []result) {
	for _, table := range []struct {
		title, format string
		figure        func(sample) float64
	}{
		{"p50, as a multiple of the bare proxy's", "%.2f", func(s sample) float64 { return s.ratio }},
		{"p50 in µs", "%.0f", func(s sample) float64 { return s.p50 }},
		{"p99 in µs", "%.0f", func(s sample) float64 { return s.p99 }},
		{fmt.Sprintf("Calls a second, with %d callers", callers), "%.0f", func(s sample) float64 { return s.perSecond }},
		{fmt.Sprintf("p99 in µs, with %d callers", callers), "%.0f", func(s sample) float64 { return s.loadedP99 }},
	} {
		fmt.Fprintf(w, "\n| %-38s |", table.title)
		for _, t := range targets {
			fmt.Fprintf(w, " %10s |", t.name)
		}
		fmt.Fprintf(w, "\n| %s |%s", strings.Repeat("-", 38), strings.Repeat(" ---------: |", len(targets)))
		for _, r := range results {
			fmt.Fprintf(w, "\n| %-38s |", r.name)
			for _, samples := range r.columns {
				var runs []float64
				for _, s := range samples {
					runs = append(runs, table.figure(s))
				}
				fmt.Fprintf(w, " %10s |", fmt.Sprintf(table.format, quantile(runs, 0.5)))
			}
		}
		fmt.Fprintln(w)
	}
}
