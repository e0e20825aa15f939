package api

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"strings"
)

// compressLarge lets the export or the difference of a large configuration fit in Lambda's reply.
func compressLarge(header http.Header, r *http.Request, body []byte) []byte {
	const large = 1 << 20
	if len(body) < large || !acceptsGzip(r) {
		return body
	}
	header.Set("Content-Encoding", "gzip")
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(body) // A buffer takes everything.
	_ = w.Close()
	return packed.Bytes()
}

func acceptsGzip(r *http.Request) bool {
	for entry := range strings.SplitSeq(r.Header.Get("Accept-Encoding"), ",") {
		if coding, parameters, _ := strings.Cut(entry, ";"); strings.TrimSpace(coding) == "gzip" {
			_, quality, stated := strings.Cut(parameters, "q=")
			return !stated || strings.Trim(quality, "0. ") != ""
		}
	}
	return false
}
