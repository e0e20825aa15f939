package gateway

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/gateway/builtin"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/telemetry"
)

// A Request is one parsed message from an authenticated caller.
type Request struct {
	Snapshot *Snapshot
	Caller   identity.Caller
	// Stale reports that the snapshot or the caller's key could not be refreshed.
	Stale bool
	// Identify checks the caller's credential again, for Renew.
	Identify func(context.Context, *config.View) (_ identity.Caller, stale bool, _ error)
	renewErr error // why Renew found that no further call may be made

	Surface
	Labels
	// stepOf is the execution that this call is a step of, and resumes the id of one that its caller gave.
	stepOf   *approval.Workflow
	resumes  string
	ReadOnly bool
	// origin is the caller's own request, if this one is a step of it or repeats a task's call for it.
	origin *Request

	Revision wire.Revision
	// Capabilities are the client's. They are nil if it is not known what it can do.
	Capabilities wire.Object
	Session      ClientSession
	Method       string
	Params       wire.Object
	// Header is set when the client had to mirror arguments in Mcp-Param-* headers.
	Header http.Header
	// Notify relays a notification to the client. It is nil where that cannot be done.
	Notify func(method string, params wire.Object)
	// Ask sends the client a request on the same stream, and reports whether that is still open. It is set with Notify.
	Ask func(*wire.Message) bool
	// ServerInfo names the gateway in results.
	ServerInfo jsontext.Value
	// Prefetched is what has been started for the request's call. It may be nil.
	Prefetched *Prefetched
	// Operation is the request's span. Whoever started it ends it.
	Operation *telemetry.Operation

	// Builtin answers the call, if it is to one of the endpoint's own tools.
	Builtin builtin.Handler
	// Fit bounds a finished result further, and reports whether it cut it.
	Fit func(wire.Object) (wire.Object, bool)
	// ExplainUnknown gives a refusal to send in place of the protocol's error for an unknown name.
	// It is not told why the name is unknown, so it cannot give a hidden one away.
	ExplainUnknown func(context.Context) *refusal.Error
}

// A Surface is the part of the gateway that an endpoint serves. The zero value is all of it.
type Surface struct {
	Server   string // only this server, under its original names
	Skill    string // only this skill
	Workflow string // the call is one of its steps
	Via      string // how the record names the way in
}

// ViaBroker is the Via of the broker's endpoint.
const ViaBroker = "broker"

func (r *Request) isBroker() bool { return r.Via == ViaBroker }

// Labels place a call in the caller's own work. None of them widens access.
type Labels struct {
	Run, Flow, Task, Subtask string
	Trace                    telemetry.Context
}

// Access returns what the request may see and do.
func (r *Request) Access() policy.Access {
	access := r.Snapshot.Policy.For(r.Caller, policy.Restriction{ReadOnly: r.ReadOnly, Skill: r.Skill})
	if r.Workflow != "" {
		return access.InWorkflow(r.Snapshot.View.Workflow(r.Workflow))
	}
	return access
}

// Servers returns the servers of which the request may use something.
func (r *Request) Servers() []*config.Server {
	return judge.Judge{Access: r.Access(), Server: r.Server}.Servers()
}

func (g *Gateway) judge(r *Request) judge.Judge {
	return judge.Judge{Access: r.Access(), Server: r.Server, Broker: r.isBroker(), Run: r.Run, Catalogs: g.Catalogs}
}

// The keys of _meta that belong to the gateway. They are never passed on.
const (
	MetaPrefix    = "mcpgate/"
	metaApproval  = MetaPrefix + "approval"
	metaError     = MetaPrefix + "error"
	MetaTruncated = MetaPrefix + "truncated"
	metaWorkflow  = MetaPrefix + "workflow"
)
