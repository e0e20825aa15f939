package endpoint

import (
	"context"
	"net/http"
	"slices"
	"time"

	"mcpgate/internal/gateway"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/telemetry"
)

func (h *Handler) list(ctx context.Context, x *exchange) {
	result, page, failure := h.Gateway.List(ctx, &x.Request)
	if failure != nil {
		x.answer(nil, failure)
		return
	}
	if x.out.batch != nil || !x.out.takesJSON {
		x.answer(result.With(result[0].Name, slices.Concat(slices.Collect(page.Pieces)...)), nil)
		return
	}
	x.out.sendList(wire.Message{ID: x.id, Result: result}, page)
	x.result, x.answered = telemetry.ResultOf(result, nil), time.Now()
}

// listWriteBytes is how much of a list is gathered for one write.
const listWriteBytes = 256 << 10

// sendList writes m as JSON, with the page as the value of its result's first member. A page can have megabytes, and is never joined.
func (r *reply) sendList(m wire.Message, page *gateway.ListPage) {
	frame := m.Append(nil)
	m.Result = m.Result[:1]
	gap := len(m.Append(nil)) - len("}}")

	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
	writeJSONHeader(r.w, http.StatusOK, len(frame)+page.Len())
	buffer, _ := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = append((*buffer)[:0], frame[:gap]...)
	for piece := range page.Pieces {
		if *buffer = append(*buffer, piece...); len(*buffer) >= listWriteBytes {
			_, _ = r.w.Write(*buffer)
			*buffer = (*buffer)[:0]
		}
	}
	*buffer = append(*buffer, frame[gap:]...)
	_, _ = r.w.Write(*buffer)
	r.flush()
}
