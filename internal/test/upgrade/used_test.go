package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/audit/sink"
	"mcpgate/internal/store"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
)

// noteUse returns a check that fails if some kind that the first set lacks has had none of its items used since.
func (s set) noteUse(t *testing.T, g *routedGate) (check func()) {
	var touched sync.Map // keys, with only the partition for a query
	for _, table := range []*storetest.Watched{g.ConfigTable, g.StateTable, g.AuditTable} {
		table.Lose(func(_ storetest.Op, key store.Key) error {
			touched.Store(key, true)
			return nil
		})
	}
	return func() {
		kinds := storedKinds(t)
		used := map[string]bool{"health": true} // Its one item is written blindly, and never read.
		if s.People.Click.Body == "" {          // The set does not know the requests that spent these.
			used["notice#click"], used["me#form"] = true, true
		}
		for _, i := range readSet(t, slices.Min(setPaths(t))).items {
			used[kindOf(i, kinds)] = true
		}
		for _, i := range s.items {
			_, got := touched.Load(store.Key{Partition: i.Partition, Sort: i.Sort})
			_, queried := touched.Load(store.Key{Partition: i.Partition})
			used[kindOf(i, kinds)] = used[kindOf(i, kinds)] || got || queried
		}
		for kind, ok := range used {
			if !ok {
				t.Errorf("no item of %s was used, so nothing shows that it still opens", kind)
			}
		}
	}
}

func (s set) isNewest(t *testing.T) bool {
	return s.AdminToken == readSet(t, slices.Max(setPaths(t))).AdminToken
}

func (s set) has(partition, sortPrefix string) bool {
	return slices.ContainsFunc(s.items, func(i item) bool { return i.Partition == partition && strings.HasPrefix(i.Sort, sortPrefix) })
}

// goOnInTheBackground uses what only a scheduled job or a rare operation reads.
func (s set) goOnInTheBackground(t *testing.T, g *routedGate) {
	ctx := t.Context()
	if s.has("check#requests", "") {
		g.TakeJobs()
		g.Gateway.Recheck(ctx, "notes", 0)
		assert.Equal(t, g.TakeJobs()[0].Due.After(s.Time), true, "the next check keeps its distance from the stored one")
	}
	if s.has("config#openapi", "") {
		gatetest.NewClient(t, g.URL, s.Key).Call("shop__listOrders", "").Want(t, "ok")
		assert.Equal(t, assert.OK(g.Fleet.Discover(ctx, "shop"))(t).Changes.Catalog, false, "a discovery from the stored document")
	}
	if s.has("admin#repair", "") {
		_, err := api.Repair(ctx, g.API(s.AdminToken), admin.RepairInput{RestoredTo: time.Date(2026, 1, 15, 10, 0, 0, 0, time.UTC), Tables: []string{"state"}})
		assert.Contains(t, fmt.Sprint(err), "if the tables were restored again since")
	}
	if s.has("seal#head", "sink#") {
		g.Sealer.Sink = archive
		sent := assert.OK(g.Sealer.Send(ctx, assert.OK(sink.Open(t.TempDir(), sink.Options{}))(t)))(t)
		assert.Equal(t, sent.Seals, 0, "seals that are sent again")
	}
}
