package approval

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// Errors whose text may be shown. Match them with errors.Is.
var (
	// ErrNotFound also stands for a request that is someone else's.
	ErrNotFound       = errors.New("there is no such approval request")
	ErrNotPending     = errors.New("only a pending request can be decided")
	ErrNotApproved    = errors.New("only an approval that no call has used can be withdrawn")
	ErrReason         = errors.New("the reason cannot be sent")
	ErrRole           = errors.New("deciding a request takes the role operator or admin")
	ErrSelfApproval   = errors.New("this is your own call, so another operator must approve it, unless the tenant sets allow_self_approval")
	ErrNotExtended    = errors.New("nothing was approved; approve the one call instead")
	ErrNoExtension    = errors.New("there is no extension to revoke")
	ErrNotConfirmable = errors.New("an operator must decide this request")
)

// A Store keeps approval requests in the state table.
type Store struct {
	State store.Table
	Now   func() time.Time
	// Box keys the digests of masked values. Only Find and Masker need it.
	Box *secret.Box
	// Announce, if set, is called once for each new request, within the Find that opened it.
	Announce func(context.Context, *Request)
	// Sleep, if set, stands in for a timer in Wait.
	Sleep func(context.Context, time.Duration) error
}

func (s *Store) now() time.Time { return s.Now().UTC() }

func (s *Store) load(ctx context.Context, id string) (*record, error) {
	if !IsID(id) {
		return nil, ErrNotFound
	}
	r, _, err := store.Load[record](ctx, s.State, requestKey(id))
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read an approval request: %w", err)
	}
	return &r, nil
}

// update changes a request with one conditional write.
func (s *Store) update(ctx context.Context, id string, change func(r *record, now time.Time) error) (*record, error) {
	if !IsID(id) {
		return nil, ErrNotFound
	}
	r, err := store.Update(ctx, s.State, requestKey(id), func(r *record, exists bool) (time.Time, error) {
		if !exists {
			return time.Time{}, ErrNotFound
		}
		err := change(r, s.now())
		return r.keepUntil(), err
	})
	return &r, err
}

// Spend uses up an approval that Find returned, for a call that ends by deadline.
// Of all who try, one succeeds, and the rest get a *refusal.Error. After any other
// error the call must not be sent, and Return recovers the approval if it was spent.
func (s *Store) Spend(ctx context.Context, request *Request, deadline time.Time) error {
	if request.byExtension {
		return s.endCovered(ctx, request.replaces)
	}
	token, used := rand.Text(), false
	_, err := s.update(ctx, request.ID, func(r *record, now time.Time) error {
		if used = r.Request.Status == Used; r.Request.statusAt(now) != Approved {
			return r.Request.refusal(now)
		}
		r.Request.Status, r.Request.UsedAt, r.Request.UsedBy, r.Request.Deadline = Used, now, request.callID, deadline.UTC()
		r.Spend, request.spendToken = token, token
		return nil
	})
	if used && request.coveredBy != nil { // It lost a race that it need not win.
		*request = *request.coveredBy
		return nil
	}
	return err
}

// Return gives back an approval whose call was never sent. It undoes only the
// Spend of this same *Request, and otherwise does nothing.
func (s *Store) Return(ctx context.Context, request *Request) error {
	if request == nil || request.spendToken == "" {
		return nil
	}
	_, err := s.update(ctx, request.ID, func(r *record, _ time.Time) error {
		if r.Spend != request.spendToken {
			return store.ErrUnchanged
		}
		r.Request.Status, r.Request.UsedAt, r.Request.UsedBy, r.Request.Deadline = Approved, time.Time{}, "", time.Time{}
		if r.Spend = ""; r.LateWithdrawal != nil {
			r.withdraw(r.LateWithdrawal)
		}
		return nil
	})
	return err
}

const pollInterval = time.Second

// Wait returns the caller's request as soon as it is no longer pending, or as it
// stands after longest, which is held to MaxWait and to ctx's deadline. rejudge, if set, calls Request.Rejudge.
func (s *Store) Wait(ctx context.Context, caller identity.Caller, id string, timeout time.Duration, view *config.View, rejudge func(*Request) error) (*Request, error) {
	timeout = min(timeout, MaxWait)
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)-store.Timeout)
	}
	// Sleeps are counted as well as the clock, so that a clock that stands still cannot hold the call.
	for end, slept := s.Now().Add(timeout), time.Duration(0); ; {
		r, err := s.load(ctx, id)
		if err != nil {
			return nil, err
		}
		if r.Caller != caller.ID() {
			return nil, ErrNotFound
		}
		now := s.Now()
		request, err := s.forCaller(ctx, r, view, rejudge)
		if err != nil {
			return nil, err
		}
		pause := min(pollInterval, end.Sub(now), timeout-slept)
		if request.Status != Pending || request.Forbidden != "" || pause <= 0 {
			return request, nil
		}
		if err := s.sleep(ctx, pause); err != nil {
			return nil, err
		}
		slept += pause
	}
}

// forCaller returns a request as its caller is told of it. One that an extension has come to cover reads as approved.
func (s *Store) forCaller(ctx context.Context, r *record, view *config.View, rejudge func(*Request) error) (*Request, error) {
	request := r.snapshotIn(view, s.now())
	if rejudge != nil {
		if err := rejudge(request); err != nil {
			return nil, err
		}
	}
	if request.Status != Pending {
		return request, nil
	}
	if others := beyondLevel(request.HeldBy); others == "" {
		request.confirmLink = r.confirmLinkIn(view)
	} else if request.Subject != "" && confirmsOwnCalls(view, request.Tenant) {
		request.whyOperator = cannotConfirm(others)
	}
	err := s.FindCover(ctx, view, request)
	if extended := request.coveredBy; extended != nil {
		request.Status, request.Expires = Approved, extended.Extension.Until
	}
	return request, err
}

func (s *Store) sleep(ctx context.Context, d time.Duration) error {
	if s.Sleep != nil {
		return s.Sleep(ctx, d)
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
