package approval

import (
	"context"
	"time"

	"mcpgate/internal/store"
)

// WithdrawAll ends each open request for which why gives a reason, pending or approved, revokes the extension of each such request, and returns both.
// It leaves authorizing to its caller. After an error, it returns those that it had ended by then.
func (s *Store) WithdrawAll(ctx context.Context, by string, why func(caller string, r *Request) string) (ended []*Request, revoked []string, _ error) {
	// A call that has taken an approval gives it back if it is not sent.
	live := func(r *record, now time.Time) bool {
		return r.snapshot(now).Open() || r.Request.Status == Used && !r.Request.ended(now) && r.LateWithdrawal == nil
	}
	for found, err := range s.scan(ctx, store.Range{Partition: requestPartition, Descending: true}) {
		if err != nil {
			return ended, revoked, err
		}
		if !live(found, s.Now()) && !found.Request.Extension.Revocable(s.Now()) || why(found.Caller, &found.Request) == "" {
			continue
		}
		var open, extended bool
		r, err := s.update(ctx, found.Request.ID, func(r *record, now time.Time) error {
			withdrawal := &Rejection{Request: r.Request.ID, Withdrawn: true, By: by, Time: now, Reason: why(r.Caller, &r.Request)}
			if extended = r.Request.Extension.Revocable(now); extended {
				r.Request.Extension.Revoked, r.Request.Extension.RevokedBy = now, by
			}
			switch open = r.snapshot(now).Open(); {
			case open:
				r.withdraw(withdrawal)
			case live(r, now):
				r.LateWithdrawal = withdrawal
			case !extended:
				return store.ErrUnchanged
			}
			return nil
		})
		if err != nil {
			return ended, revoked, err
		}
		if extended {
			revoked = append(revoked, r.Request.ID)
		}
		if open { // The withdrawal stands if these fail, as a decision does.
			s.dequeue(ctx, r.Request.ID)
			_ = s.markDecided(ctx, r)
			ended = append(ended, r.snapshot(s.Now()))
		}
	}
	return ended, revoked, nil
}
