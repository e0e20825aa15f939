package admin

import (
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store/cache"
)

// A listingWork is what the first page of a listing worked out for all its pages.
type listingWork struct {
	view           *config.View
	tenant, filter string
	done           time.Time
	value          any
}

// acrossPages returns what every page of a listing needs, and that takes a look at all there is. A first page always works
// that out, and later ones reuse it for as long as an instance trusts a cache. Otherwise a whole listing would cost the square of its length.
// The value is shared, and may turn only on the configuration, the store, the operator's tenant and filter.
func acrossPages[T any](a *Admin, r *request, paging Paging, filter string, workOut func() (T, error)) (T, error) {
	stored, _ := a.listings.Load(r.action.name)
	if last, ok := stored.(listingWork); ok && paging.Cursor != "" && last.view == r.View && last.tenant == r.operator.Tenant && last.filter == filter {
		value, ok := last.value.(T)
		if age := a.Now().Round(0).Sub(last.done); ok && age >= 0 && age < cache.Fresh {
			return value, nil
		}
	}
	value, err := workOut()
	if err == nil {
		a.listings.Store(r.action.name, listingWork{r.View, r.operator.Tenant, filter, a.Now().Round(0), value})
	}
	return value, err
}
