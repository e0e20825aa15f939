package audit

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
)

// A cell is one second of one shard, which one query reads. Cells sort by time.
type cell int64

// everyCell stands for all the cells of a key that has too many to list.
const everyCell cell = -1

// maxCells keeps the list of one key well within an item.
const maxCells = 30_000

func cellOf(written time.Time, shard int) cell { return cell(written.Unix()*shards + int64(shard)) }

func (c cell) start() time.Time { return time.Unix(int64(c/shards), 0).UTC() }

func (c cell) end() time.Time { return c.start().Add(time.Second) }

func (c cell) shard() int { return int(c % shards) }

// A posting says that a cell holds a record with a key.
type posting struct {
	key  IndexKey
	cell cell
}

// partBytes is the size that a part has on average. A lookup reads one, and a write is billed by the kilobyte.
const partBytes = 8 << 10

func partOf(key IndexKey, parts int) int { return int(uint32(key) % uint32(parts)) }

// encodePostings sorts postings, none of which is before first, and deals them into parts by their key.
// A part has, for each key, its 4 bytes, the number of its cells or 0 for everyCell, and the distances between them.
func encodePostings(postings []posting, first cell) [][]byte {
	slices.SortFunc(postings, func(a, b posting) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.cell, b.cell)) })
	var lists [][]byte
	size := 0
	for rest := slices.Compact(postings); len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[count].key == rest[0].key {
			count++
		}
		list, listed := binary.BigEndian.AppendUint32(nil, uint32(rest[0].key)), rest[:count]
		if count > maxCells || rest[0].cell == everyCell {
			listed = nil
		}
		list = binary.AppendUvarint(list, uint64(len(listed)))
		last := first
		for _, p := range listed {
			list, last = binary.AppendUvarint(list, uint64(p.cell-last)), p.cell
		}
		lists, size, rest = append(lists, list), size+len(list), rest[count:]
	}
	parts := make([][]byte, (size+partBytes-1)/partBytes)
	for _, list := range lists {
		n := partOf(IndexKey(binary.BigEndian.Uint32(list)), len(parts))
		parts[n] = append(parts[n], list...)
	}
	return parts
}

// decodePostings returns those postings of a part whose key is wanted.
func decodePostings(part []byte, first cell, wanted func(IndexKey) bool) (postings []posting, ok bool) {
	number := func() (uint64, bool) {
		n, size := binary.Uvarint(part)
		part = part[max(size, 0):]
		return n, size > 0
	}
	for len(part) > 4 {
		p := posting{IndexKey(binary.BigEndian.Uint32(part)), first}
		part = part[4:]
		count, ok := number()
		keep := wanted(p.key)
		if count == 0 && keep {
			postings = append(postings, posting{p.key, everyCell})
		}
		for ; ok && count > 0; count-- {
			var distance uint64
			distance, ok = number()
			if p.cell += cell(distance); keep {
				postings = append(postings, p)
			}
		}
		if !ok {
			return nil, false
		}
	}
	return postings, len(part) == 0
}
