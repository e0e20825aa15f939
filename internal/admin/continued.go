package admin

import (
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
)

// A listingWork is what one page of a listing worked out for the pages after it.
type listingWork struct {
	id             string // which their cursors end in
	view           *config.View
	tenant, filter string
	done           time.Time
	value          any
}

// workSeparator is not in base64's alphabet.
const workSeparator = "."

// acrossPages cuts a page from something that takes a look at all there is. The later pages of the same listing reuse that, for as
// long as an instance trusts a cache. Otherwise a whole listing would cost the square of its length.
// It may turn only on the configuration, the store, the operator's tenant and filter, and cut must not change it.
func acrossPages[Work, Item any](a *Admin, r *request, paging Paging, filter string, workOut func() (Work, error), cut func(Work) (Page[Item], error)) (page Page[Item], err error) {
	stored, _ := a.listings.Load(r.action.name)
	last, _ := stored.(*listingWork)
	var work Work
	reused := false
	if last != nil && strings.HasSuffix(paging.Cursor, last.id) && last.view == r.View && last.tenant == r.operator.Tenant && last.filter == filter {
		if age := a.Now().Round(0).Sub(last.done); age >= 0 && age < cache.Fresh {
			work, reused = last.value.(Work)
		}
	}
	if !reused {
		if work, err = workOut(); err != nil {
			return page, err
		}
		last = &listingWork{workSeparator + string(store.NewVersion()), r.View, r.operator.Tenant, filter, a.Now().Round(0), work}
	}
	if page, err = cut(work); err != nil || page.Next == "" {
		a.listings.CompareAndDelete(r.action.name, last)
		return page, err
	}
	if page.Next += last.id; !reused {
		a.listings.Store(r.action.name, last)
	}
	return page, nil
}

// paginateOnce is acrossPages for a list that is read whole. key is as for paginate.
func paginateOnce[T any](a *Admin, r *request, paging Paging, filter string, read func() ([]T, error), key func(T) string) (Page[T], error) {
	sorted := func() ([]T, error) {
		items, err := read()
		return sortedBy(items, key), err
	}
	return acrossPages(a, r, paging, filter, sorted, func(items []T) (Page[T], error) { return paginateSorted(items, paging, key) })
}
