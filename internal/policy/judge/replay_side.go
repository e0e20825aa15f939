package judge

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/mark"
)

// A replaySide is the live or the proposed configuration, with what the records so far would have left under it.
type replaySide struct {
	rules, live *policy.Policy
	catalogs    Catalogs
	marks       markHistory
	stopped     recentSet // the executions of which it refuses a step
	counted     recentSet // the approvals whose call has been counted as held
}

// A recentSet forgets all at once when it is full. What it holds matters only for a short while.
type recentSet map[string]bool

func (s *recentSet) add(id string) {
	if *s == nil || len(*s) >= maxMarkKeys {
		*s = recentSet{}
	}
	(*s)[id] = true
}

// judge says how a call would fare, by the mark at its start, and marks its caller if it would.
func (s *replaySide) judge(ctx context.Context, c recorded) (judgement, error) {
	view := s.rules.View()
	caller, _ := c.caller(view)
	tenant, scope := view.Tenant(caller.Tenant), mark.ScopeOf(view, caller, c.namedRun())
	if !tenant.KeepsMarks() {
		return c.judge(ctx, s, policy.Unmarked)
	}
	id := cmp.Or(c.Parent, c.Call)
	j, err := c.judge(ctx, s, s.marks.at(scope, c.Began(), id))
	isStep := c.workflow != "" && c.Execution != ""
	switch {
	case err != nil || isStep && s.stopped[c.Execution]:
		return judgement{outcome: j.outcome}, err
	case j.verdict == policy.Refused:
		if isStep && c.Sent {
			s.stopped.add(c.Execution)
		}
	case c.isDelivered() && (Target{Kind: c.kind, Server: view.Server(c.Server), Name: c.Name}).IsUntrusted():
		// A call that needs approval is taken to get it. Under the live configuration, the record shows that it went on.
		unsure := j.verdict == policy.Depends && s.rules != s.live && (!j.onlyHoldUnknown || tenant.AfterUntrusted == config.ContainForbid)
		source := c.Tool
		if c.kind == Resource {
			source = c.Server
		}
		s.marks.add(replayedRead{scope, string(c.kind) + " " + source, id, c.Time, unsure}, tenant.MarkTTL.Std())
		j.marks = true
	}
	if c.Parent != "" { // The call that it is part of has a record of its own.
		j.hold, j.holdUnknown = nil, false
	}
	if c.isSample() && j.hold == nil && j.verdict != policy.Refused && view.Server(c.Server) != nil && view.Server(c.Server).AllowSampling {
		access := s.rules.For(caller, policy.Restriction{}).WithMark(s.marks.at(scope, c.Time, c.Call))
		enforcing, observes := access.Enforcing()
		j.takeHold(enforcing.DecideSampling(), observes)
	}
	if j.hold != nil && c.Approval != "" && c.Extension == "" && !c.onlyMarks { // A call that waits is recorded each time that it asks.
		if s.counted[c.Approval] {
			j.hold = nil
		}
		s.counted.add(c.Approval)
	}
	return j, nil
}

func (j *judgement) takeHold(d policy.Decision, observed bool) {
	j.hold, j.observed, j.holdUnknown = d.Hold, observed, slices.Contains(d.Undecided, policy.RuleUntrusted)
}

// givenRun ends the name that the gateway gives an execution's run, after its workflow's id.
var givenRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^-[0-9a-z]{10}$`) })

// namedRun stands for the run that the caller named, if any. A record's name of it may be masked or cut.
func (c recorded) namedRun() string {
	if rest, ok := strings.CutPrefix(c.Run, cmp.Or(c.workflow, c.Name)); ok && c.Execution != "" && givenRun().MatchString(rest) {
		return ""
	}
	return cmp.Or(c.RunID, c.Run)
}

// isDelivered reports whether the caller was given something that the server said.
func (c recorded) isDelivered() bool {
	switch {
	case c.Untrusted:
		return true
	case c.Phase == audit.PhaseIntent:
		return !c.Latest.IsZero() // It has become a task, or asks a question.
	case !c.Sent || strings.HasPrefix(c.Action, audit.ActionAnswer+":"):
		return false
	}
	answered := []string{audit.OutcomeOK, audit.OutcomeToolError, audit.OutcomeRPCError, audit.OutcomeInputRequired, string(refusal.TooLarge)}
	return slices.Contains(answered, c.Outcome) || c.Rule == policy.RuleAllowInput && c.Parent == ""
}

// isSample reports whether the record is of a model's answer to a server.
func (c recorded) isSample() bool {
	if c.Parent == "" {
		return c.Hold == string(policy.HoldSampling) && !c.Sent // It was held with its round, and has no record of its own.
	}
	return c.Action == audit.ActionAnswer+":"+c.Server+":"+wire.MethodSample && (c.Outcome == audit.OutcomeOK || c.Hold != "")
}
