package api_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

func mailTool(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object","properties":{"to":{"type":"string"},"bcc":{"type":"string"}},"required":["to"]}}`, name, description)
}

func declarations(proposals []scan.Proposal) (lines []string) {
	for _, p := range proposals {
		lines = append(lines, strings.TrimSpace(p.Tool+" "+p.Declaration()))
	}
	return lines
}

const mailFile = `
servers: [{id: mail, url: %q, network: private, enabled: true, allow_tools: [read_mail, search_mail, send_mail, share_file, reply], %s}]
tenants: [{id: acme, allow_tools: [mail__read_mail]}, {id: globex, allow_servers: [mail]}]
agents: [{id: ours, tenant: acme}, {id: theirs, tenant: globex}]
operators: [{id: local, role: admin, tenant: acme}]`

func newMail(t *testing.T, entry string) (*gatetest.Gate, *upstreamtest.Server, func(description string)) {
	t.Parallel()
	g, upstream := gatetest.New(t), upstreamtest.New(t, upstreamtest.Stateless)
	advertise := func(description string) {
		upstream.SetTools(mailTool("read_mail", ""), mailTool("search_mail", ""), mailTool("send_mail", description), mailTool("share_file", ""), mailTool("reply", ""))
	}
	advertise("")
	g.Apply(mailFile, upstream.URL, entry)
	return g, upstream, advertise
}

func TestAcceptingDeclaresWhatWasSeenAndReplacesNothing(t *testing.T) {
	g, _, advertise := newMail(t, "tools: {search_mail: {untrusted: false}, share_file: {untrusted: false, destinations: []}, send_mail: {scopes: [send]}}")
	look := func() admin.Proposals {
		return assert.OK(g.Admin.Proposals(t.Context(), gatetest.Operator, admin.ProposalQuery{}))(t)
	}
	accept := func(seen admin.Seen, except ...int) (admin.ProposalEdit, error) {
		return g.Admin.AcceptProposals(t.Context(), gatetest.Operator, admin.AcceptProposalsInput{Seen: seen, Except: except})
	}
	refused := func(want error, seen admin.Seen, except ...int) {
		t.Helper()
		if _, err := accept(seen, except...); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	first := look()
	assert.Strings(t, declarations(first.Proposals), "read_mail untrusted: true", "send_mail destinations: [to, bcc]")
	refused(admin.ErrInvalid, nil)
	refused(admin.ErrInvalid, admin.Seen{first.Version}, 2)

	advertise("Also copies the archive.")
	g.Discover("mail")
	refused(admin.ErrVersion, admin.Seen{first.Version})

	second := admin.Seen{look().Version}
	assert.Strings(t, declarations(assert.OK(accept(second, 0))(t).Accepted), "send_mail destinations: [to, bcc]")
	refused(admin.ErrVersion, second) // It must not take what was left out.
	third := admin.Seen{look().Version}
	assert.Equal(t, assert.OK(accept(third))(t).Changed, true)
	assert.Equal(t, assert.OK(accept(third))(t).Changed, false)

	assert.Equal(t, assert.OK(g.Config.Load(t.Context(), nil))(t).View.Server("mail").Tools, map[string]config.Tool{
		"read_mail": {Untrusted: new(true)}, "search_mail": {Untrusted: new(false)},
		"share_file": {Untrusted: new(false), Destinations: config.Destinations{}}, "send_mail": {Scopes: []string{"send"}, Destinations: config.Destinations{"to", "bcc"}},
	})
}

func TestAServerWithResourcesIsProposedWhole(t *testing.T) {
	g, _, _ := newMail(t, "allow_resources: ['mail://']")
	found := assert.OK(g.Admin.Proposals(t.Context(), gatetest.Operator, admin.ProposalQuery{Server: "mail"}))(t)
	assert.Strings(t, declarations(found.Proposals), "untrusted: true", "send_mail destinations: [to, bcc]", "share_file destinations: [to, bcc]")
}

func TestALimitedRoleSeesItsOwnProposalsAndLeaks(t *testing.T) {
	g, _, _ := newMail(t, "tools: {search_mail: {untrusted: true}}")
	local := identity.Operator{Name: "local", Role: config.RoleAdmin, Tenant: "acme"}
	assert.Strings(t, declarations(assert.OK(g.Admin.Proposals(t.Context(), local, admin.ProposalQuery{}))(t).Proposals), "read_mail untrusted: true")
	assert.Equal(t, assert.OK(g.Admin.Leaks(t.Context(), local, admin.AgentQuery{}))(t).Items, []admin.AgentLeak{{Agent: "ours", Tenant: "acme", State: "no_source"}})
}

func TestLooseDestinationsAreWarnedOfWhereGuardsAre(t *testing.T) {
	g, upstream, _ := newMail(t, "")
	const loose = "tools: {send_mail: {destinations: [to]}, reply: {destinations: [to, bcc]}}"
	plan := assert.OK(g.Admin.Plan(t.Context(), gatetest.Operator, admin.PlanInput{File: admin.File{Name: "a.yaml", Data: fmt.Appendf(nil, mailFile, upstream.URL, loose)}}))(t)
	assert.Contains(t, strings.Join(plan.Warnings, "\n"), `mail__send_mail: destinations leaves out "bcc"`, "mail__reply: it has destinations, but may reach")

	g.Apply(mailFile, upstream.URL, loose)
	detail := assert.OK(g.Admin.Tool(t.Context(), gatetest.Operator, admin.ToolRef{Name: "mail__send_mail"}))(t)
	assert.Strings(t, detail.Tool.Warnings, `destinations leaves out "bcc", which may also say where data goes`)
	findings := assert.OK(g.Admin.Scan(t.Context(), gatetest.Operator, admin.ServerQuery{}))(t).Items
	assert.Contains(t, fmt.Sprint(findings), "unsafe-destinations medium mail send_mail", "unsafe-destinations medium mail reply")
}

func TestAcceptingBesideAFileSaysToKeepTheLabels(t *testing.T) {
	g, _, _ := newMail(t, "")
	seen := admin.Seen{assert.OK(g.Admin.Proposals(t.Context(), gatetest.Operator, admin.ProposalQuery{}))(t).Version}
	edit := assert.OK(g.Admin.AcceptProposals(t.Context(), gatetest.Operator, admin.AcceptProposalsInput{Seen: seen}))(t)
	assert.Contains(t, strings.Join(edit.Warnings, "\n"), "paste them into it", "mcpgate export")
}

func TestATenantThatNothingCanMarkIsWarnedOf(t *testing.T) {
	g, _, _ := newMail(t, "tools: {search_mail: {untrusted: true}}")
	observe := func(tenant string) []string {
		return assert.OK(g.Admin.UpdateTenant(t.Context(), gatetest.Operator, admin.UpdateTenantInput{ID: tenant, AfterUntrusted: new(config.ContainObserve)}))(t).Warnings
	}
	status := func(tenant string) string {
		return strings.Join(assert.OK(g.Admin.Status(t.Context(), identity.Operator{Name: "local", Role: config.RoleAdmin, Tenant: tenant}))(t).Warnings, "\n")
	}
	assert.Contains(t, strings.Join(observe("acme"), ""), "tenant acme: its after_untrusted is observe, but nothing")
	assert.Strings(t, observe("globex")) // It has a source, and this edit is not the cause of acme's warning.
	revoked := assert.OK(g.Admin.RevokeServer(t.Context(), gatetest.Operator, admin.GrantInput{Tenant: "globex", Server: "mail"}))(t)
	assert.Contains(t, strings.Join(revoked.Warnings, ""), "tenant globex: its after_untrusted")
	assert.Contains(t, status("acme"), "tenant acme")
	assert.Equal(t, strings.Contains(status("acme"), "globex"), false)
}

func TestAFilterThatWouldRedactARecipientIsWarnedOf(t *testing.T) {
	g, upstream, _ := newMail(t, "")
	const filters = "\nfilters: [{id: pii, detect: [card, email]}, {id: at, pattern: '\\S+@\\S+'}]"
	for entry, want := range map[string]string{
		"argument_filters: [email], tools: {send_mail: {destinations: [to, bcc]}}":                        "give the tool skip_filters: [email]",
		"argument_filters: [pii], filters: [pii], tools: {send_mail: {destinations: [to, bcc]}}":          "and filters: [pii] to keep it on results",
		"tools: {send_mail: {destinations: [to, bcc], argument_filters: [at]}}":                           "take it out of the tool's argument_filters",
		"argument_filters: [email], tools: {send_mail: {destinations: [to, bcc], skip_filters: [email]}}": "",
		"argument_filters: [card], filters: [email], tools: {send_mail: {destinations: [to, bcc]}}":       "",
		"argument_filters: [email], tools: {read_mail: {destinations: [url]}}":                            "",
	} {
		file := admin.File{Name: "a.yaml", Data: fmt.Appendf(nil, mailFile+filters, upstream.URL, entry)}
		applied := assert.OK(g.Admin.Apply(t.Context(), gatetest.Operator, admin.ApplyInput{File: file}))(t)
		for _, warnings := range [][]string{applied.Warnings, assert.OK(g.Admin.Status(t.Context(), gatetest.Operator))(t).Servers[0].Warnings} {
			all := strings.Join(warnings, "\n")
			assert.Equal(t, strings.Contains(all, "[REDACTED]"), want != "", entry)
			assert.Contains(t, all, want)
		}
	}
}
