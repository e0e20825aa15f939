package console

import (
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"strings"

	"mcpgate/internal/admin"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/upstream/rest"
)

const (
	fileField = "file"
	// maxRequest bounds what is read of a form with a file. The excess of a file is dropped, so that the fields after it are kept.
	maxRequest = 8 * rest.MaxDocumentBytes
	maxParts   = 100
)

// An upload is the file of a form, or why it cannot be had.
type upload struct {
	file *admin.File // nil if none was chosen
	err  error
}

// maxUpload is less behind Lambda's doors, which bound a request as they do a reply that is not streamed.
func (c *console) maxUpload() int {
	if c.admin.Environment.MaxResponseBytes > 0 {
		return 4 << 20
	}
	return rest.MaxDocumentBytes
}

// withUpload reads a form that may have a file. It goes inside signedIn, so that a stranger's is never held in memory.
func withUpload(next handler) handler {
	return func(r *request) error {
		parts, err := r.MultipartReader()
		if errors.Is(err, http.ErrNotMultipart) {
			return next(r)
		}
		if err == nil {
			err = r.readParts(parts)
		}
		if err != nil && r.upload.err == nil {
			return badForm(err)
		}
		return next(r)
	}
}

// draining reads what is left of a file, as when the session has ended. A browser that is cut off while it sends shows no answer.
func draining(next handler) handler {
	return func(r *request) error {
		err := next(r)
		_, _ = io.CopyN(io.Discard, r.Body, int64(r.maxUpload()+maxForm))
		return err
	}
}

func (r *request) readParts(parts *multipart.Reader) error {
	room := maxForm
	for range maxParts {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // A form that is cut short gives an error that wraps it.
			return nil
		} else if err != nil {
			return err
		}
		if part.FormName() == fileField {
			if err := r.readFile(part); err != nil {
				return err
			}
			continue
		}
		value, err := io.ReadAll(http.MaxBytesReader(nil, part, int64(room)))
		if err != nil {
			return err
		}
		room -= len(value)
		r.Form.Add(part.FormName(), string(value))
		r.PostForm.Add(part.FormName(), string(value))
	}
	return &http.MaxBytesError{}
}

func (r *request) readFile(part *multipart.Part) error {
	data, err := io.ReadAll(io.LimitReader(part, int64(r.maxUpload())+1))
	if err != nil || part.FileName() == "" {
		return err
	}
	name := strings.ToValidUTF8(part.FileName(), "?")
	// The digest lets once tell two files of one name apart.
	r.PostForm.Set(fileField, name)
	r.PostForm.Set("file_digest", wire.Digest(data))
	if len(data) > r.maxUpload() {
		r.upload.err = admin.Errorf(admin.ErrTooLarge, "%s", tooLarge(r.maxUpload()))
	} else {
		r.upload.file = &admin.File{Name: name, Data: data}
	}
	return nil
}

func tooLarge(limit int) string {
	if limit < rest.MaxDocumentBytes {
		return "The file is larger than " + number(limit>>20) + " MiB, which is all that reaches the gateway; compress it with gzip, or give its URL"
	}
	return rest.ErrDocumentTooLarge.Error()
}

// An uploadLimit lets a page refuse a file itself. A front door's refusal would lose what was typed.
type uploadLimit struct {
	Bytes, MiB int
	Message    string
}

func (c *console) uploadLimit() uploadLimit {
	return uploadLimit{c.maxUpload(), c.maxUpload() >> 20, capitalized(tooLarge(c.maxUpload())) + "."}
}
