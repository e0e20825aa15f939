package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/sandbox"
	"mcpgate/internal/upstream/catalog"
)

// obstacles finds out why calls that were asked for could no longer spend an approval.
// What passes by itself, such as an open breaker or a failed discovery, is no obstacle.
type obstacles struct {
	view     *config.View
	rules    *policy.Policy
	catalogs *catalog.Store
	loaded   map[string]*catalog.Catalog
}

func (a *Admin) obstacles(view *config.View) *obstacles {
	return &obstacles{view, policy.New(view), a.Fleet.Catalogs, map[string]*catalog.Catalog{}}
}

// to returns the cause as a clause, or "" if the call can run.
func (o *obstacles) to(ctx context.Context, call *approval.Request) (string, error) {
	access := o.rules.For(identity.Caller{Tenant: call.Tenant}, policy.Restriction{})
	if agent := o.view.Agent(call.Agent); agent != nil {
		access = o.rules.For(identity.AgentCaller(o.view, agent), policy.Restriction{})
	}
	if call.Server == config.Self {
		return o.toWorkflow(call, access), nil
	}
	server := o.view.Server(call.Server)
	if cause := o.toServer(call, server); cause != "" {
		return cause, nil
	}
	switch {
	case call.Basis.Pin == wire.MethodGetPrompt && !access.SeesPrompt(server, call.Name):
		return "the prompt is no longer allowed for this caller", nil
	case call.Basis.Pin == wire.MethodReadResource && !access.SeesResource(server, call.Name):
		return "the resource is no longer allowed for this caller", nil
	case call.Basis.Pin == wire.MethodGetPrompt, call.Basis.Pin == wire.MethodReadResource,
		call.Basis.Pin == "" && (access.SeesPrompt(server, call.Name) || access.SeesResource(server, call.Name)):
		return "", nil
	case !slices.Contains(server.AllowTools, call.Name):
		return "the tool has been revoked", nil
	case !o.rules.For(identity.Caller{Tenant: call.Tenant}, policy.Restriction{}).Sees(server, call.Name):
		return fmt.Sprintf("tenant %s is no longer granted the tool", call.Tenant), nil
	}
	if cause := policyObstacle(call, server, access); cause != "" {
		return cause, nil
	}
	return o.toDefinition(ctx, call, server)
}

func (o *obstacles) toWorkflow(call *approval.Request, access policy.Access) string {
	switch flow := o.view.Workflow(call.Name); {
	case flow == nil:
		return "the workflow has been removed"
	case cmp.Or(call.Basis.Pin, approval.WorkflowPin(flow)) != approval.WorkflowPin(flow):
		return "the workflow's definition has changed"
	case !access.SeesWorkflow(flow):
		return "the workflow, or one of its tools, is no longer allowed for this caller"
	}
	return ""
}

func (o *obstacles) toServer(call *approval.Request, server *config.Server) string {
	if server == nil || call.Basis.ServerSince != o.view.Since(config.KindServer, server.ID) {
		return fmt.Sprintf("server %s has been removed", call.Server)
	}
	if !server.Enabled {
		return fmt.Sprintf("server %s is disabled", call.Server)
	}
	if target, _, _ := strings.Cut(server.URL, "?"); target != call.Target {
		return fmt.Sprintf("server %s has moved to another address", call.Server)
	}
	// No root means that the run's name is masked.
	if paths := sandbox.For(server, call.Tenant, call.Run); call.Basis.Root != "" && (paths == nil || paths.Root() != "" && paths.Root() != call.Basis.Root) {
		return "its paths now lead into another directory"
	}
	return ""
}

// policyObstacle judges as much as is known: a token's scopes are not, nor is a masked argument.
func policyObstacle(call *approval.Request, server *config.Server, access policy.Access) string {
	switch {
	case !access.Sees(server, call.Name):
		return "the tool is no longer among the agent's skills"
	case call.Subject != "":
	case !access.Lists(server, call.Name):
		return "the agent is now read-only, or lacks a scope that the tool needs"
	case len(call.Masked) == 0:
		// Without the tool's annotations the effect may come out lower, and a rule may read it.
		d := access.Decide(policy.Call{Server: server, Tool: call.Name, Arguments: call.Arguments})
		if d.Refusal != nil && d.Effect == call.Effect {
			return "the policy now refuses it (" + d.Refusal.Rule + ")"
		}
	}
	return ""
}

func (o *obstacles) toDefinition(ctx context.Context, call *approval.Request, server *config.Server) (_ string, err error) {
	tools, ok := o.loaded[server.ID]
	if !ok {
		if tools, err = o.catalogs.Get(ctx, server.ID); err != nil {
			return "", err
		}
		o.loaded[server.ID] = tools
	}
	if tools == nil {
		return "", nil
	}
	switch tool := tools.Tool(call.Name); {
	case tool == nil && tools.Withdrawn(server) != "":
	case tool == nil:
		return "the server no longer offers the tool", nil
	case tool.Withheld() || cmp.Or(call.Basis.Pin, tool.Digest) != tool.Digest:
		return "the tool's definition has changed", nil
	}
	return "", nil
}
