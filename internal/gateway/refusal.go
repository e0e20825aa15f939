package gateway

import (
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
)

// refusalResult returns a refusal as a tool result, which a model can read and act on.
func refusalResult(r *refusal.Error) wire.Object {
	return content.TextResult(r.Message).With("isError", jsonTrue).With("_meta", errorMeta(r).JSON())
}

// IsRefusal reports whether a tool result states a refusal.
func IsRefusal(result wire.Object) bool { return result.Object("_meta").Get(metaError) != nil }

var jsonTrue = jsontext.Value("true")

func errorMeta(r *refusal.Error) wire.Object {
	return wire.Object{{Name: metaError, Value: wire.MustMarshal(struct {
		Code       refusal.Code `json:"code"`
		Approval   string       `json:"approval,omitzero"`
		Link       string       `json:"link,omitzero"`
		RetryAfter int          `json:"retry_after_seconds,omitzero"`
	}{r.Code, r.Approval, r.Link, int(math.Ceil(r.RetryAfter.Seconds()))})}}
}

// authorizeKey names the gateway's own input request, for a user who must connect an account.
const authorizeKey = MetaPrefix + "authorize"

// canElicitLink reports whether the client can show a refusal's link itself, and has not just done so.
func (c *call) canElicitLink(r *refusal.Error) bool {
	return r.Code == refusal.AuthorizationRequired && r.Link != "" && c.Revision.Modern() && c.method.mayAskForInput &&
		c.meta.Object(wire.MetaCapabilities).Object("elicitation").Get("url") != nil &&
		c.Params.Object("inputResponses").Get(authorizeKey) == nil
}

// elicitLink states a refusal as a URL elicitation.
func elicitLink(r *refusal.Error) wire.Object {
	params := wire.Object{
		{Name: "mode", Value: wire.Quote("url")},
		{Name: "url", Value: wire.Quote(r.Link)},
		{Name: "message", Value: wire.Quote("Connect your account to go on.")},
	}
	request := wire.Object{{Name: "method", Value: wire.Quote("elicitation/create")}, {Name: "params", Value: params.JSON()}}
	return wire.Object{
		{Name: "resultType", Value: wire.Quote("input_required")},
		{Name: "inputRequests", Value: wire.Object{{Name: authorizeKey, Value: request.JSON()}}.JSON()},
		{Name: "_meta", Value: errorMeta(r).JSON()},
	}
}
