package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/redact"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
)

// sourceMethod is what views give for a REST API's tool in place of the annotations, which are made from its method.
const sourceMethod policy.Source = "method"

// An API is what a REST API's document calls it.
type API struct {
	Title   string `json:"title,omitzero"`
	Version string `json:"version,omitzero"`
}

func (a API) String() string {
	title := cmp.Or(a.Title, "untitled")
	if a.Version == "" {
		return title
	}
	return title + ", version " + a.Version
}

// apiOf is nil for an MCP server, and until a discovery succeeds.
func apiOf(p *upstream.Protocol) *API {
	if p == nil || p.Transport != config.TransportREST {
		return nil
	}
	info, _ := wire.ParseObject(p.Info) // Discovery wrote it.
	return &API{Title: info.Text("name"), Version: info.Text("version")}
}

func shownDocument(s *config.Server) string {
	if s.HasOpenAPIFile() {
		return s.OpenAPI
	}
	return redact.HideURLKeys(s.OpenAPI)
}

// DescribeHealthCheck says what a REST API's health check sends.
func DescribeHealthCheck(s *config.Server) string {
	if method, path := s.HealthRequest(); path != "" {
		return method + " " + path
	}
	return "OPTIONS at its URL, which does not test the credential"
}

// Operations counts what a REST API's document gave.
func (d Discovered) Operations() string {
	var usable, withheld int
	for _, tool := range d.Tools {
		if tool.State == ToolInvalid {
			withheld++
		} else if tool.Advertised {
			usable++
		}
	}
	text := fmt.Sprintf("%d tools", usable)
	if usable == 1 {
		text = "1 tool"
	}
	if withheld > 0 {
		text += fmt.Sprintf(", with %d more withheld", withheld)
	}
	return text
}

// documentProblem is "" unless the last discovery failed at the document.
func documentProblem(head catalog.Head, status fleet.Status) string {
	if head.Failure != catalog.FaultDocument {
		return ""
	}
	if last := status.LastError; last != nil && last.Kind == catalog.FaultDocument {
		return last.Message + storedToolsNote(status)
	}
	return "its OpenAPI document could not be used at the last discovery" + storedToolsNote(status)
}

// storedToolsNote follows a fault of the document.
func storedToolsNote(status fleet.Status) string {
	if status.Tools.Served == 0 || status.Breaker.Phase != breaker.Closed {
		return ""
	}
	return "; the stored tools still work, as they were last discovered"
}

// whyNoOperation explains an allowed tool that a REST API lacks.
func whyNoOperation(s *config.Server) string {
	if len(s.IncludeTags)+len(s.IncludePaths) > 0 {
		return "the document has no operation of that name, or include_tags or include_paths leaves it out"
	}
	return "the document has no operation of that name"
}

// Route returns the method and the path of a REST API's tool, and "" for any other.
func (t Tool) Route() string {
	if t.Method == "" {
		return ""
	}
	return t.Method + " " + t.Path
}

// summaryOf returns the first paragraph of an operation's description.
func summaryOf(description string) string {
	summary, _, _ := strings.Cut(description, "\n\n")
	return strings.TrimSpace(summary)
}

// describeOperation adds what is known of a REST API's tool, and keeps only the summary of its description.
func (t *Tool) describeOperation(served *catalog.Served) {
	t.Method, t.Path = served.Route()
	if t.Method == "" {
		return
	}
	t.Description = strings.NewReplacer("\r\n", " ", "\n", " ").Replace(summaryOf(t.Description))
	if t.EffectSource != policy.SourceName && t.EffectSource != policy.SourceAnnotation {
		return
	}
	if t.Method == http.MethodDelete || t.Effect == config.EffectWrite { // Otherwise its name has raised it.
		t.EffectSource = sourceMethod
	}
}

// setGiven says which arguments come from the entry. A limited role is not shown the entry, and so gets only their names.
func (d *ToolDetail) setGiven(s serverView, served *catalog.Served) {
	if served.Operation == nil {
		return
	}
	if s.r.limited() {
		d.SetByEntry = served.Operation.Hidden()
		return
	}
	unfixed := *s.server
	unfixed.Fixed, unfixed.Tools = nil, nil
	d.SetByEntry = served.For(&unfixed).Operation.Hidden()
	// A header or a query parameter of the entry's takes the place of a fixed value.
	if fixed := slices.Clone(served.Operation.Fixed()).Without(d.SetByEntry...); len(fixed) > 0 {
		d.Fixed = fixed.JSON()
	}
}

// FixedValues returns the members of Fixed.
func (d ToolDetail) FixedValues() wire.Object { return config.FixedValues(d.Fixed) }

// basePathWarnings is for a document at a URL, which nothing has read before its discovery.
func (c compatibility) basePathWarnings() []string {
	var info struct {
		Servers []string `json:"servers"`
	}
	if !c.server.HasOpenAPIURL() || wire.Unmarshal(c.protocol.Info, &info) != nil {
		return nil
	}
	return slices.DeleteFunc([]string{c.server.BasePathWarning(info.Servers)}, func(warning string) bool { return warning == "" })
}

// operationOf returns what the arguments of a request do not say of the call. It gives nothing once that has changed.
func (o *obstacles) operationOf(ctx context.Context, call *approval.Request) (route string, fixed jsontext.Value) {
	server := o.view.Server(call.Server)
	if server == nil || !server.IsREST() {
		return "", nil
	}
	tools, _, _ := o.catalogs.Get(ctx, server) // The search for an obstacle reports an error.
	if tools == nil {
		return "", nil
	}
	tool := tools.Tool(call.Name).For(server)
	if tool == nil || tool.Operation == nil || tool.CallDigest(server) != call.Basis.Pin {
		return "", nil
	}
	if values := tool.Operation.Fixed(); len(values) > 0 {
		fixed = values.JSON()
	}
	return tool.Operation.Method + " " + tool.Operation.Path, fixed
}
