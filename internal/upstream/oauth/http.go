// Package oauth is the client side of MCP's authorization protocol. It stores
// nothing, and makes every request with the HTTP client that it is given.
package oauth

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"unicode"

	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/text/visible"
)

const (
	maxReply  = 256 << 10
	maxQuoted = 200
)

func newRequest(ctx context.Context, method, address, body string, header http.Header) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, errors.New("an endpoint's URL is malformed")
	}
	if header != nil {
		request.Header = header.Clone()
	}
	request.Header.Set("Accept", "application/json")
	return request, nil
}

func roundTrip(client *http.Client, request *http.Request) (status int, header http.Header, body []byte, _ error) {
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, nil, discovery.Unreachable(request.URL.String(), err)
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if err != nil {
		return 0, nil, nil, discovery.Unreachable(request.URL.String(), err)
	}
	if len(body) > maxReply {
		body = nil // No valid reply is this long, so it counts as empty.
	}
	return response.StatusCode, response.Header, body, nil
}

// printable makes another party's text safe to show on one line.
func printable(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
	return visible.Clip(text, maxQuoted)
}
