package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/policy/approval"
)

// An OwnCall is a request for approval, as the person who made the call sees it. It
// leaves out what is the operators': the server's address, the marks, and a workflow's steps.
type OwnCall struct {
	ID, Version string
	Status      approval.Status
	Void        bool // the person confirmed it, and that no longer counts
	ByCaller    bool // the person decided it

	Person, Agent, Run string
	Server, Tool       string
	Effect             string
	Workflow, Step     string
	Created            time.Time

	Arguments         jsontext.Value
	Markers, Filtered []string
	Imitation         bool
	Untrusted         bool // the caller had read untrusted text

	// Obstacle says why an open call can no longer run, and NeedsOperator why the person cannot decide it.
	Obstacle, NeedsOperator string
	// Unsure means that a rule may hold a confirmed call, which only its repeat can tell.
	Unsure bool
}

// An OwnRef names a request, and the person who has signed in afresh to decide it.
type OwnRef struct{ ID, Issuer, Subject string }

// OwnCall returns a person's own request. Anyone else's is not found, and a suspended person is forbidden.
func (a *Admin) OwnCall(ctx context.Context, ref OwnRef) (OwnCall, error) {
	r, asked, err := a.beginOwn(ctx, ref)
	if err != nil {
		return OwnCall{}, classify(err)
	}
	own, err := a.describeOwn(ctx, r, asked)
	if err != nil {
		return OwnCall{}, classify(err)
	}
	return own, nil
}

// beginOwn stands in for perform's start. What authorizes a person is that the request is theirs.
func (a *Admin) beginOwn(ctx context.Context, ref OwnRef) (r *request, asked *approval.Request, err error) {
	r = &request{}
	if r.Live, err = a.load(ctx); err != nil {
		return nil, nil, err
	}
	if r.View.Suspension(ref.Issuer, ref.Subject) != nil {
		return nil, nil, Errorf(ErrForbidden, "this person is suspended")
	}
	if asked, err = a.Approvals.GetOwn(ctx, ref.ID, ref.Issuer, ref.Subject, r.View); err != nil {
		return nil, nil, err
	}
	return r, asked, a.obstacles(r).rejudge(ctx, asked)
}

func (a *Admin) describeOwn(ctx context.Context, r *request, asked *approval.Request) (own OwnCall, err error) {
	own = OwnCall{
		ID: asked.ID, Version: shownApproval(asked).version, Status: asked.Status, ByCaller: asked.DecidedByCaller,
		Person: asked.Person, Agent: asked.Agent, Run: asked.Run, Server: asked.Server, Tool: asked.Tool, Effect: string(asked.Effect),
		Workflow: asked.Workflow, Step: asked.Step, Created: asked.Created,
		Arguments: asked.Arguments, Markers: asked.Markers, Filtered: asked.Filtered, Imitation: asked.Imitation, Untrusted: len(asked.Marks) > 0,
		Void: asked.Ended == approval.ConfirmationVoid, Unsure: len(asked.Undecided) > 0,
	}
	if own.Void || asked.Status == approval.Pending {
		own.NeedsOperator = asked.WhyNotConfirmable(r.View)
	}
	if own.Void {
		own.NeedsOperator = cmp.Or(own.NeedsOperator, "the call came to need an operator")
	}
	if asked.Status == approval.Pending {
		own.Obstacle, err = a.obstacleTo(ctx, r, a.obstacles(r), asked)
	}
	if own.Obstacle == "" && asked.Forbidden != "" {
		own.Obstacle = "the policy now refuses it (" + asked.Forbidden + ")"
	}
	return own, err
}

// DecideOwn confirms or declines a person's own call, under the configuration as it is now. It is recorded as an operator's decision is.
func (a *Admin) DecideOwn(ctx context.Context, ref OwnRef, confirm bool, seen Seen) (OwnCall, error) {
	began := a.Now()
	r, asked, err := a.beginOwn(ctx, ref)
	if err != nil {
		return OwnCall{}, classify(err)
	}
	verb, did := "decline", "declined"
	if confirm {
		verb, did = "confirm", "confirmed"
	}
	r.record = audit.Record{
		Call: audit.NewID(began), Action: "admin:approval:" + verb, Target: asked.ID,
		Agent: asked.Agent, Person: asked.Person, Issuer: asked.Issuer, Subject: asked.Subject,
	}
	r.recordApproval(asked)
	if err := a.recordIntent(ctx, r); err != nil {
		return OwnCall{}, err
	}
	undecided := asked.Undecided
	if err = a.checkOwn(ctx, r, asked, confirm, seen); err == nil {
		asked, err = a.Approvals.DecideOwn(ctx, ref.ID, ref.Issuer, ref.Subject, confirm, r.View)
	}
	if err != nil {
		return OwnCall{}, a.recordOutcome(ctx, r, began, classify(err))
	}
	asked.Undecided, r.record.SelfConfirmed = undecided, confirm
	r.summarize("%s their own call to %s", did, r.recordable(asked).Tool)
	_ = a.recordOutcome(ctx, r, began, nil)
	return a.describeOwn(ctx, r, asked)
}

func (a *Admin) checkOwn(ctx context.Context, r *request, asked *approval.Request, confirm bool, seen Seen) error {
	if err := seen.check(shownApproval(asked)); err != nil {
		return err
	}
	switch own, err := a.describeOwn(ctx, r, asked); {
	case err != nil:
		return err
	case own.NeedsOperator != "":
		return Errorf(ErrConflict, "%v, because %s", approval.ErrNotConfirmable, own.NeedsOperator)
	case confirm && own.Obstacle != "":
		return Errorf(ErrConflict, "this call can no longer run, because %s", own.Obstacle)
	}
	return nil
}
