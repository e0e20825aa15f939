package config

import (
	"strconv"
	"strings"
)

// A Path leads to a value in a Document. The zero Path is the Document itself.
type Path struct {
	Key   PathKey
	Label string // for people, such as servers[github].url
}

// A PathKey identifies a Path exactly, where a label may leave out a name or be shared by two entries.
type PathKey string

const pathSeparator = "\x00"

// Parent returns the key of the enclosing value, and this value's name in it. k must not be empty.
func (k PathKey) Parent() (parent PathKey, name string) {
	at := strings.LastIndex(string(k), pathSeparator)
	return k[:at], string(k[at+len(pathSeparator):])
}

func (k PathKey) child(name string) PathKey { return k + PathKey(pathSeparator+name) }

// To returns the path that goes on through the named keys.
func (p Path) To(names ...string) Path {
	for _, name := range names {
		label := name
		if !isShowable(name) || !madeOf(name, "_-.$/") {
			label = "…"
		}
		p = Path{p.Key.child(name), join(".", p.Label, label)}
	}
	return p
}

// Item returns the path of a list's element.
func (p Path) Item(index int) Path { return p.Entry(index, "") }

// Entry is Item for an element that people know by its id.
func (p Path) Entry(index int, id string) Path {
	number := strconv.Itoa(index)
	if !isShowable(id) || !madeOf(id, "_-.@") {
		id = number
	}
	return Path{p.Key.child(number), p.Label + "[" + id + "]"}
}
