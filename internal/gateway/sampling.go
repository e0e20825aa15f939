package gateway

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
)

// samples are a model's answers to a server's sampling requests, as after_untrusted has judged them.
type samples struct {
	answers jsontext.Value // an array; nil unless they need approval
	hold    *policy.Hold
}

// samplesIn returns the responses that may be a model's. methods has those of the questions that were asked, by their keys.
func samplesIn(server *config.Server, responses wire.Object, methods map[string]string) wire.Object {
	if !server.AllowSampling {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(responses), func(m wire.Member) bool { return methods[m.Name] != "" && methods[m.Name] != wire.MethodSample })
}

// decideSamples applies after_untrusted to a model's answers, and returns the plan with its verdict.
func (c *call) decideSamples(ctx context.Context, p plan, responses wire.Object) (_ plan, err error) {
	if len(responses) == 0 {
		return p, nil
	}
	j, lookup := c.gateway.judgeWithMark(ctx, c.Request, c.judge)
	d := j.Access.DecideSampling()
	if p.marks, err = lookup.result(); err != nil {
		return p, err
	}
	if p.samples.hold = d.Hold; d.Refusal != nil {
		return p, d.Refusal
	}
	if d.Approval != "" {
		answers := make([]jsontext.Value, len(responses)) // without their keys, which a server may make up anew for each call
		for i, member := range responses {
			answers[i] = member.Value
		}
		p.samples.answers = wire.Array(answers)
	}
	return p, nil
}

// admitSamples clears a model's answers for a call that is under way, and spends their approval if they need one.
func (c *call) admitSamples(ctx context.Context, p plan, responses wire.Object) (_ plan, err error) {
	if p, err = c.decideSamples(ctx, p, responses); err != nil || p.samples.answers == nil {
		return p, err
	}
	if p.approval, err = c.findApproval(ctx, p, c.gateway.Approvals); err != nil {
		return p, err
	}
	return p, c.gateway.Approvals.Spend(ctx, p.approval, c.gateway.Now())
}
