package dynamo

import (
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"mcpgate/internal/store"
)

// Names are short because they count toward an item's billed size.
const (
	attrPartition = "pk"
	attrSort      = "sk"
	attrExpires   = "ttl" // left out, or never, if the item does not expire
	attrFormat    = "f"
	attrVersion   = "w"
	attrValue     = "v"
	attrCount     = "n"
)

// never is the last second of the year 9999.
const never = 253402300799

// Conditions on an item, given :now. "ttl" is a reserved word.
const (
	expired = "#ttl <= :now"
	absent  = "(attribute_not_exists(pk) OR " + expired + ")"
	live    = "(attribute_not_exists(#ttl) OR #ttl > :now)"
)

var attributeNames = map[string]string{"#ttl": attrExpires}

type attributes map[string]types.AttributeValue

func text[S ~string](s S) types.AttributeValue {
	return &types.AttributeValueMemberS{Value: string(s)}
}

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func (a attributes) text(name string) string {
	if s, ok := a[name].(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func (a attributes) number(name string) (n int64) {
	if digits, ok := a[name].(*types.AttributeValueMemberN); ok {
		n, _ = strconv.ParseInt(digits.Value, 10, 64) // Only integers are written.
	}
	return n
}

func encodeKey(key store.Key) attributes {
	return attributes{attrPartition: text(key.Partition), attrSort: text(key.Sort)}
}

func encode(item store.Item) attributes {
	a := encodeKey(item.Key)
	a[attrFormat] = number(store.Format)
	a[attrVersion] = text(item.Version)
	if !item.Expires.IsZero() {
		a[attrExpires] = number(store.ExpirySeconds(item.Expires))
	}
	if len(item.Value) > 0 {
		a[attrValue] = &types.AttributeValueMemberB{Value: item.Value}
	}
	return a
}

// present is false for an expired item too, which DynamoDB keeps for days.
func (a attributes) present(now time.Time) bool {
	ttl := a.number(attrExpires)
	return len(a) > 0 && (ttl == 0 || ttl > now.Unix())
}

func (a attributes) decode() (store.Item, error) {
	item := store.Item{
		Key:     store.Key{Partition: a.text(attrPartition), Sort: a.text(attrSort)},
		Version: store.Version(a.text(attrVersion)),
	}
	if ttl := a.number(attrExpires); ttl != never {
		item.Expires = store.ExpiryTime(ttl)
	}
	if a.number(attrFormat) > store.Format {
		return store.Item{}, fmt.Errorf("item %s/%s was %w", item.Partition, item.Sort, store.ErrFormat)
	}
	if a[attrCount] != nil {
		item.Value = strconv.AppendInt(nil, a.number(attrCount), 10)
	} else if value, ok := a[attrValue].(*types.AttributeValueMemberB); ok {
		item.Value = value.Value
	}
	return item, nil
}
