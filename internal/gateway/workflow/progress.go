package workflow

import (
	"context"
	"errors"
	"strings"
	"time"

	"mcpgate/internal/store"
)

// claim takes the next step if nobody holds it. A claim that is overdue is
// never taken over: its step may have run.
func (x *execution) claim(ctx context.Context) (err error) {
	x.state, err = store.Update(ctx, x.State, x.key, func(p *progress, exists bool) (time.Time, error) {
		switch {
		case !exists || p.Ended && (!p.Repeated || !x.Now().Before(p.Expires)):
			*p = progress{Run: x.Job.Run}
			if p.Run == "" {
				p.Run = x.Workflow.ID + "-" + strings.ToLower(x.holder[:10])
			}
		case p.Ended || p.Holder != "" && p.Repeated:
			return time.Time{}, store.ErrUnchanged
		case p.Holder != "":
			p.Repeated = true
			return p.Expires, nil
		default:
			p.Repeated = true
		}
		x.hold(p)
		return p.Expires, nil
	})
	return err
}

func (x *execution) hold(p *progress) {
	p.Holder = x.holder
	p.Deadline = x.Now().Add(x.Timeout(&x.Workflow.Steps[p.Next]) + settleWithin)
	p.Expires = p.Deadline.Add(x.Lifetime)
}

var errClaimLost = errors.New("the workflow's claim has expired")

// change updates the progress, if this execution still holds its claim.
func (x *execution) change(ctx context.Context, apply func(*progress)) error {
	changed, err := store.Update(ctx, x.State, x.key, func(p *progress, _ bool) (time.Time, error) {
		if p.Holder != x.holder {
			return time.Time{}, errClaimLost
		}
		p.Admitted, p.Approver = x.state.Admitted, x.state.Approver
		apply(p)
		return p.Expires, nil
	})
	if err == nil {
		x.state = changed
	}
	return err
}

// advance records a step's success and claims the next, in one write.
func (x *execution) advance(ctx context.Context, next int) error {
	values, err := x.Box.EncryptJSON(ctx, valuesPurpose, x.values, []byte(x.key.Partition))
	if err != nil {
		return err
	}
	return x.change(ctx, func(p *progress) {
		p.Next, p.Values = next, values
		x.hold(p)
	})
}

// pause gives back the claim on a step that was not sent.
func (x *execution) pause(ctx context.Context) error {
	return x.change(ctx, func(p *progress) { p.Holder, p.Deadline = "", time.Time{} })
}

// end closes the job after next steps have succeeded. A job that was never
// repeated can be started again at once, like any tool.
func (x *execution) end(ctx context.Context, next int) error {
	err := x.change(ctx, func(p *progress) {
		*p = progress{Run: p.Run, Approver: p.Approver, Next: next, Ended: true, Repeated: p.Repeated, Expires: x.Now()}
		if p.Repeated {
			p.Expires = p.Expires.Add(linger)
		}
	})
	x.state.Next, x.state.Ended = next, true
	return err
}

const valuesPurpose = "workflow-values"

func (x *execution) decryptValues(ctx context.Context) error {
	if x.state.Values == "" {
		return nil
	}
	return x.Box.DecryptJSON(ctx, valuesPurpose, x.state.Values, []byte(x.key.Partition), &x.values)
}
