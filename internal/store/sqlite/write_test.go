package sqlite

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/test/assert"
)

func TestOneFailureInABatchFailsNoOtherWriteAndRepeatsNone(t *testing.T) {
	for name, failure := range map[string]error{"none": nil, "one": errors.New("disk full")} {
		t.Run(name, func(t *testing.T) {
			db := assert.OK(Open(filepath.Join(t.TempDir(), "store"), time.Now))(t)
			defer db.Close()
			pending := func(statement func() error) *pendingWrite {
				return &pendingWrite{t.Context(), time.Now().Add(time.Minute), statement, errUnwritten}
			}
			count := func() error {
				_, err := db.writer.ExecContext(t.Context(), `INSERT INTO state VALUES ('p', 's', 0, 1, 'v', 1, NULL) ON CONFLICT DO UPDATE SET counter = counter + 1`)
				return err
			}
			writes := []*pendingWrite{pending(count), pending(func() error { return failure }), pending(count)}
			db.commit(writes)
			if writes[0].err != nil || !errors.Is(writes[1].err, failure) || writes[2].err != nil {
				t.Errorf("got %v, %v and %v", writes[0].err, writes[1].err, writes[2].err)
			}
			item := assert.OK(db.Tables().State.Get(t.Context(), store.Key{Partition: "p", Sort: "s"}))(t)
			assert.Equal(t, string(item.Value), "2", "as another connection reads it")
		})
	}
}
