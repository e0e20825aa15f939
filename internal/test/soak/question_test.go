//go:build unix

package soak

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

const (
	asks      = "asks a question"
	canAnswer = `{"elicitation":{}}`
	// anAnswer stands in the books where a write has its tool.
	anAnswer = "an answer"

	questionAnswered     = "questions answered through another instance"
	strangeAnswerRefused = "strangers' answers refused"
	roundRaced           = "races for a second round won"
	strangeRoundRefused  = "strangers' rounds refused"
)

var ofQuestions = []string{questionAnswered + " (stateful)", questionAnswered + " (modern)", strangeAnswerRefused, roundRaced, strangeRoundRefused}

// about is the name under which something is counted for one upstream.
func (u *upstream) about(name string) string { return name + " (" + u.id + ")" }

// answerTo returns an answer that says which call it is for, and which of several it is.
func answerTo(nonce string, choice int) string {
	return fmt.Sprintf(`{"action":"accept","content":{"for":"%s.answer","choice":"%d"}}`, nonce, choice)
}

func stateOf(nonce string) string { return "the upstream's own state of " + nonce }

// ask puts a question in the way of the upstream's era.
func (u *upstream) ask(c *upstreamtest.Call, a arguments) {
	question := fmt.Sprintf(`{"message":"%s with %s?","requestedSchema":{"type":"object","properties":{}}}`, a.Nonce, u.credential())
	if u.Flavour == upstreamtest.Modern {
		c.Reply(fmt.Sprintf(`{"resultType":"input_required","requestState":%q,"inputRequests":{"q":{"method":%q,"params":%s}}}`,
			stateOf(a.Nonce), wire.MethodElicit, question))
	} else if answer := c.Ask(wire.MethodElicit, question).Result; answer != nil {
		u.takeAnswer(c, a, answer)
	} else {
		c.Fail(wire.CodeInternal, "no answer")
	}
}

func (u *upstream) secondRound(c *upstreamtest.Call, a arguments) {
	if state := c.Params.Text("requestState"); state != stateOf(a.Nonce) {
		u.soak.broke(answersOnce, "%s came with the state %q", a.Nonce, state)
	}
	u.takeAnswer(c, a, c.Params.Object("inputResponses").Object("q"))
}

func (u *upstream) takeAnswer(c *upstreamtest.Call, a arguments, answer wire.Object) {
	content := answer.Object("content")
	if content.Text("for") != a.Nonce+".answer" {
		u.soak.broke(answersOnce, "%s got the answer %s", a.Nonce, answer.JSON())
	}
	u.soak.receive(a.Nonce+".answer", anAnswer)
	c.Text(a.Nonce + done + " by " + content.Text("choice"))
}

// older returns a 2025-11-25 client that has made its handshake, unless a fault came between.
func (t *turn) older(through *process, capabilities string) (gatetest.Client, bool) {
	client := t.client(t.agent, through)
	client.Revision = wire.Revision20251125
	session := t.request(client, "initialize", fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s}`, client.Revision, capabilities)).Header.Get(wire.HeaderSession)
	return client.With(wire.HeaderSession, session), session != ""
}

// question has an older client asked on its call's stream. A stranger answers first, and then the client does on the other instances at once.
func (t *turn) question() {
	s, a := t.soak, t.arguments(t.nonce())
	through := s.cluster.pick(t.random.IntN(instances))
	client, ok := t.older(through, canAnswer)
	if !ok {
		return
	}
	ctx, leave := context.WithCancel(t.ctx)
	defer leave()
	var statuses [instances]int
	var by [instances]*process
	asked := client.OnQuestion(func(question wire.Message) {
		switch t.anywhere(t.stranger()).Respond(question, answerTo(t.stranger()+"/0", 0)).Status {
		case http.StatusAccepted:
			s.broke(answersOnce, "%s answered the question of %s", t.stranger(), a.Nonce)
		case http.StatusBadRequest:
			s.tally.add(strangeAnswerRefused)
		}
		var answers sync.WaitGroup
		for choice := 1; choice < instances; choice++ {
			other := client
			by[choice] = s.cluster.pick(through.place + choice)
			other.Base = by[choice].url
			answers.Go(func() { statuses[choice] = other.Respond(question, answerTo(a.Nonce, choice)).Status })
		}
		answers.Wait()
		time.AfterFunc(2*timeout, leave) // Faults may have taken every answer, and a question stays open for minutes.
	})
	asked.Context = ctx
	reply := t.call(asked, "put", a)
	s.told(a.Nonce, through, reply)
	for choice, status := range statuses {
		chosen := reply.Text() == fmt.Sprint(a.Nonce, done, " by ", choice)
		switch {
		case chosen && status == http.StatusBadRequest, !chosen && status == http.StatusAccepted && reply.Outcome() == "ok":
			s.broke(answersOnce, "the answers to %s got %v, and its result is %q", a.Nonce, statuses[1:], reply.Text())
		case chosen && by[choice] != through:
			s.tally.add(t.server.about(questionAnswered))
		}
	}
}

// round has a 2026-07-28 client asked. A stranger tries its requestState, and then it races itself with that.
func (t *turn) round() {
	s, a, tool := t.soak, t.arguments(t.nonce()), t.server.id+"__put"
	through := s.cluster.pick(t.random.IntN(instances))
	first := t.persist(t.client(t.agent, through).Modern(canAnswer), tool, a)
	if s.told(a.Nonce, through, first); first.Outcome() != "input_required" {
		return
	}
	if strings.Contains(first.Body, stateOf(a.Nonce)) {
		s.broke(secretsStayPut, "%s was shown the upstream's state", a.Nonce)
	}
	answer := func(client gatetest.Client, whose string) gatetest.Reply {
		more := fmt.Sprintf(`,"requestState":%s,"inputResponses":{"q":%s}`, first.Result.Get("requestState"), answerTo(whose, 0))
		return t.request(client.Modern(canAnswer), wire.MethodCallTool, callOf(tool, a, more))
	}
	if answer(t.anywhere(t.stranger()), t.stranger()+"/0").Outcome() == fmt.Sprint(wire.CodeInvalidParams) {
		s.tally.add(strangeRoundRefused)
	}
	t.race(roundRaced, func(client gatetest.Client) gatetest.Reply { return answer(client, a.Nonce) })
}
