//go:build unix

package soak

import (
	"context"
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"net/http"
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
	callsFlag   = flag.Int("calls", 400, "make at least this many calls")
	callersFlag = flag.Int("callers", 12, "make this many calls at a time")
	seedFlag    = flag.Uint64("seed", 1, "decides the calls and the faults")
	storeFlag   = flag.String("store", "sqlite,dynamo", "the stores to run against")
)

const (
	timeout          = 1500 * time.Millisecond
	breakerThreshold = 4
	// patience bounds each wait. Only a machine that has all but stopped comes near it.
	patience = 4 * time.Minute

	callersPerTenant = 3
	// auditEvery is how often the books are held to the store. An entry gets as long again for its last record to arrive.
	auditEvery = time.Minute

	// None of these looks like a secret, so only knowing it can remove it.
	adminToken        = "planted-admin-0123456789abcdefghijklmn"
	plantedKey        = "planted-key-0123456789abcdefghijklmn-"
	plantedCredential = "plantedcredentialof"
	plantedPassword   = "plantedargument"
)

var (
	tenants = []string{"acme", "bolt", "cask"}
	// Each tenant has two agents with keys, and a person with the gateway's own tokens.
	callers = []string{"acme-1", "acme-2", "acme-3", "bolt-1", "bolt-2", "bolt-3", "cask-1", "cask-2", "cask-3"}
	agents  = []string{"acme-1", "acme-2", "bolt-1", "bolt-2", "cask-1", "cask-2", markedByRun, markedAsCaller, owned, rogueAgent}
)

// A soak is one run on one store.
type soak struct {
	t       *testing.T
	data    string
	dynamo  *storetest.DynamoServer // nil on SQLite
	cluster *cluster
	issuer  *issuer

	upstreams        []*upstream // all of them
	shared           []*upstream // one of each flavour of MCP
	stateful, modern *upstream   // two of those
	api              *upstream
	private          map[string]*upstream // by tenant

	credentials sync.Map   // by caller, and by tenant for its operator
	marking     sync.Mutex // held by the turn that has markedAsCaller

	tally *tally
	books books

	began, audited time.Time
	lastRow        int64 // of the audit table on SQLite, as far as it has been read

	random *rand.Rand
	turns  []*turn
	decks  int
	played int

	numbers atomic.Int64 // of turns
	pauses  int          // begun so far, by the one caller that plays them
}

func TestSoak(t *testing.T) {
	for name := range strings.SplitSeq(*storeFlag, ",") {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // Most of a short one is waiting.
			s := start(t, name)
			stopPauses := s.inBackground(1, (*turn).pause)
			s.play(func() bool { return s.tally.get(calls) >= *callsFlag/4 })
			before := s.rest(nil)
			// A busy machine loses more calls to timeouts, so it goes on until it has done as much.
			deadline := sync.OnceValue(func() time.Time { return time.Now().Add(patience + time.Since(s.began)) })
			enough := func(but []string) bool {
				return s.tally.get(calls) >= *callsFlag && (len(s.undone(but...)) == 0 || time.Now().After(deadline()))
			}
			s.play(func() bool { return enough(ofPauses) })
			for !enough(nil) && !t.Failed() { // More calls would not shorten a pause.
				time.Sleep(50 * time.Millisecond)
			}
			stopPauses()
			after := s.rest(&before)
			s.cluster.stop()

			s.checkFlat(before, after)
			s.checkNeighbours()
			s.audit(time.Now())
			s.checkTaskRecords()
			if undone := s.undone(); len(undone) > 0 && !t.Failed() {
				t.Errorf("the soak proves too little, for want of: %s", strings.Join(undone, "; "))
			}
			t.Logf("seed %d, %s\n%s", *seedFlag, time.Since(s.began).Round(time.Second), s.tally)
		})
	}
}

func start(t *testing.T, storeName string) *soak {
	s := &soak{
		t: t, data: t.TempDir(), tally: &tally{counts: map[string]int{}}, random: rand.New(rand.NewPCG(*seedFlag, 0)),
		private: map[string]*upstream{}, books: books{entries: map[string]*entry{}},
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
	for _, holder := range slices.Concat(agents, tenants) {
		s.credentials.Store(holder, plantedKey+holder)
	}
	for _, flavour := range []upstreamtest.Flavour{upstreamtest.Stateless, upstreamtest.Stateful, upstreamtest.Modern, upstreamtest.LegacySSE} {
		s.shared = append(s.shared, s.startUpstream(string(flavour), "", flavour))
	}
	s.stateful, s.modern, s.api, s.issuer = s.shared[1], s.shared[2], s.startAPI(), startIssuer(t)
	s.startUpstream(contested, "", upstreamtest.Stateful)
	for _, tenant := range tenants {
		s.private[tenant] = s.startUpstream("only"+tenant, tenant, upstreamtest.Stateful)
	}
	s.cluster = newCluster(t, o, s.tally, s.readLogLine)
	s.configure()
	s.cluster.startAll()
	for _, tenant := range tenants {
		first := s.newTurn(s.random)
		first.agent = personOf(tenant)
		s.insist(func() error {
			tokens, err := first.signIn()
			s.credentials.Store(first.agent, tokens.AccessToken)
			return err
		})
	}
	s.began, s.audited = time.Now(), time.Now()
	return s
}

// configure sets up the store through the sleeper, so that the others start with nothing stale.
func (s *soak) configure() {
	ctx, client := s.t.Context(), &api.Client{URL: s.cluster.sleeper.url, Token: adminToken}
	for _, u := range s.upstreams {
		s.insist(func() error {
			_, err := api.SetSecret(ctx, client, admin.SetSecretInput{Name: u.id, Value: u.credential()})
			return err
		})
	}
	file := admin.File{Name: "soak.yaml", Data: s.configuration()}
	doc, err := configfile.Parse(file.Name, file.Data, config.Environment{})
	assert.NoError(s.t, err)
	keys, err := admin.KeyHashes(doc, func(name string) string { return s.credential(strings.ReplaceAll(name, "_", "-")) })
	assert.NoError(s.t, err)
	s.insist(func() error {
		_, err := api.Apply(ctx, client, admin.ApplyInput{File: file, Keys: keys, Confirm: true})
		return err
	})
	for _, u := range s.upstreams {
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
	for deadline := time.Now().Add(patience); err != nil && !errors.Is(err, admin.ErrInvalid) && !s.t.Failed() && time.Now().Before(deadline); err = step() {
		time.Sleep(100 * time.Millisecond)
	}
	assert.NoError(s.t, err)
}

func (s *soak) credential(holder string) string {
	found, _ := s.credentials.Load(holder)
	credential, _ := found.(string)
	return credential
}

func (s *soak) operator(tenant string, place int) *api.Client {
	return &api.Client{URL: s.cluster.pick(place).url, Token: s.credential(tenant)}
}

func (s *soak) root(place int) *api.Client {
	return &api.Client{URL: s.cluster.pick(place).url, Token: adminToken}
}

// inBackground has each of n callers play one kind of turn again and again, until stop is called.
func (s *soak) inBackground(n int, play func(*turn)) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var players sync.WaitGroup
	for range n {
		t := s.newTurn(s.random)
		t.ctx = ctx
		players.Go(func() {
			for ctx.Err() == nil {
				t.number = int(s.numbers.Add(1))
				play(t)
			}
		})
	}
	return func() { cancel(); players.Wait() }
}

// play deals turns to the callers, with all faults on, until there have been enough or a promise is broken.
func (s *soak) play(enough func() bool) {
	s.cluster.tellAll(startFaults)
	defer s.inBackground(min(rogueCallers, 1+*callersFlag/6), (*turn).misbehave)()
	var players errgroup.Group
	players.SetLimit(*callersFlag)
	for !s.t.Failed() && (s.played%20 != 0 || !enough()) {
		if earlier := s.audited; time.Since(earlier) > auditEvery {
			s.audited = time.Now()
			s.audit(earlier)
			s.t.Logf("%s: %d calls, of which %d succeeded; %d writes received; %d instances killed",
				time.Since(s.began).Round(time.Second), s.tally.get(calls), s.tally.get(answered+"ok"), s.tally.get(writesReceived), s.tally.get(killed))
			if s.tally.get(calls) >= *callsFlag {
				s.t.Logf("it goes on for want of: %s", strings.Join(s.undone(), "; "))
			}
		}
		if len(s.turns) == 0 {
			if s.tally.get(calls) >= *callsFlag { // The turns under way may bring all that is wanted.
				if assert.NoError(s.t, players.Wait()); enough() {
					return
				}
			}
			s.turns = s.deck(s.random)
		}
		next := s.turns[0]
		s.turns, next.number = s.turns[1:], int(s.numbers.Add(1))
		s.played++
		players.Go(func() error {
			next.play(next)
			return nil
		})
	}
	assert.NoError(s.t, players.Wait())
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
