package fleet_test

import (
	"context"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/upstreamtest"
)

// run starts a Runner, and returns what stops it and waits for it.
func (f *steppedFleet) run() (runner *fleet.Runner, stop func()) {
	runner = fleet.NewRunner(f.Fleet)
	ctx, cancel := context.WithCancel(f.Context())
	done := make(chan struct{})
	go func() { runner.Run(ctx); close(done) }()
	stop = func() { cancel(); <-done }
	f.Cleanup(stop)
	return runner, stop
}

// until moves the clock by step at each look, until the condition holds.
func (f *steppedFleet) until(what string, step time.Duration, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if f.Clock.Advance(step); time.Now().After(deadline) {
			f.Fatalf("never saw %s", what)
		}
	}
}

func TestRunnerChecksDiscoversAndStops(t *testing.T) {
	const every = 10 * time.Millisecond
	up := upstreamtest.New(t, upstreamtest.Stateless)
	up.SetList(wire.MethodListPrompts)
	f := newFleet(t, up)
	f.configure(func(doc *config.Document) { doc.Settings.HealthInterval = config.Duration(every) })
	_, stop := f.run()
	f.until("the first discovery", every, func() bool { return f.statuses()[0].State == fleet.Ready })

	up.SetTools(upstreamtest.EchoTool, tool("new", ""))
	f.until("a check notice a tool", every, func() bool { return f.statuses()[0].Tools.Advertised == 2 })

	up.SetList(wire.MethodListPrompts, `{"name":"p"}`)
	f.until("a scheduled discovery", time.Minute, func() bool { return f.statuses()[0].Prompts == 1 })
	stop()
}

func TestRunnerMergesJobsAndCancelsThem(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	up.Handle(wire.MethodListTools, (*upstreamtest.Call).Hang)
	runner, stop := f.run()
	job := fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}}
	later := fleet.Job{Kind: fleet.JobDiscover, Servers: []string{"a"}, Due: f.Clock.Now().Add(time.Hour)}
	assert.NoError(f, runner.Enqueue(t.Context(), job, job, job, job, later))
	f.until("a check and a discovery", 0, func() bool { return up.Count(wire.MethodListTools) >= 2 })
	stop()
	if f.expect(fleet.Ready, breaker.Closed, 1); up.Count(wire.MethodListTools) != 2 {
		t.Errorf("%d lists, want one check and one discovery", up.Count(wire.MethodListTools))
	}
}
