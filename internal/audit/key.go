package audit

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"mcpgate/internal/store"
)

// A record's partition is "audit#<quarter>#<shard>", and its sort key "<write time>#<call>#<i|j|o>", for an
// intent, one that renews it, or an outcome.
// Everything that the sealer writes has a partition that starts with "seal#".
//
// A DynamoDB partition takes 1,000 writes of 1 KB a second. 10,000 records of 2 KB over 32 shards
// are 625 each. A longer period makes no partition hotter, and a listing cheaper.
const shards = 32

const timeKeyLength = 16

func shardOf(call string) int { return int(crc32.ChecksumIEEE([]byte(call)) % shards) }

func partition(t time.Time, shard int) string {
	year, month, _ := t.UTC().Date()
	return fmt.Sprintf("audit#%dq%d#%02d", year, (month+2)/3, shard)
}

// shardIn returns the shard that a partition of records is of.
func shardIn(name string) int {
	shard, _ := strconv.Atoi(name[len(name)-2:])
	return shard
}

// quarter returns the start of the quarter that lies offset quarters from the one holding t.
func quarter(t time.Time, offset int) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month-(month-1)%3+time.Month(3*offset), 1, 0, 0, 0, 0, time.UTC)
}

// timeKey sorts after the keys of all records written before t, and before all others.
func timeKey(t time.Time) string { return fmt.Sprintf("%016x", max(0, t.UnixNano())) }

// renewal is the phase of a renewed intent, in its key alone. It sorts between the other two.
const renewal Phase = "j"

func keySuffix(call string, phase Phase) string { return "#" + call + "#" + string(phase[:1]) }

func recordKey(r *Record) store.Key {
	phase := r.Phase
	if phase == PhaseIntent && !r.Latest.IsZero() {
		phase = renewal
	}
	return store.Key{Partition: partition(r.Time, shardOf(r.Call)), Sort: timeKey(r.Time) + keySuffix(r.Call, phase)}
}

// keyTime returns the time at the start of a sort key, or zero if there is none.
func keyTime(sort string) time.Time {
	if len(sort) < timeKeyLength {
		return time.Time{}
	}
	nanoseconds, err := strconv.ParseUint(sort[:timeKeyLength], 16, 63)
	t := time.Unix(0, int64(nanoseconds)).UTC()
	if err != nil || timeKey(t) != sort[:timeKeyLength] {
		return time.Time{}
	}
	return t
}
