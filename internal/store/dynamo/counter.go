package dynamo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"mcpgate/internal/store"
)

// A counter keeps the versions of its last writers, newest first, so that a writer whose reply
// was lost can see whether it was counted although others have followed.
var recentWriters = [...]string{attrVersion, "w1", "w2", "w3", "w4", "w5"}

const (
	recordWriter = "w5 = if_not_exists(w4, :nobody), w4 = if_not_exists(w3, :nobody), w3 = if_not_exists(w2, :nobody), " +
		"w2 = if_not_exists(w1, :nobody), w1 = if_not_exists(w, :nobody), w = :mine, f = :format, #ttl = :ttl"
	notYetCounted = "(attribute_not_exists(w5) OR NOT (:mine IN (w, w1, w2, w3, w4, w5)))"

	increment   = "SET " + recordWriter + " ADD n :delta"
	restart     = "SET " + recordWriter + ", n = :delta"
	ifCountable = "(attribute_not_exists(pk) OR (" + live + " AND f <= :format)) AND " + notYetCounted

	nobody = "0" // sorts before every writer
)

// versionPrefix starts a counter's versions, so that they sort by time.
func versionPrefix(t time.Time) string { return fmt.Sprintf("%011x", t.UnixMilli()) }

func (t *table) Add(ctx context.Context, key store.Key, delta int64, expires time.Time) (sum int64, err error) {
	if err := key.Check(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	now := t.now()
	version := versionPrefix(now) + string(store.NewVersion())
	values := attributes{
		":now": number(now.Unix()), ":nobody": text(nobody), ":mine": text(version),
		":format": number(store.Format), ":delta": number(delta), ":ttl": number(cmp.Or(store.ExpirySeconds(expires), never)),
	}
	err = retry(ctx, func(maybeApplied bool) error {
		// The first pass expects a live counter, or none. Any later one reads the item before it writes.
		for readFirst := maybeApplied; ; readFirst = true {
			var stored attributes
			if readFirst {
				if stored, err = t.get(ctx, key); err != nil {
					return err
				}
			}
			update, condition := increment, ifCountable
			switch {
			case slices.ContainsFunc(recentWriters[:], func(name string) bool { return stored.text(name) == version }):
				sum = stored.number(attrCount)
				return nil
			case maybeApplied && stored.text(recentWriters[len(recentWriters)-1]) > versionPrefix(now.Add(-2*store.Timeout)):
				return errUncertain // So many have followed that this writer may have been pushed out.
			case len(stored) > 0 && !stored.present(now):
				update, condition = restart, expired
			case stored.number(attrFormat) > store.Format:
				return store.ErrFormat
			}
			if sum, err = t.update(ctx, key, update, condition, values); !conditionFailed(err) {
				return err
			}
		}
	})
	return sum, t.wrap(err)
}

func (t *table) update(ctx context.Context, key store.Key, update, condition string, values attributes) (int64, error) {
	reply, err := t.client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName:                 &t.name,
		Key:                       encodeKey(key),
		UpdateExpression:          aws.String(update),
		ConditionExpression:       aws.String(condition),
		ExpressionAttributeNames:  attributeNames,
		ExpressionAttributeValues: values,
		ReturnValues:              types.ReturnValueAllNew,
	}, withoutSDKRetries)
	if err != nil {
		return 0, err
	}
	return attributes(reply.Attributes).number(attrCount), nil
}
