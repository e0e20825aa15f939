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

// A seal is the signed digest of the records written from From up to Through. All of them are in its last
// window: the earlier ones were empty.
type seal struct {
	From    time.Time     `json:"from"`
	Through time.Time     `json:"through"`
	Groups  []classDigest `json:"groups,omitempty"`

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

type signedSeal struct {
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

func (s *seal) key() store.Key { return store.Key{Partition: chainPartition, Sort: timeKey(s.From)} }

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

func (d *windowDigest) add(item store.Item) {
	c, expires := recordClass{Shard: item.Partition[len(item.Partition)-2:]}, store.ExpirySeconds(item.Expires)
	if expires != 0 {
		c.Retention = expires - store.ExpirySeconds(keyTime(item.Sort))
	}
	i, ok := d.index[c]
	if !ok {
		if d.index == nil {
			d.index = map[recordClass]int{}
		}
		i, d.index[c] = len(d.groups), len(d.groups)
		d.groups, d.hashes = append(d.groups, classDigest{Class: c, Expires: expires}), append(d.hashes, sha256.New())
	}
	key, value := sha256.Sum256([]byte(item.Sort)), sha256.Sum256(item.Value)
	d.hashes[i].Write(append(key[:], value[:]...))
	d.groups[i].Keys ^= binary.BigEndian.Uint32(key[:])
	d.groups[i].Count++
	d.count++
	d.expires = later(d.expires, item.Expires)
}

func (d *windowDigest) sum() []classDigest {
	for i := range d.groups {
		d.groups[i].Digest = d.hashes[i].Sum(nil)
	}
	return d.groups
}
