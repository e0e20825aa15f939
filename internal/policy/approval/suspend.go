package approval

import (
	"context"
	"time"

	"mcpgate/internal/store"
)

// WithdrawAll ends each open request for which why gives a reason, pending or approved, and returns those.
// It leaves authorizing to its caller. After an error, it returns those that it had ended by then.
func (s *Store) WithdrawAll(ctx context.Context, by string, why func(caller string, r *Request) string) (ended []*Request, _ error) {
	// A call that has taken an approval gives it back if it is not sent.
	live := func(r *record, now time.Time) bool {
		return r.snapshot(now).Open() || r.Request.Status == Used && !r.Request.ended(now) && r.LateWithdrawal == nil
	}
	for found, err := range s.scan(ctx, store.Range{Partition: requestPartition, Descending: true}) {
		if err != nil {
			return ended, err
		}
		if !live(found, s.Now()) || why(found.Caller, &found.Request) == "" {
			continue
		}
		var open bool
		r, err := s.update(ctx, found.Request.ID, func(r *record, now time.Time) error {
			withdrawal := &Rejection{Request: r.Request.ID, Withdrawn: true, By: by, Time: now, Reason: why(r.Caller, &r.Request)}
			switch open = r.snapshot(now).Open(); {
			case open:
				r.withdraw(withdrawal)
			case live(r, now):
				r.LateWithdrawal = withdrawal
			default:
				return store.ErrUnchanged
			}
			return nil
		})
		if err != nil {
			return ended, err
		}
		if open { // The withdrawal stands if these fail, as a decision does.
			s.dequeue(ctx, r.Request.ID)
			_ = s.markDecided(ctx, r)
			ended = append(ended, r.snapshot(s.Now()))
		}
	}
	return ended, nil
}
