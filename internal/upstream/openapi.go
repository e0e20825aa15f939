package upstream

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"mcpgate/internal/egress"
	"mcpgate/internal/upstream/rest"
)

var acceptDocument = http.Header{"Accept": {"application/json, application/yaml;q=0.9, */*;q=0.8"}}

// ReadOpenAPI fetches the document at a server's openapi URL. The credential goes only to the origin of the server's own URL.
func (c *Client) ReadOpenAPI(ctx context.Context, target Target) ([]byte, error) {
	ctx, cancel := withDeadline(ctx, target.Server)
	defer cancel()
	conn := c.newConnection(target)
	defer conn.close()

	response, failure := conn.getDocument(ctx)
	if failure != nil {
		return nil, failure
	}
	if status := response.StatusCode; status/100 != 2 {
		return nil, conn.statusFailure(response, nil)
	}
	defer response.Body.Close()
	document, err := new(buffer).read(response.Body, response.ContentLength, rest.MaxDocumentBytes)
	switch {
	case err != nil:
		return nil, networkFailure(ctx, err, true)
	case len(document) > rest.MaxDocumentBytes:
		return nil, &Failure{Kind: KindUnreadable, Err: rest.ErrDocumentTooLarge}
	}
	return document, nil
}

func (c *connection) getDocument(ctx context.Context) (*http.Response, *Failure) {
	home, errHome := url.Parse(c.Server.URL)
	address, err := url.Parse(c.Server.OpenAPI)
	if err = errors.Join(err, errHome); err != nil {
		return nil, &Failure{Kind: KindLocal, Err: errors.New("the server's URL, or its document's, is malformed")}
	}
	credential := c.Credential
	for redirects := 0; ; {
		// Once another origin has chosen the path, no credential goes there either.
		if c.jar.set(nil); !egress.SameOrigin(home, address) {
			credential = nil
		}
		c.Credential = credential
		response, failure := c.roundTrip(ctx, address.String(), httpRequest{method: http.MethodGet, header: acceptDocument})
		if failure != nil {
			return nil, failure
		}
		if to := redirectTarget(response); to != nil && redirects < egress.MaxRedirects {
			discard(response)
			address, redirects = to, redirects+1
			continue
		}
		if again, failure := c.renewREST(ctx, response, http.MethodGet); !again {
			return response, failure
		}
	}
}
