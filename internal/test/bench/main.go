// Bench times `mcpgate serve` beside a bare reverse proxy: first with calls that are seconds
// apart, and then back to back. They take turns, so that a noisy moment falls on all of them.
// docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type options struct {
	gateway, upstream, only string
	peers                   []*target
	runs, calls             int
	loadFor                 time.Duration

	rounds                   int
	storeDelay, networkDelay time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.gateway, "gateway", "bin/mcpgate", "the mcpgate `binary`")
	flag.StringVar(&o.upstream, "upstream", "127.0.0.1:0", "the upstream's `address`; fix it for a peer to point at")
	flag.Func("peer", "another gateway in front of the upstream, as `NAME=URL`; BENCH_PEER_KEY is its bearer token", func(value string) error {
		name, url, ok := strings.Cut(value, "=")
		if !ok {
			return errors.New("want NAME=URL")
		}
		o.peers = append(o.peers, &target{name: name, url: url, key: os.Getenv("BENCH_PEER_KEY")})
		return nil
	})
	flag.IntVar(&o.rounds, "rounds", 9, "calls of each kind after a pause; 0 leaves them out")
	flag.DurationVar(&o.storeDelay, "store-delay", 6*time.Millisecond, "the round trip to the store, for calls after a pause")
	flag.DurationVar(&o.networkDelay, "network-delay", 20*time.Millisecond, "the round trip to the upstream, for calls after a pause")
	flag.StringVar(&o.only, "case", "", "run only the back-to-back cases whose names hold this `text`")
	flag.IntVar(&o.runs, "runs", 5, "back-to-back runs, of which the median counts; 0 leaves them out")
	flag.IntVar(&o.calls, "calls", 1000, "calls by one caller, for each run, case and column")
	flag.DurationVar(&o.loadFor, "load", time.Second, "how long 16 callers call, for each run, case and column")
	flag.Parse()

	signal.Ignore(syscall.SIGPIPE) // Dying of a closed pipe would leave the servers running.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if role := os.Getenv(roleVariable); role != "" {
		err = play(ctx, role, flag.Args())
	} else {
		err = run(ctx, o)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.runs < 1 && o.rounds < 1 || o.calls < callsPerTurn || o.loadFor <= 0 {
		return fmt.Errorf("want at least 1 run or round, %d calls, and a load of some length", callsPerTurn)
	}
	if o.rounds > 0 {
		if err := runPaused(ctx, o); err != nil {
			return err
		}
	}
	if o.runs > 0 {
		return runBackToBack(ctx, o)
	}
	return nil
}

func runBackToBack(ctx context.Context, o options) error {
	stage, err := setStage(ctx, o)
	defer stage.close()
	if err != nil {
		return err
	}
	targets := append(stage.targets, o.peers...)
	for _, t := range targets {
		if err := t.connect(ctx); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	var results []result
	for _, c := range cases {
		if !strings.Contains(strings.ToLower(c.name), strings.ToLower(o.only)) {
			continue
		}
		fmt.Fprintln(os.Stderr, "timing:", c.name)
		r, err := measure(ctx, c, targets, o)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		results = append(results, r)
	}
	if results == nil {
		return fmt.Errorf("no case's name holds %q", o.only)
	}
	report(os.Stdout, targets, results)
	return nil
}
