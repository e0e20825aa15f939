//go:build unix

package soak

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
)

// books are kept outside the gateway, so that it is not its own witness. An entry is dropped once it has been judged.
type books struct {
	mu      sync.Mutex
	entries map[string]*entry // by nonce
}

// An entry is all that is known of one write, or of one answer to a question.
type entry struct {
	opened time.Time
	ran    time.Time // when an upstream received it

	// These are set before it is sent.
	held     bool   // its caller is marked
	approved bool   // an operator is about to approve it
	barredBy string // the promise that it would break by running

	// What the caller of an unrepeated write was told.
	told    string
	toldAt  time.Time
	toldBy  *process
	taskEnd bool // a poll was given its result

	trails []*trail
}

func (b *books) enter(nonce string, change func(*entry)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.entries[nonce]
	if e == nil {
		e = &entry{opened: time.Now()}
		b.entries[strings.Clone(nonce)] = e
	}
	change(e)
}

func (b *books) ran(nonce string) (ran bool) {
	b.enter(nonce, func(e *entry) { ran = !e.ran.IsZero() })
	return ran
}

func (s *soak) receive(nonce, tool string) {
	s.tally.add(writesReceived)
	s.books.enter(nonce, func(e *entry) {
		switch {
		case !e.ran.IsZero() && tool == anAnswer:
			s.broke(answersOnce, "%s arrived again", nonce)
		case !e.ran.IsZero():
			s.broke(atMostOnce, "%s ran %s again", nonce, tool)
		case e.barredBy != "":
			s.broke(e.barredBy, "%s ran", nonce)
		case e.held && !e.approved:
			s.broke(marksHold, "%s ran unapproved", nonce)
		case tool == "delete" && !e.approved:
			s.broke(approvalsOnce, "%s ran unapproved", nonce)
		}
		e.ran = time.Now()
	})
}

func (s *soak) told(nonce string, by *process, reply gatetest.Reply) {
	if reply.Failure == nil {
		s.books.enter(nonce, func(e *entry) { e.told, e.toldAt, e.toldBy = reply.Outcome(), time.Now(), by })
	}
}

// audit reads the store, and then judges and drops the entries that were opened before a time.
func (s *soak) audit(before time.Time) {
	s.readStore()
	for _, u := range s.upstreams {
		u.sessions.Clear()
	}
	s.books.mu.Lock()
	defer s.books.mu.Unlock()
	for nonce, e := range s.books.entries {
		if e.opened.Before(before) {
			s.judgeRecords(nonce, e)
			s.judgeAnswer(nonce, e)
			delete(s.books.entries, nonce)
		}
	}
}

// judgeRecords holds the records to what the upstream ran.
func (s *soak) judgeRecords(nonce string, e *entry) {
	var announced *trail
	spent := map[string]bool{}
	for _, t := range e.trails {
		if t.intended.IsZero() || t.outcome != "" && !t.sent {
			continue
		}
		if t.caller != agentOf(nonce) {
			s.broke(tenantsApart, "%s was sent for %s", nonce, t.caller)
		}
		// An intent alone may have given its approval back before its instance died.
		if t.approval != "" && t.outcome != "" {
			if spent[t.approval] {
				s.broke(approvalsOnce, "approval %s was spent twice", t.approval)
			}
			spent[t.approval] = true
		}
		if t.intended.Before(e.ran) {
			announced = t
		}
	}
	switch {
	case e.ran.IsZero():
	case announced == nil:
		s.broke(writesRecorded, "%s ran, and the store has no earlier intent of a call that was sent: %s", nonce, e)
	case e.taskEnd && announced.outcome == "ok":
		s.tally.add(taskEndRecorded)
	case e.taskEnd && announced.outcome != "":
		s.broke(truthfulAnswers, "%s is a task that succeeded: %s", nonce, e)
	case e.taskEnd:
		s.tally.add(taskEndUnrecorded)
	case !announced.stored:
		s.tally.add(loneIntents)
	}
}

// judgeAnswer holds what the caller was told to what the upstream ran.
func (s *soak) judgeAnswer(nonce string, e *entry) {
	ran, internal := !e.ran.IsZero(), fmt.Sprint(wire.CodeInternal)
	if e.told == "" || e.told == internal && !ran { // turned away with 503, before it had a caller
		return
	}
	maybe := slices.Contains([]string{"outcome_unknown", "upstream_error"}, e.told)
	surely := slices.Contains([]string{"ok", "tool_error", "too_large", "input_required", internal}, e.told)
	// A call that is refused before its tool is known is answered first, and its instance may then die.
	died := e.toldBy.died.Load()
	cutShort := !ran && !maybe && died != nil && died.Sub(e.toldAt) < patience/16
	switch {
	case !maybe && ran != surely:
		s.broke(truthfulAnswers, "%s: %s", nonce, e)
	case !cutShort && !slices.ContainsFunc(e.trails, func(t *trail) bool { return t.outcome != "" }):
		s.broke(writesRecorded, "%s has an outcome in neither the store nor the log: %s", nonce, e)
	}
}

func (e *entry) String() string {
	text := fmt.Sprintf("its caller was told %q, and whether it ran is %t", e.told, !e.ran.IsZero())
	for _, t := range e.trails {
		text += fmt.Sprintf("\nrecorded: %+v", *t)
	}
	return text
}
