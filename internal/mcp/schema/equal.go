package schema

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
)

// A key is the same for values that JSON Schema calls equal, such as 1 and 1.0, or objects in another order.
// It is a short value itself, or else a digest.
type key [20]byte

func newKey(kind jsontext.Kind, content []byte) (k key) {
	k[0] = byte(kind)
	if len(content) <= len(k)-2 {
		k[1] = byte(copy(k[2:], content))
		return k
	}
	digest := sha256.Sum256(content)
	k[1] = math.MaxUint8
	copy(k[2:], digest[:])
	return k
}

func keyOf(b *budget, v wire.Node) key {
	b.read(v)
	switch kind := v.Kind(); kind {
	case '"':
		return newKey(kind, v.Text())
	case '0':
		var room [40]byte
		n := parseNumber(v.Raw(), room[:])
		return newKey(kind, binary.BigEndian.AppendUint64(append(n.digits, byte(n.sign)), uint64(n.exponent)))
	case '[':
		b.spend(4)
		var room [16 * len(key{})]byte
		content := room[:0]
		for _, item := range v.Items() {
			if len(content) == len(room) { // What came before is folded into one key, of a kind that no value has.
				folded := newKey(']', content)
				content = append(room[:0], folded[:]...)
			}
			k := keyOf(b, item)
			content = append(content, k[:]...)
		}
		return newKey(kind, content)
	case '{':
		return objectKey(b, v)
	default:
		return newKey(kind, nil)
	}
}

func objectKey(b *budget, v wire.Node) key {
	members := make([]key, 0, v.Len())
	for name, value := range v.Members() {
		b.spend(8)
		nameKey, valueKey := keyOf(b, name), keyOf(b, value)
		members = append(members, newKey(':', append(nameKey[:], valueKey[:]...)))
	}
	slices.SortFunc(members, func(a, b key) int { return bytes.Compare(a[:], b[:]) })
	var all key
	for _, member := range members {
		all = newKey('}', append(all[:], member[:]...))
	}
	return all
}

// A valueSet holds the values of an enum or a const.
type valueSet struct {
	keys  map[key]bool
	kinds []jsontext.Kind
}

func newValueSet(values []any) valueSet {
	set := valueSet{keys: make(map[key]bool, len(values))}
	encoded, _ := json.Marshal(values) // They were decoded from JSON, with this package's Number.
	list, _ := wire.ParseNode(encoded)
	unlimited := &budget{ctx: context.Background(), limit: math.MaxInt}
	for _, value := range list.Items() {
		if set.keys[keyOf(unlimited, value)] = true; !slices.Contains(set.kinds, value.Kind()) {
			set.kinds = append(set.kinds, value.Kind())
		}
	}
	return set
}

func (s valueSet) has(b *budget, v wire.Node) bool {
	return slices.Contains(s.kinds, v.Kind()) && s.keys[keyOf(b, v)]
}

// firstRepeat returns the positions of the first item that equals an earlier one, and of that one.
func firstRepeat(b *budget, array wire.Node) (positions [2]int, found bool) {
	if array.Item(1).Kind() == 0 {
		return positions, false
	}
	seen := map[key]int32{}
	for i, item := range array.Items() {
		b.spend(4)
		k := keyOf(b, item)
		if earlier, ok := seen[k]; ok {
			return [2]int{int(earlier), i}, true
		}
		seen[k] = int32(i)
	}
	return positions, false
}
