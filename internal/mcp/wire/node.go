package wire

import (
	"bytes"
	"errors"
	"hash/maphash"
	"iter"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Node is a value in a JSON text that is read in place. It is the way to look into a caller's arguments:
// an Object takes eight times the text of small members, and decoded values up to forty.
// The zero Node is an absent value.
type Node struct {
	index      *index
	start, end uint32
	ordinal    uint32 // how many objects and arrays open before it
}

// An index lets a reader step over an object or an array without reading it.
type index struct {
	text       []byte
	containers []container
	depth      int
	few        [4]container
}

type container struct {
	end  uint32 // the offset past its closing bracket
	next uint32 // the ordinal of the first container after that
}

var errTooLong = errors.New("the JSON text is longer than 4 GiB")

// ParseNode returns the root of v, which it aliases. It allows duplicate names.
func ParseNode(v []byte) (Node, error) {
	s := newScanner(v, verbatim)
	defer s.release()
	text, err := s.value()
	if err == nil {
		err = s.end()
	}
	if err != nil {
		return Node{}, err
	}
	if uint64(len(text)) > math.MaxUint32 {
		return Node{}, errTooLong
	}
	x := &index{text: text}
	x.containers = x.few[:0]
	if count := countOutsideStrings(text, '{', '['); count > len(x.few) {
		x.containers = make([]container, 0, count)
	}
	x.build()
	return Node{index: x, end: uint32(len(text))}, nil
}

func countOutsideStrings(text []byte, a, b byte) (count int) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = endOfString(text, i) - 1
		case a, b:
			count++
		}
	}
	return count
}

func (x *index) build() {
	var open uint32 // While a container is open, its next holds its parent.
	for i, depth := 0, 0; i < len(x.text); i++ {
		switch x.text[i] {
		case '"':
			i = endOfString(x.text, i) - 1
		case '{', '[':
			x.containers = append(x.containers, container{next: open})
			open, depth = uint32(len(x.containers)-1), depth+1
			x.depth = max(x.depth, depth)
		case '}', ']':
			closed := &x.containers[open]
			open, depth = closed.next, depth-1
			*closed = container{end: uint32(i + 1), next: uint32(len(x.containers))}
		}
	}
}

// read returns the first value or name from an offset on, or the zero Node if the container ends first.
func (x *index) read(at, ordinal uint32) Node {
	for ; ; at++ {
		switch x.text[at] {
		case ' ', '\t', '\r', '\n', ',', ':':
		case '}', ']':
			return Node{}
		case '{', '[':
			return Node{x, at, x.containers[ordinal].end, ordinal}
		case '"':
			return Node{x, at, uint32(endOfString(x.text, int(at))), ordinal}
		default:
			end := at + 1
			for c := x.text[end]; c > ' ' && c != ',' && c != '}' && c != ']'; c = x.text[end] {
				end++
			}
			return Node{x, at, end, ordinal}
		}
	}
}

func (n Node) first() Node { return n.index.read(n.start+1, n.ordinal+1) }

func (n Node) next() Node {
	if n.IsContainer() {
		return n.index.read(n.end, n.index.containers[n.ordinal].next)
	}
	return n.index.read(n.end, n.ordinal)
}

// Raw returns the value's text, or nil if it is absent.
func (n Node) Raw() jsontext.Value {
	if n.index == nil {
		return nil
	}
	return n.index.text[n.start:n.end:n.end]
}

// Kind returns the value's kind, or 0 if it is absent.
func (n Node) Kind() jsontext.Kind {
	if n.index == nil {
		return 0
	}
	c := n.index.text[n.start]
	if c == '-' || '0' <= c && c <= '9' {
		return '0'
	}
	return jsontext.Kind(c)
}

// IsContainer reports whether the value is an object or an array.
func (n Node) IsContainer() bool { kind := n.Kind(); return kind == '{' || kind == '[' }

// Offset returns where the value starts in the root's text. No two values or names share one.
func (n Node) Offset() int { return int(n.start) }

// RootDepth returns how deep the whole text is nested.
func (n Node) RootDepth() int { return n.index.depth }

// Text returns what a string says, which may alias its JSON. It must not be called for another kind.
func (n Node) Text() []byte {
	quoted := n.Raw()
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted) // As in appendQuoted.
	return text
}

// Items yields an array's items with their positions, and nothing for another kind.
func (n Node) Items() iter.Seq2[int, Node] {
	return func(yield func(int, Node) bool) {
		if n.Kind() != '[' {
			return
		}
		for i, item := 0, n.first(); item.index != nil && yield(i, item); i++ {
			item = item.next()
		}
	}
}

// Members yields an object's names and values, and nothing for another kind.
func (n Node) Members() iter.Seq2[Node, Node] {
	return func(yield func(name, value Node) bool) {
		if n.Kind() != '{' {
			return
		}
		for name := n.first(); name.index != nil; {
			value := name.next()
			if !yield(name, value) {
				return
			}
			name = value.next()
		}
	}
}

// Len counts an object's members or an array's items.
func (n Node) Len() (count int) {
	if !n.IsContainer() {
		return 0
	}
	for child := n.first(); child.index != nil; child = child.next() {
		count++
	}
	if n.Kind() == '{' {
		return count / 2
	}
	return count
}

// Get returns an object's named value. Of duplicates it takes the last, as Object.Get does.
func (n Node) Get(name string) (found Node) {
	for other, value := range n.Members() {
		if string(other.Text()) == name {
			found = value
		}
	}
	return found
}

// Item returns an array's item at a position.
func (n Node) Item(position int) Node {
	for i, item := range n.Items() {
		if i == position {
			return item
		}
	}
	return Node{}
}

// RepeatedName returns a name that some object in the value has twice, or the zero Node.
// It takes 8 bytes for each name of an object, where the decoder's own check takes about 100.
func (n Node) RepeatedName() Node {
	for _, item := range n.Items() {
		if name := item.RepeatedName(); name.index != nil {
			return name
		}
	}
	if n.Kind() != '{' {
		return Node{}
	}
	names := make([]uint64, 0, 16) // half a hash of each name, and its offset
	if count := n.Len(); count > cap(names) {
		names = make([]uint64, 0, count)
	}
	for name, value := range n.Members() {
		if inner := value.RepeatedName(); inner.index != nil {
			return inner
		}
		names = append(names, maphash.Bytes(nameSeed, name.Text())<<32|uint64(name.start))
	}
	slices.Sort(names)
	for i, a := range names {
		for _, b := range names[i+1:] {
			if a>>32 != b>>32 {
				break
			}
			if name := n.index.read(uint32(b), 0); bytes.Equal(name.Text(), n.index.read(uint32(a), 0).Text()) {
				return name
			}
		}
	}
	return Node{}
}

var nameSeed = maphash.MakeSeed()
