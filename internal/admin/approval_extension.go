package admin

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/text/visible"
)

// ExtendInput is the input of Extend.
type ExtendInput struct {
	Decision
	For config.Duration `json:"for"`
	// ThisRun keeps the extension to the request's own run.
	ThisRun bool `json:"this_run,omitzero"`
}

// Extend is Approve, and also lets the caller's other calls of the tool run for a time. It does both or neither.
func (a *Admin) Extend(ctx context.Context, operator identity.Operator, in ExtendInput) (Approval, error) {
	return a.decide(ctx, operator, extending, in.Decision, func(r *request, asked *approval.Request) (*approval.Request, error) {
		if in.For.Std() < time.Minute {
			return nil, Errorf(ErrInvalid, "say for how long to extend the approval: at least 1m, such as 30m or 1h")
		}
		if err := a.checkCanRun(ctx, r, asked); err != nil {
			return nil, err
		}
		// One who may not approve at all is told that first.
		if asked.Status == approval.Pending && asked.MayApprove(r.operator, r.View) {
			if cause, err := a.whyNotExtendable(ctx, r, asked); err != nil {
				return nil, err
			} else if cause != "" {
				return nil, Errorf(ErrConflict, "this approval cannot be extended, because %s: %v", cause, approval.ErrNotExtended)
			}
		}
		return a.Approvals.Extend(ctx, in.ID, r.operator, in.Reason, approval.Terms{For: in.For, ThisRun: in.ThisRun}, r.View)
	})
}

func (a *Admin) whyNotExtendable(ctx context.Context, r *request, asked *approval.Request) (string, error) {
	if cause := asked.WhyNotExtendable(r.View); cause != "" {
		return cause, nil
	}
	return a.obstacles(r).toExtension(ctx, asked)
}

// refresh adds to a request's extension the obstacles that lie in its server or its tool, and then judges the request again.
func (o *obstacles) refresh(ctx context.Context, request *approval.Request) (err error) {
	if e := request.Extension; e.Revocable(o.now()) && e.Obstacle == "" {
		if e.Obstacle, err = o.toExtension(ctx, request); err != nil {
			return err
		}
	}
	return o.rejudge(ctx, request)
}

// An Extension is that of one approval, whose id it has.
type Extension struct {
	ID     string `json:"id"`
	Tenant string `json:"tenant"`
	Agent  string `json:"agent,omitzero"`
	Person string `json:"person,omitzero"`
	Tool   string `json:"tool"`
	// Workflow and Step, and Run, are set if it covers no other calls of the tool.
	Workflow string `json:"workflow,omitzero"`
	Step     string `json:"step,omitzero"`
	Run      string `json:"run,omitzero"`

	ApprovedBy string    `json:"approved_by"`
	Approved   time.Time `json:"approved"`
	approval.Extension
	// Unused means that the approval of the one call is still to be spent.
	Unused bool `json:"unused,omitzero"`
	// OtherExtensions still stand after a revocation. Lists leave them out.
	OtherExtensions OtherExtensions `json:"other_extensions,omitempty"`
}

// An OtherExtension is in force for the same caller and tool as the one that an answer is about.
type OtherExtension struct {
	ID    string    `json:"id"`
	Until time.Time `json:"until"`
	Step  string    `json:"step,omitzero"`
	Run   string    `json:"run,omitzero"`
}

// OtherExtensions are the latest first.
type OtherExtensions []OtherExtension

// Warnings says them in words.
func (others OtherExtensions) Warnings() (warnings []string) {
	for _, e := range others {
		warning := "extension " + e.ID + " still covers this caller's calls of the tool"
		if e.Step != "" {
			warning += " as step " + e.Step
		}
		if e.Run != "" {
			warning += " in run " + e.Run
		}
		warnings = append(warnings, warning+", until "+e.Until.UTC().Format(time.DateTime)+" UTC")
	}
	return warnings
}

// otherExtensions only logs a failure, since it follows a change that has been made.
func (a *Admin) otherExtensions(ctx context.Context, r *request, of *approval.Request) (others OtherExtensions) {
	if of.Extension == nil {
		return nil
	}
	found, err := a.Approvals.OtherExtensions(ctx, r.View, of)
	obstacles := a.obstacles(r)
	for _, request := range found {
		err = errors.Join(err, obstacles.refresh(ctx, request))
		if e := describeExtension(request); e.Obstacle == "" {
			others = append(others, OtherExtension{e.ID, e.Until, e.Step, e.Run})
		}
	}
	if err != nil {
		a.logger().WarnContext(ctx, "other extensions not read", "approval", of.ID, "error", err.Error())
	}
	return others
}

// maxExtensionTool keeps a page of extensions small. A resource's name is its URI.
const maxExtensionTool = 512

func describeExtension(r *approval.Request) Extension {
	e := Extension{
		ID: r.ID, Tenant: r.Tenant, Agent: r.Agent, Person: r.Person, Tool: visible.Clip(r.Tool, maxExtensionTool), Workflow: r.Workflow, Step: r.Step,
		ApprovedBy: r.DecidedBy, Approved: r.Decided, Extension: *r.Extension, Unused: r.Status == approval.Approved,
	}
	if e.ThisRun {
		e.Run = r.Run
	}
	return e
}

// An ExtensionQuery selects extensions.
type ExtensionQuery struct {
	Tenant string `json:"tenant,omitzero"`
	Paging
}

// ListExtensions lists those that are neither over nor revoked, the latest request first.
func (a *Admin) ListExtensions(ctx context.Context, operator identity.Operator, q ExtensionQuery) (Page[Extension], error) {
	return perform(ctx, a, operator, reading("extension:list", q.Tenant), func(r *request) (page Page[Extension], err error) {
		filter := approval.Filter{Cursor: q.Cursor}
		if filter.Tenant, err = r.tenantFilter(q.Tenant); err != nil {
			return page, err
		}
		if filter.Limit, err = q.size(); err != nil {
			return page, err
		}
		found, err := a.Approvals.Extensions(ctx, r.operator, filter, r.View)
		if errors.Is(err, approval.ErrNotFound) {
			return page, foreignCursor()
		} else if err != nil {
			return page, err
		}
		page, obstacles := Page[Extension]{Items: []Extension{}, Next: found.Next}, a.obstacles(r)
		for _, request := range found.Requests {
			if err := obstacles.refresh(ctx, request); err != nil {
				return page, err
			}
			page.Items = append(page.Items, describeExtension(request))
		}
		return page, nil
	})
}

// RevokeExtension ends an extension at once. An extension never widens, so this needs no version.
func (a *Admin) RevokeExtension(ctx context.Context, operator identity.Operator, ref Ref) (Extension, error) {
	return perform(ctx, a, operator, operating("extension:revoke", ref.ID), func(r *request) (Extension, error) {
		request, err := a.Approvals.Revoke(ctx, ref.ID, r.operator, r.View)
		if err != nil {
			return Extension{}, err
		}
		r.recordApproval(request)
		r.record.Extension = request.ID
		r.summarize("revoked the extension to %s", r.recordable(request).Tool)
		revoked := describeExtension(request)
		revoked.OtherExtensions = a.otherExtensions(ctx, r, request)
		return revoked, nil
	})
}
