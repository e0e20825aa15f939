//go:build unix

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// What is counted, apart from faults.
const (
	calls           = "calls"
	answered        = "calls answered with "
	writesReceived  = "writes received"
	loneIntents     = "writes received with only their intent stored"
	approvalRaced   = "races for an approval won"
	workflowRaced   = "races for a workflow won"
	trespassRefused = "calls to another tenant's server refused"
	rowsInspected   = "rows shown to a tenant's operator"
	itemsSearched   = "stored items searched for secrets"
)

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[name]++
}

func (t *tally) get(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}

// String sums each upstream fault over the flavours.
func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := map[string]int{}
	for name, count := range t.counts {
		name, _, _ = strings.Cut(name, " (")
		sums[name] += count
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		fmt.Fprintf(&text, "%8d %s\n", sums[name], name)
	}
	return text.String()
}

// wanted says how often each thing must happen. A gateway that refused everything would keep every promise, and so would one that met no fault.
func (s *soak) wanted() map[string]int {
	want := map[string]int{
		answered + "ok": *callsFlag / 2, writesReceived: *callsFlag / 5,
		approvalRaced: max(2, *callsFlag/1000), workflowRaced: max(2, *callsFlag/1000),
		trespassRefused: 1, rowsInspected: 1, killed: 2, frozen: 2, killsCaller: 1, freezesCaller: 1,
		neighbourServed: *callsFlag / 20, rogueRefused: 1, serverCutOff: 1,
	}
	for _, act := range rogueActs {
		want[rogueDid+act] = 1
	}
	for _, outcome := range []string{"outcome_unknown", "timeout", "circuit_open", "run_fenced", "audit_unavailable", "tool_error", "nothing"} {
		want[answered+outcome] = 1
	}
	for _, server := range s.shared {
		for _, act := range acts {
			want[server.fault(act)] = 1
		}
	}
	for _, act := range apiActs {
		want[s.api.fault(act)] = 1
	}
	faults := []string{storeThrottled, storeTimedOut, storeLostReply, storeDown}
	if s.dynamo != nil {
		faults = append(faults, wireThrottled, wireLostReply)
	}
	for _, name := range slices.Concat(faults, ofQuestions, ofTasks, ofMarks, ofAPI, ofTokens, ofRuns, ofPauses) {
		want[name] = max(1, *callsFlag/10_000)
	}
	return want
}

func (s *soak) undone(but ...string) (missing []string) {
	for name, least := range s.wanted() {
		if got := s.tally.get(name); got < least && !slices.Contains(but, name) {
			missing = append(missing, fmt.Sprintf("%s: %d of %d", name, got, least))
		}
	}
	slices.Sort(missing)
	return missing
}
