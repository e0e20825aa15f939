package rest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// The bounds on what arguments become. A style can repeat a name for each of a million values.
const (
	maxLine = 64 << 10 // the path and query, or one header
	maxBody = 16 << 20
)

// A Request is a call as HTTP, less the server's URL and its credential.
type Request struct {
	Method string
	// Path and Query are escaped.
	Path, Query string
	Header      http.Header
	Cookies     map[string]string
	Body        []byte

	replyHeaders []string
}

// Request writes a call whose arguments fit the tool's schema. Its error names an argument that cannot be sent, and quotes no value.
func (o *Operation) Request(raw jsontext.Value) (*Request, error) {
	arguments, err := wire.ParseNode(raw)
	if err != nil {
		return nil, err
	}
	r := &Request{Method: o.Method, Header: http.Header{"Accept": {cmp.Or(o.Accept, "*/*")}}, replyHeaders: o.context.Headers}
	query := &pairs{limit: maxLine}
	for i := range o.Parameters {
		p := &o.Parameters[i]
		if p.In == InPath || p.In == InBody {
			continue
		}
		if err := o.add(r, query, p, p.value(arguments)); err != nil {
			return nil, p.fault(err)
		}
	}
	r.Query = query.String()
	if r.Path, err = o.path(arguments); err != nil {
		return nil, err
	}
	return r, o.addBody(r, arguments)
}

// ErrFixed is in the error of a request that no caller can mend.
var ErrFixed = errors.New("the value that an operator has fixed")

func (p *Parameter) fault(err error) error {
	if p.hidden {
		return fmt.Errorf("%w for %s %w", ErrFixed, visible.Clip(p.Name, 100), err)
	}
	return fmt.Errorf("%s %w", visible.Clip(p.argument(), 100), err)
}

// isLeftOut reports whether a style writes nothing for a value: null, or a list or an object with nothing in it (RFC 6570, section 2.3).
func (p *Parameter) isLeftOut(value wire.Node) bool {
	for _, member := range value.Members() {
		if member.Kind() != 'n' {
			return false
		}
	}
	return p.MediaType == "" && (value.Kind() == 'n' || value.Kind() == '{' || value.Kind() == '[' && value.Len() == 0)
}

// add writes a parameter of the query, a header or a cookie.
func (o *Operation) add(r *Request, query *pairs, p *Parameter, value wire.Node) error {
	switch {
	case value.Kind() == 0:
		return nil
	case p.isLeftOut(value):
		if p.Required {
			return errNull
		}
		return nil
	case len(value.Raw()) > maxLine:
		return errTooLong
	case p.In == InQuery:
		return p.writeForm(query, value, o.mayAdd(p))
	case p.In == InHeader:
		return p.writeHeader(r.Header, value)
	}
	cookies := &pairs{limit: maxLine}
	if err := p.writeForm(cookies, value, o.mayAdd(p)); err != nil || cookies.Len() == 0 {
		return err
	}
	if r.Cookies == nil {
		r.Cookies = map[string]string{}
	}
	// The form style leaves & between the pairs of an exploded value, which stay one cookie (OpenAPI 3.1, Appendix D).
	name, text, _ := strings.Cut(cookies.String(), "=")
	r.Cookies[name] = text
	return nil
}

func (p *Parameter) writeHeader(header http.Header, value wire.Node) error {
	text, err := p.simple(value, func(text string) string { return text })
	switch {
	case err != nil:
		return err
	case !httpguts.ValidHeaderFieldValue(text):
		return errControl
	case strings.Trim(text, " \t") != text:
		return errPadded
	}
	header.Set(p.Name, text)
	return nil
}

// mayAdd returns the test for a member of an exploded object, which becomes a parameter under a name that the caller chose.
func (o *Operation) mayAdd(p *Parameter) func(name string) bool {
	taken := sync.OnceValue(func() map[string]bool {
		names := map[string]bool{}
		for _, name := range o.reserved {
			names[foldName(name)] = true
		}
		for _, other := range o.Parameters {
			if other.In == p.In && other.Name != p.Name {
				names[foldName(other.Name)] = true
			}
		}
		return names
	})
	return func(name string) bool {
		return p.hidden || !taken()[foldName(name)] && (p.Keys == nil || slices.Contains(p.Keys, name))
	}
}

// foldName gives one spelling to the names that some framework takes for the same: PHP reads api.key and api_key[] as api_key.
func foldName(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, "[ "), "\x00")
	if end := strings.IndexByte(name, ']'); end >= 0 {
		name, _, _ = strings.Cut(name[:end], "[")
	}
	return asUnderscore.Replace(wire.FoldName(name))
}

var asUnderscore = strings.NewReplacer(".", "_", " ", "_", "[", "_")
