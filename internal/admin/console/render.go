package console

import (
	"bytes"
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
	"mcpgate/internal/policy/approval"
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

// A frame is what every template is given. Page is the template's own.
type frame struct {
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

	form url.Values
	path string
}

// Configures reports whether the operator may change what concerns every tenant.
// Like its kin it only hides what would be refused: package admin decides.
func (f frame) Configures() bool { return f.Administers() && f.Me.Tenant == "" }

// Administers reports whether the operator may change agents and their keys.
func (f frame) Administers() bool { return f.Me.Has(config.RoleAdmin) }

// Operates reports whether the operator may decide approvals and run the fleet.
func (f frame) Operates() bool { return f.Me.Has(config.RoleOperator) }

// Was returns what a field held when its form was sent.
func (f frame) Was(name string) string { return visible.Line(f.form.Get(name)) }

// Refused reports whether this page answers a failed form whose address ends in action.
func (f frame) Refused(action string) bool {
	return f.Failure != nil && strings.HasSuffix(f.path, "/"+action)
}

// maxBadge is how far the navigation counts waiting approvals.
const maxBadge = 100

func (v *visit) show(name, title string, page any) error {
	f := frame{
		Title: visible.Line(title), Root: v.root(), Assets: v.assetVersion(), Release: v.admin.Version, Now: v.admin.Now(),
		Me: v.operator, Failure: v.failure, Page: page, form: v.r.Form, path: v.r.URL.Path,
	}
	f.Section, _, _ = strings.Cut(strings.TrimPrefix(f.path, Path), "/")
	if v.r.Method == http.MethodGet {
		f.Here = "./" + v.here()
	}
	if v.operator.Role != "" {
		f.Version, f.Switch, f.Notice = v.config.Version, v.config.Off, v.takeNotice()
		// The page is worth having without the count.
		waiting, _ := v.admin.ListApprovals(v.ctx, v.operator, admin.ApprovalQuery{Status: approval.Pending, Paging: admin.Paging{Limit: maxBadge}})
		f.Pending = len(waiting.Items)
	}
	var body bytes.Buffer
	if err := v.templates().ExecuteTemplate(&body, name, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if v.failure != nil {
		v.w.WriteHeader(api.StatusOf(v.failure))
	}
	_, _ = body.WriteTo(v.w)
	return nil
}

func (v *visit) showFailure(failure *admin.Error) {
	v.failure = failure
	title := "That did not work"
	switch failure.Code {
	case admin.ErrNotFound:
		title = "Not found"
	case admin.ErrForbidden:
		title = "Not permitted"
	}
	if err := v.show("failure", title, nil); err != nil {
		http.Error(v.w, v.explain(err).Message, http.StatusInternalServerError)
	}
}
