package openapi_test

import (
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"slices"
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/rest"
)

func operation(t testing.TB, document string, server config.Server) *rest.Operation {
	t.Helper()
	definition := first(t, document)
	return assert.OK(rest.NewOperation(definition.Get(rest.BindingMember), definition.Get(rest.ContextMember), &server, "tool"))(t)
}

// sent describes the request for some arguments in one line, or gives the error.
func sent(o *rest.Operation, arguments string) string {
	r, err := o.Request([]byte(arguments))
	if err != nil {
		return err.Error()
	}
	line := strings.TrimSuffix(r.Path+"?"+r.Query, "?")
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if name != "Accept" {
			line += " " + name + "=" + strings.Split(r.Header.Get(name), "; boundary")[0]
		}
	}
	for name, value := range r.Cookies {
		line += " cookie:" + name + "=" + value
	}
	_, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if parameters["boundary"] == "" {
		return strings.TrimSpace(line + " " + string(r.Body))
	}
	for parts := multipart.NewReader(strings.NewReader(string(r.Body)), parameters["boundary"]); ; {
		part, err := parts.NextPart()
		if err != nil {
			return line
		}
		line += fmt.Sprintf(" [%s|%s|%s|%s]", part.FormName(), part.FileName(), part.Header.Get("Content-Type"), assert.Must(io.ReadAll(part)))
	}
}

// The values and their forms are those of OpenAPI 3.1.1, "Style Examples".
func TestStyles(t *testing.T) {
	values := []string{`"blue"`, `["blue","black"]`, `{"R":100,"G":200}`}
	for parameter, want := range map[string][3]string{
		"in: path":                                    {"/blue", "/blue,black", "/R,100,G,200"},
		"in: path, explode: true":                     {"/blue", "/blue,black", "/R=100,G=200"},
		"in: path, style: label":                      {"/.blue", "/.blue,black", "/.R,100,G,200"},
		"in: path, style: label, explode: true":       {"/.blue", "/.blue.black", "/.R=100.G=200"},
		"in: path, style: matrix":                     {"/;color=blue", "/;color=blue,black", "/;color=R,100,G,200"},
		"in: path, style: matrix, explode: true":      {"/;color=blue", "/;color=blue;color=black", "/;R=100;G=200"},
		"in: query":                                   {"/?color=blue", "/?color=blue&color=black", "/?R=100&G=200"},
		"in: query, explode: false":                   {"/?color=blue", "/?color=blue,black", "/?color=R,100,G,200"},
		"in: query, style: spaceDelimited":            {"/?color=blue", "/?color=blue%20black", "/?color=R%20100%20G%20200"},
		"in: query, style: pipeDelimited":             {"/?color=blue", "/?color=blue%7Cblack", "/?color=R%7C100%7CG%7C200"},
		"in: query, style: deepObject":                {"/?color=blue", "/?color%5B0%5D=blue&color%5B1%5D=black", "/?color%5BR%5D=100&color%5BG%5D=200"},
		"in: header":                                  {"/ Color=blue", "/ Color=blue,black", "/ Color=R,100,G,200"},
		"in: header, explode: true":                   {"/ Color=blue", "/ Color=blue,black", "/ Color=R=100,G=200"},
		"in: cookie, explode: false":                  {"/ cookie:color=blue", "/ cookie:color=blue,black", "/ cookie:color=R,100,G,200"},
		"in: header, content: {application/json: {}}": {`/ Color="blue"`, `/ Color=["blue","black"]`, `/ Color={"R":100,"G":200}`},
	} {
		path := "/"
		if strings.Contains(parameter, "path") {
			path = "/{color}"
		}
		o := operation(t, fmt.Sprintf(v31+`paths: {%q: {get: {parameters: [{name: color, %s}]}}}`, path, parameter), config.Server{})
		for i, value := range values {
			assert.Equal(t, sent(o, `{"color": `+value+`}`), want[i], parameter)
		}
	}
}

func check(t *testing.T, o *rest.Operation, cases map[string]string) {
	t.Helper()
	for arguments, want := range cases {
		if got := sent(o, arguments); got != want && (strings.HasPrefix(want, "/") || !strings.Contains(got, want)) {
			t.Errorf("%.200s\n got %.200s\nwant %s", arguments, got, want)
		}
	}
}

func TestAValueStaysInItsSegment(t *testing.T) {
	const dots, empty, rival = `id goes in the path, and cannot be`, "id cannot be null or empty", "another operation"
	check(t, operation(t, v30+`paths:
  /orders/{id}: {get: {}}
  /orders/export: {get: {}}
  /orders/{id}:cancel: {get: {}}
  /orders/{id}/items/{item}: {get: {}}
  /orders/{id}/refund: {post: {}}
  /{any}/{thing}: {get: {}}`, config.Server{}), map[string]string{
		`{"id":"a b?c#d%e;f&{id}é"}`: "/orders/a%20b%3Fc%23d%25e%3Bf%26%7Bid%7D%C3%A9", `{"id":12345678901234567890.10}`: "/orders/12345678901234567890.10",
		`{"id":"group/project"}`: "/orders/group%2Fproject", `{"id":"1/refund"}`: "/orders/1%2Frefund", `{"id":"a..b"}`: "/orders/a..b", `{"id":".env"}`: "/orders/.env",
		`{"id":".."}`: dots, `{"id":"."}`: dots, `{"id":"../admin"}`: dots, `{"id":"a/../../b"}`: dots, `{"id":"..\\b"}`: dots, `{"id":"%2e%2E/b"}`: dots,
		`{"id":"..;x/b"}`: dots, `{"id":[".."]}`: dots, `{"id":{"a":"1,admin,true"}}`: "separates its items", `{"id":"100%/../b"}`: dots, `{"id":"100%/%2e%2e/b"}`: dots,
		`{"id":"/prod"}`: "with a slash", `{"id":"prod%2F"}`: "with a slash", `{"id":"a//b"}`: "with a slash", `{"id":"https://a/b"}`: "/orders/https%3A%2F%2Fa%2Fb",
		`{"id":""}`: empty, `{"id":"/"}`: empty, `{"id":null}`: empty, `{"id":[]}`: empty, `{}`: empty,
		`{"id":"export"}`: rival, `{"id":"Export"}`: rival, `{"id":"export.json"}`: rival, `{"id":"1:cancel"}`: rival, `{"id":"1/items/2"}`: rival, `{"id":"1/items\\2"}`: rival, `{"id":"1%2Fitems%2F2"}`: rival,
		`{"id":"` + strings.Repeat("a", 10_000) + `"}`: "too long",
	})
	check(t, operation(t, v30+`paths: {"/f/{a}.{b}": {get: {}}}`, config.Server{}), map[string]string{
		`{"a":"x.tar","b":"gz"}`: "/f/x.tar.gz", `{"a":"x/","b":"/y"}`: "goes in the path", `{"a":"x","b":"tar.gz"}`: "b shares its segment",
	})
	check(t, operation(t, v30+`paths: {"/f/{a}.{b}": {get: {}}}`, config.Server{Fixed: []byte(`{"b":"tar.gz"}`)}), map[string]string{
		`{"a":"x"}`: "/f/x.tar.gz", `{"a":"x.exe"}`: "a shares its segment",
	})
}

func TestAnIntegerIsWrittenAsOne(t *testing.T) {
	check(t, operation(t, v31+`paths: {"/{id}": {get: {parameters: [{name: id, in: path, schema: {type: integer}},
  {name: n, in: query, schema: {anyOf: [{type: integer}, {type: "null"}]}}, {name: x, in: query, schema: {type: [integer, number]}},
  {name: l, in: query, schema: {type: array, items: {type: integer}}}]}}}`, config.Server{}), map[string]string{
		`{"id":18446744073709551610.00,"n":-10.0,"x":10.0}`: "/18446744073709551610?n=-10&x=10.0", `{"id":1E2,"l":[1.0,50e-1,1e999]}`: "/100?l=1&l=5&l=1e999",
	})
}

func TestAValueAddsNoParameter(t *testing.T) {
	const refused = "would be sent as a parameter of its own"
	check(t, operation(t, v30+`
paths:
  /x:
    get:
      parameters:
        - {name: q, in: query}
        - {name: raw, in: query, allowReserved: true}
        - {name: words, in: query, style: spaceDelimited}
        - {name: page, in: query, schema: {type: object, properties: {size: {}}}}
        - {name: any, in: query, schema: {type: object, additionalProperties: true}}
        - {name: X-Note, in: header}
        - {name: c, in: cookie}
components: {securitySchemes: {k: {type: apiKey, in: query, name: api_key}}}`,
		config.Server{URL: "https://a.example/?v=1", Query: map[string]string{"sig": "${S}"}, Fixed: []byte(`{"tenant":"acme"}`)}), map[string]string{
		`{"q":"a&b=c#d+e;f"}`: "/x?q=a%26b%3Dc%23d%2Be%3Bf", `{"raw":"a/b:c,d&e=f#g+h;i"}`: "/x?raw=a/b:c,d%26e%3Df%23g%2Bh%3Bi",
		`{"q":null,"words":[]}`: "/x", `{"q":""}`: "/x?q=", `{"q":[1.0,1e400,true]}`: "/x?q=1.0&q=1e400&q=true", `{"words":["a b"]}`: "separates its items",
		`{"page":{"size":1}}`: "/x?size=1", `{"page":{"admin":1}}`: refused, `{"any":{"a&b":1,"method":2}}`: "/x?a%26b=1&method=2",
		`{"any":{"q":1}}`: refused, `{"any":{"API_KEY":1}}`: refused, `{"any":{"api.key":1}}`: refused, `{"any":{"sig[]":1}}`: refused, `{"any":{"v":2}}`: refused,
		`{"any":{"tenant":1}}`: refused, `{"any":{"_method":"DELETE"}}`: refused, `{"any":{"access_token":1}}`: refused,
		`{"X-Note":"a\r\nAuthorization: b"}`: "X-Note goes in a header", `{"X-Note":["a,b"]}`: "separates its items", `{"c":"a; session=b"}`: "/x cookie:c=a%3B%20session=b",
		`{"q":[` + strings.Repeat("1,", 20_000) + `1]}`: "q is too long",
	})
}

func TestBodies(t *testing.T) {
	body := func(version, content string) *rest.Operation {
		return operation(t, version+"paths: {/x: {post: {requestBody: {content: {"+content+"}}}}}", config.Server{})
	}
	check(t, body(v30, `application/vnd.a+json: {schema: {properties: {b: {}, a: {}}}}`), map[string]string{
		`{"b":18446744073709551617,"a":[1.10,null]}`: `/x Content-Type=application/vnd.a+json {"b":18446744073709551617,"a":[1.10,null]}`,
		`{"a":null}`: `/x Content-Type=application/vnd.a+json {"a":null}`, `{}`: "/x",
	})
	check(t, body(v30, `"*/*": {schema: {type: array}}`), map[string]string{`{"body":[1e2]}`: `/x Content-Type=application/json [1e2]`, `{"body":null}`: "/x"})
	check(t, body(v30, `application/json: {}`), map[string]string{`{"body":{"_method":"DELETE"}}`: "cannot have _method"})
	check(t, body(v30, `application/x-www-form-urlencoded: {}`), map[string]string{
		`{"body":{"a":1}}`: "/x Content-Type=application/x-www-form-urlencoded a=1", `{"body":"a=1"}`: "body must be an object",
		`{"body":{".method":"DELETE"}}`: "cannot have the field", `{"body":{"access_token":"x"}}`: "cannot have the field",
	})
	check(t, body(v30, `text/markdown: {}`), map[string]string{`{"body":"# é"}`: `/x Content-Type=text/markdown # é`})
	check(t, body(v30, `application/x-www-form-urlencoded: {schema: {properties: {a: {}, m: {}, j: {}}}, encoding: {m: {style: deepObject}, j: {contentType: application/json}}}`), map[string]string{
		`{"a":["x y","&"],"m":{"k":{"l":1}},"j":{"k": 1}}`: `/x Content-Type=application/x-www-form-urlencoded a=x%20y&a=%26&m%5Bk%5D%5Bl%5D=1&j=%7B%22k%22%3A1%7D`,
		`{"a":{"m":1}}`: "a parameter of its own",
	})
	check(t, body(v31, `multipart/form-data: {schema: {properties: {f: {type: array, items: {contentMediaType: image/png}}, n: {}, o: {}}}, encoding: {f: {contentType: image/png}}}`), map[string]string{
		`{"f":["hi",{"filename":"a\"\r\n.txt","media_type":"text/csv","base64":"aGk"}],"n":[1.50,"x"],"o":{"k":1}}`: `/x Content-Type=multipart/form-data ` +
			`[n|||1.50] [n|||x] [o||application/json|{"k":1}] [f|f|image/png|hi] [f|a%22%0D%0A.txt|text/csv|hi]`,
		`{"f":[{"base64":"!"}]}`: "f has base64 that is not valid", `{"f":[{"text":"","base64":""}]}`: "either text or base64",
		`{"f":[{"text":"","filename":"../a"}]}`: "with a directory", `{"f":[{"text":"","media_type":"a/b\r\nX: y"}]}`: "media_type",
		`{"n":[` + strings.Repeat("1,", 200_000) + `1]}`: "n is too long",
	})
	check(t, body(v30, `application/octet-stream: {}`), map[string]string{`{"body":{"base64":"aGk="}}`: `/x Content-Type=application/octet-stream hi`})
}

func TestSwagger(t *testing.T) {
	check(t, operation(t, v2+`
host: elsewhere.example
basePath: /ignored
parameters: {ids: {name: ids, in: path, type: array, collectionFormat: pipes}}
paths:
  /x/{ids}:
    post:
      parameters:
        - $ref: "#/parameters/ids"
        - {name: csv, in: query, type: array}
        - {name: multi, in: query, type: array, collectionFormat: multi}
        - {name: tsv, in: query, type: array, collectionFormat: tsv}
        - {name: ids, in: formData, type: array}
        - {name: file, in: formData, type: file}`, config.Server{}), map[string]string{
		`{"ids":[1,2],"csv":["a","b,c"],"multi":[1,2],"tsv":[1,2],"file":"hi","body_ids":[3,4]}`: "/x/1%7C2?csv=a,b%2Cc&multi=1&multi=2&tsv=1%092 " +
			"Content-Type=multipart/form-data [ids|||3,4] [file|file|application/octet-stream|hi]",
	})
	check(t, operation(t, v2+`
consumes: [application/xml, application/json]
paths: {/x: {put: {parameters: [{name: pet, in: body, required: true, schema: {$ref: "#/definitions/Pet"}}]}}}
definitions: {Pet: {properties: {name: {}}}}`, config.Server{}), map[string]string{`{}`: "/x Content-Type=application/json {}"})
}

func TestNoArgumentStandsInForTheCredential(t *testing.T) {
	o := operation(t, v30+`
paths:
  /x:
    post:
      parameters: [{name: access_token, in: query}, {name: X_Api_Key, in: header}, {name: Sig, in: query}, {name: other, in: query}]
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {access_token: {}, sig: {}, note: {}}}}}}`,
		config.Server{Headers: map[string]string{"X-Api-Key": "${K}", "Authorization": "${A}"}, Query: map[string]string{"sig": "${S}"}})
	assert.Strings(t, o.Hidden(), "body_access_token", "sig", "X_Api_Key", "Sig", "access_token")
}

func TestFixedValuesCannotBeReplaced(t *testing.T) {
	const document = v30 + `
paths:
  /{org}:
    post:
      parameters: [{name: org, in: query}, {name: X-Team, in: header}, {name: X-Key, in: header}, {name: sort, in: query}, {name: n, in: query}, {name: s, in: cookie}]
      requestBody: {content: {application/json: {schema: {properties: {org: {}, a: {}}, additionalProperties: %v}}}}`
	server := config.Server{
		Headers: map[string]string{"x-key": "${K}", "Cookie": "s=${S}"}, Fixed: []byte(`{"org":"acme","x-team":"t","sort":null,"n":1,"unknown":1}`),
		Tools: map[string]config.Tool{"tool": {Fixed: []byte(`{"n":2.0}`)}},
	}
	fields := operation(t, fmt.Sprintf(document, false), server)
	assert.Strings(t, fields.Hidden(), "body_org", "s", "X-Key", "X-Team", "org", "n", "query_org", "sort")
	check(t, fields, map[string]string{
		`{"a":1,"org":"x","query_org":"x","body_org":"x","X-Key":"x","sort":"x","s":"x"}`: `/acme?n=2.0&org=acme Content-Type=application/json X-Team=t {"a":1,"org":"acme"}`,
	})
	check(t, operation(t, fmt.Sprintf(document, true), server), map[string]string{
		`{"body":{"org":"x","ORG":"x","b":1}}`: `/acme?n=2.0&org=acme Content-Type=application/json X-Team=t {"b":1,"org":"acme"}`,
	})
}

func TestAListIsNoWayAroundAFixedValue(t *testing.T) {
	o := operation(t, withBody(v31, `{$ref: "#/c/Any"}`, `Any: {anyOf: [{properties: {org: {}}}, {type: array, items: {properties: {org: {}}}}]}`), config.Server{Fixed: []byte(`{"org":"acme"}`)})
	check(t, o, map[string]string{
		`{"body":[{"Org":"x","n":1.0},{},7]}`: `/x Content-Type=application/json [{"n":1.0,"org":"acme"},{"org":"acme"},7]`,
		`{"body":{"org":"x"}}`:                `/x Content-Type=application/json {"org":"acme"}`,
	})
	first(t, withBody(v31, `{$ref: "#/c/Tree"}`, `Tree: {type: array, items: {$ref: "#/c/Tree"}}`))
}
