package batch

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/test/assert"
)

func TestJobsThatWaitShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue[string, int]
		var batches [][]int
		write := func(jobs []int) {
			time.Sleep(time.Second)
			batches = append(batches, jobs)
		}
		var callers sync.WaitGroup
		for job, patience := range []time.Duration{time.Millisecond, time.Minute, time.Millisecond, 1500 * time.Millisecond} {
			callers.Go(func() {
				err := q.Do(t.Context(), "a", job, patience, write)
				assert.Equal(t, errors.Is(err, context.DeadlineExceeded), job == 2, "gave up")
			})
			synctest.Wait()
		}
		began := time.Now()
		assert.NoError(t, q.Do(t.Context(), "b", 9, time.Minute, func([]int) {}))
		assert.Equal(t, time.Since(began), 0, "another key's wait")
		callers.Wait()
		assert.Equal(t, batches, [][]int{{0}, {1, 3}})
		assert.Equal(t, len(q.lines), 0, "keys kept")
	})
}
