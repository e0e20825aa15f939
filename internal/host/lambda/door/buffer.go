package door

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/awslabs/aws-lambda-go-api-proxy/core"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxPayload is the most that Lambda takes from a function that does not stream.
// Beyond it, the client would get a 502 that explains nothing.
const maxPayload = 6 << 20

// buffer serves the request, and then returns the whole reply as Lambda's JSON.
func (x *exchange) buffer(ctx context.Context) (io.Reader, error) {
	w := core.NewProxyResponseWriterV2()
	w.WriteHeader(http.StatusOK) // The library fails a handler that writes nothing. A later status replaces this one.
	if !x.run(ctx, w) {
		return failure(failedInside)
	}
	reply, err := w.GetProxyResponse()
	if err != nil {
		return nil, err
	}
	if x.event.RequestContext.HTTP.Method == http.MethodHead {
		reply.Body = ""
	}
	payload, err := encode(reply)
	if len(payload) > maxPayload && !reply.IsBase64Encoded {
		// Escaping can double JSON inside JSON, where base64 adds a third.
		reply.Body, reply.IsBase64Encoded = base64.StdEncoding.EncodeToString([]byte(reply.Body)), true
		payload, err = encode(reply)
	}
	if len(payload) > maxPayload {
		x.logger.ErrorContext(ctx, "reply too large", "bytes", len(payload))
		return failure(fmt.Sprintf("The request was served, but its reply is over the %d MiB that this front door carries. Ask for less.", maxPayload>>20))
	}
	return bytes.NewReader(payload), err
}

func failure(message string) (io.Reader, error) {
	payload, err := encode(events.APIGatewayV2HTTPResponse{
		StatusCode: http.StatusInternalServerError,
		Headers:    map[string]string{"Content-Type": "text/plain; charset=utf-8"},
		Body:       message + "\n",
	})
	return bytes.NewReader(payload), err
}

// encode makes room first. Grown step by step, a payload would leave several times its size as garbage.
func encode(reply events.APIGatewayV2HTTPResponse) ([]byte, error) {
	const head = 1 << 10
	size := head + len(reply.Body) + strings.Count(reply.Body, `"`) + strings.Count(reply.Body, `\`)
	payload := bytes.NewBuffer(make([]byte, 0, size+size/4)) // The encoder doubles a buffer with less to spare.
	err := json.MarshalWrite(payload, reply, jsontext.AllowInvalidUTF8(true))
	return payload.Bytes(), err
}
