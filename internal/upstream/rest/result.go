package rest

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"mcpgate/internal/mcp/content"
	"mcpgate/internal/mcp/wire"
)

// MetaHTTP is the key of a result's _meta that has the reply's status, and the headers that are passed on. It lacks
// the gateway's prefix, since these are the API's words, which filters must see.
const MetaHTTP = "http"

// A Reply is what the API answered.
type Reply struct {
	Status int
	Header http.Header
	// Body has one byte more than the limit if there was more.
	Body []byte
	// Note is what the gateway has to say about it.
	Note string
}

// Result returns a reply as a tool's result of at most limit bytes. If it would be larger, start is as
// much of a JSON-RPC message with that result, from which the gateway makes an excerpt.
func (r *Request) Result(reply Reply, limit int) (result wire.Object, start []byte) {
	headers := r.passedHeaders(reply.Header)
	failed := reply.Status >= http.StatusMultipleChoices && reply.Status != http.StatusNotModified
	heading, body := reply.heading(headers), readBody(reply, len(reply.Body) > limit)

	var blocks []jsontext.Value
	switch plain := len(headers) == 0 && (reply.Status == http.StatusOK || reply.Status == http.StatusCreated); {
	case len(reply.Body) == 0:
		blocks = []jsontext.Value{content.TextBlock(heading)}
	case failed && body.text != "":
		blocks = []jsontext.Value{content.TextBlock(heading + "\n\n" + body.text)}
	case plain:
		blocks = []jsontext.Value{body.block}
	default:
		blocks = []jsontext.Value{body.block, content.TextBlock(heading)}
	}
	if failed {
		result = result.With("isError", jsontext.Value("true"))
	}
	about := wire.Object{{Name: "status", Value: wire.Int(int64(reply.Status))}}
	if len(headers) > 0 {
		about = about.With("headers", headers.JSON())
	}
	result = content.WithMeta(result.With("content", wire.Array(blocks)), MetaHTTP, about.JSON())

	if body.structured != nil && !failed {
		if both := result.With("structuredContent", body.structured); both.Size() <= limit {
			return both, nil
		}
		result = content.WithText(result, "[mcpgate: this reply is too large to be repeated as structured content.]")
	}
	if len(reply.Body) <= limit && result.Size() <= limit {
		return result, nil
	}
	slices.Reverse(blocks) // The heading must come before the cut, since it may say how to ask for less.
	start = []byte(`{"result":`)
	start = result.Without("content", "_meta").With("content", wire.Array(blocks)).Append(start)
	// The excerpt is of an unfinished body, even where decoding has made that shorter.
	return nil, start[:min(limit, len(start)-len(`"}]}`))]
}

func (reply Reply) heading(headers wire.Object) string {
	lines := []string{strings.TrimSpace(fmt.Sprintf("HTTP %d %s", reply.Status, http.StatusText(reply.Status)))}
	for _, header := range headers {
		lines = append(lines, header.Name+": "+headers.Text(header.Name))
	}
	if reply.Note != "" {
		lines = append(lines, "[mcpgate: "+reply.Note+"]")
	}
	return strings.Join(lines, "\n")
}

// The headers that say where to go on, by name and by a word in the name.
var (
	pagingHeaders = []string{"link", "location", "content-range", "retry-after", "operation-location"}
	pagingWords   = []string{"page", "pages", "paging", "pagination", "cursor", "next", "prev", "previous", "continuation", "total", "totalpages", "offset", "more"}
)

func (r *Request) passedHeaders(header http.Header) (passed wire.Object) {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		lower := strings.ToLower(name)
		if slices.Contains(pagingHeaders, lower) ||
			slices.ContainsFunc(strings.Split(lower, "-"), func(word string) bool { return slices.Contains(pagingWords, word) }) ||
			slices.ContainsFunc(r.replyHeaders, func(other string) bool { return strings.EqualFold(name, other) }) {
			passed = append(passed, wire.Member{Name: name, Value: wire.Quote(strings.Join(header[name], ", "))})
		}
	}
	return passed
}

// maxStructuredDepth is well within what clients parse. They refuse the whole message for more.
const maxStructuredDepth = 128

// A body is a reply's, as MCP carries it.
type body struct {
	block      jsontext.Value
	text       string
	structured jsontext.Value
}

func readBody(reply Reply, cut bool) body {
	contentType := reply.Header.Get("Content-Type")
	if essence := Essence(contentType); essence == "" || essence == octetStream {
		contentType = http.DetectContentType(reply.Body)
	}
	mediaType, data := Essence(contentType), reply.Body
	_, parameters, _ := mime.ParseMediaType(contentType) // Malformed ones name no charset.
	kind, _, _ := strings.Cut(mediaType, "/")
	isText := kind == "text" || IsJSON(mediaType) || strings.HasSuffix(mediaType, "xml")
	switch {
	case isText:
	case kind == "image" || kind == "audio":
		return body{block: binary(wire.Object{{Name: "type", Value: wire.Quote(kind)}}, mediaType, "data", data).JSON()}
	case parameters["charset"] == "" && !strings.HasPrefix(http.DetectContentType(data), "text/"):
		resource := binary(wire.Object{{Name: "uri", Value: wire.Quote("urn:mcpgate:reply")}}, mediaType, "blob", data)
		return body{block: wire.Object{{Name: "type", Value: wire.Quote("resource")}, {Name: "resource", Value: resource.JSON()}}.JSON()}
	}
	// JSON is UTF-8, whatever charset a framework adds to every type (RFC 8259, section 11).
	if encoding, err := htmlindex.Get(parameters["charset"]); err == nil && (!IsJSON(mediaType) || !cut && !utf8.Valid(data)) {
		data, _ = encoding.NewDecoder().Bytes(data) // It replaces what it cannot read.
	}
	value := jsontext.Value(bytes.TrimPrefix(data, []byte("\ufeff")))
	var structured jsontext.Value
	// One spelling of each string lets the gateway find a credential in the text. Numbers keep their digits.
	if kind := value.Kind(); !cut && (IsJSON(mediaType) || kind == '{' || kind == '[') && value.Format() == nil && wire.IsStrict(value, maxStructuredDepth) {
		if structured = value; kind != '{' { // Before 2026-07-28, structured content is an object.
			structured = wire.Object{{Name: "result", Value: value}}.JSON()
		}
	}
	text := string(value)
	return body{content.TextBlock(text), text, structured}
}

func binary(block wire.Object, mediaType, member string, data []byte) wire.Object {
	return block.With("mimeType", wire.Quote(mediaType)).With(member, wire.Quote(base64.StdEncoding.EncodeToString(data)))
}
