package api

import (
	"context"
	"reflect"
	"slices"
)

// CallByID lets a table of tests name operations of different types. A nil input is none.
func CallByID(ctx context.Context, c *Client, id string, in any) error {
	r := routes[slices.IndexFunc(routes, func(r *route) bool { return r.id == id })]
	if in == nil {
		in = struct{}{}
	}
	if reflect.TypeOf(in) != r.input {
		panic(id + " takes " + r.input.String())
	}
	return c.call(ctx, r, in, reflect.New(r.output).Interface())
}
