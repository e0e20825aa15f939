package store_test

import (
	"errors"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestAValueIsSpentOnceAndOnlyItsSpenderGivesItBack(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		ctx, table, expires := t.Context(), base.StateTable, base.Clock.Now().Add(time.Hour)
		spend := func(key store.Key, version store.Version, spender string, want error) {
			t.Helper()
			if err := store.Spend(ctx, table, key, version, spender, expires); !errors.Is(err, want) {
				t.Fatalf("%s spent %s: got %v, want %v", spender, key.Sort, err, want)
			}
		}

		carried := store.Key{Partition: "once", Sort: "carried"}
		assert.NoError(t, store.Unspend(ctx, table, carried, "first"))
		spend(carried, "", "first", nil)
		assert.NoError(t, store.Unspend(ctx, table, carried, "second"))
		spend(carried, "", "second", store.ErrSpent)
		assert.NoError(t, store.Unspend(ctx, table, carried, "first"))
		spend(carried, "", "second", nil)

		stored := store.Key{Partition: "once", Sort: "stored"}
		version, err := store.Save(ctx, table, stored, "value", expires, store.IfAbsent)
		assert.NoError(t, err)
		spend(stored, version, "first", nil)
		spend(stored, version, "second", store.ErrSpent)
	})
}
