package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// A Blob refers to immutable compressed chunks, for data that can outgrow an item.
// Write the blob first, then the small item that refers to it, then retire the one it replaced.
type Blob struct {
	ID     string `json:"id"`
	Chunks int    `json:"chunks"`
	Size   int    `json:"size"` // before compression
}

// RetiredFor is how long a superseded blob stays readable by instances that still refer to it.
const RetiredFor = time.Hour

func (b Blob) key(chunk int) Key { return b.Beside(fmt.Sprintf("%04d", chunk)) }

// Beside returns the key of an item that belongs with the blob, and that its owner writes and removes.
func (b Blob) Beside(name string) Key { return Key{Partition: "blob#" + b.ID, Sort: name} }

// PutBlob stores data under a new id.
func PutBlob(ctx context.Context, table Table, data []byte) (Blob, error) {
	return PutBlobUntil(ctx, table, data, time.Time{})
}

// PutBlobUntil is PutBlob for data that expires, and so need not be retired.
func PutBlobUntil(ctx context.Context, table Table, data []byte, expires time.Time) (Blob, error) {
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	if _, err := compressor.Write(data); err != nil {
		return Blob{}, err
	}
	if err := compressor.Close(); err != nil {
		return Blob{}, err
	}
	blob := Blob{ID: string(NewVersion()), Size: len(data)}
	for ; compressed.Len() > 0; blob.Chunks++ {
		if _, err := table.Put(ctx, Item{Key: blob.key(blob.Chunks), Value: compressed.Next(MaxValue), Expires: expires}, Always); err != nil {
			// Nothing will refer to these chunks, so nothing else would ever remove them.
			for i := range blob.Chunks + 1 {
				if table.Delete(context.WithoutCancel(ctx), blob.key(i), Always) != nil {
					break
				}
			}
			return Blob{}, err
		}
	}
	return blob, nil
}

// Read returns the blob's data.
func (b Blob) Read(ctx context.Context, table Table) ([]byte, error) {
	chunks := make([]io.Reader, b.Chunks)
	for i := range chunks {
		item, err := table.Get(ctx, b.key(i))
		if errors.Is(err, ErrNotFound) {
			// A lost chunk is damage. It must not read as data that was never stored.
			return nil, fmt.Errorf("blob %s has lost chunk %d", b.ID, i)
		}
		if err != nil {
			return nil, fmt.Errorf("blob %s: %w", b.ID, err)
		}
		chunks[i] = bytes.NewReader(item.Value)
	}
	decompressor, err := gzip.NewReader(io.MultiReader(chunks...))
	if err != nil {
		return nil, fmt.Errorf("blob %s: %w", b.ID, err)
	}
	data := bytes.NewBuffer(make([]byte, 0, b.Size+bytes.MinRead))
	if _, err := data.ReadFrom(decompressor); err != nil {
		return nil, fmt.Errorf("blob %s: %w", b.ID, err)
	}
	return data.Bytes(), nil
}

// Retire makes the blob expire RetiredFor after now.
func (b Blob) Retire(ctx context.Context, table Table, now time.Time) error {
	for i := range b.Chunks {
		item, err := table.Get(ctx, b.key(i))
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if !item.Expires.IsZero() {
			continue // It is retired already, and a chunk is costly to write.
		}
		item.Expires = now.Add(RetiredFor)
		if _, err := table.Put(ctx, item, Always); err != nil {
			return err
		}
	}
	return nil
}
