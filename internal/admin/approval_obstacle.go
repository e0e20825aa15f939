package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/judge"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/redact"
)

// obstacles finds out why calls that were asked for could no longer spend an approval.
// What passes by itself, such as an open breaker or a failed discovery, is no obstacle.
type obstacles struct {
	view     *config.View
	rules    *policy.Policy
	catalogs judge.Catalogs
	marks    *mark.Store
	marked   map[[2]string]bool // by caller and run
	now      func() time.Time
}

func (a *Admin) obstacles(r *request) *obstacles {
	return &obstacles{r.View, r.policy(), a.storedCatalogs(), a.Marks, map[[2]string]bool{}, a.Now}
}

// to returns the cause as a clause, or "" if the call can run.
func (o *obstacles) to(ctx context.Context, call *approval.Request) (string, error) {
	var lookupErr error
	access := withGroups(accessOf(o.rules, call.Tenant, call.Agent), call.Subject, call.Membership).WithMark(o.markOf(ctx, call, &lookupErr))
	if call.Answers != nil && access.DecideSampling().Refusal != nil {
		return forbiddenWhileMarked, nil
	}
	cause, err := o.toCall(ctx, call, access)
	return cause, cmp.Or(err, lookupErr)
}

// rejudge is Request.Rejudge, with as much of the caller as the request and the configuration tell.
func (o *obstacles) rejudge(ctx context.Context, call *approval.Request) (lookupErr error) {
	access := accessOf(o.rules, call.Tenant, call.Agent)
	if call.Subject != "" {
		caller := access.Caller()
		caller.Person, caller.Issuer, caller.Subject = call.Person, call.Issuer, call.Subject
		access = withGroups(o.rules.For(caller, policy.Restriction{}).WithUnknownScopes(), call.Subject, call.Membership)
	}
	call.Rejudge(ctx, judge.Judge{Access: access.WithMark(o.markOf(ctx, call, &lookupErr)), Catalogs: o.catalogs}, o.now())
	return lookupErr
}

func (o *obstacles) markOf(ctx context.Context, call *approval.Request, err *error) policy.Mark {
	return func() (marked, known bool) {
		marked, *err = o.isMarked(ctx, call)
		return marked, *err == nil
	}
}

const forbiddenWhileMarked = "its caller is marked, and its tenant's after_untrusted is now forbid"

func (o *obstacles) isMarked(ctx context.Context, call *approval.Request) (bool, error) {
	scope := markScopeOf(o.view, call)
	key := [2]string{scope.Caller.ID(), scope.Run}
	if _, known := o.marked[key]; !known {
		found, err := o.marks.Find(ctx, scope)
		if err != nil {
			return false, err
		}
		o.marked[key] = len(found) > 0
	}
	return o.marked[key], nil
}

func (o *obstacles) toCall(ctx context.Context, call *approval.Request, access policy.Access) (string, error) {
	j := judge.Judge{Access: access, Run: call.Run, Catalogs: o.catalogs}
	kind := call.Kind()
	if call.Server == config.Self && kind == judge.Tool {
		return o.toWorkflow(call, j.Access), nil
	} else if call.Server == config.Self {
		return o.toPolicy(ctx, j, kind, call.Tool, call)
	}
	server := o.view.Server(call.Server)
	if cause := o.toServer(call, server); cause != "" {
		return cause, nil
	}
	if flow := o.view.Workflow(call.Workflow); call.Execution != "" {
		if cause := workflowObstacle(flow, j.Access, call.Subject != ""); cause != "" {
			return cause, nil
		}
		j.Access = j.Access.InWorkflow(flow)
	}
	switch j.Server = server.ID; {
	case kind != judge.Tool:
		return o.toPolicy(ctx, j, kind, call.Name, call)
	case call.Basis.Pin == "" && (j.Access.SeesPrompt(server, call.Name) || j.Access.SeesResource(server, call.Name)):
		return "", nil
	case !slices.Contains(server.AllowTools, call.Name):
		return "the tool has been revoked", nil
	case j.Access.Sees(server, call.Name):
	case !o.rules.Widest(call.Tenant).Sees(server, call.Name):
		return fmt.Sprintf("tenant %s is no longer granted the tool", call.Tenant), nil
	case !withGroups(accessOf(o.rules, call.Tenant, ""), call.Subject, call.Membership).Sees(server, call.Name):
		return "the tool is now granted only to groups that the caller was not in", nil
	default:
		return "the tool is no longer among the agent's skills", nil
	}
	if cause, err := o.toDefinition(ctx, call, server); cause != "" || err != nil {
		return cause, err
	}
	return o.toPolicy(ctx, j, judge.Tool, call.Name, call)
}

// toExtension returns why an extension of the call's approval would cover nothing, or "".
func (o *obstacles) toExtension(ctx context.Context, call *approval.Request) (string, error) {
	server := o.view.Server(call.Server)
	if cause := o.toServer(call, server); cause != "" {
		return cause, nil
	}
	switch flow := o.view.Workflow(call.Workflow); {
	case call.Basis.Endpoint != server.Endpoint():
		return fmt.Sprintf("server %s has moved to another address", call.Server), nil
	case call.Execution != "" && (flow == nil || approval.WorkflowPin(flow) != call.Basis.Flow):
		return "the workflow's definition has changed", nil
	case call.Kind() != judge.Tool:
		return "", nil
	case !slices.Contains(server.AllowTools, call.Name):
		return "the tool has been revoked", nil
	}
	return o.toDefinition(ctx, call, server)
}

func (o *obstacles) toWorkflow(call *approval.Request, access policy.Access) string {
	switch flow := o.view.Workflow(call.Name); {
	case flow == nil:
		return "the workflow has been removed"
	case cmp.Or(call.Basis.Pin, approval.WorkflowPin(flow)) != approval.WorkflowPin(flow):
		return "the workflow's definition has changed"
	default:
		return workflowObstacle(flow, access, call.Subject != "")
	}
}

// workflowObstacle says why a caller can no longer call a workflow, or is "". The scopes of a token are not known.
func workflowObstacle(flow *config.Workflow, access policy.Access, isToken bool) string {
	switch d := access.DecideWorkflow(flow); {
	case d.Verdict() == policy.Hidden:
		return "the workflow, or one of its tools, is no longer allowed for this caller"
	case d.Refusal != nil && !isToken:
		return "the agent is now read-only, or lacks a scope that the workflow needs"
	}
	return ""
}

// accessOf returns as much of a caller's access as its tenant and its agent tell.
func accessOf(rules *policy.Policy, tenant, agent string) policy.Access {
	if entry := rules.View().Agent(agent); entry != nil {
		return rules.For(identity.AgentCaller(rules.View(), entry), policy.Restriction{})
	}
	return rules.For(identity.Caller{Tenant: tenant}, policy.Restriction{})
}

func (o *obstacles) toServer(call *approval.Request, server *config.Server) string {
	if server == nil || call.Basis.ServerSince != o.view.Since(config.KindServer, server.ID) {
		return fmt.Sprintf("server %s has been removed", call.Server)
	}
	if !server.Enabled {
		return fmt.Sprintf("server %s is disabled", call.Server)
	}
	if server.Target() != redact.HideURLKeys(call.Target) {
		return fmt.Sprintf("server %s has moved to another address", call.Server)
	}
	// No root means that the run's name is masked.
	if paths := sandbox.For(server, call.Tenant, call.Run); call.Basis.Root != "" && (paths == nil || paths.Root() != "" && paths.Root() != call.Basis.Root) {
		return "its paths now lead into another directory"
	}
	return ""
}

// toPolicy judges as much as is known: a masked argument is not, nor are a token's scopes and claims.
func (o *obstacles) toPolicy(ctx context.Context, j judge.Judge, kind judge.Kind, name string, call *approval.Request) (string, error) {
	_, _, err := j.Try(ctx, kind, name, call.Asked())
	missing, isMissing := errors.AsType[*judge.NotFoundError](err)
	refused, isRefused := errors.AsType[*refusal.Error](err)
	switch {
	case isMissing && kind == judge.Tool:
		return "the tool is withheld (" + missing.Rule + ")", nil
	case isMissing && (call.Subject == "" || call.Server != config.Self):
		return "the " + string(kind) + " is no longer allowed for this caller", nil
	case isRefused && refused.Rule == policy.RuleUntrusted:
		return forbiddenWhileMarked, nil
	case isMissing, isRefused && call.Subject != "", errors.Is(err, judge.ErrWithdrawn):
		return "", nil
	case isRefused && (refused.Code == refusal.ReadOnly || refused.Code == refusal.ScopeMissing):
		return "the agent is now read-only, or lacks a scope that the tool needs", nil
	case isRefused:
		return "the policy now refuses it (" + refused.Rule + ")", nil
	}
	return "", err
}

func (o *obstacles) toDefinition(ctx context.Context, call *approval.Request, server *config.Server) (string, error) {
	tools, _, err := o.catalogs.Get(ctx, server)
	if tools == nil {
		return "", err
	}
	switch tool := tools.Tool(call.Name); {
	case tool == nil && tools.Withdrawn(server) != "":
	case tool == nil:
		return "the server no longer offers the tool", nil
	case tool.Withheld() || call.Basis.Pin != "" && call.Basis.Pin != tool.CallDigest(server):
		if server.IsREST() && !tool.Withheld() {
			return "the tool's definition, or a value that is fixed for it, has changed", nil
		}
		return "the tool's definition has changed", nil
	}
	return "", nil
}
