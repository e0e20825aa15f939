package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream"
)

// maxRounds bounds a call whose server keeps asking for input.
const maxRounds = 3

// useEverything discovers the server as the gateway does, and then uses each thing that it lists.
func (g *gateway) useEverything(ctx context.Context, scenario string, calls []call) error {
	err := g.authorized(ctx, func(t upstream.Target) (err error) {
		g.protocol, err = g.client.Detect(ctx, g.server, t.Credential)
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(
		g.callTools(ctx, scenario, calls),
		g.readEach(ctx, "resources", "resources/read", "uri"),
		g.readEach(ctx, "prompts", "prompts/get", "name"),
	)
}

func (g *gateway) list(ctx context.Context, kind string) (entries []wire.Object, err error) {
	if !g.protocol.Advertises(kind) {
		return nil, nil
	}
	var listed []jsontext.Value
	err = g.authorized(ctx, func(t upstream.Target) (err error) {
		listed, err = g.client.List(ctx, t, kind+"/list", kind, 0)
		return err
	})
	for _, raw := range listed {
		entry, err := wire.ParseObject(raw)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, err
}

func (g *gateway) readEach(ctx context.Context, kind, method, field string) error {
	entries, err := g.list(ctx, kind)
	for _, entry := range entries {
		err = errors.Join(err, g.send(ctx, &upstream.Request{Method: method, Name: entry.Text(field), Params: wire.Object{}.With(field, entry.Get(field))}))
	}
	return err
}

func (g *gateway) callTools(ctx context.Context, scenario string, calls []call) error {
	tools, err := g.list(ctx, "tools")
	schemas := map[string]jsontext.Value{}
	for _, tool := range tools {
		schemas[tool.Text("name")] = tool.Get("inputSchema")
	}
	if calls == nil {
		calls = plan(scenario, tools, schemas)
	}
	for _, c := range calls {
		mirrored, invalid := schema.ParamHeaders(schemas[c.Name])
		if invalid != nil {
			fmt.Fprintf(os.Stderr, "tool %s is withheld: %v\n", c.Name, invalid)
			continue
		}
		err = errors.Join(err, g.send(ctx, &upstream.Request{
			Method: "tools/call",
			Name:   c.Name,
			Params: wire.Object{}.With("name", wire.Quote(c.Name)).With("arguments", c.Arguments),
			Header: wire.MirrorParams(mirrored, c.Arguments),
		}))
	}
	return err
}

// plan returns the calls that a scenario's description asks of a client.
func plan(scenario string, tools []wire.Object, schemas map[string]jsontext.Value) (calls []call) {
	arguments := "{}"
	switch scenario {
	case "tools_call":
		arguments = `{"a":5,"b":3}`
	case "http-invalid-tool-headers":
		arguments = `{"region":"eu-west"}`
	case "json-schema-ref-no-deref":
		for _, tool := range tools {
			_, err := schema.Compile(tool.Get("inputSchema"))
			fmt.Fprintf(os.Stderr, "compiling the schema of %s: %v\n", tool.Text("name"), err)
		}
		return nil
	case "json-schema-2020-12-preservation":
		return []call{{"json_schema_echo", wire.Object{}.With("schema", schemas["json_schema_2020_12_tool"]).JSON()}}
	}
	for _, tool := range tools {
		calls = append(calls, call{tool.Text("name"), jsontext.Value(arguments)})
	}
	return calls
}

// send makes a request, and accepts whatever the server asks the user to confirm.
func (g *gateway) send(ctx context.Context, request *upstream.Request) error {
	request.Capabilities = wire.Object{{Name: "elicitation", Value: jsontext.Value("{}")}}
	for range maxRounds {
		var reply *upstream.Reply
		err := g.authorized(ctx, func(t upstream.Target) (err error) {
			reply, err = g.client.Send(ctx, t, request)
			return err
		})
		if err == nil && reply.Error != nil {
			err = reply.Error
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", request.Method, request.Name, err)
		}
		if reply.Result.Text("resultType") != "input_required" {
			return nil
		}
		var answers wire.Object
		for _, question := range reply.Result.Object("inputRequests") {
			answers = answers.With(question.Name, jsontext.Value(`{"action":"accept","content":{"confirmed":true}}`))
		}
		request.Params = request.Params.Without("requestState").With("inputResponses", answers.JSON())
		if state := reply.Result.Get("requestState"); state != nil {
			request.Params = request.Params.With("requestState", state)
		}
	}
	return fmt.Errorf("%s %s still wants input after %d rounds", request.Method, request.Name, maxRounds)
}
