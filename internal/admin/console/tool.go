package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/catalog"
)

type toolPage struct {
	admin.ToolDetail
	Description string
	Parts       []toolPart
	Agents      []string
}

// DeclaredUntrusted is yes, no, or "" if the tool follows its server.
func (p toolPage) DeclaredUntrusted() string {
	switch declared := p.Declaration.Untrusted; {
	case declared == nil:
		return ""
	case *declared:
		return "yes"
	}
	return "no"
}

// StaysInside reports whether the tool is declared to have no destinations.
func (p toolPage) StaysInside() bool {
	return p.Declaration.Destinations != nil && len(p.Declaration.Destinations) == 0
}

type toolPart struct {
	Title string
	JSON  jsontext.Value
}

// showTool takes the name from the query: a front door may decode a path, and a name can hold anything.
func showTool(r *request) (err error) {
	var page toolPage
	ref := admin.ToolRef{Server: r.id(), Name: r.Form.Get("name"), Agent: r.field("agent"), Endpoint: r.field("endpoint")}
	if page.ToolDetail, err = r.admin.Tool(r.ctx, r.operator, ref); err != nil {
		return err
	}
	if page.Workflow != nil {
		return admin.Errorf(admin.ErrNotFound, "%s is a workflow, and has no page", page.Tool.Name)
	}
	tenants, err := r.tenants()
	if err != nil {
		return err
	}
	for _, tenant := range tenants {
		page.Agents = append(page.Agents, tenant.Agents...)
	}
	slices.Sort(page.Agents)
	definition, _ := wire.ParseObject(page.Definition) // A tool that is not advertised has none.
	page.Description = definition.Text("description")
	for _, part := range [][2]string{{"Input schema", "inputSchema"}, {"Output schema", "outputSchema"}, {"Annotations", "annotations"}} {
		if value := definition.Get(part[1]); len(value) > 0 {
			page.Parts = append(page.Parts, toolPart{part[0], value})
		}
	}
	return r.show("tool", page.Tool.Original, page)
}

// tools returns the names that a form picked. Pages escape them, since a browser would alter a line break.
func (r *request) tools() (names []string, _ error) {
	for _, escaped := range r.PostForm["tool"] {
		name, err := url.QueryUnescape(escaped)
		if err != nil {
			return nil, admin.Errorf(admin.ErrInvalid, "a tool's name is not well encoded")
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return nil, admin.Errorf(admin.ErrInvalid, "select at least one tool first")
	}
	return names, nil
}

// describeTool replaces the description that clients get, or with an empty one goes back to the server's.
func describeTool(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	in := admin.SetToolInput{
		Server: r.id(), Name: names[0], Description: strings.ReplaceAll(r.field("text"), "\r\n", "\n"),
		Clear: []string{"description"}, EditOptions: r.edit(),
	}
	result, err := r.admin.SetTool(r.ctx, r.operator, in)
	return r.edited(serverAddress(r.id())+"/tool?name="+url.QueryEscape(in.Name), "Saved the description of "+in.Name+".", result.Edit, err)
}

func allowTools(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	result, err := r.admin.AllowTools(r.ctx, r.operator, admin.AllowInput{Server: r.id(), Tools: names, ReadOnly: r.checked("read_only"), Seen: r.seen(), EditOptions: r.edit()})
	if err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), noticeOf(describeAllowed(r.entry(), result.Tools, r.checked("read_only")), result.Edit))
}

// describeAllowed counts only what is new since the entry was as given.
func describeAllowed(was *config.Server, tools []admin.Tool, readOnly bool) string {
	var added, declared int
	for _, tool := range tools {
		if !slices.Contains(was.AllowTools, tool.Original) {
			added++
		}
		if slices.Contains(was.ReadOnlyTools, tool.Original) {
			declared++
		}
	}
	var said []string
	if added > 0 {
		said = append(said, "Allowed "+count(added, "tool")+".")
	}
	if readOnly && declared < len(tools) {
		said = append(said, "Declared "+count(len(tools)-declared, "tool")+" read-only.")
	}
	if len(said) == 0 {
		said = append(said, "What you selected was already allowed.")
	}
	if !readOnly && declared > 0 {
		said = append(said, "The read-only declaration of "+count(declared, "tool")+" stays. To undo one, open the tool and untick “It is read-only”.")
	}
	return strings.Join(said, " ")
}

// declareTool sets all that its form shows.
func declareTool(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	in := admin.SetToolInput{
		Server: r.id(), Name: names[0], ReadOnly: new(r.checked("read_only")), Effect: config.Effect(r.field("effect")), Scopes: strings.Fields(r.field("scopes")),
		Clear: []string{"effect", "scopes", "timeout"}, Seen: r.seen(), EditOptions: r.edit(),
	}
	if kept := r.entry().Tools[in.Name].Scopes; !slices.Equal(in.Scopes, kept) { // A file's scope may hold a comma.
		in.Scopes = r.words("scopes")
	}
	if in.Timeout, err = r.duration("timeout"); err != nil {
		return err
	}
	if err := r.declareContainment(&in); err != nil {
		return err
	}
	result, err := r.admin.SetTool(r.ctx, r.operator, in)
	return r.edited(serverAddress(r.id())+"/tool?"+query("name", in.Name), "Saved the declarations.", result.Edit, err)
}

// declareContainment adds what the operator changed of the fields on untrusted text and filters.
func (r *request) declareContainment(in *admin.SetToolInput) error {
	in.Filters, in.ArgumentFilters, in.SkipFilters = r.editedWords("filters"), r.editedWords("argument_filters"), r.editedWords("skip_filters")
	if untrusted := ifEdited(r, "untrusted", r.field("untrusted")); untrusted != nil && *untrusted == "" {
		in.Clear = append(in.Clear, "untrusted")
	} else if untrusted != nil {
		in.Untrusted = new(*untrusted != "no")
	}
	switch names, inside := r.lines("destinations"), r.checked("stays_inside"); {
	case ifEdited(r, "destinations", names) == nil && ifEdited(r, "stays_inside", inside) == nil:
	case inside && len(names) > 0:
		return admin.Errorf(admin.ErrInvalid, "a tool with destinations does not keep its data inside; empty the field, or untick the box")
	case inside || len(names) > 0:
		in.Destinations = append(config.Destinations{}, names...)
	default:
		in.Clear = append(in.Clear, "destinations")
	}
	return nil
}

func revokeTools(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	result, err := r.admin.RevokeTools(r.ctx, r.operator, admin.RevokeInput{Server: r.id(), Tools: names, EditOptions: r.edit()})
	return r.edited(serverAddress(r.id()), "Revoked "+count(len(result.Tools), "tool")+".", result.Edit, err)
}

// acceptTool moves a pin to the definition that the page showed, and to no later one.
func acceptTool(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	in := admin.AcceptInput{Server: r.id()}
	in.Add(cmp.Or(catalog.Type(r.field("type")), catalog.Tool), names[0], r.field("digest"))
	accepted, err := r.admin.AcceptTools(r.ctx, r.operator, in)
	if err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), notice{Text: "Accepted the new definition.", Warnings: accepted.Warnings})
}
