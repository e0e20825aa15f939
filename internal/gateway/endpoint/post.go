package endpoint

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"mcpgate/internal/gateway"
	"mcpgate/internal/gateway/question"
	"mcpgate/internal/mcp/wire"
)

// maxBatch bounds a batch. Its members run one after another.
const maxBatch = 16

// promptBody is how long a body may take before its credential is checked again. A client could hold one back past a revocation.
const promptBody = 50 * time.Millisecond

// post reads one POST from a known caller, and serves each message in it.
func (h *Handler) post(w http.ResponseWriter, r *http.Request, base gateway.Request, began time.Time) error {
	out, ok := h.newReply(w, r, began)
	if !ok {
		return errorf(http.StatusNotAcceptable, wire.CodeInvalidRequest, "Accept must allow application/json or text/event-stream.")
	}
	defer out.close()
	if !isJSON(r.Header.Get("Content-Type")) {
		return errorf(http.StatusUnsupportedMediaType, wire.CodeInvalidRequest, "Content-Type must be application/json.")
	}
	limits := base.Snapshot.View.Settings.Limits
	checked := h.Gateway.Now()
	body, err := readBody(w, r, limits.RequestBytes)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errorf(http.StatusRequestEntityTooLarge, wire.CodeInvalidRequest, "The request is over the limit of %d bytes.", limits.RequestBytes)
	} else if err != nil {
		return errorf(http.StatusBadRequest, wire.CodeParse, "The request's body could not be read.")
	}

	if !bytes.HasPrefix(body, []byte("[")) {
		if h.Gateway.Now().Sub(checked).Abs() > promptBody {
			h.Gateway.Renew(r.Context(), &base)
		}
		h.serve(r, base, body, out)
		return nil
	}
	members, err := wire.ParseArrayStart(body, maxBatch+1)
	switch revision := wire.Revision(r.Header.Get(wire.HeaderRevision)); {
	case revision != "" && revision != wire.Revision20250326:
		return errorf(http.StatusBadRequest, wire.CodeInvalidRequest, "Only MCP 2025-03-26 has batches. Send one message in each request.")
	case err != nil:
		return errorf(http.StatusBadRequest, wire.CodeParse, "Parse error: %v", err)
	case len(members) == 0 || len(members) > maxBatch:
		return errorf(http.StatusBadRequest, wire.CodeInvalidRequest, "A batch must have from 1 to %d members.", maxBatch)
	}
	out.beginBatch()
	for _, member := range members {
		h.Gateway.Renew(r.Context(), &base)
		h.serve(r, base, member, out)
		out.began = time.Now()
	}
	out.endBatch()
	return nil
}

// isJSON lets a missing type pass. The check is there to stop a browser's form posts, which always have one.
func isJSON(contentType string) bool {
	media, _, _ := strings.Cut(contentType, ";")
	return contentType == "" || strings.EqualFold(strings.TrimSpace(media), jsonType)
}

func readBody(w http.ResponseWriter, r *http.Request, limit int) ([]byte, error) {
	if r.ContentLength > int64(limit) {
		return nil, &http.MaxBytesError{Limit: int64(limit)}
	}
	// A claimed length reserves only so much before the bytes have come.
	const trusted = 64 << 10
	body := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), trusted)+bytes.MinRead))
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, int64(limit)))
	return trimBody(body.Bytes()), err
}

func trimBody(body []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(body, []byte("\uFEFF")), " \t\r\n")
}

// serve answers one message.
func (h *Handler) serve(r *http.Request, request gateway.Request, data []byte, out *reply) {
	message, failure := wire.ParseRequest(data, request.Snapshot.View.Settings.Limits.JSONDepth)
	if failure == nil {
		failure = h.serveParsed(r, request, &message, out)
	}
	if failure != nil {
		out.send(http.StatusBadRequest, &wire.Message{ID: message.ID, Error: failure})
	}
}

// serveParsed checks a message against the headers, and dispatches it. It returns why it is malformed, if it is.
func (h *Handler) serveParsed(r *http.Request, request gateway.Request, message *wire.Message, out *reply) *wire.Error {
	if message.ID == nil && message.Method != "" && !strings.HasPrefix(message.Method, "notifications/") {
		// A 202 would let the sender believe that its call had been made.
		return wire.Errorf(wire.CodeInvalidRequest, "Invalid request: it has no id, and is not a notification")
	}
	if message.Method == "" {
		h.takeAnswer(r.Context(), &request, message, out)
		return nil
	}
	if message.ID == nil {
		if message.Method == wire.MethodCancelled && !request.Lapsed() {
			h.running.cancel(&request, message.Params.Get("requestId"))
		}
		out.accept()
		return nil
	}

	meta, failure := readMessage(&request, r.Header, message)
	if failure == nil {
		h.dispatch(r.Context(), &exchange{Request: request, id: message.ID, meta: meta, out: out, http: r})
	}
	return failure
}

// readMessage fills in what a request takes from its message and its headers.
func readMessage(r *gateway.Request, header http.Header, message *wire.Message) (meta wire.Object, _ *wire.Error) {
	r.Method, r.Params = message.Method, message.Params
	meta = message.Params.Object("_meta")
	if failure := negotiate(r, header, meta); failure != nil {
		return nil, failure
	}
	return meta, readLabels(r, header, meta)
}

// takeAnswer serves a client's response. Its refusal has no id, which the client would take for that of a request of its own.
func (h *Handler) takeAnswer(ctx context.Context, r *gateway.Request, response *wire.Message, out *reply) {
	switch err := h.Gateway.TakeAnswer(ctx, r, response); {
	case err == nil:
		out.accept()
	case errors.Is(err, question.ErrNotOpen):
		out.send(http.StatusBadRequest, &wire.Message{Error: wire.Errorf(wire.CodeInvalidRequest, "No question with this id awaits an answer from this caller.")})
	default:
		h.Logger.Error("an answer could not be stored", "error", err)
		out.send(http.StatusServiceUnavailable, &wire.Message{Error: wire.Errorf(wire.CodeInternal, "The gateway could not store the answer. Send it again shortly.")})
	}
}
