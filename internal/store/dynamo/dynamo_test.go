package dynamo_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	minidyn "github.com/truora/minidyn/server"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/store/dynamo"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

var key = store.Key{Partition: "p", Sort: "s"}

// A scriptedTable is a table whose next requests can be handled by a script.
type scriptedTable struct {
	*testing.T
	store.Table
	clock   *storetest.Clock
	backend http.Handler

	mu       sync.Mutex
	script   []http.HandlerFunc
	requests []string
}

func newScriptedTable(t *testing.T) *scriptedTable {
	table := &scriptedTable{T: t, clock: storetest.NewClock(), backend: minidyn.NewServer()}
	server := httptest.NewServer(table)
	t.Cleanup(server.Close)
	client := storetest.DynamoClient(server.URL)
	for range 2 {
		assert.NoError(table, dynamo.Create(t.Context(), client, "table"))
	}
	table.Table = dynamo.New(client, "table", table.clock.Now)
	return table
}

func (table *scriptedTable) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	handler := table.backend
	table.mu.Lock()
	if table.requests = append(table.requests, string(body)); len(table.script) > 0 {
		handler, table.script = table.script[0], table.script[1:]
	}
	table.mu.Unlock()
	handler.ServeHTTP(w, request)
}

func (table *scriptedTable) next(script ...http.HandlerFunc) {
	table.mu.Lock()
	defer table.mu.Unlock()
	table.script, table.requests = script, nil
}

// lose carries out the request, lets others act, and drops the connection.
func (table *scriptedTable) lose(meanwhile func()) http.HandlerFunc {
	return func(_ http.ResponseWriter, request *http.Request) {
		table.backend.ServeHTTP(httptest.NewRecorder(), request)
		meanwhile()
		panic(http.ErrAbortHandler)
	}
}

func nothing() {}

func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func throttle(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprint(w, `{"__type":"ProvisionedThroughputExceededException"}`)
}

func (table *scriptedTable) put(cond store.Condition) (store.Version, error) {
	return table.Put(table.Context(), store.Item{Key: key, Value: []byte("value")}, cond)
}

func (table *scriptedTable) add(times int) {
	for range times {
		if _, err := table.Add(table.Context(), key, 1, time.Time{}); err != nil {
			table.Error(err)
		}
	}
}

func TestPutIsRepeatedUnchangedAfterALostReply(t *testing.T) {
	table := newScriptedTable(t)
	var version store.Version
	for _, checked := range []bool{true, true, false} {
		table.next(table.lose(nothing))
		var err error
		version, err = table.put(store.Condition{Checked: checked, Version: version})
		if assert.NoError(table, err); len(table.requests) != 2 || !sameJSON(table.requests[0], table.requests[1]) {
			t.Errorf("sent %q", table.requests)
		}
		if item, err := table.Get(t.Context(), key); err != nil || item.Version != version {
			t.Errorf("wrote version %s and read %+v, %v", version, item, err)
		}
	}
}

func sameJSON(a, b string) bool {
	first, _ := wire.Canonical([]byte(a))
	second, err := wire.Canonical([]byte(b))
	return err == nil && bytes.Equal(first, second)
}

func TestConflictIsReportedOnlyWhenCertain(t *testing.T) {
	table := newScriptedTable(t)
	var rival store.Version
	table.next(table.lose(func() { rival, _ = table.put(store.Always) }))
	if _, err := table.put(store.IfAbsent); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("a put that succeeded and was overwritten gave %v", err)
	}
	table.next(throttle, throttle)
	if _, err := table.put(store.IfAbsent); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a put that was throttled and then refused gave %v", err)
	}
	table.next(table.lose(nothing))
	if err := table.Delete(t.Context(), key, store.IfVersion(rival)); err == nil || errors.Is(err, store.ErrConflict) {
		t.Errorf("a delete that succeeded unseen gave %v", err)
	}
}

func TestAddCountsOnce(t *testing.T) {
	for _, test := range []struct {
		name      string
		lost      bool // the reply, rather than the request
		followers int
		fails     bool
	}{
		{name: "lost request"},
		{name: "lost reply", lost: true},
		{name: "lost reply and a few followers", lost: true, followers: 5},
		{name: "lost reply and many followers", lost: true, followers: 6, fails: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			table := newScriptedTable(t)
			table.add(7)
			table.clock.Advance(time.Minute)
			if table.next(drop); test.lost {
				table.next(table.lose(func() { table.add(test.followers) }))
			}
			want := 8 + test.followers
			sum, err := table.Add(t.Context(), key, 1, time.Time{})
			if (err != nil) != test.fails || err == nil && sum != int64(want) {
				t.Errorf("got %d, %v", sum, err)
			}
			if item, err := table.Get(t.Context(), key); err != nil || string(item.Value) != strconv.Itoa(want) {
				t.Errorf("the counter is %s, %v; want %d", item.Value, err, want)
			}
		})
	}
}

func TestCutReplyIsAskedForAgain(t *testing.T) {
	table := newScriptedTable(t)
	table.add(1)
	table.next(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `{"Item":`)
	})
	_, err := table.Get(t.Context(), key)
	assert.NoError(table, err)
}

// The stand-in has no page limit, so a page that ends short is scripted.
func TestQueryFollowsShortPages(t *testing.T) {
	table := newScriptedTable(t)
	page := func(sort, rest string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"Items":[{"pk":{"S":"p"},"sk":{"S":%q}}]%s}`, sort, rest)
		}
	}
	table.next(page("a", `,"LastEvaluatedKey":{"pk":{"S":"p"},"sk":{"S":"a"}}`), throttle, page("b", ""))
	items, err := table.Query(t.Context(), store.Range{Partition: "p", Limit: 10})
	if assert.NoError(table, err); len(items) != 2 || !strings.Contains(table.requests[2], "ExclusiveStartKey") || !strings.Contains(table.requests[2], `"ConsistentRead":true`) {
		t.Errorf("got %+v with %q", items, table.requests)
	}
}

func TestEveryOperationTimesOut(t *testing.T) {
	table := newScriptedTable(t)
	hang := func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }
	table.next(hang, hang, hang, hang, hang)
	var group sync.WaitGroup
	for name, operation := range map[string]func() error{
		"get":    func() error { _, err := table.Get(t.Context(), key); return err },
		"put":    func() error { _, err := table.put(store.IfAbsent); return err },
		"add":    func() error { _, err := table.Add(t.Context(), key, 1, time.Time{}); return err },
		"query":  func() error { _, err := table.Query(t.Context(), store.Range{Partition: "p"}); return err },
		"delete": func() error { return table.Delete(t.Context(), key, store.Always) },
	} {
		group.Go(func() {
			if err := operation(); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s gave %v", name, err)
			}
		})
	}
	group.Wait()
}

func TestExpiredItemsAreNotSentOnceOneWasMet(t *testing.T) {
	table := newScriptedTable(t)
	for i := range 100 {
		item := store.Item{Key: store.Key{Partition: "p", Sort: strconv.Itoa(i)}, Expires: table.clock.Now().Add(-time.Second)}
		assert.OK(table.Put(t.Context(), item, store.Always))(t)
	}
	table.next()
	assert.Equal(t, len(assert.OK(table.Query(t.Context(), store.Range{Partition: "p", Limit: 1}))(t)), 0, "items")
	assert.Equal(t, len(table.requests), 4, "requests")
	assert.NotContains(t, table.requests[0], "FilterExpression")
	assert.Contains(t, table.requests[1], "FilterExpression")
}

func TestLaterFormatIsRefused(t *testing.T) {
	server := storetest.StartDynamo(t)
	_, err := server.Client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &server.State, Item: map[string]types.AttributeValue{
		"pk": &types.AttributeValueMemberS{Value: key.Partition},
		"sk": &types.AttributeValueMemberS{Value: key.Sort},
		"f":  &types.AttributeValueMemberN{Value: strconv.Itoa(store.Format + 1)},
	}})
	assert.NoError(t, err)
	storetest.RefusesFormat(t, server.Tables(time.Now).State, key)
}
