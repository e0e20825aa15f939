//go:build unix

package soak

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/test/gatetest"
)

const (
	burstSize = 8

	burstServed  = "bursts of parallel writes in one run served"
	burstCounted = "bursts held to their run's count"
)

var ofRuns = []string{burstServed, burstCounted}

// failingRun goes on writing in a run after a write has failed, which the fence should stop.
func (t *turn) failingRun() {
	for i, act := range []string{"fails the tool", ""} {
		a, through := t.arguments(fmt.Sprintf("%s.%d", t.nonce(), i)), t.soak.cluster.pick(t.random.IntN(instances))
		a.Act = act
		t.put(through, t.client(t.agent, through).With("Mcpgate-Run", fmt.Sprint("failing-", t.number)), a)
	}
}

// writeAtOnce makes parallel writes in a run, some through the same instance. The first has the act, and an instance that can be killed.
func (t *turn) writeAtOnce(run, act string) (nonces []string, replies []gatetest.Reply) {
	nonces, replies = make([]string, burstSize), make([]gatetest.Reply, burstSize)
	var writes sync.WaitGroup
	for i := range burstSize {
		nonces[i] = fmt.Sprintf("%s.%d", t.nonce(), i)
		through := t.soak.cluster.pick(survivor + 1 + i)
		a := arguments{Nonce: nonces[i], Instance: through.place, Password: plantedPassword}
		if i == 0 {
			a.Act = act
		}
		writes.Go(func() { replies[i] = t.put(through, t.client(t.agent, through).With("Mcpgate-Run", run), a) })
	}
	writes.Wait()
	return nonces, replies
}

// burst holds that writes which succeed side by side do not fence each other, and that their run loses none of them.
func (t *turn) burst() {
	s, run, began := t.soak, fmt.Sprint("burst-", t.number, "-", t.attempt), time.Now()
	nonces, replies := t.writeAtOnce(run, "")
	outcomes := map[string]int{}
	for _, reply := range replies {
		outcomes[reply.Outcome()]++
	}
	// No marker can be overdue before a whole timeout has passed.
	if fenced := outcomes["run_fenced"]; fenced > 0 && fenced+outcomes["ok"] == burstSize && time.Since(began) < timeout {
		s.broke(fencesHold, "the run %s was fenced, and its writes ended in %v", run, outcomes)
	}
	if outcomes["ok"] > burstSize/2 {
		s.tally.add(burstServed)
	}
	ran := len(slices.DeleteFunc(nonces, func(nonce string) bool { return !s.books.ran(nonce) }))
	if shown, err := api.Run(t.ctx, s.operator(tenantOf(t.agent), t.number), admin.RunRef{Run: run}); err == nil {
		if s.tally.add(burstCounted); shown.Runs[0].Writes+len(shown.Runs[0].InFlight) < ran {
			s.broke(fencesHold, "%d writes ran in %+v", ran, shown.Runs[0])
		}
	}
}
