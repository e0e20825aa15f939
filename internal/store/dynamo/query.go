package dynamo

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"mcpgate/internal/store"
)

// maxPage bounds how many items one request asks for.
const maxPage = 10000

func (t *table) Query(ctx context.Context, r store.Range) ([]store.Item, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	if r.To != "" && r.From > r.To {
		return nil, nil // DynamoDB calls this an error.
	}
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	input, now := t.query(r), t.now()
	var items []store.Item
	for skipped := 0; ; {
		if r.Limit > 0 {
			// The limit grows with the expired items skipped, to cross a long run of them in few requests.
			input.Limit = aws.Int32(int32(min(min(r.Limit-len(items), maxPage)+4*skipped, maxPage)))
		}
		var page *dynamodb.QueryOutput
		err := retry(ctx, func(bool) (err error) {
			page, err = t.client.Query(ctx, input, withoutSDKRetries)
			return err
		})
		if err != nil {
			return nil, t.wrap(err)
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
		if input.ExclusiveStartKey = page.LastEvaluatedKey; len(page.LastEvaluatedKey) == 0 {
			return items, nil
		}
	}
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
