//go:build unix

package soak

import (
	"fmt"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	// Only these two read untrusted text, so a write of any other caller must never be held.
	markedByRun    = "acme-4"
	markedAsCaller = "bolt-4"

	colleague, outsider = "pat@company.test", "eve@outside.test"
	untrustedText       = "a stranger's words"

	writeHeld         = "writes held after untrusted text"
	heldWriteApproved = "held writes that ran once approved"
	trustedWrite      = "marked callers' writes to a trusted destination"
	markCleared       = "marks cleared"
)

var ofMarks = []string{
	marked(markedByRun, writeHeld), marked(markedAsCaller, writeHeld), marked(markedByRun, heldWriteApproved), marked(markedAsCaller, heldWriteApproved),
	marked(markedByRun, markCleared), marked(markedAsCaller, markCleared), trustedWrite,
}

func marked(reader, name string) string { return name + " (" + reader + ")" }

// deliveries are the ways in which untrusted text arrives.
var deliveries = []string{"gives untrusted text in a result", "gives untrusted text in an error", "gives untrusted text in a notification"}

func (u *upstream) fetch(c *upstreamtest.Call, a arguments) {
	switch a.Act {
	case deliveries[0]:
		c.Text(a.Nonce + done + " with " + untrustedText)
	case deliveries[1]:
		c.Fail(wire.CodeInternal, untrustedText)
	default:
		c.Notify("notifications/message", fmt.Sprintf(`{"level":"error","data":%q}`, untrustedText))
		c.Drop() // A result would mark the caller too.
	}
}

// mark has a caller write out, read untrusted text, and at once write out again on every instance.
func (t *turn) mark(reader string) {
	s, run := t.soak, ""
	t.agent = reader
	if reader == markedByRun {
		run = "reading-" + t.nonce()
	} else if s.marking.TryLock() {
		defer s.marking.Unlock()
	} else {
		return
	}
	inRun := func(client gatetest.Client) gatetest.Client { return client.With("Mcpgate-Run", run) }
	to := func(step, destination string) arguments {
		a := t.arguments(t.nonce() + step)
		a.To = destination
		return a
	}
	// An instance that remembered this one's "unmarked" would let the later ones out.
	t.call(inRun(t.anywhere(reader)), "put", to(".before", outsider))

	read := t.arguments(t.nonce() + ".read")
	read.Act = deliveries[t.random.IntN(len(deliveries))]
	if !strings.Contains(t.call(inRun(t.anywhere(reader)), "fetch", read).Body, untrustedText) {
		return
	}
	out := to(".out", outsider)
	s.books.enter(out.Nonce, func(e *entry) { e.held = true })
	write := func(client gatetest.Client) gatetest.Reply { return t.call(inRun(client), "put", out) }
	var held gatetest.Reply
	for _, reply := range t.onAll(instances, write) {
		if reply.Outcome() == "approval_required" {
			s.tally.add(marked(reader, writeHeld))
			held = reply
		}
	}
	if through := s.cluster.pick(t.number); t.put(through, inRun(t.client(reader, through)), to(".inside", colleague)).Outcome() == "ok" {
		s.tally.add(trustedWrite)
	}
	if t.approve(held, out.Nonce) != "" {
		t.race(marked(reader, heldWriteApproved), write)
	}
	if t.retry(func() error { return t.clearMark(run) }) { // Or else the caller's next turn begins marked.
		s.tally.add(marked(reader, markCleared))
	}
}

func (t *turn) clearMark(run string) error {
	operator := t.soak.operator(tenantOf(t.agent), t.random.IntN(instances))
	listed, err := api.ListMarks(t.ctx, operator, admin.MarkQuery{})
	for _, m := range listed.Items {
		if m.Agent != t.agent {
			t.soak.broke(tenantsApart, "%s has read nothing untrusted, and is marked", m.Agent)
		} else if m.Run == run {
			_, err = api.ClearMark(t.ctx, operator, admin.ClearMarkInput{MarkRef: admin.MarkRef{ID: m.ID}})
		}
	}
	return err
}
