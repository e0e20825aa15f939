package judge

import (
	"context"
	"errors"

	"mcpgate/internal/config"
	"mcpgate/internal/upstream/catalog"
)

// Guess is as much of Resolve as needs no catalog. Its target has no Server unless the caller may see the name there.
func (j Judge) Guess(kind Kind, name string) Target {
	j.Catalogs = noCatalogs{}
	if t, err := j.Resolve(context.Background(), kind, name); errors.Is(err, errNoCatalog) {
		return t
	}
	return Target{}
}

var errNoCatalog = errors.New("no catalog is at hand")

type noCatalogs struct{}

func (noCatalogs) Get(context.Context, *config.Server) (*catalog.Catalog, bool, error) {
	return nil, false, errNoCatalog
}

func (noCatalogs) GetFor(context.Context, *config.Server, string) (*catalog.Catalog, bool, error) {
	return nil, false, errNoCatalog
}
