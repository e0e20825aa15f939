package rest

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

// These follow an argument's name.
var (
	errNull      = errors.New("cannot be null or empty here")
	errTooLong   = errors.New("is too long to send")
	errControl   = errors.New("goes in a header, and cannot hold a line break or a control character")
	errPadded    = errors.New("goes in a header, and cannot begin or end with a space")
	errDelimiter = errors.New("has an item that holds the character which separates its items")
)

// escape leaves only RFC 3986's unreserved characters as they are.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// escapeAllowingReserved keeps the reserved characters, but for those that would end a parameter or change its value.
func escapeAllowingReserved(text string) string { return reserved.Replace(escape(text)) }

var reserved = strings.NewReplacer("%3A", ":", "%2F", "/", "%3F", "?", "%40", "@", "%21", "!", "%24", "$", "%27", "'", "%28", "(", "%29", ")", "%2A", "*", "%2C", ",")

// escapeInCookie keeps what base64 and addresses are made of, since many servers do not decode a cookie.
func escapeInCookie(text string) string { return inCookie.Replace(escape(text)) }

var inCookie = strings.NewReplacer("%2B", "+", "%2F", "/", "%3D", "=", "%3A", ":", "%40", "@")

// textOf returns what a string says, and the JSON of any other value. So a number keeps its digits.
func textOf(value wire.Node) string {
	switch value.Kind() {
	case '"':
		return string(value.Text())
	case 'n':
		return ""
	}
	return compact(value)
}

func compact(value wire.Node) string {
	raw := value.Raw().Clone()
	_ = raw.Compact() // On failure it stays as it is.
	return string(raw)
}

// whole returns a value that has a media type of its own.
func (p *Parameter) whole(value wire.Node) string {
	if IsJSON(p.MediaType) {
		return compact(value)
	}
	return textOf(value)
}

// pieces returns the texts that a style joins: a list's items, or an object's names and values in turn. With
// paired, each name and value are one piece.
func (p *Parameter) pieces(value wire.Node, paired bool, escape func(string) string) (pieces []string) {
	switch {
	case p.MediaType != "":
		return []string{escape(p.whole(value))}
	case !value.IsContainer():
		return []string{escape(textOf(value))}
	}
	for _, item := range value.Items() {
		pieces = append(pieces, escape(textOf(item)))
	}
	for name, member := range value.Members() {
		switch key, text := escape(string(name.Text())), escape(textOf(member)); {
		case member.Kind() == 'n': // RFC 6570, section 2.3
		case paired:
			pieces = append(pieces, key+"="+text)
		default:
			pieces = append(pieces, key, text)
		}
	}
	return pieces
}

// joined writes a value as one text, with the delimiter of its style.
func (p *Parameter) joined(value wire.Node, paired bool, escape func(string) string) (string, error) {
	delimiter := ","
	switch p.Style {
	case SpaceDelimited:
		delimiter = escape(" ")
	case PipeDelimited:
		delimiter = escape("|")
	case TabDelimited:
		delimiter = escape("\t")
	case Simple, Label, Matrix, Form, DeepObject:
	}
	pieces, err := p.apart(value, paired, escape, delimiter)
	return strings.Join(pieces, delimiter), err
}

// apart returns pieces that hold no delimiter. A list's comma may be escaped (RFC 6570, section 3.2.1). Nothing else
// may: a server that decodes before it splits would find a name that the caller has added.
func (p *Parameter) apart(value wire.Node, paired bool, escape func(string) string, delimiter string) ([]string, error) {
	pieces := p.pieces(value, paired, escape)
	escapes := delimiter[0] == '%' || delimiter == "," && value.Kind() == '['
	for _, piece := range pieces {
		if value.IsContainer() && p.MediaType == "" && (strings.Contains(piece, delimiter) || !escapes && strings.Contains(piece, escape(delimiter))) {
			return nil, errDelimiter
		}
	}
	return pieces, nil
}

// simple writes a value of a header or a path.
func (p *Parameter) simple(value wire.Node, escape func(string) string) (string, error) {
	name := escape(p.Name)
	switch {
	case p.Style == Label && p.Explode:
		pieces, err := p.apart(value, true, escape, ".")
		return "." + strings.Join(pieces, "."), err
	case p.Style == Matrix && p.Explode:
		start := ";" + name + "="
		if value.Kind() == '{' {
			start = ";"
		}
		pieces, err := p.apart(value, true, escape, ";")
		return start + strings.Join(pieces, start), err
	}
	text, err := p.joined(value, p.Explode, escape)
	switch p.Style {
	case Label:
		text = "." + text
	case Matrix:
		text = ";" + name + "=" + text
	case Simple, Form, SpaceDelimited, PipeDelimited, TabDelimited, DeepObject:
	}
	return text, err
}

// pairs are a query, or a form's body.
type pairs struct {
	strings.Builder
	limit int
}

// add takes a value that is escaped already.
func (w *pairs) add(name, escaped string) error {
	if w.Len() > 0 {
		w.WriteByte('&')
	}
	w.WriteString(escape(name))
	w.WriteByte('=')
	if w.WriteString(escaped); w.Len() > w.limit {
		return errTooLong
	}
	return nil
}

func (p *Parameter) writeForm(to *pairs, value wire.Node, mayAdd func(name string) bool) error {
	escapeValue := escape
	if p.AllowReserved {
		escapeValue = escapeAllowingReserved
	} else if p.In == InCookie {
		escapeValue = escapeInCookie
	}
	return p.form(value, escapeValue, mayAdd, to.add)
}

// form gives add the names and values that a parameter of a query or a form becomes.
func (p *Parameter) form(value wire.Node, escape func(string) string, mayAdd func(string) bool, add func(name, text string) error) error {
	switch {
	case p.MediaType != "" || !value.IsContainer():
		return add(p.Name, p.pieces(value, false, escape)[0])
	case p.Style == DeepObject:
		return deepObject(p.Name, value, escape, add)
	case !p.Explode:
		if len(value.Raw()) > maxBody/16 { // Its pieces are held all at once.
			return errTooLong
		}
		text, err := p.joined(value, false, escape)
		if err != nil || value.Len() == 0 {
			return err
		}
		return add(p.Name, text)
	case value.Kind() == '[':
		return each(p.Name, value, escape, add)
	}
	for name, member := range value.Members() {
		key := string(name.Text())
		if !mayAdd(key) {
			return fmt.Errorf("has the member %q, which would be sent as a parameter of its own, and cannot be", visible.Clip(key, 100))
		}
		if err := each(key, member, escape, add); err != nil {
			return err
		}
	}
	return nil
}

// each adds a list's items under one name, or a value that is no list by itself.
func each(name string, value wire.Node, escape func(string) string, add func(name, text string) error) error {
	if kind := value.Kind(); kind != '[' && kind != 'n' {
		return add(name, escape(textOf(value)))
	}
	for _, item := range value.Items() {
		if err := add(name, escape(textOf(item))); err != nil {
			return err
		}
	}
	return nil
}

// deepObject goes on past the one level that OpenAPI defines, as the APIs that nest do: a[b][0]=c.
func deepObject(name string, value wire.Node, escape func(string) string, add func(name, text string) error) (err error) {
	if !value.IsContainer() && value.Kind() != 'n' {
		return add(name, escape(textOf(value)))
	}
	if len(name) > maxLine {
		return errTooLong
	}
	for i, item := range value.Items() {
		if err = deepObject(name+"["+strconv.Itoa(i)+"]", item, escape, add); err != nil {
			return err
		}
	}
	for key, member := range value.Members() {
		if err = deepObject(name+"["+string(key.Text())+"]", member, escape, add); err != nil {
			return err
		}
	}
	return nil
}
