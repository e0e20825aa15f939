package store_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

// noise does not compress, and so fills two chunks.
func noise() []byte {
	data := make([]byte, store.MaxValue+1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestBlobIsReadableUntilAnHourAfterItRetires(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		ctx, table := t.Context(), base.ConfigTable
		for chunks, data := range [][]byte{{}, noise()} {
			blob, err := store.PutBlob(ctx, table, data)
			assert.NoError(t, err)
			assert.NoError(t, blob.Retire(ctx, table, base.Clock.Now()))
			base.Clock.Advance(store.RetiredFor - time.Second)
			assert.NoError(t, blob.Retire(ctx, table, base.Clock.Now()))
			if got, err := blob.Read(ctx, table); err != nil || !bytes.Equal(got, data) || blob.Chunks != chunks+1 {
				t.Fatalf("%+v read as %d bytes, %v", blob, len(got), err)
			}
			base.Clock.Advance(2 * time.Second)
			if _, err := blob.Read(ctx, table); err == nil || errors.Is(err, store.ErrNotFound) {
				t.Errorf("a lost chunk gave %v, which does not read as damage", err)
			}
		}
	})
}

func TestFailedBlobLeavesNoChunks(t *testing.T) {
	table := storetest.New(t).ConfigTable
	var partition string
	table.Lose(func(op storetest.Op, key store.Key) error {
		if op != storetest.OpPut || key.Sort != "0001" {
			return nil
		}
		partition = key.Partition
		return storetest.ErrDown
	})
	if _, err := store.PutBlob(t.Context(), table, noise()); !errors.Is(err, storetest.ErrDown) {
		t.Fatalf("got %v", err)
	}
	if left, err := table.Query(t.Context(), store.Range{Partition: partition}); err != nil || len(left) > 0 {
		t.Errorf("%d chunks are left, %v", len(left), err)
	}
}

var total = store.Key{Partition: "p", Sort: "total"}

func increment(n *int, _ bool) (time.Time, error) {
	*n++
	return time.Time{}, nil
}

func TestRacingUpdatesAllCount(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				if _, err := store.Update(t.Context(), base.StateTable, total, increment); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		if got, err := store.LoadAll[int](t.Context(), base.StateTable, store.Prefix("p", "to")); err != nil || len(got) != 1 || got[0] != 8 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestUpdateWritesOnlyWhatItIsSureOf(t *testing.T) {
	ctx, table := t.Context(), storetest.New(t).StateTable
	refused := errors.New("refused")
	for returned, want := range map[error]error{store.ErrUnchanged: nil, refused: refused, store.ErrConflict: store.ErrConflict} {
		table.Reset()
		_, err := store.Update(ctx, table, total, func(*int, bool) (time.Time, error) { return time.Time{}, returned })
		if !errors.Is(err, want) || table.Writes() != 0 || table.Reads() != 1 {
			t.Errorf("%v gave %v, %d reads and %d writes", returned, err, table.Reads(), table.Writes())
		}
	}
	table.Lose(func(op storetest.Op, _ store.Key) error {
		if op.Writes() {
			return storetest.ErrDown
		}
		return nil
	})
	if _, err := store.Update(ctx, table, total, increment); !errors.Is(err, storetest.ErrDown) || table.Writes() != 1 {
		t.Errorf("a lost reply gave %v and %d writes", err, table.Writes())
	}
	table.Reset()
	_, err := store.Update(ctx, table, total, func(*[]string, bool) (time.Time, error) { return time.Time{}, nil })
	if err == nil || table.Writes() != 0 {
		t.Errorf("an item of another shape gave %v and %d writes", err, table.Writes())
	}
}
