package api

import (
	"context"
	"reflect"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/identity"
)

// An Operation calls one route through a Client. If the API answered, the
// error is an *admin.Error, as it would be in the gateway's own process.
type Operation[In, Out any] func(context.Context, *Client, In) (Out, error)

// A route is how one operation travels over HTTP. Its input's fields go in the
// path or a header where their tags say so, and otherwise in the query or the body.
type route struct {
	method, path  string
	id, summary   string
	input, output reflect.Type
	run           func(context.Context, *admin.Admin, identity.Operator, any) (any, error)
}

// routes is filled by declare while the package is initialized.
var routes []*route

// declare adds a route, and returns the Operation that calls it. Both take their types from serve.
func declare[In, Out any](id, pattern string, serve func(*admin.Admin, context.Context, identity.Operator, In) (Out, error), summary string) Operation[In, Out] {
	r := &route{id: id, summary: summary, input: reflect.TypeFor[In](), output: reflect.TypeFor[Out]()}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	r.run = func(ctx context.Context, a *admin.Admin, operator identity.Operator, in any) (any, error) {
		return serve(a, ctx, operator, in.(In))
	}
	routes = append(routes, r)
	return func(ctx context.Context, c *Client, in In) (out Out, err error) {
		err = c.call(ctx, r, in, &out)
		return out, err
	}
}

// declareNoInput is declare for an operation that takes no input.
func declareNoInput[Out any](id, pattern string, serve func(*admin.Admin, context.Context, identity.Operator) (Out, error), summary string) func(context.Context, *Client) (Out, error) {
	call := declare(id, pattern, func(a *admin.Admin, ctx context.Context, operator identity.Operator, _ struct{}) (Out, error) {
		return serve(a, ctx, operator)
	}, summary)
	return func(ctx context.Context, c *Client) (Out, error) { return call(ctx, c, struct{}{}) }
}
