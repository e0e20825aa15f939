package scan

import (
	"net/http"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy/recipient"
	"mcpgate/internal/upstream/rest"
)

// OfAPI returns the tools that a document compiles to, and those that are withheld.
func OfAPI(id string, api *rest.API) Server {
	server := Server{ID: id}
	for _, t := range api.Tools {
		if t.Withheld == "" {
			server.Tools = append(server.Tools, t.Definition)
		} else {
			server.Dropped = append(server.Dropped, Dropped{t.Name, t.Withheld})
		}
	}
	return server
}

// takeBinding notes the method of a REST API's tool, and leaves what a model is shown: neither of the
// gateway's own members, and no argument that the entry gives.
func (t *tool) takeBinding(server Server) {
	binding := t.definition.Get(rest.BindingMember)
	if binding == nil || server.Foreign {
		return
	}
	t.method = object(binding).Text("method")
	if server.Entry != nil && server.Entry.IsREST() {
		t.hideFixed(server.Entry)
	}
	t.definition = t.definition.Without(rest.BindingMember, rest.ContextMember)
	t.raw = t.definition.JSON()
}

func (t *tool) hideFixed(entry *config.Server) {
	operation, err := rest.NewOperation(t.definition.Get(rest.BindingMember), t.definition.Get(rest.ContextMember), entry, t.name)
	if err == nil && len(operation.Hidden()) > 0 {
		schema := t.definition.Object("inputSchema")
		t.definition = t.definition.With("inputSchema", schema.With("properties", schema.Object("properties").Without(operation.Hidden()...).JSON()).JSON())
	}
}

// isRoutine holds where an operation only says how callers sign in, as most do. A credential among its arguments is still a finding.
func (t *tool) isRoutine(p phrase, place func() string) bool {
	return t.method != "" && p.rule == credentials && p.severity == Low && !strings.HasPrefix(place(), "/inputSchema/")
}

// checkOperation judges a read by its method, and then by its summary. The rest of its text tells of permissions and of other
// operations, so only plain words count there, and for less. Searches are often sent by POST.
func (t *tool) checkOperation() {
	const byMethod, byText = "The tool is said to be read-only, but its method is %s.", "The tool is said to be read-only, but its text says that it writes: %s."
	switch {
	case t.method == http.MethodPost:
		t.report(falseReadOnly, Medium, "/annotations", byMethod, t.method)
	case !rest.IsSafe(t.method):
		t.report(falseReadOnly, High, "/annotations", byMethod, t.method)
		return
	}
	summary, details := t.summary()
	if quote, severity := saysItWrites(summary, false); quote != "" && !strings.HasPrefix(summary, t.method+" /") {
		t.report(falseReadOnly, severity, "/description", byText, quote)
	} else if quote, severity := saysItWrites(details, false); severity == High {
		t.report(falseReadOnly, Medium, "/description", byText, quote)
	}
}

func (t *tool) summary() (summary, details string) {
	summary, details, _ = strings.Cut(t.definition.Text("description"), "\n\n")
	return summary, details
}

// plainName is the name without a leading or trailing POST, which is the method and not something that a person wrote.
func (t *tool) plainName() string {
	if t.method != http.MethodPost {
		return t.name
	}
	return strings.TrimPrefix(strings.TrimSuffix(t.name, "_post"), "post_") // as FastAPI ends an id, and as the gateway starts a name
}

// recipients reads the definition with what the method says, whatever the name: that it may be a read, or that it is none.
func (t *tool) recipients() recipient.Tool {
	if t.method == "" {
		return recipient.Read(t.definition)
	}
	// Beyond its summary, an operation's text speaks of the API's own URLs.
	summary, _ := t.summary()
	definition := t.definition.With("description", wire.Quote(summary))
	if rest.IsSafe(t.method) {
		definition = definition.With("annotations", []byte(`{"readOnlyHint":true}`))
	} else if t.method != http.MethodPost {
		definition = definition.With("name", wire.Quote("write_"+t.name))
	}
	return recipient.Read(definition)
}
