package dynamo

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"mcpgate/internal/store"
)

const (
	// maxPage bounds how many items one request asks for.
	maxPage = 10000
	// maxSkipped is how many expired items end a Resumable query.
	maxSkipped = 256
)

func (t *table) Query(ctx context.Context, r store.Range) ([]store.Item, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	if r.To != "" && r.From > r.To {
		return nil, nil // DynamoDB calls this an error.
	}
	input, now := t.query(r), t.now()
	var items []store.Item
	for skipped := 0; ; {
		size := maxPage
		if r.Limit > 0 {
			// The limit grows with the expired items skipped, to cross a long run of them in few requests.
			size = min(min(r.Limit-len(items), maxPage)+4*skipped, maxPage)
			input.Limit = aws.Int32(int32(size))
		}
		page, err := t.page(ctx, input)
		if err != nil {
			return nil, t.wrap(err)
		}
		if input.FilterExpression != nil {
			skipped += max(0, size-len(page.Items)) // at most
		}
		for _, stored := range page.Items {
			if !attributes(stored).present(now) {
				skipped++
				continue
			}
			item, err := attributes(stored).decode()
			if err != nil {
				return nil, err
			}
			if items = append(items, item); len(items) == r.Limit {
				return items, nil
			}
		}
		reached := store.Key{Partition: attributes(page.LastEvaluatedKey).text(attrPartition), Sort: attributes(page.LastEvaluatedKey).text(attrSort)}
		// With a filter, minidyn can stop at a key outside the range.
		inRange := reached.Partition == r.Partition && reached.Sort >= r.From && (r.To == "" || reached.Sort <= r.To)
		switch input.ExclusiveStartKey = page.LastEvaluatedKey; {
		case len(page.LastEvaluatedKey) == 0:
			return items, nil
		case r.Resumable && skipped >= maxSkipped && inRange:
			return append(items, store.Item{Key: reached, Placeholder: true}), nil
		case skipped > 0: // Further expired items are billed too, but need not be sent and decoded.
			input.FilterExpression, input.ExpressionAttributeNames = aws.String(live), attributeNames
			input.ExpressionAttributeValues[":now"] = number(now.Unix())
		}
	}
}

func (t *table) page(ctx context.Context, input *dynamodb.QueryInput) (page *dynamodb.QueryOutput, err error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	err = retry(ctx, func(bool) (err error) {
		page, err = t.client.Query(ctx, input, withoutSDKRetries)
		return err
	})
	return page, err
}

func (t *table) query(r store.Range) *dynamodb.QueryInput {
	expression, values := "pk = :pk", attributes{":pk": text(r.Partition)}
	switch {
	case r.From != "" && r.To != "":
		expression += " AND sk BETWEEN :low AND :high"
		values[":low"], values[":high"] = text(r.From), text(r.To)
	case r.From != "":
		expression += " AND sk >= :low"
		values[":low"] = text(r.From)
	case r.To != "":
		expression += " AND sk <= :high"
		values[":high"] = text(r.To)
	}
	return &dynamodb.QueryInput{
		TableName:                 &t.name,
		KeyConditionExpression:    &expression,
		ExpressionAttributeValues: values,
		ScanIndexForward:          aws.Bool(!r.Descending),
		ConsistentRead:            aws.Bool(true),
	}
}
