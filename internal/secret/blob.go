package secret

import (
	"context"
	"time"

	"mcpgate/internal/store"
)

// PutBlob stores a value that may outgrow an item, encrypted, until it expires.
func (b *Box) PutBlob(ctx context.Context, table store.Table, purpose string, plain, bound []byte, expires time.Time) (store.Blob, error) {
	encrypted, err := b.Encrypt(ctx, purpose, plain, bound)
	if err != nil {
		return store.Blob{}, err
	}
	return store.PutBlobUntil(ctx, table, []byte(encrypted), expires)
}

// ReadBlob undoes PutBlob.
func (b *Box) ReadBlob(ctx context.Context, table store.Table, purpose string, blob store.Blob, bound []byte) ([]byte, error) {
	encrypted, err := blob.Read(ctx, table)
	if err != nil {
		return nil, err
	}
	return b.Decrypt(ctx, purpose, string(encrypted), bound)
}
