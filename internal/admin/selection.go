package admin

import (
	"context"
	"slices"
	"strings"

	"mcpgate/internal/config"
)

// A pick is some tools of one server, by the upstream's names.
type pick struct {
	shelf
	names []string
}

// pick finds tools by the names that an operator gave. With unseen, it also
// takes any name for a server whose tools are not known yet.
func (a *Admin) pick(ctx context.Context, r *request, serverID string, names []string, unseen bool) ([]*pick, error) {
	var picks []*pick
	for _, given := range names {
		server, err := r.serverOfTool(serverID, given)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(picks, func(p *pick) bool { return p.server == server })
		if at < 0 {
			s, err := a.shelf(ctx, r, server)
			if err != nil {
				return nil, err
			}
			at, picks = len(picks), append(picks, &pick{shelf: s})
		}
		p := picks[at]
		name, found := p.find(given, serverID != "")
		if !found && (!unseen || p.protocol() != nil) {
			return nil, Errorf(ErrNotFound, "server %s has no tool %.128q; see `mcpgate tools list --server %[1]s`, or discover it again with `mcpgate servers test %[1]s`", server.ID, name)
		}
		p.names = withNames(p.names, name)
	}
	if len(picks) > 1 {
		r.record.Server = ""
	}
	return picks, nil
}

// serverOfTool returns the server with that id, or without one the server whose prefix a public name has.
func (r *request) serverOfTool(id, public string) (*config.Server, error) {
	if id != "" {
		return r.server(id)
	}
	separator := r.View.Settings.ToolSeparator
	for _, server := range r.View.Servers {
		if strings.HasPrefix(public, server.ID+separator) && r.sees(r.View.Server(server.ID)) {
			return r.server(server.ID)
		}
	}
	return nil, Errorf(ErrNotFound, "there is no tool %.128q; write <server>%s<tool>, or name the server", public, separator)
}

// find returns the upstream's name for a tool, given its public name or <server><separator><name>,
// or if bare is set, that name itself.
func (s shelf) find(given string, bare bool) (string, bool) {
	known := func(name string) bool {
		return s.sees(name) && (s.served(name) != nil || slices.Contains(s.server.AllowTools, name))
	}
	if bare && known(given) {
		return given, true
	}
	for _, name := range s.names() {
		if s.r.View.PublicName(s.server.ID, name) == given {
			return name, true
		}
	}
	name := strings.TrimPrefix(given, s.server.ID+s.r.View.Settings.ToolSeparator)
	return name, known(name)
}

func publicNames(view *config.View, server string, names []string) []string {
	public := make([]string, len(names))
	for i, name := range names {
		public[i] = view.PublicName(server, name)
	}
	return public
}

// toolsAfter describes the picked tools as r now has them.
func toolsAfter(r *request, picks []*pick) (tools []Tool) {
	for _, p := range picks {
		tools = append(tools, r.shelf(r.View.Server(p.server.ID), p.catalog).tools(p.names)...)
	}
	return tools
}

func toolTarget(server string, names []string) string {
	return strings.TrimSpace(server + " " + strings.Join(names, ", "))
}

func describePicks(picks []*pick) string {
	var names []string
	for _, p := range picks {
		names = append(names, publicNames(p.r.View, p.server.ID, p.names)...)
	}
	return strings.Join(names, ", ")
}
