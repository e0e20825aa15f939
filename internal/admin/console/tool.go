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
func showTool(v *visit) (err error) {
	var page toolPage
	ref := admin.ToolRef{Server: v.id(), Name: v.r.Form.Get("name"), Agent: v.field("agent")}
	if page.ToolDetail, err = v.admin.Tool(v.ctx, v.operator, ref); err != nil {
		return err
	}
	if page.Agents, err = v.agents(""); err != nil {
		return err
	}
	definition, _ := wire.ParseObject(page.Definition) // A tool that is not advertised has none.
	page.Description = definition.Text("description")
	for _, part := range [][2]string{{"Input schema", "inputSchema"}, {"Output schema", "outputSchema"}, {"Annotations", "annotations"}} {
		if value := definition.Get(part[1]); len(value) > 0 {
			page.Parts = append(page.Parts, toolPart{part[0], value})
		}
	}
	return v.show("tool", page.Tool.Original, page)
}

// tools returns the names that a form picked. Pages escape them, since a browser would alter a line break.
func (v *visit) tools() (names []string, _ error) {
	for _, packed := range v.r.PostForm["tool"] {
		name, err := url.QueryUnescape(packed)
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

func allowTools(v *visit) error {
	names, err := v.tools()
	if err != nil {
		return err
	}
	result, err := v.admin.AllowTools(v.ctx, v.operator, admin.AllowInput{Server: v.id(), Tools: names, ReadOnly: v.checked("read_only"), EditOptions: v.edit()})
	return v.edited(serverAddress(v.id()), "Allowed "+count(len(names), "tool")+".", result.Edit, err)
}

func revokeTools(v *visit) error {
	names, err := v.tools()
	if err != nil {
		return err
	}
	result, err := v.admin.RevokeTools(v.ctx, v.operator, admin.RevokeInput{Server: v.id(), Tools: names, EditOptions: v.edit()})
	return v.edited(serverAddress(v.id()), "Revoked "+count(len(names), "tool")+".", result.Edit, err)
}

// acceptTool moves a pin to the definition that the page showed, and to no later one.
func acceptTool(v *visit) error {
	names, err := v.tools()
	if err != nil {
		return err
	}
	if _, err := v.admin.AcceptTools(v.ctx, v.operator, admin.AcceptInput{Server: v.id(), Digests: map[string]string{names[0]: v.field("digest")}}); err != nil {
		return err
	}
	return v.done(serverAddress(v.id()), notice{Text: "Accepted the new definition."})
}
