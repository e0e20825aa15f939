package schema

import (
	"encoding/json"
	"slices"
)

// repair mends what generators write, the meta-schemas forbid, and has only one meaning. It reports whether there was any.
func repair(document any) (repaired bool) {
	eachSubschema(document, nil, func(node object, _ []string) {
		for keyword, value := range node {
			if saysNothing(keyword, value) {
				delete(node, keyword)
				repaired = true
			}
		}
		for _, keyword := range [...]string{"enum", "required", "type", "anyOf", "oneOf", "items"} {
			if list, ok := node[keyword].([]any); ok && repairList(node, keyword, list) {
				repaired = true
			}
		}
	})
	return repaired
}

// saysNothing is true of an annotation of the wrong type, an empty list of constraints, and a
// bound of null, which is how JavaScript writes an infinite one.
func saysNothing(keyword string, value any) bool {
	list, isList := value.([]any)
	switch keyword {
	case "title", "description", "$comment", "format":
		_, isText := value.(string)
		return !isText
	case "deprecated", "readOnly", "writeOnly":
		_, isFlag := value.(bool)
		return !isFlag
	case "examples":
		return !isList
	case "prefixItems", "allOf":
		return isList && len(list) == 0
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems", "required", "properties":
		return value == nil
	}
	return false
}

func repairList(node object, keyword string, list []any) bool {
	switch {
	case len(list) > 0 && (keyword == "enum" || keyword == "required" || keyword == "type"):
		distinct := withoutRepeats(list)
		node[keyword] = distinct
		return len(distinct) < len(list)
	case len(list) > 0, keyword == "required", keyword == "type":
		return false
	case keyword != "items": // There is nothing to choose from.
		delete(node, keyword)
		node["not"] = object{}
	case node["additionalItems"] != nil: // a tuple of no items
		node[keyword] = node["additionalItems"]
	default:
		delete(node, keyword)
	}
	return true
}

func withoutRepeats(values []any) []any {
	seen := map[any]bool{}
	return slices.DeleteFunc(values, func(value any) bool {
		switch value.(type) {
		case nil, string, bool, json.Number:
			repeated := seen[value]
			seen[value] = true
			return repeated
		}
		return false
	})
}
