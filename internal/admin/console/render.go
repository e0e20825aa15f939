package console

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/text/visible"
)

//go:embed pages assets
var files embed.FS

func parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs()).ParseFS(files, "pages/*.html"))
}

func assetTypes() map[string]string {
	return map[string]string{"console.css": "text/css; charset=utf-8", "console.js": "text/javascript; charset=utf-8", "icon.svg": "image/svg+xml"}
}

func digestAssets() string {
	sum := sha256.New()
	entries, _ := files.ReadDir("assets") // They are embedded.
	for _, entry := range entries {
		content, _ := files.ReadFile("assets/" + entry.Name())
		sum.Write(content)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}

func (c *console) serveAsset(w http.ResponseWriter, r *http.Request) {
	content, err := files.ReadFile("assets/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", assetTypes()[r.PathValue("name")])
	// During a deploy, a page can ask an instance of another version.
	if r.URL.Query().Get("v") == c.assetVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000")
	}
	_, _ = w.Write(content)
}

// templateData is what every template is given. Page is what only that template needs.
type templateData struct {
	Title, Section string
	Root, Here     string // Here is empty after a form
	Assets         string
	Release        string
	Now            time.Time

	Me      identity.Operator
	Version int // of the configuration
	Switch  config.Switch
	Pending int

	Notice  *notice
	Failure *admin.Error
	Page    any

	// From and Token go into each form.
	From, Token string

	query   url.Values
	refusal *refusal
}

// Configures reports whether the operator may change what concerns every tenant.
// This and the next two only hide controls: package admin enforces the roles.
func (d templateData) Configures() bool { return d.Administers() && d.Me.Tenant == "" }

// Administers reports whether the operator may change agents and their keys.
func (d templateData) Administers() bool { return d.Me.Has(config.RoleAdmin) }

// Operates reports whether the operator may decide approvals and run the fleet.
func (d templateData) Operates() bool { return d.Me.Has(config.RoleOperator) }

// Sent returns what a field held in the form that was refused, or else in the page's address.
func (d templateData) Sent(name string) string {
	if d.refusal != nil && d.refusal.sent.Has(name) {
		return visible.Line(d.refusal.sent.Get(name))
	}
	return visible.Line(d.query.Get(name))
}

// Refused reports whether this page answers a failed form whose address ends in action.
func (d templateData) Refused(action string) bool {
	return d.refusal != nil && strings.HasSuffix(d.refusal.path, "/"+action)
}

func (r *request) show(name, title string, page any) error {
	d := templateData{
		Title: visible.Line(title), Root: r.root(), Assets: r.assetVersion(), Release: r.admin.Version, Now: r.admin.Now(),
		Me: r.operator, Failure: r.failure, Page: page, query: r.Form, refusal: r.refusal, Token: rand.Text(),
	}
	d.Section, _, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, Path), "/")
	if r.Method == http.MethodGet {
		d.From = r.here()
	}
	if r.Method == http.MethodGet && r.refusal == nil {
		d.Here = "./" + r.here()
	}
	if r.operator.Role != "" {
		d.Version, d.Switch, d.Notice = r.config.Version, r.config.Off, r.takeNotice()
		// The page is worth having without the count.
		d.Pending, _ = r.admin.PendingApprovals(r.ctx, r.operator)
	}
	status := http.StatusOK
	if r.failure != nil {
		status = api.StatusOf(r.failure)
	}
	return r.Render(status, r.templates().Lookup(name), d)
}

func (r *request) showFailure(err error) {
	r.failure = cmp.Or(r.failure, r.explain(err)) // A refused form matters more than that its page has gone.
	title := "That did not work"
	switch r.failure.Code {
	case admin.ErrNotFound:
		title = "Not found"
	case admin.ErrForbidden:
		title = "Not permitted"
	}
	if err := r.show("failure", title, nil); err != nil {
		http.Error(r.Writer, r.explain(err).Message, http.StatusInternalServerError)
	}
}
