package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/internal/test/assert"
)

func TestAPreconnectionIsUsedOnlyWhileItIsSound(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*httptest.Server, *Preconnection, *atomic.Int64)
		dials     int32
	}{
		"at once":  {func(*httptest.Server, *Preconnection, *atomic.Int64) {}, 1},
		"too late": {func(_ *httptest.Server, _ *Preconnection, clock *atomic.Int64) { clock.Add(int64(2 * MaxIdle)) }, 2},
		"hung up": {func(s *httptest.Server, p *Preconnection, _ *atomic.Int64) {
			s.CloseClientConnections()
			p.ended <- <-p.ended
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			accepted := make(chan struct{}, 2)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "done") }))
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					accepted <- struct{}{}
				}
			}
			server.StartTLS()
			defer server.Close()
			var clock atomic.Int64
			var dials atomic.Int32
			g := &Guard{
				Roots: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs,
				Now:   func() time.Time { return time.Unix(1e9, clock.Load()) },
				Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
					dials.Add(1)
					return new(net.Dialer).DialContext(ctx, "tcp", to.String())
				},
			}
			p := g.Preconnect(t.Context(), server.URL, true)
			defer p.Close()
			<-p.dialed
			<-accepted
			c.meanwhile(server, p, &clock)
			response, err := g.Client(true).Do(assert.Must(http.NewRequestWithContext(p.Offer(t.Context()), http.MethodPost, server.URL, nil)))
			assert.NoError(t, err)
			defer response.Body.Close()
			assert.Equal(t, string(assert.Must(io.ReadAll(response.Body))), "done")
			assert.Equal(t, dials.Load(), c.dials)
		})
	}
}

func TestAPreconnectionPassesTheGuard(t *testing.T) {
	g := &Guard{
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
		Dial: func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.New("dialed") },
	}
	assert.Equal(t, g.Preconnect(t.Context(), "https://127.0.0.1:1", false), nil)
	const target = "https://tools.example.com"
	for private, refused := range map[bool]bool{false: true, true: false} {
		p := g.Preconnect(t.Context(), target, private)
		<-p.dialed
		assert.Equal(t, errors.Is(p.err, ErrRefused), refused)
		// One that was opened for a private network is nothing to a request that may not reach it.
		_, err := g.Client(false).Do(assert.Must(http.NewRequestWithContext(p.Offer(t.Context()), http.MethodPost, target, nil))) //nolint:bodyclose // It fails.
		assert.Equal(t, errors.Is(err, ErrRefused), true)
		p.Close()
	}
}
