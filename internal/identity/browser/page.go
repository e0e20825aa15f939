package browser

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"sync"
)

var (
	//go:embed page.html
	frame string
	//go:embed page.css
	style string
)

// A Page is one step of a flow outside the console. Body, if set, is given to the layout's own markup.
type Page[T any] struct {
	Title, Text, Alert string
	Next               string // an address to go on to
	Body               *T
}

// Layout returns the template of a Page. markup defines "body", and is parsed at first use.
func Layout(markup string) func() *template.Template {
	return sync.OnceValue(func() *template.Template {
		functions := template.FuncMap{"style": func() template.CSS { return template.CSS(style) }, "host": Host}
		return template.Must(template.New("page").Funcs(functions).Parse(frame + markup))
	})
}

// PagePolicy returns the Site.Policy for pages of a Layout.
func PagePolicy() string {
	sum := sha256.Sum256([]byte(style))
	return "style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; base-uri 'none'"
}
