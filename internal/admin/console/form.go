package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/text/visible"
)

const maxForm = 1 << 20

// withForm parses the query and the form first. One with a file is left to withUpload.
func withForm(next handler) handler {
	return func(r *request) error {
		whole := r.Body
		r.Body = http.MaxBytesReader(r.Writer, whole, maxForm)
		if err := r.ParseForm(); err != nil {
			return badForm(err)
		}
		r.Body = whole
		return next(r)
	}
}

func badForm(err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return admin.Errorf(admin.ErrTooLarge, "the form is larger than %d bytes", maxForm)
	}
	return admin.Errorf(admin.ErrInvalid, "the form or the address is not well encoded")
}

func (r *request) field(name string) string { return strings.TrimSpace(r.Form.Get(name)) }

func (r *request) checked(name string) bool { return r.Form.Has(name) }

// words returns a field's words, with spaces or commas between them.
func (r *request) words(name string) []string {
	return strings.Fields(strings.ReplaceAll(r.field(name), ",", " "))
}

// lines returns the lines of a field that are not blank.
func (r *request) lines(name string) (lines []string) {
	for line := range strings.Lines(r.field(name)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// duration is zero if the field is empty.
func (r *request) duration(name string) (config.Duration, error) {
	if r.field(name) == "" {
		return 0, nil
	}
	duration, err := config.ParseDuration(r.field(name))
	if err != nil {
		return 0, admin.Errorf(admin.ErrInvalid, "write the %s like 45s or 2m, or leave it empty", strings.ToLower(label(name)))
	}
	return duration, nil
}

// ifEdited returns value if the operator changed the field, and otherwise nil, which an update leaves as it is.
// A field cannot hold every text, so saving one that was left alone could alter it. A page from an earlier release lacks some.
func ifEdited[T any](r *request, name string, value T) *T {
	if before, _ := url.ParseQuery(r.PostForm.Get("shown")); before.Has(name) && before.Get(name) == r.PostForm.Get(name) || !before.Has(name) && !r.PostForm.Has(name) {
		return nil
	}
	return &value
}

func (r *request) editedWords(name string) *[]string { return ifEdited(r, name, r.words(name)) }

// edit ties a change to the version that its form was made against. A form with no version is refused.
func (r *request) edit() admin.EditOptions {
	version, err := strconv.Atoi(r.field("version"))
	if err != nil {
		version = -1
	}
	return admin.EditOptions{IfVersion: &version}
}

func (r *request) editRef() admin.EditRef { return admin.EditRef{ID: r.id(), EditOptions: r.edit()} }

// seen returns the versions that the form's page showed. A form with none matches nothing.
func (r *request) seen() admin.Seen { return append(admin.Seen{"none"}, r.PostForm["seen"]...) }

// A refusal is a form that failed, on its way back to the page that it came from.
type refusal struct {
	failure *admin.Error
	path    string // to which it was sent
	sent    url.Values
}

type refusalKey struct{}

// orBackToPage shows the page that a form came from if do fails, with the reason and with what was typed.
func orBackToPage(do handler) handler {
	return func(r *request) error {
		err := do(r)
		if err == nil {
			return nil
		}
		refused := &refusal{r.explain(err), r.URL.EscapedPath(), r.PostForm}
		address, err := url.Parse(Path + cmp.Or(withinConsole(r.PostForm.Get("from")), r.pageAbove()))
		if err != nil {
			return refused.failure
		}
		get := r.Clone(context.WithValue(r.Context(), refusalKey{}, refused))
		get.Method, get.URL, get.Body, get.Form, get.PostForm = http.MethodGet, address, http.NoBody, nil, nil
		if _, pattern := r.site.Mux.Handler(get); !slices.Contains(r.pages, pattern) {
			return refused.failure
		}
		r.site.ServeHTTP(r.Writer, get)
		return nil
	}
}

// pageAbove returns the nearest page at or above the request's path.
func (r *request) pageAbove() string {
	for address := r.URL.EscapedPath(); strings.HasPrefix(address, Path); address = path.Dir(address) {
		u, err := url.Parse(address)
		if err != nil {
			break
		}
		if _, pattern := r.site.Mux.Handler(&http.Request{Method: http.MethodGet, URL: u}); slices.Contains(r.pages, pattern) {
			return strings.TrimPrefix(address, Path)
		}
	}
	return ""
}

// A form fills in the fields of one form on a page: with what was typed, if the page answers that form's refusal.
type form struct {
	Refused bool
	Page    any // see Of
	sent    url.Values
	// before and shown are what the fields were filled in with, on the earlier page and on this one.
	before, shown url.Values
	clashes       []string // of the fields that were typed in, those that someone else has changed too
}

// Form returns the form whose address ends in action.
func (d templateData) Form(action string) *form {
	f := &form{Refused: d.Refused(action), shown: url.Values{}}
	if f.Refused {
		f.sent = d.refusal.sent
		f.before, _ = url.ParseQuery(f.sent.Get("shown")) // Without it, every field counts as typed.
	}
	return f
}

// Of gives the form the page whose values it begins with, for fields that two forms share.
func (f *form) Of(page any) *form {
	f.Page = page
	return f
}

// Value returns what a field is to hold. One that the operator left alone follows the present
// value, so that sending the form again does not undo another operator's change.
func (f *form) Value(name string, present any) string {
	return f.fill(name, visible.Line(fmt.Sprint(present)), visible.Line)
}

// Lines is Value for a field with a line for each item.
func (f *form) Lines(name string, present []string) string {
	lines := make([]string, len(present))
	for i, item := range present {
		lines[i] = visible.Line(item)
	}
	return f.fill(name, strings.Join(lines, "\r\n"), visible.Text) // as a browser sends it
}

func (f *form) fill(name, value string, escape func(string) string) string {
	f.shown.Set(name, value)
	if typed := f.sent.Get(name); f.Refused && (!f.before.Has(name) || typed != f.before.Get(name)) {
		if f.before.Has(name) && value != f.before.Get(name) && value != typed {
			f.clashes = append(f.clashes, label(name)+" is now "+cmp.Or(value, "empty"))
		}
		return escape(typed)
	}
	return value
}

// Text returns what a field of several lines is to hold.
func (f *form) Text(name, present string) string {
	if f.Refused {
		return f.sent.Get(name)
	}
	return present
}

// Checked is Value for a checkbox.
func (f *form) Checked(name string, present bool) bool {
	if present {
		return f.Value(name, "on") != ""
	}
	return f.Value(name, "") != ""
}

// Ticked reports whether value was among those ticked under one name.
func (f *form) Ticked(name, value string) bool { return slices.Contains(f.sent[name], value) }

// Shown goes last in a form whose fields begin with present values. It warns of those that saving would overwrite.
func (f *form) Shown() (out template.HTML) {
	for _, clash := range f.clashes {
		out += `<p class="alert"><b>Someone else has changed this too.</b> ` + text(clash) + `. Sending the form replaces that with what you typed.</p>`
	}
	return out + template.HTML(`<input type="hidden" name="shown" value="`+template.HTMLEscapeString(f.shown.Encode())+`">`)
}

// problem words a problem of the configuration for someone who filled in a form, and has no file.
func problem(p config.Problem) template.HTML {
	message := strings.TrimSuffix(p.Message+"; "+p.Suggestion, "; ")
	if _, key, ok := strings.Cut(p.Path, "]."); ok {
		key, _, _ = strings.Cut(key[strings.LastIndex(key, ".")+1:], "[")
		message = label(key) + ": " + message
	}
	return advice(message)
}

// label returns the forms' name for a key of the file.
func label(key string) string {
	switch key {
	case "id":
		return "Name"
	case "url":
		return "URL"
	case "openapi":
		return "Document"
	case "include_tags":
		return "Only these tags"
	case "include_paths":
		return "Only under these paths"
	case "require_approval":
		return "Needs approval"
	case "max_extension":
		return "Longest extension"
	case "for":
		return "Time"
	case "mark_ttl":
		return "Life of a mark"
	case "calls", "per":
		return "Rate limit"
	}
	return capitalized(words(key))
}
