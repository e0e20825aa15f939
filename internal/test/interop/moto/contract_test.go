//go:build interop

package moto_test

import (
	"crypto/rand"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/dynamo"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/interop"
)

// Unlike the stand-in of the other tests, moto enforces DynamoDB's limits on items and pages.
func TestMotoKeepsTheContract(t *testing.T) {
	client := storetest.DynamoClient(interop.Moto(t))
	storetest.Contract(t, func(t *testing.T, now func() time.Time) store.Table {
		name := rand.Text()
		assert.NoError(t, dynamo.Create(t.Context(), client, name))
		return storetest.Queue(dynamo.New(client, name, now))
	})
}
