package console

import (
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// A server can have thousands of tools, and a Lambda reply is limited in size.
const (
	toolsPerPage   = 100
	changesPerPage = 10
)

type serverPage struct {
	admin.ServerDetail
	Rows          []toolRow
	Matching      int
	Back, More    string // the addresses of the previous and the next tools
	LaterChanges  []admin.Change
	Offers        offerReview
	Steps         []setupStep
	Next          string // the first step that is not done
	Tenants       []admin.Tenant
	Fields        serverFields
	Document      documentFields
	SignInSecrets []admin.Secret // that a new credential would leave unused
	Traffic       *traffic
	Events        []event.Event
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
	toolsFrom := func(first int) string {
		return serverAddress(r.id()) + "?" + query("find", r.field("find"), "from", strconv.Itoa(first))
	}
	if next := page.listTools(r.field("find"), max(from, 0)); next > 0 {
		page.More = toolsFrom(next)
	}
	if from > 0 {
		page.Back = toolsFrom(max(from-toolsPerPage, 0))
	}
	if len(page.Changes) > changesPerPage {
		page.Changes, page.LaterChanges = page.Changes[:changesPerPage], page.Changes[changesPerPage:]
	}
	page.Offers = reviewOffers(r, page.ServerDetail)
	page.Findings = slices.DeleteFunc(page.Findings, isOfOffer)
	if page.Entry != nil {
		page.planSetup()
		page.Fields, page.Document = fieldsOf(page.Entry), documentFields{Entry: page.Entry, Limit: r.uploadLimit()}
		page.SignInSecrets = page.Fields.secretsOnlyIn(page.Entry, page.Secrets)
	}
	return r.show("server", page.Server.ID, &page)
}

// AllChanges counts the changes that have a card, and the later ones.
func (p *serverPage) AllChanges() int { return len(p.Changes) + len(p.LaterChanges) }

// NextChanges are as many of the later changes as are worth naming.
func (p *serverPage) NextChanges() []admin.Change {
	return p.LaterChanges[:min(len(p.LaterChanges), toolsPerPage)]
}

// FirstReads are as many of the likely reads as one form takes. The others follow once these are declared.
func (p *serverPage) FirstReads() []admin.LikelyRead {
	reads := slices.Clone(p.LikelyReads)
	if len(reads) > toolsPerPage { // Disputed ones stay undeclared, and would come to fill the form.
		reads = slices.Concat(slices.DeleteFunc(reads, func(r admin.LikelyRead) bool { return r.Disputed }),
			slices.DeleteFunc(slices.Clone(p.LikelyReads), func(r admin.LikelyRead) bool { return !r.Disputed }))
	}
	return reads[:min(len(reads), toolsPerPage)]
}

// Revisions are those that an entry can name.
func (*serverPage) Revisions() []wire.Revision { return wire.Revisions }

// OutsideRemedy is the remedy for the credential, unless it is a command for what this page can do.
func (p *serverPage) OutsideRemedy() string {
	if strings.Contains(p.Server.Credential.Remedy, "mcpgate ") {
		return ""
	}
	return p.Server.Credential.Remedy
}

// listTools fills in one page of the tools that match, the allowed ones first, and returns where the next begins, or 0.
func (p *serverPage) listTools(find string, from int) (next int) {
	var allowed, others []admin.Tool
	for _, tool := range p.Tools {
		switch {
		case !matches(tool, find):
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
			if tool.State == admin.ToolInvalid && finding.Rule == "malformed-tool" {
				continue // The row gives the reason itself.
			}
			// A finding holds only the start of a long name.
			if start, cut := strings.CutSuffix(finding.Tool, visible.Ellipsis); finding.Tool == shown || cut && strings.HasPrefix(shown, start) {
				row.Findings = append(row.Findings, finding)
			}
		}
		p.Rows = append(p.Rows, row)
	}
	return next
}

// matches also takes a state, so that the few invalid tools can be found among a thousand.
func matches(tool admin.Tool, find string) bool {
	return find == statePrefix+string(tool.State) || strings.Contains(strings.ToLower(tool.Original+" "+tool.Route()+" "+tool.Description), strings.ToLower(find))
}

const statePrefix = "state:"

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

func testServer(r *request) error {
	found, err := r.admin.TestServer(r.ctx, r.operator, r.ref())
	if err != nil {
		return err
	}
	if found.API != nil {
		return r.done(serverAddress(r.id()), notice{Text: "The API answered its health check, and its document gives " + found.Operations() + ". None was called.", Warnings: found.Warnings})
	}
	advertised := slices.DeleteFunc(found.Tools, func(t admin.Tool) bool { return !t.Advertised })
	return r.done(serverAddress(r.id()), notice{Text: "The server answered, and advertises " + count(len(advertised), "tool") + ". None was called.", Warnings: found.Warnings})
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
