package audit

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"mcpgate/internal/store"
)

// A heldWindow vouches for the records that an early seal covered, until their window is sealed again.
// Others may join them meanwhile.
type heldWindow struct {
	Start   time.Time `json:"start"`
	Count   int       `json:"count"`
	Expires int64     `json:"expires"` // when the first of them does, in Unix seconds
	Digest  []byte    `json:"digest"`
}

func holdWindow(start time.Time, sealed []entry) heldWindow {
	h, sum := heldWindow{Start: start, Count: len(sealed)}, sha256.New()
	for _, e := range sealed {
		fmt.Fprintf(sum, "%x %x %s %d\n", e.key, e.value, e.class.Shard, e.expires)
		if e.expires != 0 && (h.Expires == 0 || e.expires < h.Expires) {
			h.Expires = e.expires
		}
	}
	h.Digest = sum.Sum(nil)
	return h
}

// heldBefore returns the held windows that start before end.
func (s *seal) heldBefore(end time.Time) []heldWindow {
	n, _ := slices.BinarySearchFunc(s.Held, end, func(h heldWindow, t time.Time) int { return h.Start.Compare(t) })
	return s.Held[:n]
}

// problems compares the window's members, as they were found, with what was held.
func (h heldWindow) problems(found []entry, now time.Time) []Problem {
	switch missing := h.Count - len(found); {
	case h.Expires != 0 && h.Expires <= now.Unix():
	case missing > 0:
		return []Problem{changeProblem(Removed, h.Start, missing)}
	case !bytes.Equal(holdWindow(h.Start, found).Digest, h.Digest):
		return []Problem{changeProblem(Altered, h.Start, 1)}
	}
	return nil
}

// members tells a held window's records from those that joined them. It needs no signature: with
// any other members the window's digest differs.
type members map[memberID]bool

type memberID [8]byte

func (m members) has(e entry) bool { return m[memberID(e.key[:])] }

const memberBytesPerItem = 256 << 10

func membersPrefix(start time.Time) string { return "held#" + timeKey(start) + "#" }

func (l *Log) saveMembers(ctx context.Context, start time.Time, sealed []entry, expires time.Time) error {
	var ids []byte
	for _, e := range sealed {
		ids = append(ids, e.key[:len(memberID{})]...)
	}
	for i, part := range slices.Collect(slices.Chunk(ids, memberBytesPerItem)) {
		key := store.Key{Partition: headKey.Partition, Sort: fmt.Sprint(membersPrefix(start), i)}
		if _, err := l.Table.Put(ctx, store.Item{Key: key, Value: part, Expires: expires}, store.Always); err != nil {
			return err
		}
	}
	return nil
}

// loadMembers returns those of all the given windows.
func (l *Log) loadMembers(ctx context.Context, windows ...heldWindow) (members, error) {
	all := members{}
	for _, h := range windows {
		items, err := l.Table.Query(ctx, store.Prefix(headKey.Partition, membersPrefix(h.Start)))
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			for rest := item.Value; len(rest) >= len(memberID{}); rest = rest[len(memberID{}):] {
				all[memberID(rest)] = true
			}
		}
	}
	return all, nil
}

// maxSearchSteps bounds the search for the records that joined one class before its window was held.
const maxSearchSteps = 1 << 20

// findJoined returns the indexes of the records without which a class matches its digest, or nil.
// It tries the latest first. gaveUp means that there were too many ways to choose them.
func findJoined(found []entry, sealed classDigest) (joined []int, gaveUp bool) {
	steps, surplus := 0, sealed.Keys
	for _, e := range found {
		surplus ^= e.checksum()
	}
	matches := func() bool {
		var rest windowDigest
		for i, e := range found {
			if !slices.Contains(joined, i) {
				rest.add(e)
			}
		}
		return bytes.Equal(rest.sum()[0].Digest, sealed.Digest)
	}
	var search func(below int, surplus uint32) bool
	search = func(below int, surplus uint32) bool {
		wanted := len(found) - sealed.Count - len(joined)
		if wanted == 0 {
			return surplus == 0 && matches()
		}
		for i := below - 1; i >= wanted-1 && steps < maxSearchSteps; i-- {
			steps++
			if joined = append(joined, i); search(i, surplus^found[i].checksum()) {
				return true
			}
			joined = joined[:len(joined)-1]
		}
		return false
	}
	if search(len(found), surplus) {
		return joined, false
	}
	return nil, steps >= maxSearchSteps
}

// withoutJoined returns the records of a window less those that joined it after an early seal.
// A class that cannot be split is returned whole, and so differs from its seal.
func withoutJoined(found []entry, sealed []classDigest) (kept []entry, gaveUp bool) {
	byClass, covered := map[recordClass][]entry{}, map[entry]bool{}
	for _, e := range found {
		byClass[e.class] = append(byClass[e.class], e)
	}
	for _, g := range sealed {
		class := byClass[g.Class]
		for _, e := range class {
			covered[e] = true
		}
		if len(class) > g.Count {
			joined, tooMany := findJoined(class, g)
			for _, i := range joined {
				delete(covered, class[i])
			}
			gaveUp = gaveUp || tooMany
		}
	}
	return slices.DeleteFunc(slices.Clone(found), func(e entry) bool { return !covered[e] }), gaveUp
}
