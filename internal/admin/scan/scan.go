// Package scan reviews the definitions of tools, prompts and resources for signs of risk.
// It is advice, not a gate, and calls no tool. Review does no I/O; ReadFile loads a saved list for it.
package scan

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/catalog"
)

// A Server is what one server advertises.
type Server struct {
	ID                                   string
	Tools, Prompts, Resources, Templates []jsontext.Value
	// Instructions holds at most one: see catalog.InstructionsDefinition.
	Instructions []jsontext.Value
	// ReadOnly names the tools that the operator declared read-only.
	ReadOnly []string
	// Entry, if set, is what else the operator has declared.
	Entry *config.Server
	// OnlyCompared means that it gets no findings, and is there for the rules that compare other servers with it.
	OnlyCompared bool
	// Foreign means that no gateway has had the lists, so that a member named like one of the gateway's own is reviewed as any other.
	Foreign bool
	// Dropped are the tools whose definitions the gateway did not keep.
	Dropped []Dropped
	// Incomplete means that a list ends in a page that names a next one.
	Incomplete bool
	Unread     []Unread
}

// An Unread is a list that the server would not give, and why.
type Unread struct {
	Type   catalog.Type
	Reason string
}

// A Dropped is an advertised tool that cannot be reviewed, and why.
type Dropped struct{ Name, Reason string }

// maxPerRule bounds one tool's findings of one rule and severity.
// A mere mention of credentials is reported once.
const maxPerRule = 5

// maxReason is longer than a quote, since a reason ends with what to do.
const maxReason = 400

// A tool is a definition under review, which may also be of a prompt, a resource or instructions.
type tool struct {
	of           catalog.Type
	server, name string
	raw          jsontext.Value
	definition   wire.Object
	method       string // of a REST API's tool
	readOnly     bool   // by the server's claim or the operator's
	findings     []Finding
}

// Review returns the findings for all servers, most severe first, and otherwise
// in the order of the input. Two rules compare servers, so pass them together.
func Review(servers []Server) []Finding {
	var tools []*tool
	onlyCompared := map[string]bool{}
	for _, server := range servers {
		onlyCompared[server.ID] = server.OnlyCompared
		for _, list := range Lists {
			for i, raw := range *server.list(list.Type) {
				t := parse(server, list, i, raw)
				if t.of == catalog.Tool && t.definition != nil && !server.OnlyCompared {
					t.checkDestinations(server)
				}
				tools = append(tools, t)
			}
		}
		for _, raw := range server.Instructions {
			definition, _ := wire.ParseObject(raw)
			tools = append(tools, &tool{of: catalog.Instructions, server: server.ID, name: "(instructions)", raw: raw, definition: definition})
		}
		for _, dropped := range server.Dropped {
			t := &tool{of: catalog.Tool, server: server.ID, name: cmp.Or(dropped.Name, "(no name)")}
			t.report(malformed, Medium, "", `The gateway withholds the tool and keeps no definition to review: "`+strings.ReplaceAll(safeClip(dropped.Reason, maxReason), "%", "%%")+`".`)
			tools = append(tools, t)
		}
		for _, unread := range server.Unread {
			t := &tool{of: unread.Type, server: server.ID, name: "(" + string(unread.Type) + "s)"}
			t.report(unreadList, Medium, "", "The list could not be read, so it was not reviewed: %s.", unread.Reason)
			tools = append(tools, t)
		}
		if server.Incomplete {
			t := &tool{of: catalog.Tool, server: server.ID, name: "(more tools)"}
			t.report(incomplete, Medium, "", "The saved list is incomplete: it has a nextCursor, and its later pages were not reviewed.")
			tools = append(tools, t)
		}
	}
	names := indexNames(tools)
	var findings []Finding
	for _, t := range tools {
		switch {
		case onlyCompared[t.server]:
			continue
		case t.definition == nil:
		case t.of != catalog.Tool:
			t.checkTexts(names)
		default:
			t.checkReadOnly()
			t.checkSchema()
			t.checkTexts(names)
			names.checkLookAlikes(t)
		}
		findings = append(findings, t.findings...)
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return b.Severity.rank() - a.Severity.rank() })
	return findings
}

func parse(server Server, list List, position int, raw jsontext.Value) *tool {
	definition, err := wire.ParseObject(raw)
	t := &tool{of: list.Type, server: server.ID, name: cmp.Or(definition.Text(list.key), fmt.Sprintf("#%d", position+1)), raw: raw}
	if t.of != catalog.Tool {
		t.name = string(t.of) + ":" + t.name
	}
	if err != nil || !raw.IsValid(jsontext.AllowInvalidUTF8(true)) {
		// High, because a repeated member could otherwise hide text from the review.
		t.report(malformed, High, "", "The definition is not a JSON object with distinct members, so it was not reviewed.")
		return t
	}
	if definition.Text(list.key) == "" {
		t.report(malformed, Medium, "/"+list.key, "The "+string(t.of)+" has no "+list.key+".")
	}
	t.definition = definition
	if t.of == catalog.Tool {
		t.takeBinding(server)
	}
	t.readOnly = slices.Contains(server.ReadOnly, t.name) || definition.Object("annotations").True("readOnlyHint")
	return t
}

// report adds a finding. It is the one way for untrusted text to get into one.
func (t *tool) report(r rule, severity Severity, place, format string, untrusted ...string) {
	count := 0
	for _, f := range t.findings {
		if f.Rule == r.id && f.Severity == severity {
			count++
		}
	}
	if count >= maxPerRule || count > 0 && r == credentials && severity == Low {
		return
	}
	quotes := make([]any, len(untrusted))
	for i, text := range untrusted {
		quotes[i] = `"` + safeClip(text, 100) + `"`
	}
	t.findings = append(t.findings, Finding{Rule: r.id, Severity: severity, Server: safeClip(t.server, 200), Tool: safeClip(t.name, 200), Type: t.of,
		Place: safeClip(place, 300), Message: fmt.Sprintf(format, quotes...), Remedy: r.remedy})
}

func safeClip(text string, limit int) string { return visible.Line(visible.ClipChars(text, limit)) }

// checkTexts reviews every string and member name, since a model may be shown any.
func (t *tool) checkTexts(names *nameIndex) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(t.raw), jsontext.AllowInvalidUTF8(true))
	place := func() string { return string(decoder.StackPointer()) }
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return // the end: parse found it valid
		}
		if token.Kind() == '"' {
			text := token.String()
			t.checkHidden(text, place)
			t.checkWording(text, place)
			names.checkMentions(t, text, place)
		}
	}
}

// words splits a name in snake, kebab or camel case into lower-case words.
func words(name string) []string {
	var b strings.Builder
	var previous rune
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			b.WriteByte(' ')
		}
		b.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(b.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
