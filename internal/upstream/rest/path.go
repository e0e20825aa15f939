package rest

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
)

var (
	errDots  = errors.New(`goes in the path, and cannot be or hold a segment such as ".."`)
	errRival = errors.New("a value in the path would lead to another operation of the API")
)

// path fills the template in. Escaping keeps a value in its segment only on the wire: many servers and proxies
// decode a path before they route it. So the decoded path must lead to this operation too.
func (o *Operation) path(arguments wire.Node) (string, error) {
	segments := strings.Split(o.Path, "/")
	for i := range o.Parameters {
		p := &o.Parameters[i]
		if p.In != InPath {
			continue
		}
		text, err := p.inPath(p.value(arguments))
		for j := 0; j < len(segments) && err == nil; j++ {
			if filled := strings.ReplaceAll(segments[j], "{"+p.Name+"}", text); filled != segments[j] {
				if segments[j] = filled; HasDotSegment(filled) {
					err = errDots
				}
			}
		}
		if err != nil {
			return "", p.fault(err)
		}
	}
	filled := strings.Join(segments, "/")
	if len(o.context.Rivals) > 0 {
		routed := path.Clean(strings.ToLower(decoded(filled)))
		fits := func(rival string) bool {
			whole, _ := path.Match(rival, routed)
			bare, _ := path.Match(rival+".json", routed) // Rails and its kin take a format on any route.
			return whole || bare
		}
		if slices.ContainsFunc(o.context.Rivals, fits) {
			return "", errRival
		}
	}
	return filled, nil
}

func (p *Parameter) inPath(value wire.Node) (string, error) {
	switch kind := value.Kind(); {
	case kind == 0, kind == 'n', value.IsContainer() && value.Len() == 0:
		return "", errNull
	case len(value.Raw()) > maxLine/8:
		return "", errTooLong
	}
	text, err := p.simple(value, escape)
	if err == nil && strings.Trim(decoded(text), "/ ") == "" {
		err = errNull // The segment would be lost, and /orders/{id} read as /orders.
	}
	return text, err
}

// decoded returns a path as the least careful server reads it: unescaped twice, and with Windows' slashes.
func decoded(escaped string) string {
	for range 2 {
		escaped, _ = url.PathUnescape(EscapePath(escaped)) // That leaves no % by itself, which alone could fail.
	}
	return strings.ReplaceAll(escaped, `\`, "/")
}

// HasDotSegment reports whether a server could find "." or ".." in an escaped path. Some drop what follows a semicolon.
func HasDotSegment(escaped string) bool {
	for segment := range strings.SplitSeq(decoded(escaped), "/") {
		if end := strings.IndexAny(segment, ";?#\x00"); end >= 0 {
			segment = segment[:end]
		}
		if segment = strings.TrimSpace(segment); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// EscapePath escapes what a path cannot hold, and leaves all else as it is written. If any of that were left,
// net/url would write the whole path anew, and turn each %2F into a slash.
func EscapePath(text string) string {
	var out strings.Builder
	for i := range len(text) {
		c := text[i : i+1]
		_, malformed := url.PathUnescape(text[i:min(i+3, len(text))])
		if !strings.Contains("/!$&'()*+,;=:@", c) && (c != "%" || malformed != nil) {
			c = escape(c)
		}
		out.WriteString(c)
	}
	return out.String()
}
