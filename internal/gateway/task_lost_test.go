package gateway_test

import (
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestATasksEndIsRecordedThoughOneWriteOfItFails(t *testing.T) {
	inEachEra(t, func(t *testing.T, g *taskGate) {
		for _, inject := range []func(storetest.Fault){g.StateTable.Lose, g.StateTable.Fail} {
			g.server.setStatus("working")
			id := g.start("put")
			g.server.setStatus("completed")
			var struck atomic.Bool
			inject(func(op storetest.Op, key store.Key) error {
				if op.Writes() && strings.HasPrefix(key.Partition, "task#") && !struck.Swap(true) {
					return io.ErrUnexpectedEOF
				}
				return nil
			})
			g.result(id).Want(t, "ok")
			g.Settle()
			records := assert.OK(g.Audit.Call(t.Context(), id))(t)
			assert.Equal(t, records[len(records)-1].Outcome, "ok")

			g.result(id).Want(t, "ok")
			g.Settle()
			assert.Equal(t, len(assert.OK(g.Audit.Call(t.Context(), id))(t)), len(records), "records after another poll")
		}
	})
}
