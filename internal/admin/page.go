package admin

import (
	"encoding/base64"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// The size of a page.
const (
	DefaultLimit = 500
	MaxLimit     = 1000
)

// maxPageBytes keeps a page of large items within what a function may return.
const maxPageBytes = 2 << 20

// Paging asks for part of a list.
type Paging struct {
	Limit  int    `json:"limit,omitzero"`
	Cursor string `json:"cursor,omitzero"` // the last page's Next
}

// SetPaging lets generic code page through any query that embeds a Paging.
func (p *Paging) SetPaging(to Paging) { *p = to }

// A Page is part of a list. It can be short and yet not be the last.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitzero"` // "" on the last page
}

// All gathers every page of a list.
func All[T any](list func(Paging) (Page[T], error)) ([]T, error) {
	items := []T{}
	for paging := (Paging{}); ; {
		page, err := list(paging)
		if err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
		if paging.Cursor = page.Next; page.Next == "" {
			return items, nil
		}
	}
}

func (p Paging) size() (int, error) {
	switch {
	case p.Limit < 0:
		return 0, Errorf(ErrInvalid, "the limit cannot be negative")
	case p.Limit == 0:
		return DefaultLimit, nil
	}
	return min(p.Limit, MaxLimit), nil
}

const cursorPrefix = "after:"

func cursorAfter(key string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(cursorPrefix + key))
}

// after returns the key of the last item that the reader has.
func (p Paging) after() (string, error) {
	encoded, _, _ := strings.Cut(p.Cursor, workSeparator)
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	key, marked := strings.CutPrefix(string(decoded), cursorPrefix)
	if p.Cursor != "" && (err != nil || !marked || !isKeyText(key)) {
		return "", foreignCursor()
	}
	return key, nil
}

func foreignCursor() error {
	return Errorf(ErrInvalid, "the cursor is not from this listing; start again without it")
}

// isKeyText reports whether text can be part of a store's key.
func isKeyText(text string) bool { return len(text) <= 512 && utf8.ValidString(text) }

// paginate sorts items by key and cuts one page out. A cursor is a key rather
// than an offset, so a list that changes between pages neither skips nor repeats.
func paginate[T any](items []T, p Paging, key func(T) string) (Page[T], error) {
	return paginateSorted(sortedBy(items, key), p, key)
}

func sortedBy[T any](items []T, key func(T) string) []T {
	items = slices.Clone(items)
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	return items
}

// paginateSorted is paginate for items in the order of their keys.
func paginateSorted[T any](items []T, p Paging, key func(T) string) (Page[T], error) {
	size, err := p.size()
	if err != nil {
		return Page[T]{}, err
	}
	after, err := p.after()
	if err != nil {
		return Page[T]{}, err
	}
	items = items[sort.Search(len(items), func(i int) bool { return key(items[i]) > after }):]
	page := Page[T]{Items: append([]T{}, items[:min(len(items), size)]...)}
	if len(items) > size {
		page.Next = cursorAfter(key(items[size-1]))
	}
	return page, nil
}

// paginateInOrder is paginate for a list whose order is its own.
func paginateInOrder[T any](items []T, p Paging) (Page[T], error) {
	indexes := make([]int, len(items))
	for i := range indexes {
		indexes[i] = i
	}
	page, err := paginateSorted(indexes, p, func(i int) string { return fmt.Sprintf("%09d", i) })
	if len(page.Items) == 0 {
		return Page[T]{Items: []T{}}, err
	}
	return Page[T]{Items: slices.Clone(items[page.Items[0]:][:len(page.Items)]), Next: page.Next}, nil
}
