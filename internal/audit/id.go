package audit

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"sync/atomic"
	"time"
)

// idEncoding keeps the order of the bytes, and has no letters that read as digits.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// An id is 48 bits of milliseconds, 16 of a count that orders one process's ids within a
// millisecond, and 56 random ones.
const idBytes = 15

var idCount atomic.Uint64

// NewID returns the id of a call that begins now. Ids sort by time, and Log.Call needs nothing else.
func NewID(now time.Time) string {
	var id [idBytes]byte
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16|idCount.Add(1)&0xffff)
	_, _ = rand.Read(id[8:]) // It never fails.
	return idEncoding.EncodeToString(id[:])
}

// IsID reports whether text has the form of a call's id.
func IsID(text string) bool {
	_, ok := idTime(text)
	return ok && len(text) == idEncoding.EncodedLen(idBytes)
}

func idTime(id string) (time.Time, bool) {
	decoded, err := idEncoding.DecodeString(id)
	if err != nil || len(decoded) != idBytes {
		return time.Time{}, false
	}
	return time.UnixMilli(int64(binary.BigEndian.Uint64(decoded) >> 16)), true
}
