package file

import (
	"bytes"
	"compress/gzip"
	"io"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file/tree"
)

// MaxBytes is the limit on a configuration file, wherever it is read.
const MaxBytes = tree.MaxBytes

// gzipMagic starts no text in any encoding that Parse reads.
const gzipMagic = "\x1f\x8b"

// Compress returns the file in gzip, which Parse also reads. It is how a large one passes a front door.
func Compress(data []byte) []byte {
	if bytes.HasPrefix(data, []byte(gzipMagic)) {
		return data
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // A buffer takes everything.
	_ = w.Close()
	return packed.Bytes()
}

// Uncompressed undoes Compress. It stops just past the limit, which the file's reader then reports.
func Uncompressed(data []byte, limit int64) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte(gzipMagic)) {
		return data, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(r, limit+1))
	}
	if err != nil {
		return nil, &tree.Error{Message: "the file is in gzip, and is damaged or cut short"}
	}
	return data, nil
}

func read(data []byte) (*tree.Node, error) {
	data, err := Uncompressed(data, MaxBytes)
	if err != nil {
		return nil, err
	}
	return tree.Read(data, toUTF8)
}

// Exportable reports whether the document's export is within the limits on a file, and so can be applied again.
func Exportable(doc *config.Document) bool {
	text, err := Export(doc)
	if err != nil || len(text) <= tree.MaxValues { // Each value takes a byte at least.
		return err == nil
	}
	_, err = read(text)
	return err == nil
}
