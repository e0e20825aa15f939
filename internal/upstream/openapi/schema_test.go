package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/mcp/schema"
	"mcpgate/internal/test/assert"
)

func withBody(version, body, schemas string) string {
	return fmt.Sprintf(version+"paths: {/x: {post: {requestBody: {required: true, content: {application/json: {schema: %s}}}}}}\nc: {%s}", body, schemas)
}

func TestSchemasTakeWhatTheDocumentMeans(t *testing.T) {
	const pets = `Cat: {properties: {kind: {type: string}, lives: {type: integer}}}, Dog: {properties: {kind: {type: string}}}`
	for name, c := range map[string]struct{ version, body, schemas, valid, invalid string }{
		"nullable":              {v30, `{properties: {a: {type: string, nullable: true}, b: {type: string}}}`, "", `{"a":null}`, `{"b":null} {"a":1}`},
		"a nullable enum":       {v30, `{properties: {a: {type: string, enum: [x], nullable: true}}}`, "", `{"a":null} {"a":"x"}`, `{"a":"y"}`},
		"a nullable reference":  {v30, `{properties: {a: {allOf: [{$ref: "#/c/S"}], nullable: true}, b: {$ref: "#/c/S", nullable: true}}}`, "S: {type: string}", `{"a":null,"b":null}`, `{"a":1} {"b":1}`},
		"x-nullable":            {v30, `{properties: {a: {type: string, x-nullable: true}}}`, "", `{"a":null}`, `{"a":1}`},
		"an exclusive bound":    {v30, `{properties: {a: {minimum: 1, exclusiveMinimum: true, maximum: 3, exclusiveMaximum: false}}}`, "", `{"a":3}`, `{"a":1} {"a":4}`},
		"a large enum":          {v30, `{properties: {a: {enum: [9007199254740993]}}}`, "", `{"a":9007199254740993}`, `{"a":9007199254740992}`},
		"readOnly":              {v30, `{required: [id, a], properties: {id: {$ref: "#/c/ID"}, a: {}}}`, "ID: {readOnly: true}", `{"a":1}`, `{"id":1,"a":1} {}`},
		"readOnly within":       {v30, `{properties: {a: {required: [id, b], properties: {id: {readOnly: true}, b: {writeOnly: true}}}}}`, "", `{"a":{"b":1}}`, `{"a":{}}`},
		"readOnly in a base":    {v30, `{items: {allOf: [{$ref: "#/c/Base"}, {required: [id, a]}]}}`, "Base: {properties: {id: {readOnly: true}}}", `{"body":[{"a":1}]}`, `{"body":[{}]}`},
		"readOnly over a base":  {v30, `{items: {allOf: [{$ref: "#/c/Base"}, {properties: {id: {readOnly: true}}}]}}`, `Base: {required: [id], properties: {id: {}, up: {$ref: "#/c/Base"}}}`, `{"body":[{"up":{"id":1}}]}`, `{"body":[{"up":{}}]}`},
		"recursion":             {v30, `{$ref: "#/c/Node"}`, `Node: {properties: {n: {type: integer}, kids: {type: array, items: {$ref: "#/c/Node"}}}}`, `{"kids":[{"kids":[{"n":1}]}]}`, `{"kids":[{"kids":[{"n":"1"}]}]}`},
		"two names alike":       {v30, `{properties: {a: {$ref: "#/c/x/N"}, b: {$ref: "#/c/y/N"}}}`, `x: {N: {type: array, items: {$ref: "#/c/x/N"}}}, y: {N: {type: object, additionalProperties: {$ref: "#/c/y/N"}}}`, `{"a":[[]],"b":{"k":{}}}`, `{"a":[{}]} {"b":{"k":[]}}`},
		"an escaped pointer":    {v30, `{properties: {a: {$ref: "#/c/a~1b%20c"}}}`, `"a/b c": {type: string}`, `{"a":"x"}`, `{"a":1}`},
		"beside a reference":    {v31, `{properties: {a: {$ref: "#/c/S", maxLength: 1}}}`, "S: {type: string}", `{"a":"x"}`, `{"a":"xx"} {"a":1}`},
		"ignored before 3.1":    {v30, `{properties: {a: {$ref: "#/c/S", maxLength: 1}}}`, "S: {type: string}", `{"a":"xx"}`, `{"a":1}`},
		"fields by a reference": {v31, `{$ref: "#/c/A", required: [b], properties: {b: {}}}`, "A: {required: [a], properties: {a: {}}}", `{"body":{"a":1,"b":1}}`, `{"body":{"a":1}} {"body":{"b":1}}`},
		"a discriminator":       {v30, `{oneOf: [{$ref: "#/c/Cat"}, {$ref: "#/c/Dog"}], discriminator: {propertyName: kind, mapping: {cat: "#/c/Cat", dog: Dog}}}`, pets, `{"body":{"kind":"dog"}} {"body":{"kind":"cat"}}`, `{"body":{"kind":"cow"}} {"body":{"kind":"cat","lives":"9"}}`},
		"required in a field":   {v30, `{properties: {a: {type: string, required: true}}}`, "", `{} {"a":"x"}`, `{"a":1}`},
		"fields named as words": {v30, `{properties: {nullable: {type: string}, $ref: {type: string}, x-a: {type: string}, example: {type: string}}}`, "", `{"nullable":"","$ref":"","x-a":"","example":""}`, `{"x-a":1} {"$ref":1}`},
		"fields of an allOf":    {v30, `{allOf: [{$ref: "#/c/Cat"}, {required: [lives], properties: {lives: {maximum: 9}}}]}`, pets, `{"lives":9}`, `{} {"lives":10} {"lives":"9"}`},
		"any names":             {v30, `{properties: {a: {}}, additionalProperties: {type: string}}`, "", `{"body":{"b":"x"}}`, `{"body":{"b":1}} {}`},
		"a format in a choice":  {v30, `{properties: {a: {oneOf: [{type: string, format: email}, {type: string, maxLength: 0}]}}}`, "", `{"a":""} {"a":"a@b.c"}`, `{"a":1}`},
		"exactly one":           {v30, `{oneOf: [{required: [a]}, {required: [b]}]}`, "", `{"body":{"a":1}}`, `{"body":{"a":1,"b":1}}`},
		"a list's own enum":     {v30, `{properties: {a: {type: array, items: {type: string}, enum: [x, y]}}}`, "", `{"a":["x","y"]}`, `{"a":["z"]} {"a":"x"}`},
		"a tuple":               {v31, `{prefixItems: [{type: string}], items: false}`, "", `{"body":["x"]}`, `{"body":["x","y"]}`},
	} {
		compiled := assert.OK(schema.Compile(first(t, withBody(c.version, c.body, c.schemas)).Get("inputSchema")))(t)
		for want, all := range map[bool]string{true: c.valid, false: c.invalid} {
			for arguments := range strings.FieldsSeq(all) {
				if err := compiled.Validate(t.Context(), []byte(arguments)); (err == nil) != want {
					t.Errorf("%s: %s: got %v", name, arguments, err)
				}
			}
		}
	}
}

func TestADefinitionHasWhatAModelNeeds(t *testing.T) {
	definition := first(t, v30+`
paths:
  /users/{id}:
    parameters:
      - {name: id, in: path, description: Whose., schema: {type: integer, description: A number., x-mcp-header: Id}}
      - {name: v, in: query, schema: {type: string}}
    delete:
      operationId: removeUser
      summary: Removes a user.
      description: It cannot be undone.
      deprecated: true
      parameters:
        - {name: v, in: query, required: true, example: 2, schema: {type: integer}}
        - {name: id, in: query, schema: {type: string}}
        - {name: gone, in: path, schema: {type: string}}
        - {name: Authorization, in: header, required: true}
        - {name: X-HTTP-Method-Override, in: header}
        - {name: x_forwarded_for, in: header}
        - {name: api_key, in: query, required: true}
      requestBody: {content: {application/xml: {}, application/json: {schema: {properties: {id: {$ref: "#/c/Id"}}, xml: {name: a}}}}}
c: {Id: {type: string, format: uuid}}
components: {securitySchemes: {k: {type: apiKey, in: query, name: api_key}}}`)
	assert.Equal(t, definition.Text("description"), "Deprecated. Removes a user.\n\nIt cannot be undone.")
	assert.Equal(t, string(definition.Get("annotations")), `{"readOnlyHint":false,"destructiveHint":true}`)
	assert.Equal(t, string(definition.Get("inputSchema")), `{"type":"object","properties":{`+
		`"id":{"type":"integer","description":"Whose."},"v":{"type":"integer","examples":[2]},`+
		`"query_id":{"type":"string","description":"The id that is sent in the query."},`+
		`"body_id":{"type":"string","format":"uuid","description":"The id that is sent in the body."}},"required":["id","v"],"additionalProperties":false}`)
}

func TestADiscriminatorWithoutAMappingGivesExamples(t *testing.T) {
	schema := string(first(t, withBody(v30, `{oneOf: [{$ref: "#/c/Cat"}, {$ref: "#/c/Dog"}], discriminator: {propertyName: kind}}`,
		`Cat: {properties: {kind: {type: string}}}, Dog: {properties: {kind: {enum: [dog]}}}`)).Get("inputSchema"))
	assert.Contains(t, schema, `"kind":{"examples":["Cat"]}`)
	assert.NotContains(t, schema, "Dog")
}
