package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// A round is what the gateway must remember between an input_required result and the client's
// retry. The client carries it as requestState: encrypted, short-lived, and bound to its caller and
// call, as MCP 2026-07-28 asks (Multi Round-Trip Requests: Server Requirements).
type round struct {
	State      jsontext.Value `json:"state,omitzero"` // the upstream's own requestState
	Approval   string         `json:"approval,omitzero"`
	ApprovedBy string         `json:"approved_by,omitzero"`
	Nonce      string         `json:"nonce"`
	Expires    time.Time      `json:"expires"`
}

const (
	roundPurpose  = "request-state"
	roundLifetime = 15 * time.Minute
)

func (r *round) key() store.Key { return store.Key{Partition: "round#" + r.Nonce, Sort: "spent"} }

func (r *round) spend(ctx context.Context, state store.Table, call string) error {
	return store.Spend(ctx, state, r.key(), "", call, r.Expires.Add(time.Minute))
}

func (r *round) unspend(ctx context.Context, state store.Table, call string) error {
	return store.Unspend(ctx, state, r.key(), call)
}

// roundBinding is what a round is valid for: this caller making this very call.
func (c *call) roundBinding(p plan) []byte {
	return wire.MustMarshal([]string{c.Caller.ID(), c.Run, c.Method, p.Server.ID, p.Server.Endpoint(), p.Name, c.pin(p.target), c.argumentsDigest(p)})
}

// resumeRound returns the round that the call continues, or nil.
func (c *call) resumeRound(ctx context.Context, p plan) (*round, error) {
	if !wellFormedResponses(c.Params.Get("inputResponses")) {
		return nil, wire.Errorf(wire.CodeInvalidParams, "inputResponses must be an object that holds an object for each answer.")
	}
	state := c.Params.Get("requestState")
	if state == nil || state.Kind() == 'n' {
		return nil, nil
	}
	encrypted, _ := wire.Unquote(state)
	resumed := new(round)
	err := c.gateway.Box.DecryptJSON(ctx, roundPurpose, encrypted, c.roundBinding(p), resumed)
	if errors.Is(err, secret.ErrDecrypt) || err == nil && c.gateway.Now().After(resumed.Expires) {
		err = wire.Errorf(wire.CodeInvalidParams, "The requestState has expired, or was not issued for this caller and call. Start the call again without it.")
	}
	if err != nil {
		return nil, err
	}
	return resumed, nil
}

func wellFormedResponses(raw jsontext.Value) bool {
	if raw == nil || raw.Kind() == 'n' {
		return true
	}
	responses, err := wire.ParseObject(raw)
	return err == nil && !slices.ContainsFunc(responses, func(m wire.Member) bool { return m.Value.Kind() != '{' })
}

// withRound puts the upstream's own state in place of the gateway's, and keeps only the responses that it may have.
func withRound(params wire.Object, p plan) wire.Object {
	params = params.Without("requestState")
	if p.round != nil && p.round.State != nil {
		params = params.With("requestState", p.round.State)
	}
	responses := params.Object("inputResponses")
	if responses.Get(authorizeKey) != nil {
		if responses = responses.Without(authorizeKey); len(responses) == 0 {
			return params.Without("inputResponses")
		}
		params = params.With("inputResponses", responses.JSON())
	}
	if !p.Server.AllowElicitation && !p.Server.AllowSampling && !p.Server.AllowRoots {
		return params.Without("inputResponses")
	}
	return params
}

// nextRound relays an input_required result, if all that it asks for may be asked.
func (c *call) nextRound(ctx context.Context, p plan, result wire.Object) (response, error) {
	if err := c.checkInputRequests(p, result.Object("inputRequests")); err != nil {
		return response{}, err
	}
	if !c.Revision.Modern() || !c.method.mayAskForInput {
		return response{}, inputRefused(p.Server, "another round", "")
	}
	next := round{State: result.Get("requestState"), Approval: p.approvalID(), ApprovedBy: c.approvedBy(p), Nonce: rand.Text(), Expires: c.gateway.Now().Add(roundLifetime)}
	state, err := c.gateway.Box.EncryptJSON(ctx, roundPurpose, next, c.roundBinding(p))
	if err != nil {
		return response{}, &refusal.Error{Code: refusal.ServerUnavailable, Rule: audit.RuleGateway, Cause: err,
			Message: "The server asked for input, but the gateway could not load its encryption key. Try again shortly."}
	}
	return response{outcome: outcome{code: audit.OutcomeInputRequired}, result: result, requestState: state}, nil
}
