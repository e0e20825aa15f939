package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// A ListPage is the entries of one reply, as a JSON array.
type ListPage struct {
	entries []Entry
	length  int
}

// pageBytes is as much as a buffered front door surely carries. Many clients
// ignore cursors, so a list is split only when it has to be.
const pageBytes = 4 << 20

// Len returns the array's length in bytes.
func (p *ListPage) Len() int { return p.length }

var arrayStart, arrayComma, arrayEnd = []byte("["), []byte(","), []byte("]")

// Pieces yields the array's text. The pieces are shared, and must not be changed.
func (p *ListPage) Pieces(yield func([]byte) bool) {
	more := yield(arrayStart)
	for i := 0; i < len(p.entries) && more; i++ {
		pieces := p.entries[i].pieces()
		more = (i == 0 || yield(arrayComma)) && yield(pieces[0]) && yield(pieces[1]) && yield(pieces[2])
	}
	if more {
		yield(arrayEnd)
	}
}

// pageFrom returns the page that starts at an entry, and the cursor of the next or "".
func (l *Listing) pageFrom(start int) (_ *ListPage, next string) {
	end, length := start, len("[]")
	for ; end < len(l.Entries) && (end == start || length+l.Entries[end].length() < pageBytes); end++ {
		length += min(end-start, 1)*len(",") + l.Entries[end].length()
	}
	if end < len(l.Entries) {
		next = strconv.Itoa(end) + "." + l.Entries[end-1].id()
	}
	return &ListPage{l.Entries[start:end], length}, next
}

func (e Entry) id() string {
	sum := sha256.Sum256([]byte(e.Server + " " + e.Name))
	return hex.EncodeToString(sum[:8])
}

// startOf returns where a cursor's page starts. A cursor names the last entry that its client has, and where that was,
// so a list that changes between pages neither skips nor repeats. It is not valid once that entry has gone.
func (l *Listing) startOf(cursor string) (start int, ok bool) {
	digits, last, named := strings.Cut(cursor, ".")
	n, err := strconv.Atoi(digits)
	switch {
	case cursor == "":
		return 0, true
	case err != nil || n < 0:
		return 0, false
	case !named: // An instance of release 0bc33ae gives a page's number.
		for ; n > 0 && start < len(l.Entries); n-- {
			page, _ := l.pageFrom(start)
			start += len(page.entries)
		}
		return start, n == 0 && (start == 0 || start < len(l.Entries))
	case n > 0 && n <= len(l.Entries) && l.Entries[n-1].id() == last:
		return n, true
	}
	at := slices.IndexFunc(l.Entries, func(e Entry) bool { return e.id() == last })
	return at + 1, at >= 0
}
