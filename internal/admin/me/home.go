package me

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/admin/setup"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
	"mcpgate/internal/upstream/credential"
)

// home is what the page shows. Outside text in it has been through shown.
type home struct {
	Form           form
	Notice         string
	Person, Tenant string
	Groups         []string // those that the configuration names
	Limit          string

	URL    string
	Front  bool
	Setups []clientSetup

	Servers  []serverTools
	Accounts []account
	History  history
	Clients  []client
	// Failed has the sections that could not be read.
	Failed struct{ Tools, Accounts, History, Clients bool }
}

// shown shortens outside text, and spells out what would be invisible in it.
func shown(text string, chars int) string { return visible.Line(visible.ClipChars(text, chars)) }

const maxName = 128

func timeOf(t time.Time) string { return t.UTC().Format("2 Jan 15:04 UTC") }

func (r *request) access() policy.Access {
	return policy.New(r.view).For(r.caller, policy.Restriction{})
}

func (r *request) showHome() error {
	ctx, access := r.Context(), r.access()
	gateway, err := r.Admin.Addresses.GatewayURL(ctx, r.view)
	if err != nil {
		return err
	}
	h := &home{Form: r.newForm(), Notice: r.takeNotice(), Person: shown(r.caller.Person, maxName), Tenant: r.caller.Tenant, URL: cmp.Or(gateway, r.Base) + "/mcp"}
	h.Groups, h.Setups = access.Membership().Groups, setups(h.URL)
	h.Front = slices.ContainsFunc(r.view.Issuers, func(i config.Issuer) bool { return i.URL == r.caller.Issuer && i.Front })
	if limit := r.view.Tenant(h.Tenant).PersonRateLimit; limit.Calls > 0 {
		h.Limit = strconv.Itoa(limit.Calls) + " in " + config.Duration(limit.Period()).String()
	}

	// A section that fails must not keep anyone from signing a client out.
	var sections errgroup.Group
	read := func(failed *bool, section func() error) {
		sections.Go(func() error { err := section(); *failed = err != nil; return err })
	}
	read(&h.Failed.Tools, func() (err error) { h.Servers, err = r.tools(ctx, access); return err })
	read(&h.Failed.Accounts, func() (err error) { h.Accounts, err = r.accounts(ctx, access); return err })
	read(&h.Failed.History, func() (err error) { h.History, err = r.history(ctx); return err })
	read(&h.Failed.Clients, func() (err error) { h.Clients, err = r.clients(ctx); return err })
	if err := sections.Wait(); err != nil {
		r.logger().ErrorContext(ctx, "a part of a person's page could not be read", "error", err)
	}
	return r.Render(http.StatusOK, layout(), page{Title: "Your page", Body: &body{Home: h}})
}

type clientSetup struct {
	Title string
	setup.Setup
}

func setups(url string) (all []clientSetup) {
	for _, c := range [][2]string{{"Claude Code", "claude-code"}, {"Codex", "codex"}, {"Gemini CLI", "gemini"}, {"VS Code", "vscode"}, {"Cursor", "cursor"}, {"Any other client", "generic"}} {
		all = append(all, clientSetup{c[0], setup.New(c[1], url, "", setup.OAuthClient{})})
	}
	return all
}

// An account is the person's own at a server, or the want of one.
type account struct {
	Server, Host  string
	Needed, Works bool
	// Connected and Version are "" if none is stored.
	Connected, Version string
}

func versionOf(a credential.Account) string { return a.Token.Connected.UTC().Format(time.RFC3339Nano) }

// uses reports whether a person can call a server, if only through a workflow.
func uses(access policy.Access, server *config.Server) bool {
	view := access.Policy().View()
	for i := range view.Workflows {
		if w := &view.Workflows[i]; access.InWorkflow(w).SeesServer(server) {
			return true
		}
	}
	return access.SeesServer(server)
}

const readsAtOnce = 8

// accounts includes those that are still connected to a server that the person has lost.
func (r *request) accounts(ctx context.Context, access policy.Access) ([]account, error) {
	accounts := make([]account, len(r.view.Servers))
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for i := range r.view.Servers {
		if server := &r.view.Servers[i]; credential.TakesAccounts(server) {
			reads.Go(func() error {
				stored, err := r.Admin.Fleet.Credentials.Account(ctx, server, r.caller)
				accounts[i] = account{Server: server.ID, Host: browser.Host(server.ShownURL()), Needed: uses(access, server), Works: stored.Works}
				if stored.Token.ID != "" {
					accounts[i].Connected, accounts[i].Version = timeOf(stored.Token.Connected), versionOf(stored)
				}
				return err
			})
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(accounts, func(a account) bool { return !a.Needed && a.Connected == "" }), nil
}

// A client is one that is signed in as the person.
type client struct {
	ID, Name, Redirect string
	Listed             bool // an operator gave it its name
	Blocked            bool
	Created, Refreshed string
}

func (r *request) clients(ctx context.Context) (clients []client, _ error) {
	grants, err := r.Admin.Authenticator.Grants.List(ctx, r.view, r.caller.Issuer, r.caller.Subject)
	for _, g := range grants {
		if g.Ended == "" {
			clients = append(clients, client{
				ID: g.ID, Name: shown(cmp.Or(g.Client.Name, "A client with no name"), maxName), Redirect: shown(g.Client.Redirect, maxName),
				Listed: g.Client.Kind == identity.ClientEntry, Blocked: g.Blocked != "", Created: timeOf(g.Created), Refreshed: timeOf(g.Refreshed),
			})
		}
	}
	return clients, err
}
