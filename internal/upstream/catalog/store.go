package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/upstream"
)

const headPartition = "catalog#heads"

// A Fault classifies a failed check or discovery.
type Fault string

// The faults.
const (
	FaultTransport      Fault = "transport"
	FaultAuthentication Fault = "authentication"
	FaultSchema         Fault = "schema"
	FaultTimeout        Fault = "timeout"
	// FaultDocument is an OpenAPI document that cannot be had or used. It withdraws nothing, since the API itself is up.
	FaultDocument Fault = "document"
)

// Consequence says what a discovery that failed with the fault does to the server's tools.
func (f Fault) Consequence() string {
	if f == FaultDocument {
		return "its tools stay as they were"
	}
	return "its tools are withdrawn"
}

// A Head is the small item that points at a server's catalog. The zero Head is a server that no discovery has tried.
type Head struct {
	// The last good discovery.
	Blob       store.Blob `json:"blob,omitzero"`
	Parts      int        `json:"parts,omitzero"` // see writeParts
	Endpoint   string     `json:"endpoint,omitzero"`
	Listed     string     `json:"listed,omitzero"` // see ListDigest
	Discovered time.Time  `json:"discovered,omitzero"`
	Sessions   bool       `json:"sessions,omitzero"` // the server has them

	// The last discovery, good or not.
	Sequence    int64     `json:"sequence"`
	Began       time.Time `json:"began"`
	Fingerprint string    `json:"fingerprint"` // of the server's entry
	Failure     Fault     `json:"failure,omitzero"`
	Failures    int       `json:"failures,omitzero"` // in a row
}

// Stored reports whether any discovery has succeeded.
func (h Head) Stored() bool { return h.Blob.ID != "" }

// Version changes exactly when what the gateway serves of the catalog may.
func (h Head) Version() string { return h.Blob.ID + " " + h.Endpoint + " " + string(h.Failure) }

// A Store reads and commits catalogs in the config table.
type Store struct {
	Table store.Table
	Now   func() time.Time
}

func headKey(id string) store.Key { return store.Key{Partition: headPartition, Sort: id} }

// Head reads a server's head.
func (s *Store) Head(ctx context.Context, id string) (Head, error) {
	head, _, err := s.head(ctx, id)
	return head, err
}

func (s *Store) head(ctx context.Context, id string) (Head, store.Version, error) {
	head, version, err := store.Load[Head](ctx, s.Table, headKey(id))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Head{}, "", fmt.Errorf("read the catalog of %s: %w", id, err)
	}
	return head, version, nil
}

// Heads reads, in one query, the heads of the servers with ids from first to last. "" is no bound.
func (s *Store) Heads(ctx context.Context, first, last string) (map[string]Head, error) {
	return loadByID[Head](ctx, s.Table, store.Range{Partition: headPartition, From: first, To: last})
}

func loadByID[T any](ctx context.Context, table store.Table, r store.Range) (map[string]T, error) {
	items, err := table.Query(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("read the catalogs: %w", err)
	}
	values := make(map[string]T, len(items))
	for _, item := range items {
		if values[item.Sort], err = store.Decode[T](item); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Get reads a server's catalog, which is nil if no discovery has been tried.
func (s *Store) Get(ctx context.Context, id string) (*Catalog, error) {
	head, err := s.Head(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, head)
}

// Open reads the catalog that head points at. It is nil for the zero Head,
// and empty and withdrawn if every discovery has failed.
func (s *Store) Open(ctx context.Context, head Head) (*Catalog, error) { return s.open(ctx, head, nil) }

func (s *Store) open(ctx context.Context, head Head, schemas *schemaCache) (*Catalog, error) {
	if head.Sequence == 0 {
		return nil, nil
	}
	c, err := readContent(ctx, s.Table, head)
	if err != nil {
		return nil, err
	}
	return newCatalog(head, c, schemas), nil
}

// Protocol reads only the protocol of the catalog that head points at.
func (s *Store) Protocol(ctx context.Context, head Head) (upstream.Protocol, error) {
	c, err := readContent(ctx, s.Table, head)
	if err != nil {
		return upstream.Protocol{}, err
	}
	return c.Protocol, nil
}

// Delete drops the catalog and the pins of a server that has been removed.
func (s *Store) Delete(ctx context.Context, id string) error {
	head, version, err := s.head(ctx, id)
	if err != nil || version == "" {
		return err
	}
	if err := s.Table.Delete(ctx, headKey(id), store.IfVersion(version)); err != nil {
		return fmt.Errorf("delete the catalog of %s: %w", id, err)
	}
	return errors.Join(s.Table.Delete(ctx, summaryKey(id), store.Always), head.Blob.Retire(ctx, s.Table, s.Now()), head.deleteParts(ctx, s.Table))
}
