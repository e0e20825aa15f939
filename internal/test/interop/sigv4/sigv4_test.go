//go:build interop

package sigv4_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/test/interop"
	"mcpgate/internal/upstream/rest/resttest"
)

const document = `
openapi: 3.0.3
info: {title: Files, version: "1"}
paths:
  /files/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
      - {name: tag, in: query, schema: {type: array, items: {type: string}}}
      - {name: ids, in: query, explode: false, schema: {type: array, items: {type: string}}}
      - {name: any, in: query, style: pipeDelimited, explode: false, schema: {type: array, items: {type: string}}}
      - {name: where, in: query, style: deepObject, explode: true, schema: {type: object}}
      - {name: next, in: query, allowReserved: true, schema: {type: string}}
      - {name: X-Note, in: header, schema: {type: string}}
      - {name: theme, in: cookie, schema: {type: string}}
    get: {operationId: get}
    delete: {operationId: drop}
    post:
      operationId: put
      requestBody:
        content:
          multipart/form-data:
            schema: {type: object, properties: {title: {type: string}, file: {type: string, format: binary}}}
`

func TestBotocoreAgreesWithTheSignatureOfARESTCall(t *testing.T) {
	const id, secret = "EXAMPLE", "not-a-real-secret-key"
	g := gatetest.New(t, func(p *app.Platform) {
		p.AWS = func(context.Context) (aws.Config, error) {
			return aws.Config{Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider(id, secret, "a-session-token")}, nil
		}
	})
	g.Env["KEY"], g.Env["SESSION"] = "a key+with/signs", "Zq8kT3vN5xW7bR2m"
	api := resttest.New(t, document)
	for _, service := range []string{"execute-api", "lambda", "s3"} {
		g.Apply(`
servers:
  - {id: files, enabled: true, %s, allow_tools: [get, drop, put], tools: {drop: {effect: write}}, auth: {type: sigv4, service: %s},
     health_check: "/health?deep&a=1;b=2", query: {key: "${KEY}"}, headers: {Cookie: "session=${SESSION}"}, caller_assertion: true}
tenants: [{id: acme, allow_servers: [files]}]
agents: [{id: bot, tenant: acme}]`, api.Entry(), service)
		bot := g.Client("bot")
		for _, arguments := range []string{
			`"name": "plain"`,
			`"name": "a b/c%d+é:~*"`,
			`"name": "x", "tag": ["z", "", "a b", "a+b", "é", "z"], "ids": ["2", "1,5"], "any": ["b", "a"]`,
			`"name": "x", "where": {"b": "1", "a": ""}, "next": "/a?b=c;d,e"`,
			`"name": "x", "X-Note": "two  spaces, é", "theme": "dark blue"`,
		} {
			bot.Call("files__get", "{"+arguments+"}").Want(t, "ok")
			bot.Call("files__drop", "{"+arguments+"}").Want(t, "ok")
			bot.Call("files__put", "{"+arguments+`, "title": "é", "file": "one\r\ntwo"}`).Want(t, "ok")
		}
	}

	requests := api.Take()
	cmd := interop.Command(t, "python", interop.Script(t, "sigv4.py"), strings.TrimPrefix(api.URL, "http://"), id, secret)
	cmd.Stdin = bytes.NewReader(wire.MustMarshal(requests))
	var signatures []string
	assert.NoError(t, wire.Unmarshal([]byte(interop.Run(t, cmd)), &signatures))
	assert.Equal(t, len(signatures), 3*(2+5*3), "the checks, documents and calls")
	for i, r := range requests {
		if signed := r.Header.Get("Authorization"); !strings.HasSuffix(signed, "Signature="+signatures[i]) {
			t.Errorf("%s %s: %s", r.Method, r.Target, signed)
		}
	}
}
