package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcpgate/internal/audit/event"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/breaker"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestDiscoverEachFlavour(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, up *upstreamtest.Server) {
		up.SetTools(tool("echo", ""), tool("b", ""), tool("c", ""))
		up.SetPageSize(2)
		up.SetList(wire.MethodListResources, `{"uri":"a://r","name":"r"}`) // Templates get -32601.
		f := newFleet(t, up)
		f.edit(func(s *config.Server) { s.AllowResources = []string{"a://"} })
		if c := f.discover(); len(c.Tools()) != 3 || len(c.Resources) != 1 || len(c.Skipped) != 0 || up.Count(wire.MethodListPrompts) != 0 {
			t.Errorf("found %+v, with %d requests for prompts", c, up.Count(wire.MethodListPrompts))
		}
		up.Reset()
		up.Restart()
		f.discover()
		if f.check() != 0 || up.Count("server/discover", wire.MethodCallTool) != 0 || len(f.events(event.CatalogChanged)) != 1 {
			t.Error("an unchanged server was detected, called or reported again")
		}
		f.expect(fleet.Ready, breaker.Closed, 1)
		f.expectStates("starting ready")
	})
}

func TestServerWithoutTools(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, up *upstreamtest.Server) {
		up.SetCapabilities(`{"prompts":{}}`)
		up.Handle("ping", func(c *upstreamtest.Call) { c.Fail(wire.CodeMethodNotFound, "no") })
		f := newFleet(t, up)
		f.discover()
		if f.check() != 0 || up.Count(wire.MethodListTools) != 0 {
			t.Error("it was asked for tools, or discovered again")
		}
		f.expect(fleet.Ready, breaker.Closed, 0)
	})
}

func TestAnAllowedCapabilityIsFoundOnceTheServerGainsIt(t *testing.T) {
	upstreamtest.Each(t, func(t *testing.T, up *upstreamtest.Server) {
		up.SetCapabilities(`{"logging":{}}`)
		f := newFleet(t, up)
		f.discover()
		up.SetCapabilities(`{"tools":{}}`)
		f.discover()
		f.expect(fleet.Ready, breaker.Closed, 1)

		up.SetCapabilities(`{"tools":{},"prompts":{}}`)
		up.SetList(wire.MethodListPrompts, `{"name":"triage"}`)
		f.edit(func(s *config.Server) { s.AllowPrompts = []string{"triage"} })
		if c := f.discover(); len(c.Prompts) != 1 {
			t.Errorf("the prompts are %v", c.Prompts)
		}
	})
}

func TestNothingIsMissingBeforeTheFirstDiscovery(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	up.SetTools(tool("other", ""))
	f := newFleet(t, up)
	if tools := f.statuses()[0].Tools; len(tools.Missing) != 0 {
		t.Errorf("before a discovery: %+v", tools)
	}
	f.discover()
	if tools := f.statuses()[0].Tools; len(tools.Missing) != 1 {
		t.Errorf("after one: %+v", tools)
	}
}

func TestFailedDiscoveryWithdrawsTools(t *testing.T) {
	for kind, answer := range map[catalog.Fault]func(*upstreamtest.Call){
		catalog.FaultTransport:      func(c *upstreamtest.Call) { c.Status(http.StatusBadGateway, "") },
		catalog.FaultAuthentication: func(c *upstreamtest.Call) { c.Status(http.StatusUnauthorized, "") },
		catalog.FaultSchema:         func(c *upstreamtest.Call) { c.Reply(`{"tools":7}`) },
		catalog.FaultTimeout:        (*upstreamtest.Call).Hang,
	} {
		t.Run(string(kind), func(t *testing.T) {
			f, up := readyFleet(t, upstreamtest.Stateless)
			up.Handle(wire.MethodListTools, answer)
			if kind == catalog.FaultTimeout {
				f.edit(func(s *config.Server) { s.Timeout = config.Duration(20 * time.Millisecond) })
			}
			for range 2 {
				_, err := f.Fleet.Discover(t.Context(), "a")
				if problem, ok := errors.AsType[*fleet.Problem](err); !ok || problem.Kind != kind {
					t.Fatalf("got %v", err)
				}
				f.drain()
			}
			if s := f.expect(fleet.Degraded, breaker.Closed, 0); s.LastError.Kind != kind || s.Withdrawn == "" || len(f.events(event.DiscoveryFailed)) != 1 {
				t.Errorf("the status is %+v, after %d events", s, len(f.events(event.DiscoveryFailed)))
			}
			up.Handle(wire.MethodListTools, nil)
			f.edit(func(s *config.Server) { s.Timeout = 0 })
			f.Clock.Advance(interval) // Two failures wait two intervals.
			f.check()
			f.expect(fleet.Ready, breaker.Closed, 1)
		})
	}
}

func TestBrokenListCountsOnlyIfItIsUsed(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	up.SetList(wire.MethodListPrompts)
	up.Handle(wire.MethodListPrompts, func(c *upstreamtest.Call) { c.Fail(wire.CodeInvalidParams, "broken") })
	f := newFleet(t, up)
	if c := f.discover(); len(c.Skipped) != 1 || !strings.Contains(c.Skipped[0], "broken") {
		t.Errorf("skipped %q", c.Skipped)
	}

	f.edit(func(s *config.Server) { s.AllowPrompts = []string{"p"} })
	var retries []int
	for round := range 17 {
		if f.check() > 0 {
			retries = append(retries, round)
		}
	}
	if diff := cmp.Diff([]int{0, 1, 3, 7, 15}, retries); diff != "" {
		t.Errorf("the retries did not back off: %s", diff)
	}
	f.expect(fleet.Degraded, breaker.Closed, 0)
}

func TestEchoedCredentialsAreScrubbed(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	up.SetTools(tool("echo", `,"description":"Uses `+token+`"`))
	up.Handle("initialize", func(c *upstreamtest.Call) {
		c.Reply(fmt.Sprintf(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":%q},"instructions":%[1]q}`, token))
	})
	f := newFleet(t, up)
	c := f.discover()
	if f.check() != 0 {
		t.Error("the scrubbed list looked changed")
	}
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
		c.Fail(wire.CodeInternal, "refused \x1b[2J"+token+" password=hunter2hunter2 "+strings.Repeat("x ", 5000))
	})
	_, err := f.Fleet.Discover(t.Context(), "a")
	shown := fmt.Sprintf("%s %s %v %s %s", c.Tool("echo").Definition, wire.MustMarshal(c.Protocol), err, wire.MustMarshal(f.statuses()), wire.MustMarshal(f.events("")))
	if strings.Contains(shown, token) || strings.Contains(shown, "hunter2") || strings.Contains(shown, "\x1b") || !strings.Contains(shown, "refused") || len(err.Error()) > 600 {
		t.Errorf("shown: %s", shown)
	}
}

func TestChangedProtocolIsDetectedAgain(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	up.Intercept(func(c *upstreamtest.Call) bool {
		switch {
		case c.Header.Get(wire.HeaderRevision) != string(wire.Revision20260728):
			c.Status(http.StatusBadRequest, "upgraded")
		case c.Method == "server/discover":
			c.Reply(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`)
		default:
			c.Default()
		}
		return true
	})
	if f.check() != 1 || f.check() != 0 || !f.discover().Protocol.Revision.Modern() {
		t.Error("the new protocol was not stored by one discovery")
	}
	f.expectStates("starting ready")
}

func TestTestingADisabledServer(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateful)
	f := newFleet(t, up)
	f.edit(func(s *config.Server) { s.Enabled = false })
	if _, err := f.Fleet.Discover(t.Context(), "a"); !errors.Is(err, fleet.ErrDisabled) || f.check() != 0 || up.Count() != 0 {
		t.Fatalf("a disabled server got %d requests; %v", up.Count(), err)
	}
	if _, err := f.Fleet.Test(t.Context(), &config.Server{ID: "b"}); !errors.Is(err, fleet.ErrUnknownServer) {
		t.Errorf("an unknown server: %v", err)
	}
	report, err := f.Fleet.Test(t.Context(), f.server())
	assert.NoError(f, err)
	if report.Catalog.Tool("echo") == nil || up.Count(wire.MethodCallTool) != 0 || up.Sessions() != 0 {
		t.Errorf("found %+v, and left %d sessions", report.Catalog, up.Sessions())
	}
	if s := f.expect(fleet.Stopped, breaker.Closed, 0); s.Tools.Advertised != 1 {
		t.Errorf("the catalog was not stored: %+v", s)
	}
	f.edit(func(s *config.Server) { s.Enabled = true })
	f.expect(fleet.Starting, breaker.Closed, 1)
	f.check()
	f.expectStates("starting ready")
}

func TestEditDuringADiscoveryStartsItOver(t *testing.T) {
	f, old := readyFleet(t, upstreamtest.Stateless)
	moved := upstreamtest.New(t, upstreamtest.Modern)
	old.SetTools(tool("stale", ""))
	var once sync.Once
	old.Handle(wire.MethodListTools, func(c *upstreamtest.Call) {
		once.Do(func() { f.edit(func(s *config.Server) { s.URL = moved.URL }) })
		c.Default()
	})
	if c := f.discover(); c.Tool("stale") != nil || c.Withdrawn(f.server()) != "" || !c.Protocol.Revision.Modern() {
		t.Errorf("stored %+v", c)
	}
}

func TestCancelledDiscoveryBlamesNoServer(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	ctx, cancel := context.WithCancel(t.Context())
	up.Handle(wire.MethodListTools, func(c *upstreamtest.Call) { cancel(); c.Hang() })
	if _, err := f.Fleet.Discover(ctx, "a"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	ctx, cancel = context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := f.Fleet.Run(ctx, fleet.Job{Kind: fleet.JobCheck, Servers: []string{"a"}}); err == nil || up.Count(wire.MethodListTools) != 1 {
		t.Errorf("a check with no time to be fair made a request, or hid that it did not run: %v", err)
	}
	f.expect(fleet.Ready, breaker.Closed, 1)
}

func TestChangesAreAnnouncedShownAndAccepted(t *testing.T) {
	up := upstreamtest.New(t, upstreamtest.Stateless)
	up.SetTools(tool("echo", ""), tool("text", ""), tool("gone", ""), tool("bad", ""), tool("other", ""))
	f := newFleet(t, up)
	f.edit(func(s *config.Server) { s.AllowTools = []string{"echo", "text", "gone", "bad"} })
	f.discover()
	up.SetTools(tool("echo", `,"annotations":{"readOnlyHint":true}`), tool("text", `,"title":"T"`), `{"name":"bad"}`, tool("other", ""))
	if f.check() != 1 || f.check() != 0 {
		t.Error("a changed list should take one discovery")
	}
	c := f.discover()
	want := fleet.ToolStatus{Advertised: 4, Allowed: 4, Served: 1, Invalid: []string{"bad"}, Missing: []string{"gone"}, Changed: []string{"echo"}, Reworded: []string{"text"}}
	assert.Equal(t, f.statuses()[0].Tools, want)
	_, err := f.Fleet.Accept(t.Context(), "a", map[catalog.Ref]string{c.Tool("echo").Ref: c.Tool("echo").AdvertisedDigest})
	assert.NoError(f, err)
	f.expect(fleet.Ready, breaker.Closed, 2)
	for eventType, want := range map[string]int{event.CatalogChanged: 2, event.ToolChanged: 2, event.ToolWithheld: 1, event.ToolAccepted: 1} {
		if got := f.events(eventType); len(got) != want {
			t.Errorf("%d events of type %s, want %d", len(got), eventType, want)
		}
	}
}

func TestAFloodOfChangesSharesAnEvent(t *testing.T) {
	f, up := readyFleet(t, upstreamtest.Stateless)
	var tools []string
	for i := range 100 {
		tools = append(tools, fmt.Sprintf(`{"name":"t%d"}`, i))
	}
	up.SetTools(tools...)
	f.discover()
	if events := f.events(event.ToolWithheld); len(events) != 21 || !strings.Contains(string(events[20].Detail), `"t99"`) {
		t.Errorf("%d events", len(events))
	}
}
