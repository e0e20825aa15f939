package schema

import (
	"maps"
	"slices"
	"strconv"
)

// An object is a JSON object in the form that the compiler takes.
type object = map[string]any

// eachSubschema visits value and every schema object in it, parents first, with the names that lead to each.
func eachSubschema(value any, path []string, visit func(node object, path []string)) {
	switch value := value.(type) {
	case []any:
		for i, element := range value {
			eachSubschema(element, append(path, strconv.Itoa(i)), visit)
		}
	case object:
		visit(value, path)
		for _, keyword := range slices.Sorted(maps.Keys(value)) {
			switch keyword {
			case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "contains",
				"unevaluatedItems", "additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema":
				eachSubschema(value[keyword], append(path, keyword), visit)
			case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
				named, _ := value[keyword].(object)
				for _, name := range slices.Sorted(maps.Keys(named)) {
					eachSubschema(named[name], append(path, keyword, name), visit)
				}
			}
		}
	}
}
