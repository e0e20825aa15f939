package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"mcpgate/internal/admin"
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
	data, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(file, maxFile+1)) })
	if len(data) > maxFile {
		err = fmt.Errorf("%s is larger than %d MiB", name, maxFile>>20)
	}
	return admin.File{Name: name, Data: data}, err
}

// readConfiguration makes the checks that need no gateway.
func readConfiguration(ctx context.Context, path string) (admin.File, *config.Document, error) {
	file, err := readFile(ctx, path)
	if err != nil {
		return file, nil, err
	}
	doc, err := configfile.Parse(file.Name, file.Data, config.Environment{})
	return file, doc, err
}

// readToApply also hashes the file's keys, so that they stay on this machine.
func readToApply(ctx context.Context, path string, in *admin.ApplyInput) error {
	file, doc, err := readConfiguration(ctx, path)
	if err != nil {
		return err
	}
	in.File = file
	in.Keys, err = admin.KeyHashes(doc, getenv)
	problems, _ := errors.AsType[config.Problems](err)
	for i := range problems {
		problems[i].File = file.Name
	}
	return err
}
