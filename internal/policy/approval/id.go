package approval

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"mcpgate/internal/store"
)

// An id is arrivalPrefix, its place in the order of arrival in hex, and random characters.
// Earlier versions began it with the request's expiry in hex, which sorts below all of these.
const (
	requestPartition = "approval#request"
	idPrefix         = "apr-"
	arrivalPrefix    = idPrefix + "n"
	placeLength      = 14
	randomLength     = 19
	idLength         = len(arrivalPrefix) + placeLength + randomLength
)

func requestKey(id string) store.Key { return store.Key{Partition: requestPartition, Sort: id} }

// newID returns an id that sorts after every stored one, even if the instances' clocks differ.
func (s *Store) newID(ctx context.Context, now time.Time) (string, error) {
	latest, err := s.State.Query(ctx, store.Range{Partition: requestPartition, From: arrivalPrefix, Descending: true, Limit: 1})
	if err != nil {
		return "", fmt.Errorf("read the latest approval request: %w", err)
	}
	place := now.UnixMicro()
	if len(latest) > 0 && IsID(latest[0].Sort) {
		last, _ := strconv.ParseInt(latest[0].Sort[len(arrivalPrefix):][:placeLength], 16, 64)
		place = max(place, last+1)
	}
	return fmt.Sprintf("%s%0*x%s", arrivalPrefix, placeLength, place, strings.ToLower(rand.Text()[:randomLength])), nil
}

// IsID keeps outside text from reaching the store as a key.
func IsID(id string) bool {
	rest, ok := strings.CutPrefix(id, idPrefix)
	return ok && len(id) == idLength && strings.Trim(rest, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}
