// Package oauth is the client side of MCP's authorization protocol. It stores
// nothing, and makes every request with the HTTP client that it is given.
//
// It takes go-sdk's types but fetches metadata itself, because the SDK's own
// address rules would refuse an authorization server on a private network.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

const (
	maxReply  = 256 << 10
	maxQuoted = 200
)

// errAbsent means that a URL answered, and holds no document.
var errAbsent = errors.New("no such document")

// getJSON reads a metadata document. A page that is not JSON counts as absent,
// since many sites answer every path with their front page.
func getJSON(ctx context.Context, client *http.Client, address string, header http.Header, into any) error {
	request, err := newRequest(ctx, http.MethodGet, address, "", header)
	if err != nil {
		return err
	}
	status, body, err := roundTrip(client, request)
	switch {
	case err != nil:
		return err
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return fmt.Errorf("%s answered %d", display(address), status)
	case status != http.StatusOK || !strings.HasPrefix(strings.TrimSpace(string(body)), "{"):
		return errAbsent
	case wire.Unmarshal(body, into) != nil:
		return fmt.Errorf("%s holds malformed metadata", display(address))
	}
	return nil
}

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

func roundTrip(client *http.Client, request *http.Request) (status int, body []byte, err error) {
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, unreachable(request.URL.String(), err)
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	if err != nil {
		return 0, nil, unreachable(request.URL.String(), err)
	}
	if len(body) > maxReply {
		body = nil // No honest reply is this long, so it reads as an empty one.
	}
	return response.StatusCode, body, nil
}

// unreachable drops net/http's own mention of the URL, whose query may hold a key.
func unreachable(address string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return fmt.Errorf("%s: %w", display(address), err)
}

// display returns a URL as an error may show it.
func display(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a malformed URL"
	}
	return printable((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String())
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
