// Package dynamo keeps a table in DynamoDB.
package dynamo

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"mcpgate/internal/store"
)

type table struct {
	client *dynamodb.Client
	name   string
	now    func() time.Time
}

// New returns the table of that name. Put needs no permission but PutItem.
func New(client *dynamodb.Client, name string, now func() time.Time) store.Table {
	return &table{client: client, name: name, now: now}
}

func (t *table) Get(ctx context.Context, key store.Key) (store.Item, error) {
	if key.Check() != nil {
		return store.Item{}, store.ErrNotFound
	}
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	var stored attributes
	err := retry(ctx, func(bool) (err error) {
		stored, err = t.get(ctx, key)
		return err
	})
	if err != nil {
		return store.Item{}, t.wrap(err)
	}
	if !stored.present(t.now()) {
		return store.Item{}, store.ErrNotFound
	}
	return stored.decode()
}

func (t *table) get(ctx context.Context, key store.Key) (attributes, error) {
	reply, err := t.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: &t.name, Key: encodeKey(key), ConsistentRead: aws.Bool(true)}, withoutSDKRetries)
	if err != nil {
		return nil, err
	}
	return reply.Item, nil
}

func (t *table) Put(ctx context.Context, item store.Item, cond store.Condition) (store.Version, error) {
	if err := item.Check(); err != nil {
		return "", err
	}
	item.Version = store.NewVersion()
	input := &dynamodb.PutItemInput{TableName: &t.name, Item: encode(item)}
	if cond.Checked {
		// A second attempt that finds the first one's version writes the same item again.
		expression, values := t.condition(cond)
		values[":mine"] = text(item.Version)
		input.ConditionExpression = aws.String(expression + " OR w = :mine")
		input.ExpressionAttributeNames, input.ExpressionAttributeValues = attributeNames, values
	}
	err := t.write(ctx, func(ctx context.Context) error {
		_, err := t.client.PutItem(ctx, input, withoutSDKRetries)
		return err
	})
	if err != nil {
		return "", err
	}
	return item.Version, nil
}

func (t *table) Delete(ctx context.Context, key store.Key, cond store.Condition) error {
	if err := key.Check(); err != nil {
		return err
	}
	input := &dynamodb.DeleteItemInput{TableName: &t.name, Key: encodeKey(key)}
	if cond.Checked {
		expression, values := t.condition(cond)
		input.ConditionExpression = &expression
		input.ExpressionAttributeNames, input.ExpressionAttributeValues = attributeNames, values
	}
	return t.write(ctx, func(ctx context.Context) error {
		_, err := t.client.DeleteItem(ctx, input, withoutSDKRetries)
		return err
	})
}

func (t *table) condition(cond store.Condition) (string, attributes) {
	values := attributes{":now": number(t.now().Unix())}
	if cond == store.IfAbsent {
		return absent, values
	}
	values[":version"] = text(cond.Version)
	return "(w = :version AND " + live + ")", values
}

func (t *table) write(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	err := retry(ctx, func(maybeApplied bool) error {
		err := send(ctx)
		if maybeApplied && conditionFailed(err) {
			return errUncertain
		}
		return err
	})
	if conditionFailed(err) {
		return store.ErrConflict
	}
	return t.wrap(err)
}

func (t *table) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", t.name, err)
}
