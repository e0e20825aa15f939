package upstream

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
)

// decompress undoes a Content-Encoding that a server applied although it was asked for none. Every bound on
// a reply then counts the bytes that come out.
func decompress(response *http.Response) *Failure {
	var open func(io.Reader) (io.ReadCloser, error)
	switch strings.ToLower(response.Header.Get("Content-Encoding")) {
	case "gzip", "x-gzip":
		open = func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	case "deflate":
		open = zlib.NewReader
	case "br", "zstd":
		if response.StatusCode/100 == 2 && response.ContentLength != 0 {
			response.Body.Close()
			return unreadableFailure("the server was asked not to compress its reply, and used an encoding other than gzip or deflate")
		}
		return nil
	default:
		return nil
	}
	response.Body, response.ContentLength = &decompressedBody{ReadCloser: response.Body, open: open}, -1
	return nil
}

var errEncoding = errors.New("the reply is not in the Content-Encoding that it names")

// A decompressedBody reads the format's header at the first Read, since a stream may not have sent it yet.
type decompressedBody struct {
	io.ReadCloser
	open   func(io.Reader) (io.ReadCloser, error)
	reader io.Reader
	err    error
}

func (b *decompressedBody) Read(p []byte) (int, error) {
	if b.reader == nil && b.err == nil {
		if b.reader, b.err = b.open(b.ReadCloser); errors.Is(b.err, gzip.ErrHeader) || errors.Is(b.err, zlib.ErrHeader) {
			b.err = errEncoding
		}
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.reader.Read(p)
}
