package door

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
	"github.com/awslabs/aws-lambda-go-api-proxy/core"
)

// maxPayload is the most that Lambda takes from a function that does not stream.
// Beyond it, the client would get a 502 that explains nothing.
const maxPayload = 6 << 20

// A bufferWriter keeps the body from the library, which would copy it again.
type bufferWriter struct {
	*core.ProxyResponseWriterV2
	body []byte
}

func (w *bufferWriter) Write(data []byte) (int, error) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", http.DetectContentType(data))
	}
	if w.body == nil {
		length, _ := strconv.Atoi(w.Header().Get("Content-Length")) // Grown step by step, a body would leave several times its size as garbage.
		w.body = make([]byte, 0, min(max(length, len(data)), maxPayload))
	}
	w.body = append(w.body, data...)
	return len(data), nil
}

// buffer serves the request, and then returns the whole reply as Lambda's JSON.
func (x *exchange) buffer(ctx context.Context) (io.Reader, error) {
	w := &bufferWriter{ProxyResponseWriterV2: core.NewProxyResponseWriterV2()}
	w.WriteHeader(http.StatusOK) // The library fails a handler that writes nothing. A later status replaces this one.
	if !x.run(ctx, w) {
		return failure(failedInside)
	}
	reply, err := w.GetProxyResponse()
	if err != nil {
		return nil, err
	}
	if x.event.RequestContext.HTTP.Method == http.MethodHead {
		w.body = nil
	}
	p, err := newPayload(reply, w.body, !utf8.Valid(w.body))
	if err != nil || p.fits() {
		return p.reader(), err
	}
	// Escaping can double JSON inside JSON, where base64 adds a third.
	if p, err = newPayload(reply, w.body, true); err != nil || p.fits() {
		return p.reader(), err
	}
	x.logger.ErrorContext(ctx, "reply too large", "bytes", p.size())
	return failure(fmt.Sprintf("The request was served, but its reply is over the %d MiB that this front door carries. Ask for less.", maxPayload>>20))
}

func failure(message string) (io.Reader, error) {
	reply := events.APIGatewayV2HTTPResponse{StatusCode: http.StatusInternalServerError, Headers: map[string]string{"Content-Type": "text/plain; charset=utf-8"}}
	p, err := newPayload(reply, []byte(message+"\n"), false)
	return p.reader(), err
}
