package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/rest"
)

// RESTProtocol is the protocol of a REST API, which has no revision and offers only tools.
func RESTProtocol(api *rest.API) Protocol {
	const longest, mostServers = 200, 10
	info := wire.Object{}.With("name", wire.Quote(visible.Clip(api.Title, longest))).With("version", wire.Quote(visible.Clip(api.Version, longest)))
	var servers []string
	for _, address := range api.Servers[:min(len(api.Servers), mostServers)] {
		servers = append(servers, visible.Clip(address, longest))
	}
	info = info.With("servers", wire.MustMarshal(servers))
	return Protocol{Transport: config.TransportREST, Capabilities: []byte(`{"tools":{}}`), Info: info.JSON()}
}

// callREST sends a tool's request. Any answer but a 5xx is a result.
func (c *connection) callREST(ctx context.Context, request *Request, limit int) (*Reply, *Failure) {
	if request.HTTP == nil {
		return nil, localFailure("calling a REST API", errors.New("the tool has no binding"))
	}
	outbound := *request.HTTP
	outbound.Header = outbound.Header.Clone()
	maps.Copy(outbound.Header, request.Header)
	response, failure := c.doREST(ctx, &outbound, request.Write)
	if failure != nil {
		return nil, failure
	}
	if response.StatusCode >= http.StatusInternalServerError {
		return nil, c.statusFailure(response, nil)
	}
	defer response.Body.Close()
	body, err := c.buffer.read(response.Body, response.ContentLength, limit)
	if err != nil {
		return nil, networkFailure(ctx, err, true)
	}
	if credential, ok := c.Credential.(interface{ Accepted(context.Context) }); ok && response.StatusCode/100 == 2 {
		credential.Accepted(ctx)
	}
	reply := rest.Reply{Status: response.StatusCode, Header: response.Header, Body: body}
	switch status := reply.Status; {
	case status/100 == 3 && status != http.StatusNotModified && request.Write:
		reply.Note = "the redirect was not followed. The call may have run, so check its effect with a read, or ask the user."
	case status/100 == 3 && status != http.StatusNotModified:
		reply.Note = "the redirect was not followed."
	case status == http.StatusUnauthorized:
		reply.Note = "the API refused the gateway's credential. If this goes on, an operator must mend it."
	}
	result, start := request.HTTP.Result(reply, limit)
	return &Reply{Result: result, Truncated: start}, nil
}

// doREST returns the API's last response. Unlike MCP, HTTP lets a server act and then redirect, so only a declared read
// with a safe method follows one, and only under the server's URL.
func (c *connection) doREST(ctx context.Context, r *rest.Request, write bool) (*http.Response, *Failure) {
	address := c.restURL(r.Path, r.Query)
	request := httpRequest{method: r.Method, body: r.Body, header: r.Header, path: r.Path, once: write || !rest.IsSafe(r.Method)}
	for redirects, base := 0, ""; ; {
		c.jar.set(r.Cookies)
		response, failure := c.roundTrip(ctx, address, request)
		if failure != nil {
			return nil, failure
		}
		if request.path != "" { // The credential has filled in any reference.
			base = strings.TrimSuffix(response.Request.URL.EscapedPath(), request.path)
		}
		if to := redirectUnder(response, base); to != nil && !request.once && redirects < egress.MaxRedirects {
			discard(response)
			address, request.path, redirects = to.String(), "", redirects+1
			continue
		}
		if again, failure := c.renewREST(ctx, response, r.Method); !again {
			return response, failure
		}
	}
}

// renewREST meets a challenge with a fresh credential, and reports whether to send the request again. It closes a response that
// is not to be used.
func (c *connection) renewREST(ctx context.Context, response *http.Response, method string) (again bool, _ *Failure) {
	refused := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden // AWS has no challenge.
	if c.Credential == nil || !refused || c.renewed.Swap(true) {
		return false, nil
	}
	fresh, err := c.Credential.Renew(ctx, response.StatusCode, response.Header)
	if err == nil && !fresh {
		return false, nil
	}
	failure := c.statusFailure(response, nil)
	switch {
	case err != nil:
		failure.Err = fmt.Errorf("%w, and the credential could not be renewed: %w", failure.Err, err)
	case rest.IsSafe(method):
		return true, nil
	default:
		failure.Err = refusal.New(refusal.UpstreamError, "", "The server %s refused the gateway's credential with HTTP %d, so the call should not have run. "+
			"The gateway has a new credential now, and never resends a write. Call again.", c.Server.ID, response.StatusCode)
	}
	return false, failure
}

// restURL adds an escaped path and query to the server's URL.
func (c *connection) restURL(path, query string) string {
	base, own, _ := strings.Cut(c.Server.URL, "?")
	if u, err := url.Parse(base); err == nil && !strings.Contains(base, "${") {
		base = u.Scheme + "://" + u.Host + u.EscapedPath()
	}
	if path != "" {
		base = strings.TrimRight(base, "/") + path
	}
	if query = strings.Trim(own+"&"+query, "&"); query != "" {
		base += "?" + query
	}
	return base
}

func redirectTarget(response *http.Response) *url.URL {
	to, err := response.Location()
	if status := response.StatusCode; err != nil || status/100 != 3 || status == http.StatusMultipleChoices || status == http.StatusNotModified || to.User != nil {
		return nil
	}
	return to
}

// redirectUnder returns where a response redirects to, if that is in its origin and under the escaped path base.
func redirectUnder(response *http.Response, base string) *url.URL {
	to := redirectTarget(response)
	if to == nil || !egress.SameOrigin(response.Request.URL, to) || !strings.HasPrefix(to.EscapedPath(), base+"/") || rest.HasDotSegment(to.EscapedPath()) {
		return nil
	}
	return to
}

// pingREST sends the entry's health_check, which must succeed. Without one it sends OPTIONS, since a GET or a HEAD could
// run an operation. Few APIs have a route for that, so only a proxy's word that the API is down counts as a failure.
func (c *Client) pingREST(ctx context.Context, target Target) error {
	ctx, cancel := withDeadline(ctx, target.Server)
	defer cancel()
	conn := c.newConnection(target)
	defer conn.close()

	method, named := target.Server.HealthRequest()
	if named == "" {
		method = http.MethodOptions
		conn.renewed.Store(true) // A 401 to this says nothing of the credential.
	}
	path, query, _ := strings.Cut(named, "?")
	response, failure := conn.doREST(ctx, &rest.Request{Method: method, Path: path, Query: query, Header: http.Header{"Accept": {"*/*"}}}, true)
	if failure != nil {
		return failure
	}
	switch status := response.StatusCode; {
	case named != "" && status/100 != 2:
		return conn.statusFailure(response, nil).inStep("health_check")
	case named == "" && status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return conn.statusFailure(response, nil).inStep("OPTIONS, which stands in for a health_check")
	}
	discard(response)
	return nil
}
