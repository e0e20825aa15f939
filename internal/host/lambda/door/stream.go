package door

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-lambda-go/events"
)

var errCutShort = errors.New("the handler panicked in the middle of its reply")

// stream starts the handler, and returns its reply as soon as the headers are known.
// The body ends only once the handler has returned, because Lambda then freezes the process.
//
// Package lambdaurl does this too, but cannot flush and does not survive a panic.
func (x *exchange) stream(ctx context.Context, cancel context.CancelFunc) io.Reader {
	reader, writer := io.Pipe()
	body := &streamBody{PipeReader: reader, cancel: cancel, returned: make(chan struct{})}
	w := &streamWriter{header: http.Header{}, body: writer, head: make(chan *events.LambdaFunctionURLStreamingResponse, 1)}
	go func() {
		defer close(body.returned)
		writer.CloseWithError(w.finish(x.run(ctx, w)))
	}()
	reply := <-w.head
	reply.Body = body
	return reply
}

// A streamBody is the runtime's end of a reply.
type streamBody struct {
	*io.PipeReader
	cancel   context.CancelFunc
	returned chan struct{}
}

// Close waits for the handler. The runtime calls it before it asks for the next event.
func (b *streamBody) Close() error {
	b.cancel()
	err := b.PipeReader.Close()
	<-b.returned
	return err
}

// A streamWriter is the handler's end. It holds no bytes back.
type streamWriter struct {
	header http.Header
	status int
	head   chan *events.LambdaFunctionURLStreamingResponse
	body   *io.PipeWriter

	headSent, bodySent bool
}

func (w *streamWriter) Header() http.Header { return w.header }

func (w *streamWriter) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
}

func (w *streamWriter) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	if _, typed := w.header["Content-Type"]; !typed && !w.headSent {
		w.header.Set("Content-Type", http.DetectContentType(data))
	}
	w.Flush()
	w.bodySent = true
	return w.body.Write(data)
}

// Flush sends the headers, if they have not gone yet.
func (w *streamWriter) Flush() {
	if w.headSent {
		return
	}
	w.headSent = true
	head := &events.LambdaFunctionURLStreamingResponse{StatusCode: w.status, Headers: map[string]string{}}
	if w.status == http.StatusNoContent {
		head.StatusCode = http.StatusOK // It is going to have a body: see finish.
	}
	for name, values := range w.header {
		switch name {
		case "Set-Cookie":
			head.Cookies = values
		case "Content-Length": // Lambda frames the stream itself.
		default:
			head.Headers[name] = strings.Join(values, ", ")
		}
	}
	w.head <- head
}

// finish ends the reply. An error tells the client that what it got is not whole.
func (w *streamWriter) finish(returned bool) error {
	switch {
	case !returned && w.headSent:
		return errCutShort
	case !returned:
		w.header, w.status = http.Header{}, 0
		http.Error(w, failedInside, http.StatusInternalServerError)
	case !w.bodySent:
		// A Function URL leaves the client waiting after a stream with no body, such as MCP's 202
		// (aws-lambda-go issues 593 and 596).
		_, err := io.WriteString(w, "\n")
		return err
	}
	return nil
}
