package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/egress"
)

// An Environment is where a document will run. The zero value checks what can be known offline.
type Environment struct {
	AWS              bool
	MaxTimeout       time.Duration // what the front door allows; 0 for no bound
	MaxResponseBytes int           // likewise
	Guard            *egress.Guard
	// Resolvable reports a reference that has no value. It is asked once for each,
	// and never for a key, which is read where the file is applied.
	Resolvable func(Reference) error
}

// Validate returns Problems, with paths and no lines, if anything is wrong with doc. It leaves doc as it is.
func Validate(doc *Document, env Environment) error {
	var problems Problems
	for _, f := range check(doc, env) {
		problems = append(problems, Problem{Path: f.At.Label, Message: f.Message, Suggestion: f.Suggestion, Nearest: f.Nearest})
	}
	if problems == nil {
		return nil
	}
	return problems
}

// A checker collects what is wrong with a document. A value that is required
// and missing is reported by fields, so the other checks pass over empty values.
type checker struct {
	findings
	doc      *Document // as written
	view     *View     // with defaults
	env      Environment
	resolved map[Reference]error
	keys     map[string]Path // where each key reference was first used
	prompts  map[string]bool // the skills' prompts so far
}

func check(doc *Document, env Environment) findings {
	c := &checker{doc: doc, view: NewView(doc), env: env, resolved: map[Reference]error{}, keys: map[string]Path{}, prompts: map[string]bool{}}
	var root Path
	c.fields(root, reflect.ValueOf(doc).Elem())
	c.settings(root.To("settings"))
	c.serverCount(root.To("servers"))
	checkEach(c, root.To("servers"), doc.Servers, "_-", c.server)
	checkEach(c, root.To("tenants"), doc.Tenants, "_-.", c.tenant)
	checkEach(c, root.To("agents"), doc.Agents, "_-.@", c.agent)
	c.issuers(root.To("issuers"))
	checkEach(c, root.To("clients"), doc.Clients, "_-.", c.client)
	checkEach(c, root.To("operators"), doc.Operators, "_-.@+", c.operator)
	checkEach(c, root.To("rules"), doc.Rules, "_-.", c.rule)
	checkEach(c, root.To("filters"), doc.Filters, "_-.", c.filter)
	checkEach(c, root.To("skills"), doc.Skills, "_-", c.skill)
	checkEach(c, root.To("workflows"), doc.Workflows, "_-", c.workflow)
	checkEach(c, root.To("sources"), doc.Sources, "_-.", c.source)
	return c.findings
}

// idOf returns an entry's ID field, or "" if it has none.
func idOf(entry reflect.Value) string {
	if entry.Kind() != reflect.Struct || entry.Type().Field(0).Name != "ID" {
		return ""
	}
	return entry.Field(0).String()
}

func idsOf[T any](entries []T) []string {
	ids := make([]string, len(entries))
	for i := range entries {
		ids[i] = idOf(reflect.ValueOf(&entries[i]).Elem())
	}
	return ids
}

const maxID = 64

// checkEach checks a list's ids, which may have the given punctuation, and then each entry.
func checkEach[T any](c *checker, list Path, entries []T, punctuation string, check func(Path, *T)) {
	seen := map[string]bool{}
	for i, id := range idsOf(entries) {
		at := list.Entry(i, id)
		switch {
		case id == "":
		case !madeOf(id, punctuation) || !isAlphanumeric(rune(id[0])) || len(id) > maxID:
			c.add(at.To("id"), quote(id)+" is not a valid id", fmt.Sprintf("start with a letter or digit, and use up to %d letters, digits and %s", maxID, strings.Join(strings.Split(punctuation, ""), " ")))
		case seen[strings.ToLower(id)]:
			c.add(at.To("id"), "an earlier entry has the id "+quote(id), "give each entry an id that differs by more than case")
		}
		seen[strings.ToLower(id)] = true
		check(at, &entries[i])
	}
}

// fields checks what the Go types say: required keys, enums, and that no number is negative.
func (c *checker) fields(at Path, v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i, k := range keysOf(v.Type()) {
			field := v.Field(i)
			if !isEmpty(field) {
				c.fields(at.To(k.name), field)
			} else if k.required {
				c.add(at.To(k.name), "is required", oneOf(Choices(field.Type())))
			}
		}
	case reflect.Slice:
		if is[jsontext.Value](v.Type()) && !jsontext.Value(v.Bytes()).IsValid() {
			c.add(at, "is not valid JSON, or has a key twice", "")
		}
		for i := 0; i < v.Len() && v.Type().Elem().Kind() == reflect.Struct; i++ {
			c.fields(at.Entry(i, idOf(v.Index(i))), v.Index(i))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, k := range keys {
			c.fields(at.To(k.String()), v.MapIndex(k))
		}
	case reflect.String:
		c.enum(at, v.String(), v.Type())
	case reflect.Int, reflect.Int64:
		if v.Int() < 0 {
			c.add(at, "must be more than zero", "")
		}
	}
}

func isEmpty(v reflect.Value) bool { return v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0 }

func (c *checker) enum(at Path, value string, t reflect.Type) {
	switch values := Choices(t); {
	case values == nil || slices.Contains(values, value):
	case is[Transport](t) && fold(value) == "stdio":
		c.add(at, "mcpgate does not start stdio servers", stdioAdvice)
	default:
		c.addHint(at, "must be one of "+strings.Join(values, ", "), didYouMean(value, values, ""))
	}
}

func oneOf(values []string) string {
	if values == nil {
		return ""
	}
	return "use one of " + strings.Join(values, ", ")
}

// exists reports a reference to an entry that is not there.
func exists[T any](c *checker, at Path, kind, id string, found *T, entries []T) {
	if id == "" || found != nil {
		return
	}
	if len(c.findings) > maxSuggested {
		entries = nil
	}
	c.addHint(at, fmt.Sprintf("there is no %s %s", kind, quote(id)), didYouMean(id, idsOf(entries), "add it under "+kind+"s"))
}

// exactNames checks each name of a list that grants by exact name, and passes the valid ones to check, if any.
func (c *checker) exactNames(list Path, names []string, check func(at Path, name string)) {
	seen := make(map[string]bool, len(names))
	for i, name := range names {
		switch at := list.Item(i); {
		case name == "":
			c.add(at, "is empty", "")
		case strings.Contains(name, "*"):
			c.add(at, "there are no wildcards", "list each exact name; `mcpgate tools allow --server ID` can write a server's tools out for you")
		case name != strings.TrimSpace(name) || strings.ContainsFunc(name, isInvisible):
			c.add(at, quote(name)+" has a stray space or an invisible character", "type it again")
		case seen[name]:
			c.add(at, quote(name)+" is listed twice", "")
		case check != nil:
			check(at, name)
		}
		seen[name] = true
	}
}

// scopes checks OAuth's syntax (RFC 6749, section 3.3).
func (c *checker) scopes(list Path, scopes []string) {
	for i, scope := range scopes {
		switch {
		case scope == "" || strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }):
			c.add(list.Item(i), "a scope is one word of plain ASCII", "write several as a list: [a, b]")
		case scope == "*":
			c.add(list.Item(i), "there are no wildcards", "list each scope")
		}
	}
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
