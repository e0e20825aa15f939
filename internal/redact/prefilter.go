package redact

import (
	"bytes"
	"encoding/binary"
)

const (
	gramSize  = 4
	maxAnchor = 32
	gramBits  = 14
)

// A prefilter proves, without reading most of a text, that no needle is in it.
//
// Each needle has an anchor: a run of bytes that JSON encoders leave alone. An anchor of n bytes covers a
// whole four-byte gram at some multiple of n-3, so only those grams need a look. An anchor can hide only
// behind a needless escape, such as \u0041, and any of those fails the proof.
type prefilter struct {
	anchors [][]byte
	stride  int // less than 1 if some needle has no anchor
	grams   [1 << gramBits / 64]uint64
}

func newPrefilter(needles [][]byte) *prefilter {
	f := &prefilter{stride: maxAnchor}
	for _, needle := range needles {
		anchor := anchorOf(needle)
		f.anchors = append(f.anchors, anchor)
		f.stride = min(f.stride, len(anchor)-gramSize+1)
		for at := 0; at+gramSize <= len(anchor); at++ {
			bit := hashGram(anchor[at:])
			f.grams[bit/64] |= 1 << (bit % 64)
		}
	}
	return f
}

// anchorOf takes the end of the longest run, since tokens of one kind start alike.
func anchorOf(needle []byte) (anchor []byte) {
	for at := 0; at < len(needle); at++ {
		end := skip(needle, at, isWord)
		if end-at >= len(anchor) {
			anchor = needle[at:end]
		}
		at = end
	}
	return anchor[max(0, len(anchor)-maxAnchor):]
}

func hashGram(text []byte) uint32 {
	return binary.LittleEndian.Uint32(text) * 0x9E3779B1 >> (32 - gramBits)
}

// provesAbsent reports that text holds no needle, under any number of layers of escapes. False proves nothing.
func (f *prefilter) provesAbsent(text []byte) bool {
	if f.stride < 1 {
		return false
	}
	for at := 0; at+gramSize <= len(text); at += f.stride {
		if bit := hashGram(text[at:]); f.grams[bit/64]&(1<<(bit%64)) != 0 && f.anchoredNear(text, at) {
			return false
		}
	}
	return !hasNeedlessEscape(text)
}

func (f *prefilter) anchoredNear(text []byte, at int) bool {
	window := text[max(0, at-maxAnchor):min(len(text), at+maxAnchor)]
	for _, anchor := range f.anchors {
		if bytes.Contains(window, anchor) {
			return true
		}
	}
	return false
}

// hasNeedlessEscape counts an escaped backslash or percent sign too, as it may open an escape of the next layer.
func hasNeedlessEscape(text []byte) bool {
	for {
		at := bytes.Index(text, []byte(`\u`))
		if at < 0 {
			return false
		}
		if r, ok := codeUnit(text[at:]); ok && r < 0x80 && (isWord(byte(r)) || r == '\\' || r == '%') {
			return true
		}
		text = text[at+2:]
	}
}
