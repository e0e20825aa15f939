package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

const headerKeyword = "x-mcp-header"

// ParamHeaders returns the arguments that a schema wants mirrored in headers. An error makes the tool
// invalid (MCP 2026-07-28, Streamable HTTP, "Schema Extension").
func ParamHeaders(raw jsontext.Value) ([]wire.ParamHeader, error) {
	if !bytes.Contains(raw, []byte(headerKeyword)) && !bytes.Contains(raw, []byte(`\u00`)) {
		return nil, nil
	}
	document, err := decodeSchema(raw)
	if err != nil {
		return nil, err
	}
	var headers []wire.ParamHeader
	taken := map[string]bool{}
	eachSubschema(document, nil, func(node object, path []string) {
		if _, marked := node[headerKeyword]; !marked || err != nil {
			return
		}
		header, fault := paramHeader(node, path)
		if fault == nil && taken[strings.ToLower(header.Name)] {
			fault = errors.New("repeats another's name")
		}
		if fault != nil {
			err = fmt.Errorf("the %s at %q %w", headerKeyword, excerpt("/"+strings.Join(path, "/")), fault)
		}
		taken[strings.ToLower(header.Name)], headers = true, append(headers, header)
	})
	if err != nil {
		return nil, err
	}
	return headers, nil
}

func paramHeader(node object, path []string) (header wire.ParamHeader, err error) {
	header.Name, _ = node[headerKeyword].(string)
	if header.Name == "" || strings.ContainsFunc(header.Name, notInToken) {
		return header, errors.New("is not a valid header name")
	}
	for step := range slices.Chunk(path, 2) {
		if step[0] != "properties" {
			header.Path = nil
			break
		}
		header.Path = append(header.Path, step[1])
	}
	if header.Path == nil {
		return header, errors.New(`must be on a property that is reached through "properties" alone`)
	}
	if !isPrimitive(node["type"]) {
		return header, errors.New("must be on a string, an integer or a boolean")
	}
	return header, nil
}

// notInToken reports the characters that a header's name cannot have (RFC 9110, section 5.6.2).
func notInToken(r rune) bool {
	return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
}

// isPrimitive also takes null in a list of types: a null argument sends no header.
func isPrimitive(types any) bool {
	if list, ok := types.([]any); ok {
		return slices.ContainsFunc(list, isPrimitive) && !slices.ContainsFunc(list, func(t any) bool { return t != "null" && !isPrimitive(t) })
	}
	return types == "string" || types == "integer" || types == "boolean"
}
