package console

import (
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/mcp/wire"
)

type toolPage struct {
	admin.ToolDetail
	Description string
	Parts       []toolPart
	Agents      []admin.Agent
}

type toolPart struct {
	Title string
	JSON  jsontext.Value
}

// showTool takes the name from the query: a front door may decode a path, and a name can hold anything.
func showTool(r *request) (err error) {
	var page toolPage
	ref := admin.ToolRef{Server: r.id(), Name: r.Form.Get("name"), Agent: r.field("agent")}
	if page.ToolDetail, err = r.admin.Tool(r.ctx, r.operator, ref); err != nil {
		return err
	}
	if page.Agents, err = r.agents(""); err != nil {
		return err
	}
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

func allowTools(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	result, err := r.admin.AllowTools(r.ctx, r.operator, admin.AllowInput{Server: r.id(), Tools: names, ReadOnly: r.checked("read_only"), Seen: r.seen(), EditOptions: r.edit()})
	return r.edited(serverAddress(r.id()), "Allowed "+count(len(names), "tool")+".", result.Edit, err)
}

func revokeTools(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	result, err := r.admin.RevokeTools(r.ctx, r.operator, admin.RevokeInput{Server: r.id(), Tools: names, EditOptions: r.edit()})
	return r.edited(serverAddress(r.id()), "Revoked "+count(len(names), "tool")+".", result.Edit, err)
}

// acceptTool moves a pin to the definition that the page showed, and to no later one.
func acceptTool(r *request) error {
	names, err := r.tools()
	if err != nil {
		return err
	}
	if _, err := r.admin.AcceptTools(r.ctx, r.operator, admin.AcceptInput{Server: r.id(), Digests: map[string]string{names[0]: r.field("digest")}}); err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), notice{Text: "Accepted the new definition."})
}
