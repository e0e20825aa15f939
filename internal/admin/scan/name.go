package scan

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"mcpgate/internal/upstream/catalog"
)

const (
	// Names shorter than this differ by a letter all the time.
	minTypoLength = 8
	maxTypoLength = 64
	// maxBucket keeps look-ups constant when hundreds of servers share a name.
	maxBucket = 4
)

// A nameIndex finds similar names by key, without comparing every pair.
type nameIndex struct {
	own       map[[2]string]bool // by server and name
	exact     map[string][]*tool
	skeletons map[string][]*tool
	deletions map[string][]*tool // by skeleton with any one letter deleted
}

func indexNames(tools []*tool) *nameIndex {
	x := &nameIndex{map[[2]string]bool{}, map[string][]*tool{}, map[string][]*tool{}, map[string][]*tool{}}
	for _, t := range tools {
		if t.of != catalog.Tool || t.definition.Text("name") == "" {
			continue
		}
		key := [2]string{t.server, t.name}
		if x.own[key] {
			t.report(malformed, Medium, "/name", "The server lists this name more than once.")
		}
		x.own[key] = true
		addToBucket(x.exact, t.name, t)
		shape := skeleton(t.name)
		addToBucket(x.skeletons, shape, t)
		for _, deletion := range deletions(shape) {
			addToBucket(x.deletions, deletion, t)
		}
	}
	return x
}

// addToBucket keeps one tool for each server and each spelling that is new to the bucket.
func addToBucket(buckets map[string][]*tool, key string, t *tool) {
	bucket := buckets[key]
	sameServer := slices.ContainsFunc(bucket, func(other *tool) bool { return other.server == t.server })
	sameName := slices.ContainsFunc(bucket, func(other *tool) bool { return other.name == t.name })
	if len(bucket) < maxBucket && !sameServer && (!sameName || len(bucket) == 1) {
		buckets[key] = append(bucket, t)
	}
}

// deletions returns shape with each one of its letters deleted.
func deletions(shape string) []string {
	if len(shape) < minTypoLength || len(shape) > maxTypoLength {
		return nil
	}
	list := make([]string, len(shape))
	for i := range list {
		list[i] = shape[:i] + shape[i+1:]
	}
	return list
}

// checkLookAlikes reports the most serious resemblance to another server's tool.
func (x *nameIndex) checkLookAlikes(t *tool) {
	report := func(severity Severity, message string, candidates []*tool, accept func(*tool) bool) bool {
		i := slices.IndexFunc(candidates, func(other *tool) bool { return other.server != t.server && accept(other) })
		if i >= 0 {
			t.report(lookAlike, severity, "/name", message, candidates[i].name, candidates[i].server)
		}
		return i >= 0
	}
	shape := skeleton(t.name)
	disguised := func(other *tool) bool { return letters(other.name) != letters(t.name) }
	severity := Medium
	if strings.ContainsFunc(t.name, func(r rune) bool { return r > unicode.MaxASCII }) {
		severity = High
	}
	if report(severity, "The name looks like %s of server %s, but is spelt with other characters.", x.skeletons[shape], disguised) {
		return
	}
	if report(Low, "The name reads the same as %s of server %s.", x.skeletons[shape], func(*tool) bool { return true }) {
		return
	}
	near := slices.Clone(x.deletions[shape])
	for _, deletion := range deletions(shape) {
		near = append(append(near, x.skeletons[deletion]...), x.deletions[deletion]...)
	}
	report(Low, "The name is one slip away from %s of server %s.", near, func(other *tool) bool { return oneTypo(shape, skeleton(other.name)) })
}

// oneTypo reports whether a and b differ by one letter or one swap, other than a plural.
func oneTypo(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	if len(a) == 2 && len(b) == 2 {
		return a[0] == b[1] && a[1] == b[0]
	}
	return len(a) <= 1 && len(b) <= 1 && a+b != "s"
}

// checkMentions looks for names of other servers' tools. A name that is one plain
// word, such as "search", is just prose.
func (x *nameIndex) checkMentions(t *tool, text string, place func() string) {
	boundary := func(r rune) bool {
		return r > unicode.MaxASCII || r != '_' && r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}
	for word := range strings.FieldsFuncSeq(text, boundary) {
		name := word
		if _, after, ok := strings.Cut(word, "__"); ok && x.exact[word] == nil {
			name = after
		}
		owners := x.exact[name]
		if len(owners) == 0 || word == text || x.own[[2]string{t.server, name}] || len(words(name)) < 2 {
			continue
		}
		t.report(otherServer, Medium, place(), "The text mentions %s, a tool of server %s.", name, owners[0].server)
		return
	}
}

// letters returns a name without case or separators.
func letters(name string) string { return strings.Join(words(name), "") }

// skeleton returns one spelling for names that look the same.
func skeleton(name string) string {
	return strings.ReplaceAll(strings.Map(func(r rune) rune {
		switch r = latin(r); r {
		case '0':
			return 'o'
		case '1', 'i':
			return 'l'
		}
		return r
	}, letters(norm.NFKD.String(name))), "rn", "m")
}

// latin returns the Latin letter that a lower-case Cyrillic or Greek one looks like.
func latin(r rune) rune {
	const foreign, lookAlikes = "аеорсухіјѕԁһкмтԛԝӏαεικνορτυχıɡ", "aeopcyxijsdhkmtqwlaeikvoptuxig"
	if r <= unicode.MaxASCII {
		return r
	}
	// Each of those letters takes two bytes.
	if i := strings.IndexRune(foreign, r); i >= 0 {
		return rune(lookAlikes[i/2])
	}
	return r
}
