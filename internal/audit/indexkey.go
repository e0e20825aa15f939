package audit

import (
	"hash/crc32"
	"strings"
	"unicode"

	"mcpgate/internal/mcp/wire"
)

// An IndexKey is a hash of a name under which the index lists records. Several names can have the same one:
// the index only says which records to read, and the filter decides.
type IndexKey uint32

// indexKey is the same for every spelling that a filter takes for one name: in any case, with spaces, or with an issuer's last slash.
func indexKey(kind, name string) IndexKey {
	return IndexKey(crc32.ChecksumIEEE([]byte(kind + " " + strings.Map(fold, name))))
}

func fold(c rune) rune {
	if c == '/' || unicode.IsSpace(c) {
		return -1
	}
	least := unicode.ToLower(c)
	for first, other := least, unicode.SimpleFold(least); other != first; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}

func tenantKey(id string) IndexKey { return indexKey("tenant", id) }

func agentKey(id string) IndexKey { return indexKey("agent", id) }

// PersonKeys lead to the records of callers and operators, each given by a name or as ISSUER#SUBJECT.
func PersonKeys(names ...string) (keys []IndexKey) {
	for _, name := range names {
		keys = append(keys, indexKey("person", name))
	}
	return keys
}

// RunNameKey leads to the records that show a run's name.
func RunNameKey(name string) IndexKey { return indexKey("run", name) }

// RunIDKey leads to the records with a run's id. The empty id stands for those that have only a name. The part of an
// id before its hyphen, which is the digest of a name, stands for those in which that name is masked or cut.
func RunIDKey(id string) IndexKey { return indexKey("run id", id) }

// indexKeys returns those under which the record is listed.
func (r *Record) indexKeys() (keys []IndexKey) {
	if r.Tenant != "" {
		keys = append(keys, tenantKey(r.Tenant))
	}
	if r.Agent != "" {
		keys = append(keys, agentKey(r.Agent))
	}
	names := []string{r.Person, r.Operator}
	if r.Person == "" && r.Operator == "" {
		names[0] = r.Subject
	}
	if r.Subject != "" {
		names = append(names, r.Issuer+"#"+r.Subject)
	}
	for _, name := range names {
		if name != "" {
			keys = append(keys, PersonKeys(name)...)
		}
	}
	if r.Run != "" || r.RunID != "" {
		keys = append(keys, RunNameKey(r.Run), RunIDKey(r.RunID))
		if digest, _, _ := strings.Cut(r.RunID, "-"); !strings.HasPrefix(wire.Digest([]byte(r.Run)), digestPrefix+digest) {
			keys = append(keys, RunIDKey(digest))
		}
	}
	return keys
}
