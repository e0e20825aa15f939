package console

import (
	"context"
	"errors"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

const (
	// tokenField differs each time a page is shown, so it tells a form that is sent twice from one that is filled in twice.
	tokenField = "once"
	// formTimeout fits the 30 s that a front door allows.
	formTimeout = 25 * time.Second
	formPoll    = 100 * time.Millisecond
	// showKeyAgainFor covers a double click, where the browser drops the answer that had the new key.
	showKeyAgainFor = 10 * time.Second
)

// An outcome is what a form did.
type outcome struct {
	Address string        `json:"address"`
	Notice  notice        `json:"notice"`
	Key     *admin.NewKey `json:"key,omitzero"` // shown in place of the page at Address
	Time    time.Time     `json:"time"`
}

// A submission is one filled-in form. Its item is empty while it is being handled, and then holds its outcome.
type submission struct {
	*request
	key store.Key
	// box has a key that only the form's sender knows, since an outcome can hold a new key or a login link.
	box *secret.Box
}

// once makes a form that is sent twice act once, on any instance. A refused form may be sent again.
func once(do handler) handler {
	return func(r *request) error {
		if r.field(tokenField) == "" {
			return r.answer(do)
		}
		sent := []byte(r.session.ID + " " + r.URL.Path + "?" + r.PostForm.Encode())
		s := submission{
			request: r, key: store.Key{Partition: "console#form", Sort: wire.Digest(sent)},
			box: secret.NewBox(func(context.Context) ([]byte, error) { return sent, nil }),
		}
		// A browser cancels the first request when it sends the second.
		deadline, ok := r.ctx.Deadline()
		ctx := context.WithoutCancel(r.ctx)
		if ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline)
			defer cancel()
		}
		earlier, err := s.claim(ctx)
		if err != nil {
			return err
		}
		if earlier != nil {
			return r.deliver(earlier.repeated(r.admin.Now()))
		}
		r.ctx = ctx
		return r.answer(s.remembering(do))
	}
}

func (r *request) answer(do handler) error {
	if err := do(r); err != nil || r.outcome == nil {
		return err
	}
	return r.deliver(*r.outcome)
}

// claim returns nil if this request is to act, and otherwise waits for the outcome of the one that does.
func (s submission) claim(ctx context.Context) (*outcome, error) {
	for giveUp := time.After(formTimeout); ; {
		err := store.Spend(ctx, s.state, s.key, "", "", s.session.Expires)
		if !errors.Is(err, store.ErrSpent) {
			return nil, err
		}
		encrypted, _, err := store.Load[string](ctx, s.state, s.key)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		if encrypted != "" {
			var earlier outcome
			return &earlier, s.box.DecryptJSON(ctx, "outcome", encrypted, nil, &earlier)
		}
		select {
		case <-time.After(formPoll):
			continue
		case <-giveUp:
		case <-s.Context().Done():
		}
		return nil, admin.Errorf(admin.ErrConflict, "this form was already sent, and how that ended is not known; see whether it took effect before you fill it in again")
	}
}

// remembering stores the outcome of do. If that fails, a repeat is told that the outcome is not known.
func (s submission) remembering(do handler) handler {
	return func(r *request) error {
		failure := do(r)
		var err error
		if failure != nil || r.outcome == nil {
			err = r.state.Delete(r.ctx, s.key, store.Always)
		} else if encrypted, notEncrypted := s.box.EncryptJSON(r.ctx, "outcome", r.outcome, nil); notEncrypted != nil {
			err = notEncrypted
		} else {
			_, err = store.Save(r.ctx, r.state, s.key, encrypted, r.session.Expires, store.Always)
		}
		if err != nil {
			r.logger().WarnContext(r.ctx, "a form's outcome was not stored", "error", err.Error())
		}
		return failure
	}
}

// repeated returns the outcome as its form's second sending is to see it.
func (o outcome) repeated(now time.Time) outcome {
	o.Notice.Repeated = true
	if o.Key != nil && now.Sub(o.Time) > showKeyAgainFor {
		o.Notice.Text += " It cannot be shown again. If you did not copy it, revoke it and create another."
		o.Key = nil
	}
	return o
}
