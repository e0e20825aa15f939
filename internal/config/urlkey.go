package config

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/egress"
	"mcpgate/internal/redact"
)

// ShownURL returns the server's URL with any literal key hidden. References stay.
func (s *Server) ShownURL() string { return redact.HideURLKeys(s.URL) }

// Target returns where calls go, as records and approvals give it: ShownURL without its query.
func (s *Server) Target() string {
	target, _, _ := strings.Cut(s.URL, "?")
	return redact.HideURLKeys(target)
}

// SignsIn reports whether the server gets an Authorization header. What looks like a key in its path is then most
// likely an id, which its tools may use and OAuth must send.
func (s *Server) SignsIn() bool {
	_, found := s.HeaderNamed("Authorization")
	return found || s.Auth.Type != ""
}

// CutPathKeys replaces each segment of a URL's path that seems to be a key with what refer returns for it.
func CutPathKeys(address string, refer func(key string) string) string {
	base, _, _ := strings.Cut(address, "?")
	return redact.ReplaceURLKeys(base, func(segment string) string {
		if key, err := url.PathUnescape(segment); err == nil {
			return refer(key)
		}
		return segment
	}) + address[len(base):]
}

// A keyedURL is a URL of the document that may have a key written in it.
type keyedURL struct {
	label   string
	address *string
}

func (d *Document) keyedURLs() []keyedURL {
	all := []keyedURL{{"settings.approvals.webhook.url", &d.Settings.Approvals.Webhook.URL}}
	for i := range d.Servers {
		all = append(all, keyedURL{"servers[" + d.Servers[i].ID + "].url", &d.Servers[i].URL})
		if s := &d.Servers[i]; s.HasOpenAPIURL() {
			all = append(all, keyedURL{"servers[" + s.ID + "].openapi", &s.OpenAPI})
		}
	}
	for i := range d.Filters {
		all = append(all, keyedURL{"filters[" + d.Filters[i].ID + "].url", &d.Filters[i].URL})
	}
	return all
}

// Shown returns the document with the literal keys in its URLs hidden. It shares all else with d.
func (d *Document) Shown() *Document {
	shown := *d
	shown.Servers, shown.Filters = slices.Clone(d.Servers), slices.Clone(d.Filters)
	for _, u := range shown.keyedURLs() {
		*u.address = redact.HideURLKeys(*u.address)
	}
	return &shown
}

// KeyWarnings has a line for each URL with a literal key.
func (d *Document) KeyWarnings() (warnings []string) {
	for _, u := range d.keyedURLs() {
		if redact.URLKeys(*u.address) != nil {
			warnings = append(warnings, fmt.Sprintf("%s seems to hold a key, which is hidden wherever the URL is shown, but is kept unencrypted and left out of exports; %s", u.label, secretAdvice))
		}
	}
	return warnings
}

var hiddenKey = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(regexp.QuoteMeta(redact.HiddenPrefix) + `[0-9a-f]{8}\}`)
})

// replaceHidden replaces what Shown put in the place of each key.
func replaceHidden(address string, replace func(hidden string) string) string {
	if !strings.Contains(address, redact.HiddenPrefix) {
		return address
	}
	return hiddenKey().ReplaceAllStringFunc(address, replace)
}

// RestoreKeys undoes Shown with the keys that live has, so that an export can be applied again.
// It returns Problems for those that live lacks.
func (d *Document) RestoreKeys(live *Document) error {
	var problems Problems
	for _, u := range d.keyedURLs() {
		if *u.address = live.WithKeys(*u.address); strings.Contains(*u.address, redact.HiddenPrefix) {
			problems = append(problems, Problem{Path: u.label, Message: "a key is hidden in this URL, and the gateway does not have that key for that origin", Suggestion: secretAdvice})
		}
	}
	if problems == nil {
		return nil
	}
	return problems
}

// WithKeys puts the document's keys back into a URL that was shown. None goes to another origin than its own.
func (d *Document) WithKeys(shown string) string {
	return replaceHidden(shown, func(hidden string) string {
		to, err := url.Parse(shown)
		for _, u := range d.keyedURLs() {
			for _, key := range redact.URLKeys(*u.address) {
				if from, _ := url.Parse(*u.address); err == nil && from != nil && redact.Hidden(key) == hidden && egress.SameOrigin(from, to) {
					return key
				}
			}
		}
		return hidden
	})
}

// standIn is checked in the place of a key.
func standIn(string) string { return "key" }

// serverURL checks a server's URL, whose path may hold references, and returns it without them if it is valid.
func (c *checker) serverURL(at Path, s *Server) *url.URL {
	const advice = "store it with `mcpgate secrets set NAME`, and write ${secret:NAME} in the path, under query or in a header"
	address := replaceHidden(s.URL, standIn)
	base, _, _ := strings.Cut(address, "?")
	if before, _, found := strings.Cut(base, "${"); found && strings.Count(before, "/") >= len("///") {
		if c.references(at, base) < 0 {
			return nil
		}
		filled, _ := substitute(base, func(Reference) (string, error) { return standIn(""), nil })
		address = filled + address[len(base):]
	}
	if strings.Contains(address, "${") {
		c.add(at, "this URL cannot hold a reference outside its path", "write the host out, and give a parameter under query")
		return nil
	}
	return c.destination(at, address, s.Network, advice)
}
