package console

import (
	"cmp"
	"net/url"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// serverFields are what the fields on a server's address and credential start from.
type serverFields struct {
	*form
	signInWay
	URL        string
	Network    config.Network
	AllowQuery bool
}

func fieldsOf(s *config.Server) serverFields {
	return serverFields{signInWay: signInOf(s), URL: s.URL, Network: s.Network, AllowQuery: s.AllowQuery}
}

// In returns the fields as part of a form.
func (s serverFields) In(f *form) serverFields {
	s.form = f
	return s
}

type addServerPage struct {
	serverFields
	Document documentFields
}

func showAddServer(r *request) error {
	return r.show("add-server", "Add a server", addServerPage{Document: documentFields{Entry: &config.Server{}, Limit: r.uploadLimit()}})
}

func addServer(r *request) (err error) {
	server := config.Server{ID: r.field("id"), Description: r.field("description"), Session: cmp.Or(config.SessionScope(r.field("session")), config.SessionClient)}
	server.Untrusted = r.checked("untrusted")
	if r.checked("private") {
		server.Network = config.NetworkPrivate
	}
	document := r.withheldURL("openapi")
	if server.URL, server.AllowQuery, err = r.address(); err != nil {
		return err
	}
	in := admin.AddServersInput{EditOptions: r.edit()}
	if server.Auth, in.Pasted, err = r.credential(config.Auth{}); err != nil {
		return err
	}
	var warnings []string
	if r.field("kind") == "rest" {
		server.Session = ""
		if warnings, err = r.describeAPI(&server, document); err != nil {
			return err
		}
	}
	in.Servers = []config.Server{server}
	edit, err := r.admin.AddServers(r.ctx, r.operator, in)
	edit.Warnings = append(edit.Warnings, warnings...)
	return r.edited(serverAddress(server.ID), "Added "+server.ID+". It is disabled, and allows nothing yet.", edit, err)
}

// withheldURL returns the URL in a field. If the form is refused, its page does not show one that has a credential.
func (r *request) withheldURL(name string) string {
	address := r.field(name)
	rest, credentials := config.CutCredentials(address)
	if u, err := url.Parse(rest); len(credentials) > 0 || redact.URLKeys(rest) != nil || err == nil && config.CredentialInURL(u) {
		r.PostForm.Set(name, "")
		r.PostForm.Set(name+"_withheld", "on")
	}
	return address
}

// address returns the form's URL, and whether it has a query that may be shown.
func (r *request) address() (address string, allowQuery bool, _ error) {
	address = r.withheldURL("url")
	rest, _ := config.CutCredentials(address)
	if allowQuery = strings.Contains(rest, "?"); allowQuery && !r.checked("allow_query") {
		return "", false, admin.Errorf(admin.ErrInvalid, "the URL has a query, which would be shown and recorded; "+
			"tick “Its query may be shown”, or take any key out of it and sign in “With a key in the URL”")
	}
	return address, allowQuery, nil
}

// update makes the change that a form asks for, and returns to the server's page.
func (r *request) update(in admin.UpdateServerInput, did string, warnings ...string) error {
	in.ID, in.Confirmed, in.EditOptions = r.id(), r.PostForm["confirm"], r.edit()
	edit, err := r.admin.UpdateServer(r.ctx, r.operator, in)
	edit.Warnings = append(edit.Warnings, warnings...)
	return r.edited(serverAddress(r.id()), did, edit, err)
}

// entry returns the server as the form's page showed it. If it has changed since, the edit is refused.
func (r *request) entry() *config.Server {
	if server := r.config.View.Server(r.id()); server != nil {
		return server
	}
	return &config.Server{}
}

func moveServer(r *request) error {
	address, allowQuery, err := r.address()
	if err != nil {
		return err
	}
	in := admin.UpdateServerInput{URL: address, AllowQuery: &allowQuery, Network: config.NetworkPublic}
	if r.checked("private") {
		in.Network = config.NetworkPrivate
	}
	if in.Network == r.entry().Network {
		in.Network = "" // Spelling out a default is no change.
	}
	return r.update(in, "Changed the address of "+r.id()+".")
}

func changeSettings(r *request) error {
	timeout, err := r.duration("timeout")
	if err != nil {
		return err
	}
	in, entry := admin.UpdateServerInput{Description: r.field("description"), Clear: []string{"description"}}, r.entry()
	if timeout != entry.Timeout {
		in.Timeout, in.Clear = timeout, append(in.Clear, "timeout")
	}
	if transport := config.Transport(r.field("transport")); transport != entry.Transport {
		in.Transport = transport
	}
	in.Session, in.Revision, in.CheckArguments = config.SessionScope(r.field("session")), config.Revision(r.field("revision")), config.ArgumentCheck(r.field("check_arguments"))
	in.AllowInstructions, in.Clear = new(r.checked("allow_instructions")), append(in.Clear, "session", "revision", "check_arguments")
	in.Untrusted = ifEdited(r, "untrusted", r.checked("untrusted"))
	in.Filters, in.ArgumentFilters = r.editedWords("filters"), r.editedWords("argument_filters")
	return r.update(in, "Saved the settings of "+r.id()+".")
}

// putHeader stores the value as a secret if it is said to be one, or looks like one.
func putHeader(r *request) error {
	name, value := r.field("name"), r.field("value")
	header, malformed := map[string]string{name: value}, config.CheckHeader(name, value)
	secret := r.checked("secret") || config.LiteralCredential(name, value)
	if malformed != nil && strings.ContainsAny(name, ": ") {
		r.PostForm.Del("name") // It may be a whole header, with its credential.
	}
	if secret {
		r.PostForm.Del("value")
	}
	switch {
	case malformed != nil:
		return admin.Errorf(admin.ErrInvalid, "that header cannot be sent: %v", malformed)
	case strings.EqualFold(name, "Authorization") && r.entry().Auth.Type != "":
		return admin.Errorf(admin.ErrInvalid, "the way in which the gateway signs in to this server sets Authorization; change that instead")
	case secret:
		return r.update(admin.UpdateServerInput{Pasted: admin.Pasted{Headers: header}}, "Set the header "+name+". Its value is stored as a secret.")
	}
	return r.update(admin.UpdateServerInput{Headers: header}, "Set the header "+name+".")
}

func removeHeader(r *request) error {
	if name := r.field("parameter"); name != "" {
		return r.update(admin.UpdateServerInput{RemoveQuery: []string{name}}, "Removed the parameter "+name+".")
	}
	return r.update(admin.UpdateServerInput{RemoveHeaders: []string{r.field("header")}}, "Removed the header "+r.field("header")+".")
}
