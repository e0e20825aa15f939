package audit

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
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

// A seal vouches for the records written from From up to Through. All of them are in its last
// window: the earlier ones were empty.
type seal struct {
	From    time.Time `json:"from"`
	Through time.Time `json:"through"`
	Groups  []group   `json:"groups,omitempty"`

	Made  time.Time `json:"made"`
	Began time.Time `json:"began"` // when the chain's first seal was made
	// Expires is no earlier than that of the records or of the previous seal, so the chain shortens only at its start.
	Expires         time.Time `json:"expires"`
	Previous        string    `json:"previous,omitzero"` // its MAC
	PreviousExpires time.Time `json:"previous_expires,omitzero"`
	HeadLost        bool      `json:"head_lost,omitzero"` // the sealer found the head gone or altered

	mac    string
	stored []byte
}

type envelope struct {
	Seal jsontext.Value `json:"seal"`
	MAC  string         `json:"mac"`
}

// A signer is the key of the chain.
type signer []byte

func (key signer) mac(body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("mcpgate audit seal\n"))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func (key signer) sign(s *seal) {
	body := wire.MustMarshal(s)
	s.mac = key.mac(body)
	s.stored = wire.MustMarshal(envelope{body, s.mac})
}

// open returns the seal in an item, or nil unless it was signed with the key and is in its place.
func (key signer) open(item store.Item) *seal {
	s, body := parseSeal(item)
	if s == nil || !hmac.Equal([]byte(s.mac), []byte(key.mac(body))) || item.Key != headKey && item.Key != s.key() {
		return nil
	}
	return s
}

// parseSeal does not check what it reads.
func parseSeal(item store.Item) (_ *seal, body []byte) {
	var e envelope
	s := &seal{stored: item.Value}
	if wire.Unmarshal(item.Value, &e) != nil || wire.Unmarshal(e.Seal, s) != nil {
		return nil, nil
	}
	s.mac = e.MAC
	return s, e.Seal
}

func (s *seal) key() store.Key { return store.Key{Partition: chainPartition, Sort: timeKey(s.From)} }

// head returns the head's item, which has no version if it is absent.
func (l *Log) head(ctx context.Context) (store.Item, error) {
	item, err := l.Table.Get(ctx, headKey)
	if errors.Is(err, store.ErrNotFound) {
		return store.Item{}, nil
	}
	return item, err
}

// A class is the records of a window that share a shard and a retention, and so expire together.
type class struct {
	Shard     string `json:"shard"`
	Retention int64  `json:"retention"` // in seconds; 0 for a record that never expires
}

// A group is what a seal knows of a class.
type group struct {
	Class   class  `json:"class"`
	Count   int    `json:"count"`
	Expires int64  `json:"expires"` // when the first of them does, in Unix seconds
	Digest  []byte `json:"digest"`  // of the records, in order
	// Keys is a checksum of their keys. It proves nothing, but tells altered records from exchanged ones.
	Keys uint32 `json:"keys"`
}

// A tally digests the records of one window.
type tally struct {
	groups  []group
	hashes  []hash.Hash
	index   map[class]int
	count   int
	expires time.Time // when the last record does
}

func (t *tally) add(item store.Item) {
	c, expires := class{Shard: item.Partition[len(item.Partition)-2:]}, store.ExpirySeconds(item.Expires)
	if expires != 0 {
		c.Retention = expires - store.ExpirySeconds(keyTime(item.Sort))
	}
	i, ok := t.index[c]
	if !ok {
		if t.index == nil {
			t.index = map[class]int{}
		}
		i, t.index[c] = len(t.groups), len(t.groups)
		t.groups, t.hashes = append(t.groups, group{Class: c, Expires: expires}), append(t.hashes, sha256.New())
	}
	key, value := sha256.Sum256([]byte(item.Sort)), sha256.Sum256(item.Value)
	t.hashes[i].Write(append(key[:], value[:]...))
	t.groups[i].Keys ^= binary.BigEndian.Uint32(key[:])
	t.groups[i].Count++
	t.count++
	t.expires = later(t.expires, item.Expires)
}

func (t *tally) sum() []group {
	for i := range t.groups {
		t.groups[i].Digest = t.hashes[i].Sum(nil)
	}
	return t.groups
}
