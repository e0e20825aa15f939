package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"mcpgate/internal/mcp/wire"
)

// pause outlasts every cache but those of sessions and secrets, and the upstream's keep-alive.
const pause = 7 * time.Second

// A pausedCase is a call that has a target to itself, so that no other refreshes its caches.
type pausedCase struct {
	name, tool string
	target     *target
	// server returns what starts the tool's name in a round.
	server func(round int) string
	times  []float64
}

// runPaused times calls that are seconds apart, with the store and the upstream some way off.
func runPaused(ctx context.Context, o options) error {
	s, err := setRemoteStage(ctx, o)
	defer s.close()
	if err != nil {
		return err
	}
	none, same := func(int) string { return "" }, func(int) string { return serverID(0) + "__" }
	cases := []*pausedCase{
		{name: "Bare proxy", tool: readingTool, target: s.proxy, server: none},
		{name: "Bare proxy, if its connection is kept", tool: readingTool, target: s.keptProxy, server: none},
		{name: "A read", tool: readingTool, server: same},
		{name: "A write", tool: writingTool, server: same},
		{name: "A write in a named run", tool: writingTool, server: same},
		{name: "An instance's first call to a server", tool: readingTool, server: func(round int) string { return serverID(round) + "__" }},
	}
	const inRun, first = 4, 5
	for _, c := range cases {
		if c.target == nil {
			if c.target, err = s.startInstance(ctx, o); err != nil {
				return err
			}
		}
		if err := c.target.initialize(ctx); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	cases[inRun].target.header.Set("Mcpgate-Run", "nightly")
	// Another instance has opened the caller's session with each server.
	opener := pausedCase{tool: readingTool, target: cases[inRun].target, server: cases[first].server}
	for round := range o.rounds + warmUpRounds {
		if err := opener.call(ctx, round); err != nil {
			return err
		}
	}

	fmt.Fprintf(os.Stderr, "timing: %d calls of each kind, %v apart\n", o.rounds, pause)
	for round := range o.rounds + warmUpRounds {
		for _, c := range cases {
			if err := c.call(ctx, round); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		if round+1 < o.rounds+warmUpRounds {
			time.Sleep(pause)
		}
	}
	reportPaused(os.Stdout, cases, o)
	return nil
}

// The first call warms an instance up, and the second opens the connections to the store that parallel reads take.
const warmUpRounds = 2

func (c *pausedCase) call(ctx context.Context, round int) error {
	params := fmt.Sprintf(`{"name":%q,"arguments":%s}`, c.server(round)+c.tool, arguments)
	began := time.Now()
	_, err := c.target.post(ctx, request{wire.MethodCallTool, params, lastWords}, lastID.Add(1), new(bytes.Buffer))
	if round >= warmUpRounds {
		c.times = append(c.times, float64(time.Since(began).Microseconds())/1000)
	}
	return err
}

func reportPaused(w io.Writer, cases []*pausedCase, o options) {
	title := fmt.Sprintf("After %v, with %v to the store and %v to the upstream", pause, o.storeDelay, o.networkDelay)
	fmt.Fprintf(w, "\n| %s | p50 in ms | Slowest | Times the bare proxy |\n| %s | --------: | ------: | -------------------: |\n", title, strings.Repeat("-", len(title)))
	for _, c := range cases {
		p50 := quantile(c.times, 0.5)
		fmt.Fprintf(w, "| %-*s | %9.1f | %7.1f | %20.2f |\n", len(title), c.name, p50, quantile(c.times, 0.999), p50/quantile(cases[0].times, 0.5))
	}
}
