package console

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/text/visible"
)

// A server can have thousands of tools, and a Lambda reply is limited in size.
const (
	toolsPerPage   = 100
	changesPerPage = 10
)

type serverPage struct {
	admin.ServerDetail
	Rows     []toolRow
	Matching int
	More     string // the address of the next tools
	Steps    []setupStep
	Next     string // the first step that is not done
	Tenants  []admin.Tenant
	Secrets  []string // that its headers refer to
	Traffic  *traffic
	Events   []event.Event
}

type toolRow struct {
	admin.Tool
	Findings []scan.Finding
}

type setupStep struct {
	Name string
	Done bool
}

func serverAddress(id string) string { return "servers/" + id }

func showServer(r *request) (err error) {
	var page serverPage
	if page.ServerDetail, err = r.admin.Server(r.ctx, r.operator, r.ref()); err != nil {
		return err
	}
	if page.Tenants, err = r.tenants(); err != nil {
		return err
	}
	if page.Events, err = r.events(r.id()); err != nil {
		return err
	}
	// A server's counts mix its tenants' calls.
	if r.operator.Tenant == "" && page.Server.Enabled {
		if page.Traffic, err = r.traffic(serverAddress(r.id()), admin.RollupQuery{Server: r.id()}); err != nil {
			return err
		}
	}
	from, _ := strconv.Atoi(r.field("from")) // Anything else is the start.
	if next := page.listTools(r.field("find"), max(from, 0)); next > 0 {
		page.More = serverAddress(r.id()) + "?" + query("find", r.field("find"), "from", strconv.Itoa(next))
	}
	page.Changes = page.Changes[:min(len(page.Changes), changesPerPage)]
	if page.Entry != nil {
		page.planSetup()
		page.Secrets = headerSecrets(page.Entry)
	}
	return r.show("server", page.Server.ID, page)
}

// listTools fills in one page of the tools that match, the allowed ones first, and returns where the next begins, or 0.
func (p *serverPage) listTools(find string, from int) (next int) {
	var allowed, others []admin.Tool
	for _, tool := range p.Tools {
		switch {
		case !strings.Contains(strings.ToLower(tool.Original+" "+tool.Description), strings.ToLower(find)):
		case tool.Allowed:
			allowed = append(allowed, tool)
		default:
			others = append(others, tool)
		}
	}
	tools := slices.Concat(allowed, others)
	p.Matching, tools = len(tools), tools[min(from, len(tools)):]
	if len(tools) > toolsPerPage {
		tools, next = tools[:toolsPerPage], from+toolsPerPage
	}
	for _, tool := range tools {
		row, shown := toolRow{Tool: tool}, visible.Line(tool.Original)
		for _, finding := range p.Findings {
			// A finding holds only the start of a long name.
			if start, cut := strings.CutSuffix(finding.Tool, visible.Ellipsis); finding.Tool == shown || cut && strings.HasPrefix(shown, start) {
				row.Findings = append(row.Findings, finding)
			}
		}
		p.Rows = append(p.Rows, row)
	}
	return next
}

func (p *serverPage) planSetup() {
	hasAgent := slices.ContainsFunc(p.Tenants, func(t admin.Tenant) bool { return len(t.Agents) > 0 && slices.Contains(p.Server.Tenants, t.ID) })
	p.Steps = []setupStep{
		{"Test", p.Protocol != nil},
		{"Allow", len(p.Entry.AllowTools)+len(p.Entry.AllowPrompts)+len(p.Entry.AllowResources) > 0},
		{"Enable", p.Server.Enabled},
		{"Grant", len(p.Server.Tenants) > 0},
		{"Connect", hasAgent},
	}
	if i := slices.IndexFunc(p.Steps, func(s setupStep) bool { return !s.Done }); i >= 0 {
		p.Next = p.Steps[i].Name
	}
}

func headerSecrets(server *config.Server) (names []string) {
	for _, value := range slices.Sorted(maps.Values(server.Headers)) {
		references, _ := config.References(value) // The entry is valid.
		for _, reference := range references {
			if reference.Kind == config.ReferenceSecret && !slices.Contains(names, reference.Name) {
				names = append(names, reference.Name)
			}
		}
	}
	return names
}

func testServer(r *request) error {
	found, err := r.admin.TestServer(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	advertised := slices.DeleteFunc(found.Tools, func(t admin.Tool) bool { return !t.Advertised })
	return r.done(serverAddress(r.id()), notice{Text: "The server answered, and advertises " + count(len(advertised), "tool") + ". None was called."})
}

func enableServer(r *request) error {
	edit, err := r.admin.EnableServer(r.ctx, r.operator, r.editRef())
	return r.edited(serverAddress(r.id()), "Enabled "+r.id()+".", edit, err)
}

func disableServer(r *request) error {
	edit, err := r.admin.DisableServer(r.ctx, r.operator, r.editRef())
	return r.edited(serverAddress(r.id()), "Disabled "+r.id()+". Its allowlist and grants are kept.", edit, err)
}

func removeServer(r *request) error {
	edit, err := r.admin.RemoveServer(r.ctx, r.operator, r.editRef())
	return r.edited("", "Removed "+r.id()+".", edit, err)
}

func moveServer(r *request) error {
	edit, err := r.admin.UpdateServer(r.ctx, r.operator, admin.UpdateServerInput{
		ID: r.id(), URL: r.field("url"), Network: r.network(), Confirm: r.checked("confirm"), EditOptions: r.edit(),
	})
	return r.edited(serverAddress(r.id()), "Changed the address of "+r.id()+".", edit, err)
}

func (r *request) network() config.Network {
	if r.checked("private") {
		return config.NetworkPrivate
	}
	return config.NetworkPublic
}

func resetServer(r *request) error {
	server, err := r.admin.ResetServer(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), notice{Text: "The breaker is " + string(server.Breaker.Phase) + ". " + server.AfterReset()})
}

func startLogin(r *request) error {
	login, err := r.admin.StartLogin(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), notice{Text: "Your login link is ready. It works once.", Link: login.Link})
}

func setSecret(r *request) error {
	stored, err := r.admin.SetSecret(r.ctx, r.operator, admin.SetSecretInput{Name: r.field("name"), Value: r.field("token")})
	if err != nil {
		return err
	}
	return r.done(serverAddress(r.id()), notice{Text: "Stored the secret " + stored.Name + "."})
}

func showAddServer(r *request) error { return r.show("add-server", "Add a server", nil) }

func addServer(r *request) error {
	server := config.Server{ID: r.field("id"), URL: r.field("url"), Description: r.field("description")}
	if r.checked("private") {
		server.Network = config.NetworkPrivate
	}
	switch r.field("auth") {
	case "oauth":
		server.Auth.Type = config.AuthAuthorizationCode
	case "token":
		if err := r.storeToken(&server); err != nil {
			return err
		}
	}
	edit, err := r.admin.AddServers(r.ctx, r.operator, admin.AddServersInput{Servers: []config.Server{server}, EditOptions: r.edit()})
	return r.edited(serverAddress(server.ID), "Added "+server.ID+". It is disabled, and allows nothing yet.", edit, err)
}

// storeToken stores the pasted token as a secret, and has the server's entry refer to it.
func (r *request) storeToken(server *config.Server) error {
	name, header, token := "server-"+server.ID, cmp.Or(r.field("header"), "Authorization"), r.field("token")
	if token == "" {
		return admin.Errorf(admin.ErrInvalid, "paste the server's token, or choose another way to sign in")
	}
	if err := config.CheckHeader(header, token); err != nil {
		return admin.Errorf(admin.ErrInvalid, "the token cannot be sent in that header: %v", err)
	}
	// Nothing is stored for a server that would be refused. An id that is not valid would also spoil the reference.
	dryRun := admin.AddServersInput{Servers: []config.Server{*server}, EditOptions: r.edit()}
	dryRun.DryRun = true
	if _, err := r.admin.AddServers(r.ctx, r.operator, dryRun); err != nil {
		return err
	}
	value := config.Reference{Kind: config.ReferenceSecret, Name: name}.String()
	if strings.EqualFold(header, "Authorization") && !strings.Contains(token, " ") {
		value = "Bearer " + value
	}
	server.Headers = map[string]string{header: value}

	secrets, err := admin.All(func(p admin.Paging) (admin.Page[admin.Secret], error) {
		return r.admin.ListSecrets(r.ctx, r.operator, p)
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(secrets, func(s admin.Secret) bool { return s.Name == name && len(s.UsedBy) > 0 }) {
		return admin.Errorf(admin.ErrConflict, "the secret %s is in use, and would be overwritten; choose another name for the server", name)
	}
	_, err = r.admin.SetSecret(r.ctx, r.operator, admin.SetSecretInput{Name: name, Value: token})
	return err
}

// grantToTenant gives the server to a tenant, or to a new one.
func grantToTenant(r *request) (err error) {
	var edit admin.Edit
	tenant := r.field("tenant")
	if r.checked("new") {
		entry := config.Tenant{ID: tenant, AllowServers: []string{r.id()}}
		edit, err = r.admin.AddTenant(r.ctx, r.operator, admin.AddTenantInput{Tenant: entry, EditOptions: r.edit()})
	} else {
		edit, err = r.admin.GrantServer(r.ctx, r.operator, admin.GrantInput{Tenant: tenant, Server: r.id(), EditOptions: r.edit()})
	}
	return r.edited(serverAddress(r.id()), "Granted "+r.id()+" to "+tenant+".", edit, err)
}
