package connect

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"sync"

	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	layout = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{"style": func() template.CSS { return template.CSS(style) }}).Parse(markup))
	})
	contentPolicy = sync.OnceValue(func() string {
		sum := sha256.Sum256([]byte(style))
		return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	})

	errForm = errors.New("the form did not come from these pages")
)

type page struct {
	Title, Text, Alert string
	Form               *form
	Next, NextHost     string
}

type form struct {
	Link, Token  string
	Server, Host string
	// Person and Tenant are empty for an operator's link.
	Person, Tenant string
	Issuer         string // the host to sign in at, if there is one
	PerUser        bool
}

func (v *visit) show(status int, p page) {
	header := v.w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", contentPolicy())
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "same-origin") // With no-referrer, a form's Origin would be null.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Robots-Tag", "noindex")
	v.w.WriteHeader(status)
	_ = layout().Execute(v.w, p) // Only the connection can fail.
}

func (v *visit) showForm(status int, token, alert string) {
	server := v.view.Server(v.link.Login.Server)
	f := &form{Link: token, Token: v.issueFormToken(), Server: server.ID, Host: hostOf(server.URL), PerUser: server.Auth.PerUser}
	if caller := v.link.Caller; caller != nil {
		f.Person, f.Tenant = cmp.Or(caller.Person, caller.Subject), caller.Tenant
		if caller.Subject == "" {
			f.Person = "the agent " + caller.Agent
		}
	}
	if v.canSignIn() {
		f.Issuer = hostOf(v.link.Caller.Issuer)
	}
	v.show(status, page{Title: "Connect an account to " + server.ID, Alert: alert, Form: f})
}

// leaveFor sends the browser to another site. Browsers hold a redirect after a
// form, and every redirect after that, to the form-action policy, so this is a page.
func (v *visit) leaveFor(address string) {
	v.w.Header().Set("Refresh", "0; url="+address)
	v.show(http.StatusOK, page{Title: "Going to " + hostOf(address), Next: address, NextHost: hostOf(address)})
}

// explain shows what went wrong. Causes can name secrets and private hosts, so only an operator sees them.
func (v *visit) explain(err error) {
	const again = "Ask your agent to try again for a new link. Operators run mcpgate servers login."
	refused, _ := errors.AsType[*oauth.Error](err)
	switch {
	case errors.Is(err, credential.ErrLink):
		v.show(http.StatusGone, page{Title: "This link has expired, or has been used", Text: again})
	case errors.Is(err, credential.ErrBrowser), errors.Is(err, errForm):
		v.show(http.StatusForbidden, page{Title: "This did not start in this browser",
			Text: "Open the link and finish in one browser, with cookies allowed for this site. " + again})
	case refused != nil && refused.Code == "access_denied":
		v.show(http.StatusForbidden, page{Title: "Access was not granted", Text: "Nothing was connected. " + again})
	default:
		cmp.Or(v.Logger, slog.Default()).ErrorContext(v.r.Context(), "connect failed", "server", v.link.Login.Server, "error", err)
		p := page{Title: "The account could not be connected", Text: "The gateway's log has the reason. " + again}
		if v.link.Login.ID != "" && v.link.Caller == nil {
			p.Alert, p.Text = err.Error(), "Mend that, and run mcpgate servers login "+v.link.Login.Server+" again."
		}
		v.show(http.StatusBadGateway, p)
	}
}
