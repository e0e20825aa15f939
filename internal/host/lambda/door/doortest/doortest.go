// Package doortest plays AWS's side of a front door: it turns a request into an event, and a function's payload into a response.
package doortest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
)

// Event returns the event that a front door makes of a request.
func Event(r *http.Request) (events.APIGatewayV2HTTPRequest, error) {
	e := events.APIGatewayV2HTTPRequest{
		Version: "2.0", RouteKey: "$default", RawPath: r.URL.EscapedPath(), RawQueryString: r.URL.RawQuery,
		Headers: map[string]string{"host": r.Host},
		RequestContext: events.APIGatewayV2HTTPRequestContext{
			DomainName: r.Host, Stage: "$default",
			HTTP: events.APIGatewayV2HTTPRequestContextHTTPDescription{Method: r.Method, Path: r.URL.Path, SourceIP: "192.0.2.1"},
		},
	}
	for name, values := range r.Header {
		if name == "Cookie" {
			e.Cookies = strings.Split(strings.Join(values, "; "), "; ")
		} else {
			e.Headers[strings.ToLower(name)] = strings.Join(values, ",")
		}
	}
	if r.Body == nil {
		return e, nil
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	if e.Body = string(body); !utf8.Valid(body) {
		e.Body, e.IsBase64Encoded = base64.StdEncoding.EncodeToString(body), true
	}
	return e, err
}

// Response reads what a function returned. A streamed payload is JSON, eight zero bytes, and the body.
func Response(payload []byte, streamed bool) (*http.Response, error) {
	head, body, found := bytes.Cut(payload, make([]byte, 8))
	if found != streamed {
		return nil, fmt.Errorf("streamed is %t, and the payload is %.200q", streamed, payload)
	}
	if streamed && len(body) == 0 {
		return nil, errors.New("a stream without a body leaves the client waiting")
	}
	var reply events.APIGatewayV2HTTPResponse
	if err := json.Unmarshal(head, &reply); err != nil || reply.StatusCode == 0 {
		return nil, fmt.Errorf("the payload is not a response: %.500q", payload)
	}
	if !streamed {
		body = []byte(reply.Body)
	}
	if reply.IsBase64Encoded {
		var err error
		if body, err = base64.StdEncoding.DecodeString(reply.Body); err != nil {
			return nil, err
		}
	}
	response := &http.Response{StatusCode: reply.StatusCode, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}
	for name, value := range reply.Headers {
		if strings.EqualFold(name, "WWW-Authenticate") {
			name = "X-Amzn-Remapped-" + name
		}
		response.Header.Set(name, value)
	}
	for _, cookie := range reply.Cookies {
		response.Header.Add("Set-Cookie", cookie)
	}
	return response, nil
}
