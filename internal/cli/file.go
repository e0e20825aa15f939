package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
)

const (
	defaultFile = "mcpgate.yaml"
	// maxFile only keeps a wrong file from filling memory. Its reader has the real limit.
	maxFile = 64 << 20
)

// readFile reads a file, or standard input for "-".
func readFile(ctx context.Context, path string) (admin.File, error) {
	file, err := readStart(ctx, path, maxFile+1)
	if len(file.Data) > maxFile {
		err = fmt.Errorf("%s is larger than %d MiB", file.Name, maxFile>>20)
	}
	return file, err
}

// readStart is readFile for a reader that states its own limit. It stops after so many bytes.
func readStart(ctx context.Context, path string, bytes int64) (admin.File, error) {
	file, name := os.Stdin, "stdin"
	if path != "-" {
		opened, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return admin.File{}, fmt.Errorf("there is no file %s%s", path, when(path == defaultFile, "; name one with -f, or write one with `mcpgate init`"))
		} else if err != nil {
			return admin.File{}, err
		}
		defer opened.Close()
		file, name = opened, path
	}
	data, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(file, bytes)) })
	return admin.File{Name: name, Data: data}, err
}

// readConfiguration makes the checks that need no gateway. It compresses a file that Lambda might not take as it is.
func readConfiguration(ctx context.Context, path string) (admin.File, *config.Document, error) {
	file, err := readStart(ctx, path, configfile.MaxBytes+1)
	if err != nil {
		return file, nil, err
	}
	doc, err := configfile.Parse(file.Name, file.Data, config.Environment{})
	if err == nil && base64.StdEncoding.EncodedLen(len(file.Data)) > api.MaxBody {
		file.Data = configfile.Compress(file.Data)
	}
	return file, doc, err
}

// lambdaRequest is the most that Lambda takes in one request.
const lambdaRequest = 6 << 20

// warnIfTooLargeForAWS takes a file as it would be sent.
func (c *cli) warnIfTooLargeForAWS(file admin.File) {
	if size := base64.StdEncoding.EncodedLen(len(file.Data)); size > lambdaRequest {
		c.warn("even compressed, %s makes a request of %.1f MiB, and a gateway on AWS takes at most %d", file.Name, float64(size)/(1<<20), lambdaRequest>>20)
	}
}

// readToApply also hashes the file's keys, so that they stay on this machine. It returns the OpenAPI files, which must be stored first.
func (c *cli) readToApply(ctx context.Context, path string, in *admin.ApplyInput) (openAPIUploads, error) {
	file, doc, err := readConfiguration(ctx, path)
	if err != nil {
		return nil, err
	}
	uploads, err := c.readOpenAPIUploads(ctx, path, file, doc)
	if err != nil {
		return nil, err
	}
	in.File, in.OpenAPIDigests = file, uploads.digests()
	in.Keys, err = admin.KeyHashes(doc, getenv)
	problems, _ := errors.AsType[config.Problems](err)
	for i := range problems {
		problems[i].File = file.Name
	}
	return uploads, err
}
