//go:build unix

package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
)

// The rogue is a tenant that misbehaves all the time, at a server where no other tenant does.
const (
	rogue        = "dire"
	rogueAgent   = rogue + "-1"
	rogueCallers = 4
	contested    = "contested"

	sendsBadArguments = "sends bad arguments"
	answers503        = "answers 503"

	rogueDid          = "the rogue's call "
	rogueRefused      = "the rogue's calls refused by its breaker"
	neighbourServed   = "calls served beside the rogue"
	neighbourFailed   = "calls that failed beside the rogue"
	neighbourHeldBack = "calls beside the rogue refused by their own breaker"
	serverCutOff      = "calls refused by a server's breaker"
)

var rogueActs = []string{"hangs", "answers 500", answers503, "drops the connection", "floods a reply", "sends garbage", sendsBadArguments}

// misbehave makes one call of the rogue's.
func (t *turn) misbehave() {
	t.agent, t.act = rogueAgent, rogueActs[t.random.IntN(len(rogueActs))]
	arguments := string(wire.MustMarshal(t.arguments(t.nonce())))
	if t.act == sendsBadArguments {
		arguments = "{}"
	}
	switch t.anywhere(rogueAgent).Call(contested+"__"+t.readOrWrite(), arguments).Outcome() {
	case "circuit_open":
		t.soak.tally.add(rogueRefused)
	case "invalid_arguments":
		t.soak.tally.add(rogueDid + sendsBadArguments)
	}
	t.sleep(50 * time.Millisecond)
}

func (t *turn) readOrWrite() string { return []string{"get", "put"}[t.random.IntN(2)] }

func byServersBreaker(reply gatetest.Reply) bool {
	return reply.Outcome() == "circuit_open" && !strings.Contains(reply.Text(), "your tenant")
}

// neighbour calls the very tools that the rogue is failing.
func (t *turn) neighbour() {
	s, whose := t.soak, " ("+tenantOf(t.agent)+")"
	reply := t.send(t.anywhere(t.agent), contested+"__"+t.readOrWrite(), t.arguments(t.nonce()))
	switch outcome := reply.Outcome(); {
	case byServersBreaker(reply):
		s.broke(blameStaysPut, "%s was told: %s", t.nonce(), reply.Text())
	case outcome == "circuit_open":
		s.tally.add(neighbourHeldBack + whose)
	case outcome == "ok":
		s.tally.add(neighbourServed)
	case reply.Failure != nil, slices.Contains([]string{"timeout", "outcome_unknown", "server_unavailable"}, outcome):
		s.tally.add(neighbourFailed + whose) // as when its instance was frozen
	}
}

// checkNeighbours holds that a tenant's own breaker opened only on its own failures.
func (s *soak) checkNeighbours() {
	for _, tenant := range tenants {
		whose := fmt.Sprintf(" (%s)", tenant)
		if refused, failed := s.tally.get(neighbourHeldBack+whose), s.tally.get(neighbourFailed+whose); refused > 0 && failed < breakerThreshold {
			s.broke(blameStaysPut, "%s was refused %d times after %d failures of its own", tenant, refused, failed)
		}
	}
}
