package wire

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	encodedPrefix = "=?base64?"
	encodedSuffix = "?="
)

// EncodeHeader returns text as a header value. It uses base64 for text that is not plain ASCII, has white
// space at an end, or looks encoded already (MCP 2026-07-28, Streamable HTTP, "Value Encoding").
func EncodeHeader(text string) string {
	unsafe := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if !unsafe && text == strings.TrimSpace(text) && !isEncoded(text) {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

// DecodeHeader undoes EncodeHeader, and reports false for bad base64.
func DecodeHeader(value string) (string, bool) {
	if !isEncoded(value) {
		return value, true
	}
	text, err := base64.StdEncoding.DecodeString(value[len(encodedPrefix) : len(value)-len(encodedSuffix)])
	return string(text), err == nil
}

func isEncoded(value string) bool {
	rest, ok := strings.CutPrefix(value, encodedPrefix)
	return ok && strings.HasSuffix(rest, encodedSuffix)
}

// A ParamHeader mirrors one argument in a header, as x-mcp-header asks.
type ParamHeader struct {
	Name string   // what follows Mcp-Param-
	Path []string // the properties that lead to the argument
}

// MirrorParams returns the Mcp-Param-* headers for arguments. An absent or null argument has none (MCP
// 2026-07-28, Streamable HTTP, "Custom Headers from Tool Parameters").
func MirrorParams(params []ParamHeader, arguments jsontext.Value) http.Header {
	if len(params) == 0 {
		return nil
	}
	header := http.Header{}
	for _, p := range params {
		if text, _, ok := p.text(arguments); ok {
			header.Set(HeaderParamPrefix+p.Name, EncodeHeader(text))
		}
	}
	return header
}

// CheckParams reports the first Mcp-Param-* header that disagrees with arguments. Integers are compared by
// value (MCP 2026-07-28, Streamable HTTP, "Server Validation").
func CheckParams(params []ParamHeader, arguments jsontext.Value, header http.Header) *Error {
	for _, p := range params {
		name := HeaderParamPrefix + p.Name
		want, isNumber, present := p.text(arguments)
		values := header.Values(name)
		if !present && len(values) == 0 {
			continue
		}
		if present && len(values) == 1 {
			got, ok := DecodeHeader(values[0])
			if ok && (got == want || isNumber && integerText(got) == want) {
				continue
			}
		}
		return HeaderMismatch(name, "the argument "+strings.Join(p.Path, "."))
	}
	return nil
}

// HeaderMismatch is the error for a header that is missing or disagrees with the body.
func HeaderMismatch(header, field string) *Error {
	return &Error{Code: CodeHeaderMismatch, Message: fmt.Sprintf("Header mismatch: %s is missing or does not match %s", header, field)}
}

func (p ParamHeader) text(value jsontext.Value) (text string, isNumber, ok bool) {
	node, _ := ParseNode(value)
	for _, name := range p.Path {
		node = node.Get(name)
	}
	value = node.Raw()
	switch value.Kind() {
	case '"':
		text, ok = Unquote(value)
		return text, false, ok
	case '0':
		return integerText(string(value)), true, true
	case 't', 'f':
		return string(value), false, true
	}
	return "", false, false
}

// integerText spells 42.0 and 4.2e1 as 42.
func integerText(number string) string {
	const maxSafe = 1<<53 - 1
	f, err := strconv.ParseFloat(number, 64)
	if err != nil || f > maxSafe || f < -maxSafe || f != float64(int64(f)) {
		return number
	}
	return strconv.FormatInt(int64(f), 10)
}
