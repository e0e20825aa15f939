package config

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// ErrNoOpenAPI means that no file with a digest is stored.
var ErrNoOpenAPI = errors.New("the gateway has no copy of the file; apply the configuration where the file is")

const openAPIPartition = "config#openapi"

// An openAPIFile points at an OpenAPI document that was given as a file. It is kept beside the configuration,
// which every instance loads, under the digest that entries name.
type openAPIFile struct {
	Blob store.Blob `json:"blob"`
}

// PutOpenAPI stores a file, and returns its digest.
func (s *Store) PutOpenAPI(ctx context.Context, data []byte) (digest string, err error) {
	var file openAPIFile
	if file.Blob, err = store.PutBlob(ctx, s.Table, data); err == nil {
		digest = wire.Digest(data)
		_, err = store.Save(ctx, s.Table, store.Key{Partition: openAPIPartition, Sort: digest}, file, time.Time{}, store.Always)
	}
	return digest, err
}

// OpenAPI returns a stored file.
func (s *Store) OpenAPI(ctx context.Context, digest string) ([]byte, error) {
	if digest == "" {
		return nil, ErrNoOpenAPI
	}
	file, _, err := store.Load[openAPIFile](ctx, s.Table, store.Key{Partition: openAPIPartition, Sort: digest})
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNoOpenAPI
	} else if err != nil {
		return nil, fmt.Errorf("read an OpenAPI document: %w", err)
	}
	return file.Blob.Read(ctx, s.Table)
}
