package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// ErrNoOpenAPI means that no file with a digest is stored.
var ErrNoOpenAPI = errors.New("the gateway has no copy of the file; apply the configuration where the file is")

const openAPIPartition = "config#openapi"

// unusedOpenAPIFor is how long a stored file waits for an entry to name it.
const unusedOpenAPIFor = 24 * time.Hour

// An openAPIFile points at an OpenAPI document that was given as a file, under the digest that entries name.
//
// A file is first stored to expire. A save that names it replaces it with a lasting copy before it writes the head,
// and a later save that finds it unnamed lets it expire again. Each step is one conditional write of this item.
type openAPIFile struct {
	Blob    store.Blob `json:"blob"`
	Expires time.Time  `json:"expires,omitzero"`
	// Version is the latest that began to name the file. While it is ahead of the head's, its save may be under way.
	Version int `json:"version,omitzero"`
}

func (f openAPIFile) outlasts(t time.Time) bool {
	return f.Blob.ID != "" && (f.Expires.IsZero() || f.Expires.After(t))
}

func openAPIKey(digest string) store.Key { return store.Key{Partition: openAPIPartition, Sort: digest} }

// A StoredOpenAPI describes a file that the gateway has.
type StoredOpenAPI struct {
	Digest string `json:"digest"`
	Bytes  int    `json:"bytes"`
	// Expires is set unless the live or the last applied configuration names the file.
	Expires time.Time `json:"expires,omitzero"`
}

// PutOpenAPI stores a file, and returns its digest. Unless a version comes to name it, it expires, after an hour at the earliest.
func (s *Store) PutOpenAPI(ctx context.Context, data []byte) (digest string, err error) {
	digest = wire.Digest(data)
	err = store.Retry(ctx, func() error {
		file, version, err := s.loadOpenAPI(ctx, digest)
		if err != nil || file.outlasts(s.Now().Add(store.RetiredFor)) {
			return err
		}
		return s.replaceOpenAPI(ctx, digest, file, version, data, openAPIFile{Expires: s.Now().Add(unusedOpenAPIFor).UTC()})
	})
	if err != nil {
		return "", fmt.Errorf("store an OpenAPI document: %w", err)
	}
	// No save would keep a file that is named already, and was lost.
	live, err := s.Load(ctx, nil)
	if err == nil && slices.Contains(live.Document.openAPIDigests(), digest) {
		err = s.keepOpenAPI(ctx, digest, live.Version)
	}
	return digest, err
}

// OpenAPI returns a stored file.
func (s *Store) OpenAPI(ctx context.Context, digest string) ([]byte, error) {
	if digest == "" {
		return nil, ErrNoOpenAPI
	}
	file, _, err := s.loadOpenAPI(ctx, digest)
	if err != nil {
		return nil, fmt.Errorf("read an OpenAPI document: %w", err)
	} else if !file.outlasts(s.Now()) {
		return nil, ErrNoOpenAPI
	}
	return file.Blob.Read(ctx, s.Table)
}

// OpenAPIFiles lists the stored files by digest.
func (s *Store) OpenAPIFiles(ctx context.Context) (files []StoredOpenAPI, _ error) {
	items, err := s.Table.Query(ctx, store.Range{Partition: openAPIPartition})
	if err != nil {
		return nil, fmt.Errorf("list the OpenAPI documents: %w", err)
	}
	for _, item := range items {
		if file, err := store.Decode[openAPIFile](item); err != nil {
			return nil, err
		} else if file.outlasts(s.Now()) {
			files = append(files, StoredOpenAPI{Digest: item.Sort, Bytes: file.Blob.Size, Expires: file.Expires})
		}
	}
	return files, nil
}

// loadOpenAPI gives zero values for a file that is absent.
func (s *Store) loadOpenAPI(ctx context.Context, digest string) (openAPIFile, store.Version, error) {
	file, version, err := store.Load[openAPIFile](ctx, s.Table, openAPIKey(digest))
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return file, version, err
}

// replaceOpenAPI writes a new copy, since a blob's expiry cannot safely be put off while another writer may be retiring it.
func (s *Store) replaceOpenAPI(ctx context.Context, digest string, old openAPIFile, version store.Version, data []byte, next openAPIFile) (err error) {
	if next.Blob, err = store.PutBlobUntil(ctx, s.Table, data, next.Expires); err != nil {
		return err
	}
	_, err = store.Save(ctx, s.Table, openAPIKey(digest), next, next.Expires, store.IfVersion(version))
	// After any other error the item may refer to the new blob, which must therefore stay.
	if errors.Is(err, store.ErrConflict) {
		_ = next.Blob.Retire(ctx, s.Table, s.Now())
	} else if err == nil {
		_ = old.Blob.Retire(ctx, s.Table, s.Now()) // It expires already, unless its retirement was cut short.
	}
	return err
}

// keepOpenAPI makes a file last, for a version that names it.
func (s *Store) keepOpenAPI(ctx context.Context, digest string, namedBy int) error {
	return store.Retry(ctx, func() error {
		file, version, err := s.loadOpenAPI(ctx, digest)
		switch {
		case err != nil:
			return err
		case !file.outlasts(s.Now()):
			return ErrNoOpenAPI
		case !file.Expires.IsZero():
			data, err := file.Blob.Read(ctx, s.Table)
			if err != nil {
				return err
			}
			return s.replaceOpenAPI(ctx, digest, file, version, data, openAPIFile{Version: namedBy})
		case file.Version < namedBy:
			file.Version = namedBy
			_, err = store.Save(ctx, s.Table, openAPIKey(digest), file, time.Time{}, store.IfVersion(version))
		}
		return err
	})
}

// keepNewOpenAPI keeps the files that doc names, and base does not.
func (s *Store) keepNewOpenAPI(ctx context.Context, base *Live, doc *Document) error {
	kept := base.Document.openAPIDigests()
	for _, digest := range doc.openAPIDigests() {
		if slices.Contains(kept, digest) {
			continue
		}
		if err := s.keepOpenAPI(ctx, digest, base.Version+1); err != nil {
			return fmt.Errorf("keep the OpenAPI document %s: %w", digest, err)
		}
	}
	return nil
}

// retireOpenAPI lets the files expire that neither the live nor the last applied document names.
// A version that lands meanwhile has first written the item of each file that it adds.
func (s *Store) retireOpenAPI(ctx context.Context) error {
	items, err := s.Table.Query(ctx, store.Range{Partition: openAPIPartition})
	if items = slices.DeleteFunc(items, func(item store.Item) bool { return !item.Expires.IsZero() }); len(items) == 0 {
		return err
	}
	h, err := s.head(ctx)
	if err != nil {
		return err
	}
	for _, ref := range slices.Compact([]documentRef{h.Live, h.Applied}) {
		doc, err := s.read(ctx, ref)
		if err != nil {
			return err
		}
		named := doc.openAPIDigests()
		items = slices.DeleteFunc(items, func(item store.Item) bool { return slices.Contains(named, item.Sort) })
	}
	for _, item := range items {
		err = errors.Join(err, s.retireOpenAPIFile(ctx, item, h.Version))
	}
	return err
}

// retireOpenAPIFile gives the item its own expiry last, so that the next save finishes what is cut short.
func (s *Store) retireOpenAPIFile(ctx context.Context, item store.Item, unnamedBy int) error {
	file, err := store.Decode[openAPIFile](item)
	if err != nil || file.Version > unnamedBy {
		return err
	}
	if file.Expires.IsZero() {
		file.Expires = s.Now().Add(store.RetiredFor).UTC()
		if item.Version, err = store.Save(ctx, s.Table, item.Key, file, time.Time{}, store.IfVersion(item.Version)); err != nil {
			return err
		}
	}
	if err = file.Blob.Retire(ctx, s.Table, s.Now()); err == nil {
		_, err = store.Save(ctx, s.Table, item.Key, file, file.Expires, store.IfVersion(item.Version))
	}
	return err
}

// openAPIDigests returns those of the files that the document names. It may be nil.
func (d *Document) openAPIDigests() (digests []string) {
	if d == nil {
		return nil
	}
	for i := range d.Servers {
		if digest := d.Servers[i].OpenAPIDigest; digest != "" && !slices.Contains(digests, digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}

// IsDigest reports whether text has the form of an openapi_digest.
func IsDigest(text string) bool { return sha256Digest().MatchString(text) }

// ToolsPerServer is settings.limits.tools_per_server, with its default.
func (d *Document) ToolsPerServer() int {
	return NewView(&Document{Settings: d.Settings}).Settings.Limits.ToolsPerServer
}
