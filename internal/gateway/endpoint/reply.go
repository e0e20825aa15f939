package endpoint

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/sse"
	"mcpgate/internal/mcp/wire"
)

const jsonType = "application/json"

// A reply answers one POST. It is plain JSON unless the client takes only a
// stream, or something has to be said before the response.
//
// Write errors are ignored throughout. They mean that the client has left,
// which cancels the request's context.
type reply struct {
	w         http.ResponseWriter
	takesJSON bool
	takesSSE  bool
	live      bool // the front door flushes
	interval  time.Duration
	began     time.Time // when the request came, or in a batch when the member's turn did

	mu        sync.Mutex // the keep-alive timer writes too
	streaming bool
	ended     bool // the response has been written, or the handler has returned
	timer     *time.Timer
	batch     []jsontext.Value // not nil while a batch is gathered
	batchSize int
}

// newReply reports false if the client accepts nothing that MCP sends.
func (h *Handler) newReply(w http.ResponseWriter, r *http.Request, began time.Time) (*reply, bool) {
	out := &reply{w: w, began: began, live: h.Gateway.Streams, interval: cmp.Or(h.KeepAlive, 15*time.Second)}
	accept := strings.Join(r.Header["Accept"], ",")
	if strings.TrimSpace(accept) == "" {
		out.takesJSON = true
		return out, true
	}
	out.takesJSON = accepts(accept, jsonType, "application/*", "*/*")
	// A client that names no type may be a script that cannot read a stream.
	out.takesSSE = accepts(accept, sse.ContentType, "text/*") || !out.takesJSON && accepts(accept, sse.ContentType, "*/*")
	return out, out.takesJSON || out.takesSSE
}

// accepts reports whether the first of the ranges that the header names is given a quality above zero.
func accepts(header string, ranges ...string) bool {
	for _, want := range ranges {
		for entry := range strings.SplitSeq(header, ",") {
			media, parameters, _ := strings.Cut(entry, ";")
			if !strings.EqualFold(strings.TrimSpace(media), want) {
				continue
			}
			_, quality, stated := strings.Cut(parameters, "q=")
			return !stated || strings.Trim(quality, "0. ") != ""
		}
	}
	return false
}

func (r *reply) canStream() bool { return r.live && r.takesSSE && r.batch == nil }

// accept answers a notification with 202 (MCP, Streamable HTTP: Sending Messages).
func (r *reply) accept() {
	if r.batch == nil {
		r.w.WriteHeader(http.StatusAccepted)
	}
}

// send writes a response. The status counts only if nothing has been written yet.
func (r *reply) send(status int, m *wire.Message) {
	if r.batch != nil {
		r.gather(m)
		return
	}
	buffer, _ := buffers.Get().(*[]byte)
	*buffer = m.Append((*buffer)[:0])
	r.write(status, *buffer)
	if cap(*buffer) <= largestPooled {
		buffers.Put(buffer)
	}
}

const largestPooled = 2 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (r *reply) write(status int, body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
	if r.streaming || !r.takesJSON && status == http.StatusOK {
		r.event(sse.Event{Name: "message", Data: body}.Append(nil))
		return
	}
	writeJSON(r.w, status, body)
	r.flush()
}

func (r *reply) notify(method string, params wire.Object) {
	r.stream(&wire.Message{Method: method, Params: params})
}

// ask sends a request, whose answer may be long in coming.
func (r *reply) ask(request *wire.Message) bool {
	r.keepAlive()
	return r.stream(request)
}

// stream sends a message ahead of the response, and reports whether it could.
func (r *reply) stream(message *wire.Message) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.takesSSE || r.ended {
		return false
	}
	r.event(sse.Event{Name: "message", Data: message.Append(nil)}.Append(nil))
	return true
}

// keepAlive writes a comment at each interval until the response is sent.
func (r *reply) keepAlive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil || r.ended {
		return
	}
	r.timer = time.AfterFunc(r.interval, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.timer != nil {
			r.event([]byte(sse.KeepAlive))
			r.timer.Reset(r.interval)
		}
	})
}

// writeWithin bounds how long a client that has stopped reading can hold up a call and its record.
const writeWithin = 30 * time.Second

func (r *reply) event(encoded []byte) {
	if !r.streaming {
		r.streaming = true
		header := r.w.Header()
		header.Set("Content-Type", sse.ContentType)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no")
	}
	controller := http.NewResponseController(r.w)
	_ = controller.SetWriteDeadline(time.Now().Add(writeWithin))
	_, _ = r.w.Write(encoded)
	r.flush()
	_ = controller.SetWriteDeadline(time.Time{}) // Under HTTP/2 it would end a stream that is only quiet.
}

func (r *reply) flush() {
	if flusher, ok := r.w.(http.Flusher); ok {
		flusher.Flush()
	}
}

func (r *reply) end() {
	if r.ended = true; r.timer != nil {
		r.timer.Stop()
		r.timer = nil
	}
}

// close makes sure that nothing is written after the handler has returned.
func (r *reply) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
}

// maxBatchBytes keeps a batch's responses within what a buffered front door carries.
const maxBatchBytes = 4 << 20

func (r *reply) beginBatch() { r.batch = []jsontext.Value{} }

func (r *reply) gather(m *wire.Message) {
	encoded := m.Append(nil)
	if r.batchSize += len(encoded); r.batchSize > maxBatchBytes && len(r.batch) > 0 {
		r.batchSize -= len(encoded)
		dropped := wire.Message{ID: m.ID, Error: wire.Errorf(wire.CodeRefused, "This request was served, but its result does not fit in the batch's reply.")}
		encoded = dropped.Append(nil)
	}
	r.batch = append(r.batch, encoded)
}

func (r *reply) endBatch() {
	responses := r.batch
	if r.batch = nil; len(responses) == 0 {
		r.accept()
		return
	}
	r.write(http.StatusOK, wire.Array(responses))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	writeJSONHeader(w, status, len(body))
	_, _ = w.Write(body)
}

// writeJSONHeader states the length, so that the client has its whole reply while the call's record is still being stored.
func writeJSONHeader(w http.ResponseWriter, status, length int) {
	header := w.Header()
	header["Content-Type"] = jsonHeader
	header["Content-Length"] = []string{strconv.Itoa(length)}
	if length > socketBuffer {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeWithin))
	}
	w.WriteHeader(status)
}

// socketBuffer is what the kernel takes without waiting for the client.
const socketBuffer = 16 << 10

var jsonHeader = []string{jsonType}
