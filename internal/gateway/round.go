package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// A round is what the gateway must remember between an input_required result
// and the client's retry. The client carries it, sealed, as requestState.
type round struct {
	State    jsontext.Value `json:"state,omitzero"` // the upstream's own requestState
	Approval string         `json:"approval,omitzero"`
	Nonce    string         `json:"nonce"`
	Expires  time.Time      `json:"expires"`
}

const (
	roundPurpose  = "request-state"
	roundLifetime = 15 * time.Minute
)

// binding is what a sealed round is valid for: this caller making this very call.
func (c *call) binding() []byte {
	return wire.MustMarshal([]string{c.Caller.ID(), c.Run, c.Method, c.server.ID, c.server.Endpoint(), c.name, c.pin(), c.argumentsDigest()})
}

func (c *call) checkRound(ctx context.Context) error {
	if !wellFormedResponses(c.Params.Get("inputResponses")) {
		return wire.Errorf(wire.CodeInvalidParams, "inputResponses must be an object that holds an object for each answer.")
	}
	sealed := c.Params.Get("requestState")
	if sealed == nil || sealed.Kind() == 'n' {
		return nil
	}
	text, _ := wire.Unquote(sealed)
	plain, err := c.gateway.Box.Decrypt(ctx, roundPurpose, text, c.binding())
	if err != nil && !errors.Is(err, secret.ErrDecrypt) {
		return err
	}
	if err != nil || wire.Unmarshal(plain, &c.round) != nil || c.gateway.Now().After(c.round.Expires) {
		c.round = nil
		return wire.Errorf(wire.CodeInvalidParams, "The requestState has expired, or was not issued for this caller and call. Start the call again without it.")
	}
	return nil
}

func wellFormedResponses(raw jsontext.Value) bool {
	if raw == nil || raw.Kind() == 'n' {
		return true
	}
	responses, err := wire.ParseObject(raw)
	return err == nil && !slices.ContainsFunc(responses, func(m wire.Member) bool { return m.Value.Kind() != '{' })
}

// claimRound spends the round, so that a replay cannot repeat a write or stretch an approval.
func (c *call) claimRound(ctx context.Context) error {
	key := store.Key{Partition: "round#" + c.round.Nonce, Sort: "spent"}
	_, err := store.Save(ctx, c.gateway.State, key, c.id, c.round.Expires.Add(time.Minute), store.IfAbsent)
	if errors.Is(err, store.ErrConflict) {
		return wire.Errorf(wire.CodeInvalidParams, "This requestState was already used, and the call was not sent again.")
	}
	c.undo = append(c.undo, func(ctx context.Context) error { return c.returnRound(ctx, key) })
	return err
}

// returnRound reads who spent the round, since a claim that failed may or may not have been stored.
func (c *call) returnRound(ctx context.Context, key store.Key) error {
	spender, version, err := store.Load[string](ctx, c.gateway.State, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if spender != c.id {
		return nil
	}
	return c.gateway.State.Delete(ctx, key, store.IfVersion(version))
}

// withRound puts the upstream's own state in place of the gateway's.
func (c *call) withRound(params wire.Object) wire.Object {
	params = params.Without("requestState")
	if c.round != nil && c.round.State != nil {
		params = params.With("requestState", c.round.State)
	}
	responses := params.Object("inputResponses")
	if responses.Get(visitKey) != nil {
		if responses = responses.Without(visitKey); len(responses) == 0 {
			return params.Without("inputResponses")
		}
		params = params.With("inputResponses", responses.JSON())
	}
	if !c.server.AllowElicitation && !c.server.AllowSampling && !c.server.AllowRoots {
		return params.Without("inputResponses")
	}
	return params
}

// nextRound relays an input_required result, if all that it asks for may be asked.
func (c *call) nextRound(ctx context.Context, result wire.Object) (*Answer, error) {
	next := round{State: result.Get("requestState"), Nonce: rand.Text(), Expires: c.gateway.Now().Add(roundLifetime)}
	result = c.cleanMembers(result)
	var undeclared wire.Object
	for _, asked := range result.Object("inputRequests") {
		request, _ := wire.ParseObject(asked.Value)
		method := request.Text("method")
		capability, _, _ := strings.Cut(method, "/")
		if !c.mayAskFor(capability) {
			return nil, c.needsInput(clip(method, maxNameInRecord), "")
		}
		if !c.declares(capability) {
			undeclared = undeclared.With(capability, jsontext.Value("{}"))
		}
	}
	if undeclared != nil {
		missing := wire.Errorf(wire.CodeMissingCapability, "The server %s needs a capability that the client did not declare.", c.server.ID)
		missing.Data = wire.Object{{Name: requiredCapabilities, Value: undeclared.JSON()}}.JSON()
		return nil, missing
	}
	if !c.Revision.Modern() || c.Method == wire.MethodComplete {
		return nil, c.needsInput("another round", "")
	}

	if c.approval != nil {
		next.Approval = c.approval.ID
	} else if c.round != nil {
		next.Approval = c.round.Approval
	}
	sealed, err := c.gateway.Box.Encrypt(ctx, roundPurpose, wire.MustMarshal(next), c.binding())
	if err != nil {
		return nil, &refusal.Error{Code: refusal.ServerUnavailable, Cause: err,
			Message: "The server asked for input, but the gateway could not load its encryption key. Try again shortly."}
	}
	return &Answer{Result: result.With("requestState", wire.Quote(sealed)), Outcome: audit.OutcomeInputRequired}, nil
}

// mayAskFor reports whether the upstream may use one of the client's capabilities.
func (c *call) mayAskFor(capability string) bool {
	allowed := map[string]bool{"elicitation": c.server.AllowElicitation, "sampling": c.server.AllowSampling, "roots": c.server.AllowRoots}
	return allowed[capability] && c.Revision.Modern()
}

func (c *call) declares(capability string) bool {
	return c.meta.Object(wire.MetaCapabilities).Get(capability) != nil
}

const requiredCapabilities = "requiredCapabilities"

// withheldAnyOf reports whether the upstream misses a capability that the client has, and the gateway kept from it.
func (c *call) withheldAnyOf(data jsontext.Value) bool {
	missing, _ := wire.ParseObject(data)
	return slices.ContainsFunc(missing.Object(requiredCapabilities), func(m wire.Member) bool {
		return c.declares(m.Name) && !c.mayAskFor(m.Name)
	})
}

// capabilities returns the part of the client's capabilities that the upstream is told of.
func (c *call) capabilities() jsontext.Value {
	declared := c.meta.Object(wire.MetaCapabilities)
	if len(declared) == 0 {
		return nil
	}
	extensions := onlyUI(declared)
	passed := slices.DeleteFunc(declared, func(m wire.Member) bool { return !c.mayAskFor(m.Name) })
	if extensions != nil {
		passed = passed.With("extensions", extensions)
	}
	return passed.JSON()
}

func (c *call) needsInput(asked, said string) error {
	if said != "" {
		said = " The server said: " + clip(said, maxError)
	}
	return refusal.New(refusal.UpstreamError, "server.allow_input",
		"The server %s asked for %s, which the gateway refused. Elicitation, sampling and roots need the operator's consent, "+
			"and MCP 2026-07-28 on both sides. Use another tool, or tell the user.%s", c.server.ID, asked, said)
}

// visitKey names the gateway's own input request, for a user who must connect an account.
const visitKey = MetaPrefix + "authorize"

// canAskToVisit reports whether the client can show a link itself, and has not just done so.
func (c *call) canAskToVisit(r *refusal.Error) bool {
	return r.Code == refusal.AuthorizationRequired && r.Link != "" && c.Revision.Modern() && c.Method != wire.MethodComplete &&
		c.meta.Object(wire.MetaCapabilities).Object("elicitation").Get("url") != nil &&
		c.Params.Object("inputResponses").Get(visitKey) == nil
}

// askToVisit states a refusal as a URL elicitation.
func askToVisit(r *refusal.Error) wire.Object {
	params := wire.Object{
		{Name: "mode", Value: wire.Quote("url")},
		{Name: "url", Value: wire.Quote(r.Link)},
		{Name: "message", Value: wire.Quote("Connect your account to go on.")},
	}
	request := wire.Object{{Name: "method", Value: wire.Quote("elicitation/create")}, {Name: "params", Value: params.JSON()}}
	return wire.Object{
		{Name: "resultType", Value: wire.Quote("input_required")},
		{Name: "inputRequests", Value: wire.Object{{Name: visitKey, Value: request.JSON()}}.JSON()},
		{Name: "_meta", Value: errorMeta(r).JSON()},
	}
}
