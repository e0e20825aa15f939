package config_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/config/file"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestLoadIsOneReadWhileNothingChanges(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		ctx, table := t.Context(), base.ConfigTable
		s := &config.Store{Table: table, Now: base.Clock.Now}
		empty := assert.Must(s.Load(ctx, nil))
		assert.Equal(t, empty.Document, &config.Document{})
		doc := assert.Must(file.Parse("full.yaml", assert.Must(os.ReadFile("testdata/full.yaml")), config.Environment{}))
		assert.Must(s.PutOpenAPI(ctx, []byte("test"))) // the file whose digest the document names
		assert.Must(s.Save(ctx, empty, doc, "root", true))
		first := assert.Must(s.Load(ctx, empty))
		assert.Equal(t, first.Document, doc)
		if empty.Version != 0 || first.Version != 1 || first.Author != "root" || first.Edited {
			t.Errorf("got %+v", first)
		}
		assert.NoError(t, s.SetSwitch(ctx, config.Switch{Off: true, By: "oncall"}))
		table.Reset()
		if second := assert.Must(s.Load(ctx, first)); table.Reads() != 1 || second.View != first.View || !second.Off.Off {
			t.Errorf("%d reads gave %+v", table.Reads(), second)
		}
		// The switch is neither a conflict for a save, nor undone by it.
		if saved := assert.Must(s.Save(ctx, first, doc, "root", true)); saved.Off.By != "oncall" {
			t.Errorf("got %+v", saved.Off)
		}
		table.Fail(storetest.Down)
		if _, err := s.Load(ctx, nil); !errors.Is(err, storetest.ErrDown) {
			t.Errorf("a store that is down gave %v", err)
		}
	})
}

// largeFleet has 500 servers with 10,000 allowlisted tools, which one tenant names.
func largeFleet() *config.Document {
	doc := &config.Document{Tenants: []config.Tenant{{ID: "all"}}}
	for i := range 500 {
		s := config.Server{ID: fmt.Sprint("server-", i), URL: fmt.Sprintf("https://mcp%d.example.com/mcp", i), Enabled: true, Headers: map[string]string{"Authorization": "Bearer ${secret:a}"}}
		for j := range 20 {
			s.AllowTools = append(s.AllowTools, fmt.Sprintf("get_some_thing_%d_%d", i, j))
		}
		s.ReadOnlyTools = slices.Clone(s.AllowTools[:5])
		doc.Servers, doc.Tenants[0].AllowServers = append(doc.Servers, s), append(doc.Tenants[0].AllowServers, s.ID)
	}
	return doc
}

func BenchmarkLoad(b *testing.B) {
	s := &config.Store{Table: storetest.SQLite(b, time.Now).Config, Now: time.Now}
	live := assert.Must(s.Save(b.Context(), nil, largeFleet(), "root", true))
	for name, previous := range map[string]*config.Live{"cold": nil, "unchanged": live} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				assert.Must(s.Load(b.Context(), previous))
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	text := assert.Must(file.Export(largeFleet()))
	for b.Loop() {
		assert.Must(file.Parse("gate.yaml", text, config.Environment{}))
	}
}
