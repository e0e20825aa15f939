package openapi

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

// A route is an operation's place in the document.
type route struct {
	method, path string
	name         string
	members      wire.Object
	shared       jsontext.Value // the parameters of its path
	// patterns match its path's segments once they are decoded and in lower case.
	patterns []string
}

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch", "trace"}

const (
	maxRoutes   = 50_000
	maxPath     = 2048
	maxSegments = 32
)

// routes returns every operation, with its name, and says which paths could not be read.
func (d *document) routes() (routes []*route, notes []string, _ error) {
	for _, m := range d.root.Object("paths") {
		if strings.HasPrefix(m.Name, "x-") {
			continue
		}
		item, err := d.resolve(m.Value)
		if errors.Is(err, errTooComplex) || len(routes) > maxRoutes {
			return nil, nil, fmt.Errorf("the document has more than %d operations, or is too complex to read", maxRoutes)
		} else if err != nil {
			notes = append(notes, fmt.Sprintf("the path %s: %v", quote(m.Name), err))
		}
		for _, operation := range item {
			if slices.Contains(methods, operation.Name) && operation.Value.Kind() == '{' {
				r := &route{method: strings.ToUpper(operation.Name), path: m.Name, members: object(operation.Value), shared: item.Get("parameters")}
				r.patterns = patternsOf(r.template())
				routes = append(routes, r)
			}
		}
	}
	name(routes)
	return routes, notes, nil
}

// name gives each route its operationId, or else a name from its method and path. No name depends on the order of the
// document: of two operations that claim one, neither gets it.
func name(routes []*route) {
	namers := []func(*route) string{(*route).id, (*route).derivedName, func(r *route) string {
		return r.derivedName() + "_" + strings.TrimPrefix(wire.Digest([]byte(r.method+" "+r.path)), "sha256:")[:8]
	}}
	claims := map[string]int{}
	for i, nameOf := range namers {
		unnamed := slices.DeleteFunc(slices.Clone(routes), func(r *route) bool { return r.name != "" })
		for _, r := range unnamed {
			claims[nameOf(r)]++
		}
		for _, r := range unnamed {
			if name := nameOf(r); claims[name] == 1 || i == len(namers)-1 {
				r.name = name
			}
		}
	}
}

const maxName = 200

// id returns the operationId, unless an allowlist could not hold it.
func (r *route) id() string {
	id := strings.TrimSpace(scalar(r.members.Get("operationId")))
	if len(id) > maxName || strings.ContainsFunc(id, func(r rune) bool { return r == '*' || !unicode.IsPrint(r) }) {
		return ""
	}
	return id
}

var variable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{[^{}/]+\}`) })

// derivedName is get_orders_by_id for GET /orders/{id}.
func (r *route) derivedName() string {
	name := identifier(strings.ToLower(r.method) + "/" + variable().ReplaceAllString(r.path, "/by$0"))
	return name[:min(len(name), maxName)]
}

// identifier joins the ASCII words of a text.
func identifier(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "_")
}

// template is the path less a fragment, by which some documents list one path twice.
func (r *route) template() string {
	template, _, _ := strings.Cut(r.path, "#")
	return template
}

// mapLiterals changes the parts of a template that are no variable.
func mapLiterals(template string, literal, ofVariable func(string) string) string {
	var out strings.Builder
	end := 0
	for _, at := range variable().FindAllStringIndex(template, -1) {
		out.WriteString(literal(template[end:at[0]]) + ofVariable(template[at[0]:at[1]]))
		end = at[1]
	}
	return out.String() + literal(template[end:])
}

// bindingPath returns the path for a binding, and its variables.
func (r *route) bindingPath() (escaped string, variables []string, _ error) {
	template := r.template()
	escaped = mapLiterals(template, rest.EscapePath, func(v string) string {
		variables = append(variables, v[1:len(v)-1])
		return v
	})
	switch {
	case !strings.HasPrefix(template, "/") || strings.HasPrefix(template, "//") || rest.HasDotSegment(escaped):
		return "", nil, errors.New("its path does not lie under the server's URL")
	case strings.Contains(template, "?"):
		return "", nil, errors.New("its path has a query")
	case strings.ContainsAny(variable().ReplaceAllString(template, ""), "{}"):
		return "", nil, errors.New("its path has a brace that opens or closes no parameter")
	case r.patterns == nil:
		return "", nil, fmt.Errorf("its path has more than %d bytes or %d segments", maxPath, maxSegments)
	}
	return escaped, variables, nil
}

var inPattern = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `/`)

func patternsOf(template string) []string {
	if len(template) > maxPath || strings.Count(template, "/") > maxSegments {
		return nil
	}
	pattern := mapLiterals(template, func(literal string) string {
		if decoded, err := url.PathUnescape(literal); err == nil {
			literal = decoded
		}
		return inPattern.Replace(strings.ToLower(literal))
	}, func(string) string { return "*" })
	return strings.Split(path.Clean("/"+pattern), "/")
}

// rivals returns the patterns of the operations that a server could route a call of r to, once it has decoded the path.
func (r *route) rivals(all []*route) (patterns []string) {
	for _, other := range all {
		answers := other.method == r.method || other.method == http.MethodGet && r.method == http.MethodHead
		if answers && outranks(other.patterns, r.patterns) && mayReach(r.patterns, other.patterns) {
			patterns = append(patterns, strings.Join(other.patterns, "/"))
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// outranks reports whether a path that fits both is a's: it is longer, or is the first to be more specific
// (OpenAPI 3.1, "Path Templating Matching").
func outranks(a, b []string) bool {
	if len(a) != len(b) {
		return len(a) > len(b)
	}
	return slices.CompareFunc(a, b, func(a, b string) int { return specificity(a) - specificity(b) }) > 0
}

func specificity(pattern string) int {
	if !isVariable(pattern) {
		return maxPath
	}
	return len(strings.ReplaceAll(pattern, "*", ""))
}

func isVariable(pattern string) bool {
	return strings.Count(pattern, "*") > strings.Count(pattern, `\*`)
}

// mayReach reports whether a path of one pattern, whose values may hold slashes, could fit the other. It errs toward yes.
func mayReach(from, to []string) bool {
	reached := uint64(1) // bit n: the segments so far can make n of the other's
	for _, segment := range from {
		var next uint64
		for n, other := range to {
			if reached&(1<<n) == 0 {
				continue
			}
			if isVariable(segment) {
				next = ^uint64(0) << (n + 1)
				break
			}
			if segment == other || isVariable(other) {
				next |= 1 << (n + 1)
			}
		}
		if reached = next; reached == 0 {
			return false
		}
	}
	return reached&(1<<len(to)) != 0
}
