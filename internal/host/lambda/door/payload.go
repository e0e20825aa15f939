package door

import (
	"bytes"
	"encoding/base64"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-lambda-go/events"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A payload is a reply as Lambda's JSON. Its body is encoded piece by piece as the runtime reads it, since each whole copy of a large one counts toward the function's memory.
type payload struct {
	head   []byte // all the other members, and the body's name
	body   []byte
	base64 bool
}

const payloadEnd = `"}`

func newPayload(reply events.APIGatewayV2HTTPResponse, body []byte, inBase64 bool) (payload, error) {
	head, err := json.Marshal(struct {
		StatusCode      int               `json:"statusCode"`
		Headers         map[string]string `json:"headers"`
		Cookies         []string          `json:"cookies"`
		IsBase64Encoded bool              `json:"isBase64Encoded"`
		Body            string            `json:"body"`
	}{reply.StatusCode, reply.Headers, reply.Cookies, inBase64, ""}, jsontext.AllowInvalidUTF8(true))
	return payload{bytes.TrimSuffix(head, []byte(payloadEnd)), body, inBase64}, err
}

// fits reports whether Lambda takes the payload.
func (p payload) fits() bool {
	const longestEscape = len(`\u0000`)
	return len(p.head)+longestEscape*len(p.body)+len(payloadEnd) <= maxPayload || p.size() <= maxPayload
}

func (p payload) size() int {
	size, _ := io.Copy(io.Discard, p.reader()) // Neither can fail.
	return int(size)
}

func (p payload) reader() io.Reader {
	return io.MultiReader(bytes.NewReader(p.head), &bodyReader{rest: p.body, base64: p.base64}, strings.NewReader(payloadEnd))
}

// A bodyReader gives a body as the inside of a JSON string.
type bodyReader struct {
	rest          []byte
	base64        bool
	buffer, ready []byte
}

// pieceBytes is a multiple of three, so that base64 pads only the last piece.
const pieceBytes = 48 << 10

func (r *bodyReader) Read(to []byte) (int, error) {
	if len(r.ready) == 0 && len(r.rest) == 0 {
		return 0, io.EOF
	}
	if len(r.ready) == 0 {
		r.encodePiece()
	}
	n := copy(to, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

func (r *bodyReader) encodePiece() {
	end := min(len(r.rest), pieceBytes)
	if r.base64 {
		r.buffer = base64.StdEncoding.AppendEncode(r.buffer[:0], r.rest[:end])
		r.ready, r.rest = r.buffer, r.rest[end:]
		return
	}
	for end < len(r.rest) && !utf8.RuneStart(r.rest[end]) {
		end++
	}
	r.buffer, _ = jsontext.AppendQuote(r.buffer[:0], r.rest[:end]) // It fails only on what is not UTF-8, which goes in base64.
	r.ready, r.rest = r.buffer[1:len(r.buffer)-1], r.rest[end:]
}
