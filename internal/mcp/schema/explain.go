package schema

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

const (
	maxFaults    = 8
	maxFound     = 200 // faults that are looked at, to choose those
	maxChoices   = 20
	maxQuote     = 120
	maxFaultText = 500
)

func explainCompile(err error) error {
	if failed, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if invalid, ok := errors.AsType[*jsonschema.ValidationError](failed.Err); ok {
			return errors.New("not a valid JSON Schema: " + explain(invalid, "the schema"))
		}
	}
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("the schema refers to %q, and outside documents are never loaded: put it under $defs", excerpt(outside.URL))
	}
	return errors.New("not a valid JSON Schema: " + excerptUpTo(strings.ReplaceAll(err.Error(), location, ""), maxFaultText))
}

// explain describes a failure in our own words, since the library's quote values. root names the whole value.
func explain(failure *jsonschema.ValidationError, root string) string {
	e := explainer{root: root, remaining: maxFound}
	faults := e.faults(failure)
	slices.Sort(faults)
	faults = slices.Compact(faults)
	if len(faults) == 0 {
		return root + ": " + expectation(nil)
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], "and more")
	}
	return strings.Join(faults, "; ")
}

type explainer struct {
	root      string
	remaining int // how many more faults to describe
}

func (e *explainer) faults(failure *jsonschema.ValidationError) (faults []string) {
	if e.remaining <= 0 {
		return nil
	}
	at := failure.InstanceLocation
	switch k := failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range failure.Causes {
			faults = append(faults, e.faults(cause)...)
		}
		return faults
	case *kind.AnyOf, *kind.OneOf:
		if len(failure.Causes) > 0 {
			return e.alternatives(failure)
		}
	case *kind.Required:
		return e.each(at, k.Missing, "is required")
	case *kind.Dependency:
		return e.each(at, k.Missing, "is required with "+excerpt(k.Prop))
	case *kind.DependentRequired:
		return e.each(at, k.Missing, "is required with "+excerpt(k.Prop))
	case *kind.AdditionalProperties:
		return e.each(at, k.Properties, "is not a known field")
	case *kind.PropertyNames:
		return e.each(at, []string{k.Property}, "is not an allowed name")
	}
	e.remaining--
	return []string{excerptUpTo(e.field(at)+": "+expectation(failure.ErrorKind), maxFaultText)}
}

// alternatives describes a value that fits no branch of anyOf or oneOf. If some branches have the value's
// type, only those are described.
func (e *explainer) alternatives(failure *jsonschema.ValidationError) []string {
	var types []string
	var sameType []*jsonschema.ValidationError
	for _, branch := range failure.Causes {
		for len(branch.Causes) == 1 && isReference(branch) {
			branch = branch.Causes[0]
		}
		if mismatch, ok := branch.ErrorKind.(*kind.Type); ok && len(branch.InstanceLocation) == len(failure.InstanceLocation) {
			types = append(types, mismatch.Want...)
		} else {
			sameType = append(sameType, branch)
		}
	}
	if len(sameType) == 1 {
		return e.faults(sameType[0])
	}
	field := e.field(failure.InstanceLocation)
	if len(sameType) == 0 {
		e.remaining--
		slices.Sort(types)
		return []string{field + ": expected " + strings.Join(slices.Compact(types), " or ")}
	}
	var forms []string
	for _, branch := range sameType[:min(len(sameType), maxChoices)] {
		if faults := e.faults(branch); len(faults) > 0 {
			slices.Sort(faults)
			forms = append(forms, "("+strings.TrimPrefix(strings.Join(faults, ", "), field+": ")+")")
		}
	}
	return []string{excerptUpTo(field+": fits no allowed form: "+strings.Join(forms, " or "), maxFaultText)}
}

func isReference(failure *jsonschema.ValidationError) bool {
	_, ok := failure.ErrorKind.(*kind.Reference)
	return ok
}

func (e *explainer) each(parent, names []string, problem string) (faults []string) {
	for _, name := range slices.Sorted(slices.Values(names))[:min(len(names), maxFaults+1)] {
		e.remaining--
		faults = append(faults, e.field(append(slices.Clip(parent), name))+": "+problem)
	}
	return faults
}

// field spells a place as items[2].name.
func (e *explainer) field(path []string) string {
	if len(path) == 0 {
		return e.root
	}
	var name strings.Builder
	for i, step := range path {
		switch _, err := strconv.ParseUint(step, 10, 32); {
		case i > 0 && err == nil:
			name.WriteString("[" + step + "]")
		case i > 0:
			name.WriteString("." + excerpt(step))
		default:
			name.WriteString(excerpt(step))
		}
	}
	return excerpt(name.String())
}

func expectation(failure jsonschema.ErrorKind) string {
	switch k := failure.(type) {
	case *kind.Type:
		return "expected " + strings.Join(k.Want, " or ") + ", got " + k.Got
	case *kind.Enum:
		return "expected one of " + choices(k.Want)
	case *kind.Const:
		return "expected " + choices([]any{k.Want})
	case *kind.Pattern:
		return "expected a string that matches " + excerpt(k.Want)
	case *kind.Format:
		return "expected a valid " + k.Want
	case *kind.MinLength:
		return fmt.Sprintf("expected a length of at least %d", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("expected a length of at most %d", k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("expected %d or more items", k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("expected %d or fewer items", k.Want)
	case *kind.AdditionalItems:
		return fmt.Sprintf("has too many items, by %d", k.Count)
	case *kind.UniqueItems:
		return fmt.Sprintf("expected unique items, but items %d and %d are equal", k.Duplicates[0], k.Duplicates[1])
	case *kind.Contains:
		return `expected an item that fits the schema's "contains"`
	case *kind.MinContains:
		return fmt.Sprintf(`expected %d or more items that fit the schema's "contains"`, k.Want)
	case *kind.MaxContains:
		return fmt.Sprintf(`expected %d or fewer items that fit the schema's "contains"`, k.Want)
	case *kind.MinProperties:
		return fmt.Sprintf("expected %d or more fields", k.Want)
	case *kind.MaxProperties:
		return fmt.Sprintf("expected %d or fewer fields", k.Want)
	case *kind.Minimum:
		return "expected at least " + decimal(k.Want)
	case *kind.Maximum:
		return "expected at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "expected more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "expected less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "expected a multiple of " + decimal(k.Want)
	case *kind.OneOf:
		return "fits more than one form, and must fit exactly one"
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed"
	}
	return "does not fit the schema"
}

func choices(values []any) string {
	var texts []string
	for _, value := range values[:min(len(values), maxChoices)] {
		switch value := value.(type) {
		case fmt.Stringer: // A number.
			texts = append(texts, excerpt(value.String()))
		case object, []any:
			texts = append(texts, "a value that the schema spells out")
		default:
			encoded, _ := wire.Marshal(value)
			texts = append(texts, excerpt(string(encoded)))
		}
	}
	if len(values) > maxChoices {
		texts = append(texts, "…")
	}
	return strings.Join(texts, ", ")
}

func decimal(n *big.Rat) string { return excerpt(digitsOf(n)) }

func excerpt(text string) string { return excerptUpTo(text, maxQuote) }

// excerptUpTo bounds outside text, and keeps control characters out of terminals.
func excerptUpTo(text string, limit int) string {
	text = visible.Clip(text, limit)
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
