package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/audit"
	"mcpgate/internal/mcp/wire"
)

// maxReply bounds what the client reads of a reply.
const maxReply = 256 << 20

// A Client calls the admin API. It has a method for each operation of admin.Admin.
// If the API answered, the error is an *admin.Error, as it would be in the gateway's own process.
type Client struct {
	URL   string // the base URL, without /v1
	Token string
	HTTP  *http.Client // nil for the default
}

func call[Out any](ctx context.Context, c *Client, name string, in any) (out Out, _ error) {
	all := routes()
	r := all[slices.IndexFunc(all, func(r *route) bool { return r.name == name })]
	target, header, body, err := r.encode(reflect.ValueOf(in))
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, r.method, strings.TrimRight(c.URL, "/")+target, bytes.NewReader(body))
	if err != nil {
		return out, fmt.Errorf("the admin API's URL is not valid: %w", err)
	}
	request.Header = header
	err = c.exchange(request, &out)
	return out, err
}

// Do sends a request with the client's token. It follows no redirect, which
// would take the token, or a secret in the body, to wherever it points.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	var client http.Client
	if c.HTTP != nil {
		client = *c.HTTP
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(c.Token))
	return client.Do(request)
}

func (c *Client) exchange(request *http.Request, out any) error {
	response, err := c.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("reach the admin API at %s: %w", request.URL.Host, failed.Err) // The path may hold a pasted key.
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err != nil {
		return fmt.Errorf("read the admin API's reply: %w", err)
	}
	if response.StatusCode == http.StatusOK && resembles(body, reflect.TypeOf(out).Elem()) && wire.Unmarshal(body, out) == nil {
		return nil
	}
	var reply failure
	if wire.Unmarshal(body, &reply) == nil && reply.Error != nil && reply.Error.Code != "" {
		return reply.Error
	}
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return fmt.Errorf("%s answered with HTTP %d; a change may or may not have been made, so look before trying again", request.URL.Host, response.StatusCode)
	}
	return fmt.Errorf("%s answered with HTTP %d, and not as mcpgate's admin API does; check that the URL is the admin API's", request.URL.Host, response.StatusCode)
}

// resembles keeps another service's JSON from passing as an empty result. One required
// member is enough, so that the client and the gateway may differ in version.
func resembles(body []byte, result reflect.Type) bool {
	var members map[string]jsontext.Value
	err := wire.Unmarshal(body, &members)
	required := slices.DeleteFunc(fieldsOf(result, inBody), func(f field) bool { return f.optional })
	return len(required) == 0 || err == nil && slices.ContainsFunc(required, func(f field) bool { return members[f.name] != nil })
}

// AllRecords yields the records of every page of a query. It does not follow.
func (c *Client) AllRecords(ctx context.Context, q admin.RecordQuery) iter.Seq2[audit.Record, error] {
	return func(yield func(audit.Record, error) bool) {
		for q := q; ; {
			page, err := c.Records(ctx, q)
			if err != nil {
				yield(audit.Record{}, err)
				return
			}
			for _, record := range page.Records {
				if !yield(record, nil) {
					return
				}
			}
			if q.Cursor = page.Next; !page.More {
				return
			}
		}
	}
}

// Await waits for the discoveries of servers that were queued at a time, as an
// admin.Edit names them, and tells ended of each as it ends. A server that is
// disabled or removed meanwhile is passed over. Bound the wait with ctx.
func (c *Client) Await(ctx context.Context, servers []string, since time.Time, ended func(admin.Discovery)) error {
	for pause := 50 * time.Millisecond; len(servers) > 0; pause = min(2*pause, time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("wait for the discovery of %s: %w", strings.Join(servers, ", "), ctx.Err())
		}
		all, err := admin.All(func(p admin.Paging) (admin.Page[admin.Discovery], error) {
			return c.Discoveries(ctx, admin.DiscoveryQuery{Since: since, Paging: p})
		})
		if err != nil {
			return err
		}
		var pending []string
		for _, d := range all {
			switch {
			case !slices.Contains(servers, d.Server):
			case d.State == admin.DiscoveryPending:
				pending = append(pending, d.Server)
			default:
				ended(d)
			}
		}
		servers = pending
	}
	return nil
}
