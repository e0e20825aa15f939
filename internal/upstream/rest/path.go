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
	errDots    = errors.New(`goes in the path, and cannot be or hold a segment such as ".."`)
	errSpills  = errors.New("shares its segment of the path with another value, and cannot hold what separates them")
	errSlashes = errors.New("goes in the path, and cannot begin or end with a slash, or have two in a row")
	errRival   = errors.New("a value in the path would lead to another operation of the API")
)

// path fills the template in. Escaping keeps a value in its segment only on the wire: many servers and proxies
// decode a path before they route it. So the decoded path must lead to this operation too.
func (o *Operation) path(arguments wire.Node) (string, error) {
	templates := strings.Split(o.Path, "/")
	segments := slices.Clone(templates)
	for i := range o.Parameters {
		p := &o.Parameters[i]
		if p.In != InPath {
			continue
		}
		text, err := p.inPath(p.value(arguments))
		for j := 0; j < len(segments) && err == nil; j++ {
			if !strings.Contains(templates[j], "{"+p.Name+"}") {
				continue
			}
			if segments[j] = strings.ReplaceAll(segments[j], "{"+p.Name+"}", text); HasDotSegment(segments[j]) {
				err = errDots
			} else if o.spills(templates[j], p, decoded(text)) {
				err = errSpills
			}
		}
		if err != nil {
			return "", p.fault(err)
		}
	}
	filled := strings.Join(segments, "/")
	if len(o.context.Rivals) > 0 && o.leadsToRival(path.Clean(strings.ToLower(decoded(filled)))) {
		return "", errRival
	}
	return filled, nil
}

func (o *Operation) leadsToRival(routed string) bool {
	depth, bare := strings.Count(routed, "/"), strings.TrimSuffix(routed, ".json") // Rails and its kin take a format on any route.
	return slices.ContainsFunc(o.context.Rivals, func(rival string) bool {
		if strings.Count(rival, "/") != depth { // Most are longer, and there can be hundreds.
			return false
		}
		whole, _ := path.Match(rival, routed)
		less, _ := path.Match(rival, bare)
		return whole || less
	})
}

// spills reports whether a server could take part of p's value for another of the segment's, as in {lat}-{lng}. Most give
// the first all that they can, so that one may hold a separator, unless another is the operator's.
func (o *Operation) spills(template string, p *Parameter, value string) bool {
	pieces := strings.Split(template, "{")[1:] // each a name, its brace, and the text that follows
	if len(pieces) < 2 || p.hidden {
		return false
	}
	hasFixed := slices.ContainsFunc(o.Parameters, func(other Parameter) bool {
		return other.In == InPath && other.hidden && strings.Contains(template, "{"+other.Name+"}")
	})
	return (hasFixed || !strings.HasPrefix(pieces[0], p.Name+"}")) && slices.ContainsFunc(pieces[:len(pieces)-1], func(piece string) bool {
		_, separator, _ := strings.Cut(piece, "}")
		return separator != "" && strings.Contains(value, decoded(separator))
	})
}

func (p *Parameter) inPath(value wire.Node) (string, error) {
	switch kind := value.Kind(); {
	case kind == 0, kind == 'n', value.IsContainer() && value.Len() == 0:
		return "", errNull
	case len(value.Raw()) > maxLine/8:
		return "", errTooLong
	}
	text, err := p.simple(value, escape)
	switch read := decoded(text); {
	case err != nil:
	case strings.Trim(read, "/ ") == "":
		err = errNull // The segment would be lost, and /orders/{id} read as /orders.
	case strings.Contains("/"+strings.ReplaceAll(read, "://", ":")+"/", "//"):
		err = errSlashes // A proxy that merges slashes would make it a value that no rule has seen.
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
