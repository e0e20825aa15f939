package upstream

import (
	"errors"
	"io"
	"slices"
	"sync"
)

// A buffer is reusable memory that a reply is read into and parsed in.
type buffer struct{ bytes []byte }

const (
	minBuffer = 4 << 10
	maxPooled = 2 << 20 // so that a rare large reply does not stay in memory
)

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer {
	b, _ := buffers.Get().(*buffer)
	return b
}

func (b *buffer) release() {
	if cap(b.bytes) <= maxPooled {
		buffers.Put(b)
	}
}

// read reads a body whose declared length is given, or -1. It stops one byte past limit, so that the caller
// can tell an oversized body.
func (b *buffer) read(body io.Reader, length int64, limit int) ([]byte, error) {
	// Preallocation is capped, since a server can declare any length without sending it.
	b.bytes = slices.Grow(b.bytes[:0], max(int(min(length, int64(limit), maxPooled/2))+1, minBuffer))
	for len(b.bytes) <= limit {
		if n := len(b.bytes); n == cap(b.bytes) {
			b.bytes = append(make([]byte, 0, min(2*n, limit+1)), b.bytes...)
		}
		n, err := body.Read(b.bytes[len(b.bytes):min(cap(b.bytes), limit+1)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return b.bytes, err
		}
	}
	return b.bytes, nil
}
