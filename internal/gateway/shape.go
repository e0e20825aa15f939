package gateway

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// shape turns an upstream's reply into the caller's. It redacts, maps paths and
// names, bounds, and translates between revisions, and changes nothing else.
func (c *call) shape(ctx context.Context, reply *upstream.Reply) (*Answer, error) {
	if reply.Error != nil {
		return c.shapeError(ctx, reply)
	}
	result := reply.Result
	if reply.Cut != nil {
		var err error
		if result, err = c.excerpt(reply.Cut); err != nil {
			return nil, err
		}
	}
	if result.Text("resultType") == "input_required" {
		return c.nextRound(ctx, result)
	}
	result = c.cleanMembers(result)
	if reply.Refused != "" && result.True("isError") {
		return nil, c.needsInput(reply.Refused, ResultText(result))
	}

	answer := &Answer{Extra: c.cleanMembers(reply.Extra), Outcome: outcomeOf(result), Truncated: reply.Cut != nil}
	if answer.Truncated && result.True("isError") && result.Object("_meta").Get(metaError) != nil {
		answer.Outcome = string(refusal.TooLarge)
	}
	answer.Result = c.translate(c.router().publish(ctx, c.server, result))
	return answer, nil
}

func (c *call) shapeError(ctx context.Context, reply *upstream.Reply) (*Answer, error) {
	var failure wire.Error
	if err := wire.Unmarshal(c.clean(wire.MustMarshal(reply.Error)), &failure); err != nil {
		return nil, refusal.New(refusal.UpstreamError, "", "The server %s answered with an error that cannot be shown.", c.server.ID)
	}
	switch code := failure.Code; {
	case reply.Refused != "":
		return nil, c.needsInput(reply.Refused, failure.Message)
	case code == wire.CodeHeaderMismatch, code == wire.CodeUnsupportedRevision:
		// These concern the gateway's hop. Passed on, they would make the client renegotiate its own.
		c.gateway.Rediscover(ctx, c.server.ID)
		return nil, refusal.New(refusal.UpstreamError, "", "The server %s has changed, and did not run the call (%s). Try again in a minute.", c.server.ID, failure.Message)
	case code == wire.CodeMissingCapability && (!c.Revision.Modern() || c.withheldAnyOf(failure.Data)),
		code == wire.CodeURLElicitation && (!c.server.AllowElicitation || c.Revision != wire.Revision20251125):
		return nil, c.needsInput("input from the client", failure.Message)
	case code == wire.CodeResourceNotFound, c.Method == wire.MethodReadResource && code == resourceNotFound(c.catalog.Protocol.Revision):
		failure.Code = resourceNotFound(c.Revision)
	}
	return &Answer{Error: &failure, Extra: c.cleanMembers(reply.Extra), Outcome: audit.OutcomeRPCError}, nil
}

// clean removes the upstream's credentials from a value, and maps its sandbox paths back.
func (c *call) clean(value jsontext.Value) jsontext.Value {
	value = c.secrets().JSON(value)
	if c.sandbox != nil {
		value = c.sandbox.Outward(value)
	}
	return value
}

func (c *call) cleanMembers(object wire.Object) wire.Object {
	secrets := c.secrets()
	if secrets == nil && c.sandbox == nil {
		return object
	}
	cleaned := slices.Clone(object)
	for i, member := range cleaned {
		if name := secrets.Text(member.Name); name != member.Name {
			cleaned[i] = wire.Member{Name: name}
		}
		cleaned[i].Value = c.clean(member.Value)
	}
	return cleaned
}

// translate restates a finished result in the client's revision.
func (c *call) translate(result wire.Object) wire.Object {
	switch {
	case c.Revision.Modern() && c.Method == wire.MethodReadResource:
		return c.Cacheable(result, 0)
	case c.Revision.Modern():
		return c.Complete(result)
	case !c.catalog.Protocol.Revision.Modern():
		return result
	}
	result = result.Without("resultType", "ttlMs", "cacheScope")
	// Older revisions allow only an object as structured content. Other values go as text.
	if structured := result.Get("structuredContent"); structured != nil && structured.Kind() != '{' {
		result = result.Without("structuredContent")
		if blocks, _ := wire.ParseArray(result.Get("content")); len(blocks) == 0 {
			result = result.With("content", wire.Array([]jsontext.Value{TextBlock(string(structured))}))
		}
	}
	return result
}
