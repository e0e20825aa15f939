package workflow

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/step"
	"mcpgate/internal/store"
)

// progress is what release 0bc33ae stored of a workflow, under a digest of its definition, caller, run name and input.
type progress struct {
	Run    string `json:"run"`
	Next   int    `json:"next"`
	Values string `json:"values,omitzero"` // encrypted
	// Holder has claimed step Next until Deadline, or is the id of the execution that has inherited the workflow.
	Holder   string    `json:"holder,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	Admitted bool      `json:"admitted,omitzero"`
	Approver string    `json:"approver,omitzero"`
	Repeated bool      `json:"repeated,omitzero"`
	Unknown  bool      `json:"unknown,omitzero"` // step Next got no answer
	Ended    bool      `json:"ended,omitzero"`
	Expires  time.Time `json:"expires"`
}

// inherit looks for the job among what the earlier release left. It makes an execution of one that is paused or
// uncertain, and then gives store.ErrConflict, so that the job meets it like any other.
func (a *attempt) inherit(ctx context.Context, index *execution.Index) (*Report, error) {
	input, err := wire.Canonical(a.Given)
	if err != nil {
		return nil, err
	}
	names := []string{a.RunName}
	if a.RunName != "" { // It may be the run that a pause reported.
		names = append(names, "")
	}
	for _, name := range names {
		identity := wire.MustMarshal([]jsontext.Value{wire.MustMarshal(a.Workflow), wire.Quote(a.Caller.ID()), wire.Quote(name), input})
		key := store.Key{Partition: "workflow#" + wire.Digest(identity), Sort: "progress"}
		p, version, err := store.Load[progress](ctx, a.Executions.State, key)
		switch {
		case errors.Is(err, store.ErrNotFound), err == nil && (name != a.RunName && p.Run != a.RunName || !a.now().Before(p.Expires)):
		case err != nil:
			return nil, err
		case p.Ended && !p.Repeated, !p.Ended && !p.Admitted && p.Holder == "":
		default:
			return a.takeOver(ctx, index, key, version, p, name != "")
		}
	}
	return nil, nil
}

func (a *attempt) takeOver(ctx context.Context, index *execution.Index, key store.Key, version store.Version, p progress, named bool) (*Report, error) {
	if !execution.IsID(p.Holder) {
		if p.Ended || p.Holder != "" && !p.Unknown && !a.now().After(p.Deadline) {
			return a.leaveToRelease(ctx, p)
		}
		// This write decides who has the workflow. To the release it reads as a lost step, so an instance that still runs it sends nothing.
		p.Unknown = p.Holder != ""
		p.Holder, p.Deadline, p.Repeated = execution.NewID(a.now()), time.Time{}, true
		if _, err := store.Save(ctx, a.Executions.State, key, p, p.Expires, store.IfVersion(version)); err != nil {
			return nil, err
		}
	}

	// The rest is done by whichever repeat gets here first.
	x, err := a.Executions.Get(ctx, p.Holder)
	if errors.Is(err, execution.ErrNotFound) {
		x, err = a.storeInherited(ctx, key, p, named)
	}
	if err != nil || !x.Answers(a.now()) {
		return nil, err
	}
	if err := a.Executions.Add(ctx, index, x); err != nil {
		return nil, err
	}
	return nil, store.ErrConflict
}

func (a *attempt) storeInherited(ctx context.Context, key store.Key, p progress, named bool) (*execution.Execution, error) {
	x, err := a.inherited(ctx, p.Holder, p)
	values := step.Values{}
	if err == nil && p.Values != "" {
		err = a.Executions.Box.DecryptJSON(ctx, "workflow-values", p.Values, []byte(key.Partition), &values)
	}
	if err == nil {
		err = a.Executions.SetValues(ctx, x, values)
	}
	if err != nil {
		return nil, err
	}
	x.State, x.Named, x.Inherited = execution.Paused, named, true
	if p.Unknown && x.At().Writes {
		x.State, x.Steps[x.Next].State = execution.Lost, execution.StepLost
	}
	if err = a.Executions.Save(ctx, x); errors.Is(err, store.ErrTooLarge) {
		x.Start = "" // A repeat can bring the input again.
		err = a.Executions.Save(ctx, x)
	}
	return x, err
}

// leaveToRelease answers for a workflow that an instance of the release is running, or has just ended.
func (a *attempt) leaveToRelease(ctx context.Context, p progress) (*Report, error) {
	x, err := a.inherited(ctx, "", p)
	if err != nil {
		return nil, err
	}
	if x.State = execution.Running; p.Ended {
		x.State, x.Repeated, x.Finished = execution.Ended, true, p.Expires.Add(-execution.Linger)
	}
	if x.Next == len(x.Steps) {
		x.State = execution.Completed
	}
	return a.report(x, whyNot(x, false, a.now())), nil
}

// inherited returns an execution that is as far as p. The release did not note which steps wrote, so today's configuration says.
func (a *attempt) inherited(ctx context.Context, id string, p progress) (*execution.Execution, error) {
	x, err := a.newExecution(ctx, id)
	x.Run, x.Approver, x.Expires = p.Run, p.Approver, p.Expires.UTC()
	for i := range min(p.Next+1, len(x.Steps)) {
		if x.Steps[i].Writes = a.Prepare(ctx, a.Skill, &a.Workflow.Steps[i]).MayWrite; i < p.Next {
			x.Succeed()
		}
	}
	return x, err
}
