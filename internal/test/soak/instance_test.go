//go:build unix

package soak

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"mcpgate/internal/host/local"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/store/storetest"
)

// orderVariable holds an order, and makes the test binary a gateway instance.
const orderVariable = "SOAK_INSTANCE"

// An order tells a process which instance to be.
type order struct {
	Data   string
	Dynamo string // the stand-in's endpoint, or "" for SQLite in Data
	Seed   uint64
	Faults bool // from the start
}

// What an instance is told on its standard input. It answers each line with a gauge.
const (
	startFaults = "faults"
	stopFaults  = "calm"
	cutOffStore = "outage"
	measure     = "measure"
)

type gauge struct{ Goroutines, HeapBytes int }

func TestMain(m *testing.M) {
	text := os.Getenv(orderVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var o order
	if err := errors.Join(wire.Unmarshal([]byte(text), &o), serve(o)); err != nil {
		log.Fatal(err)
	}
}

// serve is `mcpgate serve` on a faulty store. It prints its URL, and ends with its standard input.
func serve(o order) error {
	faults := &storeFaults{random: rand.New(rand.NewPCG(o.Seed, 0)), transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	faults.on.Store(o.Faults)
	tables, err := faults.open(o)
	if err != nil {
		return err
	}
	server, err := local.Start(context.Background(), local.Options{
		Listen: "127.0.0.1:0", Data: o.Data, Tables: &tables, AdminToken: adminToken,
		Logger: slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	if err != nil {
		return err
	}
	fmt.Println(server.URL)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var memory runtime.MemStats
		switch lines.Text() {
		case startFaults, stopFaults:
			faults.on.Store(lines.Text() == startFaults)
		case cutOffStore:
			faults.downUntil.Store(time.Now().Add(storeOutage).UnixNano())
		case measure:
			// Idle connections, pooled buffers and cached credentials are bounded, and how many there are is chance.
			server.Identity.Forget()
			server.Guard.Client(true).CloseIdleConnections()
			faults.transport.CloseIdleConnections()
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&memory)
		}
		fmt.Printf("%s\n", wire.MustMarshal(gauge{runtime.NumGoroutine(), int(memory.HeapAlloc)}))
	}
	return nil
}

// injected begins a line of the log for each fault, so that the count outlives a kill.
const injected = "injected: "

const (
	storeThrottled = "store throttled"
	storeTimedOut  = "store timed out"
	storeLostReply = "store lost a write's reply"
	storeDown      = "store down"
	wireThrottled  = "store throttled one attempt"
	wireLostReply  = "store lost one attempt's reply"

	storeOutage = 200 * time.Millisecond
)

// storeFaults stands between one instance and the store.
type storeFaults struct {
	on        atomic.Bool
	downUntil atomic.Int64
	transport *http.Transport

	mu     sync.Mutex
	random *rand.Rand
}

func (f *storeFaults) open(o order) (store.Tables, error) {
	var tables store.Tables
	if o.Dynamo != "" {
		client := dynamodb.New(storetest.DynamoClient(o.Dynamo).Options(), func(o *dynamodb.Options) { o.HTTPClient = f })
		server := storetest.DynamoServer{Client: client, Config: "mcpgate-config", State: "mcpgate-state", Audit: "mcpgate-audit"}
		tables = server.Tables(time.Now)
	} else {
		db, err := sqlite.Open(sqlitePath(o.Data), time.Now)
		if err != nil {
			return tables, err
		}
		tables = db.Tables()
	}
	for _, table := range []*store.Table{&tables.Config, &tables.State, &tables.Audit} {
		watched := storetest.Watch(*table)
		watched.Fail(f.before)
		watched.Lose(f.after)
		*table = watched
	}
	return tables, nil
}

// strikes reports whether a fault that comes once in so many operations comes now.
func (f *storeFaults) strikes(fault string, onceIn int) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.on.Load() || f.random.IntN(onceIn) != 0 {
		return false
	}
	fmt.Fprintln(os.Stderr, injected+fault)
	return true
}

func (f *storeFaults) before(storetest.Op, store.Key) error {
	switch {
	case time.Now().UnixNano() < f.downUntil.Load() && f.strikes(storeDown, 1):
		return storetest.ErrDown
	case f.strikes(storeThrottled, 150):
		return errors.New("the store throttles")
	case f.strikes(storeTimedOut, 600):
		time.Sleep(store.Timeout)
		return context.DeadlineExceeded
	}
	return nil
}

func (f *storeFaults) after(op storetest.Op, _ store.Key) error {
	if op.Writes() && f.strikes(storeLostReply, 60) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// Do is the DynamoDB client's HTTP. Its faults are below the table's own retries, so they test those.
func (f *storeFaults) Do(r *http.Request) (*http.Response, error) {
	if f.strikes(wireThrottled, 50) {
		const body = `{"__type":"com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`
		return &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	response, err := f.transport.RoundTrip(r)
	if err == nil && f.strikes(wireLostReply, 30) {
		return nil, errors.Join(errors.New("connection reset"), response.Body.Close())
	}
	return response, err
}
