package event_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/storetest"
	"mcpgate/internal/test/assert"
)

func TestHistory(t *testing.T) {
	storetest.Each(t, func(t *testing.T, base *storetest.Base) {
		bus := &event.Bus{State: base.StateTable, Now: base.Clock.Now}
		for i := range 6 {
			if i == 4 {
				base.Clock.Advance(time.Hour)
			}
			bus.Publish(t.Context(), event.Event{Type: []string{"x", "y", "y"}[i%3], Server: []string{"a", "b"}[i%2], Summary: fmt.Sprint(i)})
		}
		expect := func(f event.Filter, want string) []event.Event {
			t.Helper()
			events, err := bus.History(t.Context(), f)
			got := ""
			for _, e := range events {
				got += e.Summary
			}
			if err != nil || got != want {
				t.Fatalf("History(%+v) = %q, %v; want %q", f, got, err, want)
			}
			return events
		}
		expect(event.Filter{}, "543210")
		expect(event.Filter{Server: "a"}, "420")
		expect(event.Filter{Server: "b", Type: "y"}, "51")
		expect(event.Filter{Since: base.Clock.Now()}, "54")
		page := expect(event.Filter{Limit: 4}, "5432")
		expect(event.Filter{Limit: 4, Before: page[3].ID}, "10")
		expect(event.Filter{Since: base.Clock.Now(), Before: page[3].ID}, "")

		base.Clock.Advance(event.Retention - time.Minute)
		expect(event.Filter{}, "54")
	})
}

func TestPublishOutlivesItsRequestAndLogsWhatIsLost(t *testing.T) {
	table := storetest.New(t).StateTable
	table.Fail(storetest.Down)
	var log bytes.Buffer
	sent := 0
	bus := &event.Bus{State: table, Now: time.Now, Logger: slog.New(slog.NewTextHandler(&log, nil)), Send: func(ctx context.Context, _ event.Event) error {
		if ctx.Err() == nil {
			sent++
		}
		return errors.New("the bus is down")
	}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	bus.Publish(ctx, event.Event{Type: "x", Summary: "the news"})
	if sent != 1 || strings.Count(log.String(), "the news") != 2 || !strings.Contains(log.String(), "the bus is down") {
		t.Errorf("sent %d, logged:\n%s", sent, &log)
	}
}

func TestLogAndOversizedDetail(t *testing.T) {
	var log bytes.Buffer
	bus := &event.Bus{State: storetest.SQLite(t, time.Now).State, Now: time.Now, Send: event.Log(slog.New(slog.NewTextHandler(&log, nil)))}
	bus.Publish(t.Context(), event.Event{Type: "x", Server: "a", Detail: wire.Quote(strings.Repeat("x", 1<<20))})
	if got := log.String(); !strings.Contains(got, "server=a") || !strings.Contains(got, "truncated") {
		t.Errorf("logged %.200s", got)
	}
}

func TestEventBridge(t *testing.T) {
	for reply, wantErr := range map[string]bool{
		`{"FailedEntryCount":0,"Entries":[{"EventId":"1"}]}`:                                 false,
		`{"FailedEntryCount":1,"Entries":[{"ErrorCode":"Throttled","ErrorMessage":"slow"}]}`: true,
	} {
		bodies := make(chan []byte, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- body
			fmt.Fprint(w, reply)
		}))
		defer server.Close()
		client := eventbridge.New(eventbridge.Options{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}})
		err := event.EventBridge(client, "fleet")(t.Context(), event.Event{Type: event.ServerState, Server: "a", Time: time.Now()})
		if (err != nil) != wantErr {
			t.Fatalf("with the reply %s the error is %v", reply, err)
		}
		var put struct {
			Entries []struct{ EventBusName, Source, DetailType, Detail string }
		}
		assert.NoError(t, wire.Unmarshal(<-bodies, &put))
		if e := put.Entries[0]; e.EventBusName != "fleet" || e.Source != "mcpgate" || e.DetailType != "server.state" || !strings.Contains(e.Detail, `"server":"a"`) {
			t.Errorf("put %+v", e)
		}
	}
}

func TestEventBridgeRepeatsOnlyWhatMayPass(t *testing.T) {
	const taken = `{"Entries":[{"EventId":"1"}]}`
	refused := func(code string) string { return `{"FailedEntryCount":1,"Entries":[{"ErrorCode":"` + code + `"}]}` }
	for name, test := range map[string]struct {
		replies []string
		sent    bool
	}{
		"passing":   {[]string{refused("ThrottlingException"), refused("InternalFailure"), taken}, true},
		"lasting":   {[]string{refused("InternalException"), refused("InternalException"), refused("InternalException")}, false},
		"permanent": {[]string{refused("MalformedDetail")}, false},
		"empty":     {[]string{`{}`}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, test.replies[min(int(requests.Add(1)), len(test.replies))-1])
			}))
			defer server.Close()
			client := eventbridge.New(eventbridge.Options{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}})
			err := event.EventBridge(client, "fleet")(t.Context(), event.Event{Type: event.ServerState, Time: time.Now()})
			if (err == nil) != test.sent || int(requests.Load()) != len(test.replies) {
				t.Errorf("%d requests ended in %v", requests.Load(), err)
			}
		})
	}
}
