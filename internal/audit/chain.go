package audit

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
)

// chainPartition holds the seals, each under the time at which its predecessor ends. So a seal has
// one successor, and of two sealers that race, one loses a conditional put.
const chainPartition = "seal#chain"

// headKey holds a copy of a recent seal, which never expires. It shows that newer seals are gone,
// and carries the chain over a pause that outlasts them all.
var headKey = store.Key{Partition: "seal#head", Sort: "head"}

// A seal is the signed digest of the records written from From up to Through. All of them are in its last
// window: the earlier ones were empty.
type seal struct {
	From    time.Time     `json:"from"`
	Through time.Time     `json:"through"`
	Groups  []classDigest `json:"groups,omitempty"`
	// EmptySince is set in a seal without records, so that the index knows of a quiet stretch without reading it.
	EmptySince time.Time `json:"empty_since,omitzero"`

	Made  time.Time `json:"made"`
	Began time.Time `json:"began"` // when the chain's first seal was made
	// Expires is no earlier than that of the records or of the previous seal, so the chain shortens only at its start.
	Expires         time.Time `json:"expires"`
	Previous        string    `json:"previous,omitzero"` // its MAC
	PreviousExpires time.Time `json:"previous_expires,omitzero"`
	HeadLost        bool      `json:"head_lost,omitzero"` // the sealer found the head gone or altered

	// These are set only once a clock has been set back.
	Generation int          `json:"generation,omitzero"` // how many rewinds came before
	Rewinds    []rewind     `json:"rewinds,omitempty"`
	Held       []heldWindow `json:"held,omitempty"`     // from Through on, in order
	Findings   []Problem    `json:"findings,omitempty"` // how records differed from the early seals that this one replaces

	mac    string
	stored []byte
}

type signedSeal struct {
	Seal jsontext.Value `json:"seal"`
	MAC  string         `json:"mac"`
}

// A signer is the key of the chain.
type signer []byte

func (key signer) mac(body []byte) string { return key.macFor("seal", body) }

func (key signer) macFor(purpose string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("mcpgate audit " + purpose + "\n"))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func (key signer) sign(s *seal) {
	body := wire.MustMarshal(s)
	s.mac = key.mac(body)
	s.stored = wire.MustMarshal(signedSeal{body, s.mac})
}

// verified returns the seal in an item, or nil unless it was signed with the key and is stored under its own
// key or the head's.
func (key signer) verified(item store.Item) *seal {
	s, body := parseSeal(item)
	if s == nil || !hmac.Equal([]byte(s.mac), []byte(key.mac(body))) || item.Key != headKey && item.Key != s.key() {
		return nil
	}
	return s
}

// parseSeal does not verify the MAC.
func parseSeal(item store.Item) (_ *seal, body []byte) {
	var e signedSeal
	s := &seal{stored: item.Value}
	if wire.Unmarshal(item.Value, &e) != nil || wire.Unmarshal(e.Seal, s) != nil {
		return nil, nil
	}
	s.mac = e.MAC
	return s, e.Seal
}

func (s *seal) key() store.Key { return sealKey(s.Generation, s.From) }

func sealKey(generation int, from time.Time) store.Key {
	return store.Key{Partition: chainPartition, Sort: generationPrefix(generation) + timeKey(from)}
}

// generationPrefix sorts each generation's keys after those of the one before.
func generationPrefix(generation int) string {
	if generation == 0 {
		return ""
	}
	return fmt.Sprintf("g%08x#", generation)
}

// sealTime returns the time in a seal's sort key, or zero if there is none.
func sealTime(sort string) time.Time {
	if strings.HasPrefix(sort, "g") {
		_, sort, _ = strings.Cut(sort, "#")
	}
	return keyTime(sort)
}

// emptySince returns a time from which no record was sealed.
func (s *seal) emptySince() time.Time { return cmp.Or(s.EmptySince, s.Through) }

func (s *seal) isRewind() bool { return s.Through.Before(s.From) }

// nextGeneration is that of the seal's successor.
func (s *seal) nextGeneration() int {
	if s.isRewind() {
		return s.Generation + 1
	}
	return s.Generation
}

// follows reports whether s is further along the chain than other, which may be nil.
func (s *seal) follows(other *seal) bool {
	return other == nil || cmp.Or(cmp.Compare(s.nextGeneration(), other.nextGeneration()), s.Through.Compare(other.Through)) > 0
}

// A chainEnd is what the table holds at the end of the chain.
type chainEnd struct {
	head   store.Item
	newest *seal // the head, or a newer seal if the last run was cut short; nil if neither is genuine
	empty  bool
}

func (l *Log) chainEnd(ctx context.Context, key signer) (end chainEnd, _ error) {
	last, err := l.Table.Query(ctx, store.Range{Partition: chainPartition, Descending: true, Limit: 1})
	if err != nil {
		return end, err
	}
	if end.head, err = l.head(ctx); err != nil {
		return end, err
	}
	end.newest, end.empty = key.verified(end.head), len(last) == 0 && end.head.Version == ""
	for _, item := range last {
		if s := key.verified(item); s != nil && s.follows(end.newest) {
			end.newest = s
		}
	}
	return end, nil
}

// unverifiedHead is for readers that have no key. It is nil if there is none.
func (l *Log) unverifiedHead(ctx context.Context) (*seal, error) {
	item, err := l.head(ctx)
	head, _ := parseSeal(item)
	return head, err
}

// head returns the head's item, which has no version if it is absent.
func (l *Log) head(ctx context.Context) (store.Item, error) {
	item, err := l.Table.Get(ctx, headKey)
	if errors.Is(err, store.ErrNotFound) {
		return store.Item{}, nil
	}
	return item, err
}

// A recordClass is the records of a window that share a shard and a retention, and so expire together.
type recordClass struct {
	Shard     string `json:"shard"`
	Retention int64  `json:"retention"` // in seconds; 0 for a record that never expires
}

// A classDigest is what a seal holds for one recordClass.
type classDigest struct {
	Class   recordClass `json:"class"`
	Count   int         `json:"count"`
	Expires int64       `json:"expires"` // when the first of them does, in Unix seconds
	Digest  []byte      `json:"digest"`  // of the records, in order
	// Keys is a checksum of their keys. It proves nothing, but tells altered records from exchanged ones.
	Keys uint32 `json:"keys"`
}

// A windowDigest digests the records of one window.
type windowDigest struct {
	groups  []classDigest
	hashes  []hash.Hash
	index   map[recordClass]int
	count   int
	expires time.Time // when the last record does
}

// An entry is what a digest takes of one record.
type entry struct {
	class      recordClass
	expires    int64
	key, value [sha256.Size]byte
}

func entryOf(item store.Item) entry {
	e := entry{
		class: recordClass{Shard: item.Partition[len(item.Partition)-2:]}, expires: store.ExpirySeconds(item.Expires),
		key: sha256.Sum256([]byte(item.Sort)), value: sha256.Sum256(item.Value),
	}
	if e.expires != 0 {
		e.class.Retention = e.expires - store.ExpirySeconds(keyTime(item.Sort))
	}
	return e
}

func (e entry) checksum() uint32 { return binary.BigEndian.Uint32(e.key[:]) }

func (d *windowDigest) add(e entry) {
	i, ok := d.index[e.class]
	if !ok {
		if d.index == nil {
			d.index = map[recordClass]int{}
		}
		i, d.index[e.class] = len(d.groups), len(d.groups)
		d.groups, d.hashes = append(d.groups, classDigest{Class: e.class, Expires: e.expires}), append(d.hashes, sha256.New())
	}
	d.hashes[i].Write(append(e.key[:], e.value[:]...))
	d.groups[i].Keys ^= e.checksum()
	d.groups[i].Count++
	d.count++
	d.expires = later(d.expires, time.Unix(e.expires, 0).UTC())
}

func (d *windowDigest) sum() []classDigest {
	for i := range d.groups {
		d.groups[i].Digest = d.hashes[i].Sum(nil)
	}
	return d.groups
}
