package connect

import (
	"cmp"
	_ "embed"
	"errors"
	"log/slog"
	"net/http"

	"mcpgate/internal/identity/browser"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth"
)

var (
	//go:embed page.html
	markup string
	layout = browser.Layout(markup)

	errForm = errors.New("the form did not come from these pages")
)

type page = browser.Page[form]

type form struct {
	Link, Token  string
	Server, Host string
	// Person and Tenant are empty for an operator's link.
	Person, Tenant string
	Issuer         string // the host to sign in at, if there is one
	PerUser        bool
}

func (r *request) show(status int, p page) error { return r.Render(status, layout(), p) }

func (r *request) showForm(status int, token, alert string) error {
	server := r.view.Server(r.link.Login.Server)
	f := &form{Link: token, Token: r.browserCookie().IssueFormToken(), Server: server.ID, Host: browser.Host(server.URL), PerUser: server.Auth.PerUser}
	if caller := r.link.Caller; caller != nil {
		f.Person, f.Tenant = cmp.Or(caller.Person, caller.Subject), caller.Tenant
		if caller.Subject == "" {
			f.Person = "the agent " + caller.Agent
		}
	}
	if r.canSignIn() {
		f.Issuer = browser.Host(r.link.Caller.Issuer)
	}
	return r.show(status, page{Title: "Connect an account to " + server.ID, Alert: alert, Body: f})
}

func (r *request) leaveFor(address string) error {
	return r.Leave(address, layout(), page{Title: "Going to " + browser.Host(address), Next: address})
}

func (r *request) showFailure(err error) {
	if _, ok := errors.AsType[browser.CrossOriginError](err); ok {
		http.Error(r.Writer, err.Error(), http.StatusForbidden)
	} else if r.show(r.explain(err)) != nil {
		http.Error(r.Writer, "The page could not be shown.", http.StatusInternalServerError)
	}
}

// explain returns the page for an error. Causes can name secrets and private hosts, so only an operator sees them.
func (r *request) explain(err error) (int, page) {
	const again = "Ask your agent to try again for a new link. Operators run mcpgate servers login."
	refused, _ := errors.AsType[*oauth.Error](err)
	switch {
	case errors.Is(err, credential.ErrLink):
		return http.StatusGone, page{Title: "This link has expired, or has been used", Text: again}
	case errors.Is(err, credential.ErrBrowser), errors.Is(err, errForm):
		return http.StatusForbidden, page{Title: "This did not start in this browser",
			Text: "Open the link and finish in one browser, with cookies allowed for this site. " + again}
	case refused != nil && refused.Code == "access_denied" && !refused.Resource:
		return http.StatusForbidden, page{Title: "Access was not granted", Text: "Nothing was connected. " + again}
	default:
		cmp.Or(r.Logger, slog.Default()).ErrorContext(r.Context(), "connect failed", "server", r.link.Login.Server, "error", err)
		p := page{Title: "The account could not be connected", Text: "The gateway's log has the reason. " + again}
		if r.link.Login.ID != "" && r.link.Caller == nil {
			p.Alert, p.Text = err.Error(), "Mend that, and run mcpgate servers login "+r.link.Login.Server+" again."
		}
		return http.StatusBadGateway, p
	}
}
