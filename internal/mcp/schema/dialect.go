package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// normalizeDialect returns the dialect in which to read document, and takes its $schema out.
//
// Generators mix dialects, so an older spelling is rewritten where it can be:
// reading the whole schema in the older dialect would ignore its newer keywords.
func normalizeDialect(document any) (*jsonschema.Draft, error) {
	root, _ := document.(object)
	draft, err := statedDialect(root)
	if err != nil {
		return nil, err
	}
	delete(root, "$schema")
	var tuples, idAnchors bool
	eachSubschema(root, nil, func(node object, _ []string) {
		_, tuple := node["items"].([]any)
		tuples = tuples || tuple
		if draft != jsonschema.Draft4 {
			rewriteDraft4(node)
		}
		id, _ := node["$id"].(string)
		idAnchors = idAnchors || strings.Contains(strings.TrimSuffix(id, "#"), "#")
		hoistRequired(node)
		clampCounts(node)
	})
	switch {
	case idAnchors && (draft == jsonschema.Draft2020 || draft == jsonschema.Draft2019):
		return jsonschema.Draft7, nil
	case tuples && draft == jsonschema.Draft2020:
		return jsonschema.Draft2019, nil
	}
	return draft, nil
}

func statedDialect(root object) (*jsonschema.Draft, error) {
	stated, _ := root["$schema"].(string)
	name := strings.TrimPrefix(strings.TrimPrefix(stated, "https://"), "http://")
	switch strings.TrimRight(name, "#/") {
	case "", "json-schema.org/schema", "json-schema.org/draft/2020-12/schema":
		return jsonschema.Draft2020, nil
	case "json-schema.org/draft/2019-09/schema":
		return jsonschema.Draft2019, nil
	case "json-schema.org/draft-07/schema":
		return jsonschema.Draft7, nil
	case "json-schema.org/draft-06/schema":
		return jsonschema.Draft6, nil
	case "json-schema.org/draft-04/schema":
		return jsonschema.Draft4, nil
	}
	return nil, fmt.Errorf("the dialect %q is not supported: use 2020-12, 2019-09, or draft 7, 6 or 4", excerpt(stated))
}

// rewriteDraft4 respells boolean exclusive bounds, and anchors named by id.
func rewriteDraft4(node object) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if exclusive, ok := node[flag].(bool); ok {
			delete(node, flag)
			if exclusive && node[bound] != nil {
				node[flag] = node[bound]
				delete(node, bound)
			}
		}
	}
	if id, _ := node["id"].(string); strings.HasPrefix(id, "#") && !strings.Contains(id, "/") && node["$id"] == nil {
		node["$id"] = id
	}
}

// hoistRequired turns draft 3's "required": true on a property into a name in
// its parent's list. It drops an empty list, which draft 4 forbids.
func hoistRequired(node object) {
	required, isList := node["required"].([]any)
	if _, isFlag := node["required"].(bool); !isList && !isFlag && node["required"] != nil {
		return // The compiler will report it.
	}
	properties, _ := node["properties"].(object)
	for name, property := range properties {
		if property, _ := property.(object); property["required"] == true && !slices.Contains(required, any(name)) {
			required = append(required, name)
		}
	}
	delete(node, "required")
	if len(required) > 0 {
		node["required"] = required
	}
}

// clampCounts keeps a bound such as 2^64 from wrapping around in the compiler's int.
func clampCounts(node object) {
	for _, keyword := range [...]string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"} {
		if number, ok := node[keyword].(json.Number); ok {
			if count, _ := number.Float64(); count > math.MaxInt32 {
				node[keyword] = json.Number(strconv.Itoa(math.MaxInt32))
			}
		}
	}
}
