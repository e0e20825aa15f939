package wire

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// A Message is a JSON-RPC request, notification or response.
type Message struct {
	ID     jsontext.Value // nil for a notification
	Method string         // "" for a response
	Params Object
	Result Object // not nil in a successful response
	Error  *Error
	Extra  Object // envelope members that JSON-RPC does not define
}

// SameID reports whether a peer has echoed an id or a token. Some echo an integer as a string, or with a fraction.
func SameID(sent, echoed jsontext.Value) bool {
	plain := func(id jsontext.Value) string {
		if text, ok := Unquote(id); ok {
			return text
		}
		return strings.TrimSuffix(string(id), ".0")
	}
	return sent != nil && echoed != nil && (bytes.Equal(sent, echoed) || plain(sent) == plain(echoed))
}

// The error codes of JSON-RPC 2.0, section 5.1, and of MCP 2026-07-28, Overview, "Error Codes".
const (
	CodeParse               = -32700
	CodeInvalidRequest      = -32600
	CodeMethodNotFound      = -32601
	CodeInvalidParams       = -32602
	CodeInternal            = -32603
	CodeResourceNotFound    = -32002 // before 2026-07-28, which uses CodeInvalidParams
	CodeHeaderMismatch      = -32020
	CodeMissingCapability   = -32021
	CodeUnsupportedRevision = -32022
	CodeURLElicitation      = -32042 // 2025-11-25 only
)

// CodeRefused is the gateway's own code, for a refusal that cannot be a tool result. New codes belong
// outside JSON-RPC's reserved range (MCP 2026-07-28, Overview, "Error Codes"), in which the SDKs take -32000
// for a closed connection.
const CodeRefused = -31000

// An Error is a JSON-RPC error object.
type Error struct {
	Code    int64          `json:"code"`
	Message string         `json:"message"`
	Data    jsontext.Value `json:"data,omitzero"`
	Extra   jsontext.Value `json:",embed"`
}

// Errorf returns an Error with a formatted message.
func Errorf(code int64, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (JSON-RPC %d)", e.Message, e.Code) }

// ParseRequest is the one strict parse of what a client sent. It refuses
// whatever two parsers could read differently: duplicate names at any depth,
// and names in the envelope or params that differ only by case. The message
// aliases data, and carries the id even on failure if that much was read.
func ParseRequest(data []byte, maxDepth int) (Message, *Error) {
	if deeperThan(data, maxDepth) {
		return Message{}, Errorf(CodeInvalidRequest, "Invalid request: JSON is nested deeper than %d levels", maxDepth)
	}
	m, version, err := parseStrictly(data)
	// Unlike JSON-RPC, MCP allows no null id (MCP 2026-07-28, Overview, "Requests").
	if kind := m.ID.Kind(); m.ID != nil && kind != '"' && kind != '0' {
		m.ID = nil
		if err == nil && m.Method != "" {
			err = errors.New("id must be a string or a number")
		}
	}
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return m, Errorf(CodeInvalidRequest, "Invalid request: %v", err)
	case errors.As(err, &syntax), errors.Is(err, errTrailing), len(data) == 0:
		return m, Errorf(CodeParse, "Parse error: %v", err)
	case err == nil && version != "2.0": // JSON-RPC 2.0, section 4
		err = errors.New(`jsonrpc must be "2.0"`)
	case err == nil:
		err = errors.Join(checkNameCase(m.Extra, envelopeNames), checkNameCase(m.Params, paramNames))
	}
	if err != nil {
		return m, Errorf(CodeInvalidRequest, "Invalid request: %v", err)
	}
	return m, nil
}

const (
	// manyNames is where the decoder's own check for duplicates begins to cost memory.
	manyNames = 10_000
	// maxNames bounds the parts of a request that are held as Objects, several times over.
	maxNames = 50_000
)

func parseStrictly(data []byte) (m Message, version string, err error) {
	if bytes.Count(data, []byte(":")) < manyNames {
		return parseMessage(data, jsontext.AllowInvalidUTF8(true))
	}
	root, err := ParseNode(data)
	if err != nil {
		return m, "", err
	}
	m = Message{ID: root.Get("id").Raw()}
	if name := root.RepeatedName(); name.Kind() != 0 {
		return m, "", fmt.Errorf("%w %.64q", jsontext.ErrDuplicateName, name.Text())
	}
	if countNames(root)-countNames(root.Get("params").Get("arguments")) > maxNames {
		return m, "", fmt.Errorf("it has more than %d names outside params.arguments", maxNames)
	}
	return parseMessage(data, verbatim)
}

func countNames(n Node) int { return countOutsideStrings(n.Raw(), ':', ':') }

// IsStrict reports whether v is JSON that ParseRequest would accept as a value.
func IsStrict(v jsontext.Value, maxDepth int) bool {
	root, err := ParseNode(v)
	return err == nil && root.RootDepth() <= maxDepth && root.RepeatedName().Kind() == 0
}

func deeperThan(data []byte, limit int) bool {
	for i, depth := 0, 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = endOfString(data, i) - 1
		case '{', '[':
			if depth++; depth > limit {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}

// ParseReply parses what an upstream sent, in one pass. The message aliases data.
func ParseReply(data []byte) (Message, error) {
	m, _, err := parseMessage(data, verbatim)
	return m, err
}

func parseMessage(data []byte, options ...jsontext.Options) (m Message, version string, err error) {
	s := newScanner(data, options...)
	defer s.release()
	err = s.members(func(member Member) (err error) {
		if kind := s.decoder.PeekKind(); kind == '{' && member.Name == "params" {
			m.Params, err = s.object()
			return err
		} else if kind == '{' && member.Name == "result" {
			m.Result, err = s.object()
			return err
		}
		if member.Value, err = s.value(); err != nil {
			return err
		}
		switch member.Name {
		case "jsonrpc":
			version, _ = Unquote(member.Value)
		case "id":
			m.ID = member.Value
		case "method":
			m.Method, _ = Unquote(member.Value)
		case "error":
			return Unmarshal(member.Value, &m.Error)
		case "params", "result":
			if member.Value.Kind() != 'n' {
				return fmt.Errorf("%s must be an object", member.Name)
			}
		default:
			m.Extra = append(m.Extra, member)
		}
		return nil
	})
	if err == nil {
		err = s.end()
	}
	if err == nil && m.Method == "" && m.Result == nil && m.Error == nil {
		err = errors.New("the message has no method, result or error")
	}
	return m, version, err
}

var (
	envelopeNames = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramNames    = []string{"name", "arguments", "argument", "uri", "_meta", "ref", "task", "taskId", "requestState", "inputResponses"}
)

// checkNameCase reports a name that a case-insensitive parser, such as Go's, would
// take for another member or for one of the reserved names.
func checkNameCase(object Object, reserved []string) error {
	seen := make(map[string]string, len(object))
	for _, m := range object {
		for _, name := range reserved {
			if m.Name != name && strings.EqualFold(m.Name, name) {
				return fmt.Errorf("%q must be spelled %q", m.Name, name)
			}
		}
		folded := FoldName(m.Name)
		if other, ok := seen[folded]; ok {
			return fmt.Errorf("%q and %q differ only by case", other, m.Name)
		}
		seen[folded] = m.Name
	}
	return nil
}

// FoldName returns one spelling for all names that differ only by case.
func FoldName(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

// Append appends the encoded message to dst.
func (m *Message) Append(dst []byte) []byte {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if m.ID != nil { // Unlike JSON-RPC, MCP gives an error no id where the request's could not be read (Overview, "Error Responses").
		dst = append(append(dst, `,"id":`...), m.ID...)
	}
	switch {
	case m.Method != "":
		dst = appendQuoted(append(dst, `,"method":`...), m.Method)
		if m.Params != nil {
			dst = m.Params.Append(append(dst, `,"params":`...))
		}
	case m.Error != nil:
		dst = append(append(dst, `,"error":`...), MustMarshal(m.Error)...)
	default:
		dst = m.Result.Append(append(dst, `,"result":`...))
	}
	if len(m.Extra) > 0 {
		dst = m.Extra.appendMembers(append(dst, ','))
	}
	return append(dst, '}')
}
