package audit

import (
	"context"
	"iter"
	"time"

	"mcpgate/internal/store"
)

// A stream yields a range's records window by window. After an error it is empty.
type stream struct {
	pull func() (store.Item, error, bool)
	stop func()
	next store.Item
	ok   bool
	err  error
}

func (l *Log) stream(ctx context.Context, s keyRange) *stream {
	records := &stream{}
	s.placeholders = true // Otherwise one window's last record would wait for the next that is live.
	records.pull, records.stop = iter.Pull2(l.scan(ctx, s))
	records.advance()
	return records
}

func (s *stream) advance() {
	s.next, s.err, s.ok = s.pull()
	s.ok = s.ok && s.err == nil
}

// amongExpired reports whether the stream stands before end, in a long run of expired records.
func (s *stream) amongExpired(end time.Time) bool {
	return s.ok && s.next.Placeholder && keyTime(s.next.Sort).Before(end)
}

// window returns the start of the next record's window, if that record was written before end.
func (s *stream) window(end time.Time) (time.Time, bool) {
	for s.amongExpired(end) {
		s.advance()
	}
	written := keyTime(s.next.Sort)
	return written.Truncate(Window), s.ok && written.Before(end)
}

// before yields the records written before end.
func (s *stream) before(end time.Time) iter.Seq[store.Item] {
	return func(yield func(store.Item) bool) {
		for limit := timeKey(end); s.ok && s.next.Sort < limit && (s.next.Placeholder || yield(s.next)); {
			s.advance()
		}
	}
}
