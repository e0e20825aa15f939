package config

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestEditedAndRetirement(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		ctx, s := t.Context(), &Store{Table: base.ConfigTable, Now: base.Clock.Now}
		var blobs []store.Blob
		var live *Live
		save := func(applied, wantEdited bool, tools ...string) {
			t.Helper()
			live = assert.Must(s.Save(ctx, live, &Document{Servers: []Server{{ID: "a", AllowTools: tools}}}, "root", applied))
			assert.Equal(t, live.Edited, wantEdited)
			blobs = append(blobs, assert.Must(s.head(ctx)).Live.Blob)
		}
		readable := func() (kept []bool) {
			base.Clock.Advance(store.RetiredFor + time.Minute)
			for _, blob := range blobs {
				_, err := blob.Read(ctx, s.Table)
				kept = append(kept, err == nil)
			}
			return kept
		}
		save(false, true, "x")
		save(true, false, "x", "y")
		save(false, true, "y")
		save(false, false, "y", "x")
		assert.Equal(t, readable(), []bool{false, true, false, true})
		assert.Equal(t, assert.Must(s.LastApplied(ctx)).Servers[0].AllowTools, []string{"x", "y"})
		save(true, false, "z")
		assert.Equal(t, readable(), []bool{false, false, false, false, true})
	})
}

func TestOneOfRacingSavesWins(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		s := &Store{Table: base.ConfigTable, Now: base.Clock.Now}
		var group sync.WaitGroup
		var conflicts atomic.Int32
		for i := range 4 {
			group.Go(func() {
				id := fmt.Sprint(i)
				if _, err := s.Save(t.Context(), nil, &Document{Tenants: []Tenant{{ID: id}}}, id, true); errors.Is(err, store.ErrConflict) {
					conflicts.Add(1)
				}
			})
		}
		group.Wait()
		base.Clock.Advance(2 * store.RetiredFor)
		if live := assert.Must(s.Load(t.Context(), nil)); conflicts.Load() != 3 || live.Version != 1 || live.Document.Tenants[0].ID != live.Author {
			t.Errorf("%d conflicts left %+v", conflicts.Load(), live)
		}
	})
}

func TestSaveWhoseReplyIsLostKeepsItsDocument(t *testing.T) {
	base := storetest.New(t)
	clock, table := base.Clock, base.ConfigTable
	s := &Store{Table: table, Now: clock.Now}
	table.Lose(func(op storetest.Op, key store.Key) error {
		if op.Writes() && key == headKey {
			return storetest.ErrDown
		}
		return nil
	})
	doc := &Document{Servers: []Server{{ID: "a", URL: "https://example.com", AllowTools: []string{"get"}}}}
	if _, err := s.Save(t.Context(), nil, doc, "root", false); !errors.Is(err, storetest.ErrDown) {
		t.Fatal(err)
	}
	clock.Advance(2 * store.RetiredFor)
	assert.Equal(t, assert.Must(s.Load(t.Context(), nil)).Document, doc)
}

func TestSaveMakesNamesPublicInItsOwnCopy(t *testing.T) {
	s := &Store{Table: storetest.SQLite(t, time.Now).Config, Now: time.Now}
	doc := &Document{Servers: []Server{{ID: "a", AllowTools: []string{"x.y"}}}, Tenants: []Tenant{{ID: "t", AllowTools: []string{"a__x.y"}}}}
	live := assert.Must(s.Save(t.Context(), nil, doc, "root", false))
	assert.Equal(t, live.View.Tenant("t").AllowTools, []string{live.View.PublicName("a", "x.y")})
	assert.Equal(t, doc.Tenants[0].AllowTools, []string{"a__x.y"})
}

func TestDocumentOfALaterVersionIsRefused(t *testing.T) {
	s := &Store{Table: storetest.SQLite(t, time.Now).Config, Now: time.Now}
	for stored, want := range map[string]string{
		`{"tenants":[{"id":"t","deny_tools":["a"]}]}`:       "/tenants/0/deny_tools",
		`{"tenants":[{"id":"t","require_approval":"two"}]}`: "require_approval",
		`{"filters":[{"id":"f","action":"quarantine"}]}`:    "action",
	} {
		blob := assert.Must(store.PutBlob(t.Context(), s.Table, []byte(stored)))
		assert.Must(store.Save(t.Context(), s.Table, headKey, head{Version: 1, Live: documentRef{Blob: blob}}, time.Time{}, store.Always))
		if _, err := s.Load(t.Context(), nil); !errors.Is(err, store.ErrFormat) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v", err)
		}
	}
}
