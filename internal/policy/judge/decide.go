package judge

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream/rest"
)

// A Call is what a request adds to the name of its target.
type Call struct {
	Arguments  jsontext.Value
	Unknown    policy.Unknown // nil for a live call
	Completion bool           // it asks about a prompt or resource, and does not use it
	// Header is set when the client had to mirror arguments in Mcp-Param-* headers.
	Header http.Header

	isPrefix bool // the target's URI stands for all under it
}

func (c Call) allUnknown() bool { return c.Unknown != nil && c.Unknown(nil) }

// A Ruling is policy's decision, and the call as the upstream is to get it. That of a refused call holds as much as was settled.
type Ruling struct {
	// Corrected holds the arguments, if a lenient check changed them. They are what is approved, recorded and sent.
	Corrected jsontext.Value
	Decision  policy.Decision
	Mapped    Mapped
	// HTTP is the request that a REST API's tool makes of its mapped arguments.
	HTTP *rest.Request
}

// Mapped is a call's name and arguments with their paths inside the sandbox.
type Mapped struct {
	Sandbox   *sandbox.Mapping // nil if the server has none
	Name      string
	Arguments jsontext.Value
}

// Decide applies the policy, the schema and the sandbox to a call of a resolved target.
func (j Judge) Decide(ctx context.Context, t Target, call Call) (r Ruling, err error) {
	switch {
	case t.Workflow != nil:
		r.Decision, err = j.decideWorkflow(ctx, t, call)
	case !t.Own && !call.allUnknown() && call.Arguments.Kind() != '{': // The gateway's own read their arguments themselves.
		err = refusal.New(refusal.InvalidArguments, "schema", "The arguments must be a JSON object. Correct them and call again.")
	case t.Kind == Tool:
		if r, err = j.decideTool(ctx, t, call); r.Corrected != nil {
			call.Arguments = r.Corrected
		}
	default:
		r.Decision, err = decided(j.Access.DecideRead(policy.Read{
			Server: t.Server, Name: t.Name, IsPrompt: t.Kind == Prompt, Completion: call.Completion, IsPrefix: call.isPrefix,
			Arguments: call.Arguments, Unknown: call.Unknown,
		}))
	}
	if err == nil && !t.Own {
		err = j.mapPaths(&r, t, call)
	}
	if err == nil && t.Tool != nil && t.Tool.Operation != nil && call.Unknown == nil {
		if r.HTTP, err = t.Tool.Operation.Request(r.Mapped.Arguments); errors.Is(err, rest.ErrFixed) {
			err = refusal.New(refusal.ServerUnavailable, "fixed", "Nothing was sent, because %v. Tell the user.", err)
		} else if err != nil {
			err = invalidArguments(err)
		}
	}
	return r, err
}

const checkCatalog = "catalog"

func (j Judge) decideTool(ctx context.Context, t Target, call Call) (r Ruling, err error) {
	asked := policy.Call{Server: t.Server, Tool: t.Name, Arguments: call.Arguments, Unknown: call.Unknown}
	if t.Tool == nil { // after ErrWithdrawn
		r.Decision, err = decided(j.Access.Decide(asked))
		r.Decision.Undecided = append(r.Decision.Undecided, checkCatalog)
		return r, err
	}
	asked.Annotations = t.Tool.Annotations
	d, refused := decided(j.Access.Decide(asked))
	// A caller who may not use the tool at all is told so first. Otherwise a
	// malformed argument is the better explanation for a rule that tripped on it.
	if r.Decision = d; call.allUnknown() || d.Refusal != nil && (d.Refusal.Code == refusal.ScopeMissing || d.Refusal.Code == refusal.ReadOnly) {
		return r, refused
	}
	compiled, headers, err := t.Tool.InputSchema()
	if err != nil {
		return r, &refusal.Error{Code: refusal.ServerUnavailable, Rule: "schema", Cause: err,
			Message: "The gateway cannot read this tool's schema, so it cannot check the call. Nothing was sent. Tell the user."}
	}
	if call.Header != nil { // MCP 2026-07-28, Streamable HTTP: Server Validation
		if err := wire.CheckParams(headers, call.Arguments, call.Header); err != nil {
			return r, err
		}
	}
	if r.Corrected, err = j.checkArguments(ctx, t.Server, compiled, call); err != nil {
		return r, err
	}
	if r.Corrected != nil {
		asked.Arguments = r.Corrected
		r.Decision, refused = decided(j.Access.Decide(asked))
	}
	return r, refused
}

func (j Judge) decideWorkflow(ctx context.Context, t Target, call Call) (policy.Decision, error) {
	if call.allUnknown() {
		return decided(j.Access.DecideWorkflow(t.Workflow))
	}
	compiled, err := schema.Compile(t.Workflow.Schema())
	if err != nil {
		return policy.Decision{}, refusal.New(refusal.PolicyDenied, "schema", "This workflow's input schema cannot be read. Tell the user.")
	}
	if err := validate(ctx, compiled, call); err != nil {
		return policy.Decision{}, err
	}
	return decided(j.Access.DecideWorkflow(t.Workflow))
}

// decided returns a decision with its refusal, if it has one, as the error.
func decided(d policy.Decision) (policy.Decision, error) {
	if d.Refusal != nil {
		return d, d.Refusal
	}
	return d, nil
}

// UnknownRun stands for the run of a call that may or may not name one.
const UnknownRun = redact.Marker

func (j Judge) mapPaths(r *Ruling, t Target, call Call) (err error) {
	m := &r.Mapped
	*m = Mapped{Sandbox: j.Sandbox(t.Server), Name: t.Name, Arguments: call.Arguments}
	if call.Unknown != nil {
		m.Arguments = nil // Policy has judged the paths that are known.
	}
	switch t.Kind {
	case Tool:
		m.Arguments, err = m.Sandbox.Inward(m.Arguments, t.Server.Tools[t.Name].Paths)
	case Resource:
		if call.Completion || call.isPrefix {
			m.Name, err = m.Sandbox.InwardTemplate(t.Name)
		} else {
			m.Name, err = m.Sandbox.InwardURI(t.Name)
		}
		m.Name = asAdvertised(t.Catalog, m.Name)
	case Prompt:
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Rule == sandbox.RuleRun && call.Unknown != nil && strings.Contains(j.Run, UnknownRun) {
		r.Decision.Undecided = append(r.Decision.Undecided, sandbox.RuleRun)
		return nil
	}
	return err
}
