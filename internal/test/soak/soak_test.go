//go:build unix

package soak

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/config"
	configfile "mcpgate/internal/config/file"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/upstreamtest"
)

var (
	callsFlag   = flag.Int("calls", 500, "make at least this many calls")
	callersFlag = flag.Int("callers", 12, "make this many calls at a time")
	seedFlag    = flag.Uint64("seed", 1, "decides the calls and the faults")
	storeFlag   = flag.String("store", "sqlite,dynamo", "the stores to run against")
)

const (
	timeout          = 1500 * time.Millisecond
	breakerThreshold = 4
	// patience bounds each wait. Only a machine that has all but stopped comes near it.
	patience = 4 * time.Minute

	agentsPerTenant = 2

	// None of these looks like a secret, so only knowing it can remove it.
	adminToken        = "planted-admin-0123456789abcdefghijklmn"
	plantedKey        = "planted-key-0123456789abcdefghijklmn-"
	plantedCredential = "plantedcredentialof"
	plantedPassword   = "plantedargument"
)

var (
	tenants = []string{"acme", "bolt", "cask"}
	agents  = []string{"acme-1", "acme-2", "bolt-1", "bolt-2", "cask-1", "cask-2"}
)

// A soak is one run on one store.
type soak struct {
	t       *testing.T
	data    string
	dynamo  *storetest.DynamoServer // nil on SQLite
	cluster *cluster
	shared  []*upstream
	private map[string]*upstream // by tenant
	keys    map[string]string    // by agent, and by tenant for its operator

	tally *tally
	books

	random *rand.Rand
	turns  []*turn
	played int

	rogueTurns atomic.Int64
}

func TestSoak(t *testing.T) {
	for name := range strings.SplitSeq(*storeFlag, ",") {
		t.Run(name, func(t *testing.T) {
			s := start(t, name)
			began := time.Now()
			s.play(func() bool { return s.tally.get(calls) >= *callsFlag/4 })
			before := s.rest(nil)
			// A busy machine loses more calls to timeouts, so it goes on until it has done as much.
			deadline := sync.OnceValue(func() time.Time { return time.Now().Add(patience) })
			s.play(func() bool {
				return s.tally.get(calls) >= *callsFlag && (len(s.undone()) == 0 || time.Now().After(deadline()))
			})
			after := s.rest(&before)
			s.cluster.stop()

			s.checkFlat(before, after)
			s.checkNeighbours()
			s.checkStoreAndLog()
			if undone := s.undone(); len(undone) > 0 && !t.Failed() {
				t.Errorf("the soak proves too little, for want of: %s", strings.Join(undone, "; "))
			}
			t.Logf("seed %d, %s\n%s", *seedFlag, time.Since(began).Round(time.Second), s.tally)
		})
	}
}

func start(t *testing.T, storeName string) *soak {
	s := &soak{
		t: t, data: t.TempDir(), tally: &tally{counts: map[string]int{}}, random: rand.New(rand.NewPCG(*seedFlag, 0)),
		private: map[string]*upstream{}, keys: map[string]string{},
	}
	o := order{Data: s.data, Seed: *seedFlag}
	switch storeName {
	case "sqlite":
	case "dynamo":
		s.dynamo = storetest.StartDynamo(t)
		o.Dynamo = s.dynamo.Endpoint
	default:
		t.Fatalf("-store takes sqlite and dynamo, not %q", storeName)
	}
	for _, holder := range slices.Concat(agents, tenants, []string{rogueAgent}) {
		s.keys[holder] = plantedKey + holder
	}
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.Stateful, upstreamtest.Modern, upstreamtest.LegacySSE} {
		s.shared = append(s.shared, s.startUpstream(string(flavour), "", flavour))
	}
	all := append(slices.Clone(s.shared), s.startUpstream(contested, "", upstreamtest.Stateful))
	for _, tenant := range tenants {
		s.private[tenant] = s.startUpstream("only"+tenant, tenant, upstreamtest.Stateful)
		all = append(all, s.private[tenant])
	}
	s.configure(o, all)
	s.cluster = startCluster(t, o, s.tally)
	return s
}

// configure sets up the store through an instance of its own, so that the others start with nothing stale.
func (s *soak) configure(o order, upstreams []*upstream) {
	log, err := os.Create(filepath.Join(s.t.TempDir(), "log"))
	assert.NoError(s.t, err)
	defer log.Close()
	first, err := launch(o, log)
	assert.NoError(s.t, err)
	defer (&cluster{t: s.t, log: log}).end(first)

	ctx, client := s.t.Context(), &api.Client{URL: first.url, Token: adminToken}
	for _, u := range upstreams {
		s.insist(func() error {
			_, err := api.SetSecret(ctx, client, admin.SetSecretInput{Name: u.id, Value: u.credential()})
			return err
		})
	}
	file := admin.File{Name: "soak.yaml", Data: configuration(upstreams)}
	doc, err := configfile.Parse(file.Name, file.Data, config.Environment{})
	assert.NoError(s.t, err)
	keys, err := admin.KeyHashes(doc, func(name string) string { return s.keys[strings.ReplaceAll(name, "_", "-")] })
	assert.NoError(s.t, err)
	s.insist(func() error {
		_, err := api.Apply(ctx, client, admin.ApplyInput{File: file, Keys: keys, Confirm: true})
		return err
	})
	for _, u := range upstreams {
		s.insist(func() error {
			_, err := api.RefreshServer(ctx, client, admin.Ref{ID: u.id})
			return err
		})
	}
}

// insist repeats a step of the setup, which on a busy machine can run out of time.
func (s *soak) insist(step func() error) {
	s.t.Helper()
	err := step()
	for deadline := time.Now().Add(patience); err != nil && !errors.Is(err, admin.ErrInvalid) && time.Now().Before(deadline); err = step() {
		time.Sleep(100 * time.Millisecond)
	}
	assert.NoError(s.t, err)
}

func configuration(upstreams []*upstream) []byte {
	text := []byte(`
settings:
  health_interval: 5s
  approvals: {ttl: 2m, max_pending: 200}
workflows:
  - id: move
    steps:
      - {id: first, tool: stateful__put, arguments: {nonce: "{{input.nonce}}.first", password: "{{input.password}}"}}
      - {id: second, tool: stateless__delete, arguments: {nonce: "{{input.nonce}}.second", after: "{{steps.first}}"}}
      - {id: third, tool: modern__put, arguments: {nonce: "{{input.nonce}}.third"}}
servers:
`)
	for _, u := range upstreams {
		text = fmt.Appendf(text, `
  - id: %[1]s
    url: %[2]s
    network: private
    enabled: true
    headers: {X-Api-Key: "${secret:%[1]s}"}
    timeout: %[3]s
    max_response_bytes: 32768
    breaker: {threshold: %[4]d, base: 50ms, max: 200ms}
    allow_tools: [get, put, delete]
    read_only_tools: [get]
`, u.id, u.URL, timeout, breakerThreshold)
	}
	text = append(text, "tenants:\n"...)
	for _, tenant := range tenants {
		text = fmt.Appendf(text, "  - {id: %[1]s, allow_servers: [stateless, stateful, modern, legacy, contested, only%[1]s]}\n", tenant)
	}
	text = fmt.Appendf(text, "  - {id: %s, allow_servers: [contested]}\n", rogue)
	text = append(text, "operators:\n"...)
	for _, tenant := range tenants {
		text = fmt.Appendf(text, "  - {id: %[1]s-operator, role: operator, tenant: %[1]s, key: '${%[1]s}'}\n", tenant)
	}
	text = append(text, "agents:\n"...)
	for i, agent := range append(slices.Clone(agents), rogueAgent) {
		text = fmt.Appendf(text, "  - id: %s\n    tenant: %s\n    key: ${%s}\n", agent, tenantOf(agent), strings.ReplaceAll(agent, "-", "_"))
		if i == 0 { // It is never reached, but has the counters written.
			text = append(text, "    rate_limit: {calls: 1000000}\n"...)
		}
	}
	return text
}

func (s *soak) operator(tenant string, place int) *api.Client {
	return &api.Client{URL: s.cluster.pick(place).url, Token: s.keys[tenant]}
}

// play deals turns to the callers, with all faults on, until there have been enough or a promise is broken.
func (s *soak) play(enough func() bool) {
	s.cluster.tellAll(startFaults)
	defer s.misbehave()()
	var callers errgroup.Group
	callers.SetLimit(*callersFlag)
	for !s.t.Failed() && (s.played%20 != 0 || !enough()) {
		if len(s.turns) == 0 {
			s.turns = s.deck(s.random)
		}
		next := s.turns[0]
		s.turns, next.number = s.turns[1:], s.played
		s.played++
		callers.Go(func() error {
			next.play(next)
			return nil
		})
	}
	assert.NoError(s.t, callers.Wait())
}

// rest ends the faults, and measures the survivor at its lowest. Given an earlier measure, it waits for the work
// that is left to end, and so to come down to that.
func (s *soak) rest(earlier *gauge) gauge {
	s.cluster.tellAll(stopFaults)
	lowest := gauge{math.MaxInt, math.MaxInt}
	deadline := time.Now().Add(patience / 4)
	for sample := 0; sample < 3 || earlier != nil && !flat(*earlier, lowest) && time.Now().Before(deadline) && !s.t.Failed(); sample++ {
		gatetest.CloseIdleConnections()
		http.DefaultClient.CloseIdleConnections()
		time.Sleep(50 * time.Millisecond)
		g := s.cluster.pick(survivor).tell(measure)
		lowest = gauge{min(lowest.Goroutines, g.Goroutines), min(lowest.HeapBytes, g.HeapBytes)}
	}
	return lowest
}
