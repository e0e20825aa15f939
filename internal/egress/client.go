package egress

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// MaxIdle is how long a connection may be idle and still be reused. A request that meets a dead connection
// cannot be retried, so this is less than the shortest keep-alive in common use: gunicorn's 2 s, then Node's
// and uvicorn's 5 s.
const MaxIdle = 1500 * time.Millisecond

// MaxRedirects bounds the redirects that one request follows.
const MaxRedirects = 5

const maxHeaderBytes = 128 << 10

// Client returns the shared client for public or for private destinations. It
// returns any redirect that Redirect does not allow as the response.
func (g *Guard) Client(private bool) *http.Client {
	g.once.Do(func() { g.public, g.private = g.NewClient(false, MaxIdle), g.NewClient(true, MaxIdle) })
	if private {
		return g.private
	}
	return g.public
}

// Redirect returns a response's Location, or nil if it must not be followed. Only 307 and 308 ask for the
// same request at another URL (RFC 9110, sections 15.4.8 and 15.4.9), and credentials never leave their
// origin.
func Redirect(response *http.Response) *url.URL {
	if response.StatusCode != http.StatusTemporaryRedirect && response.StatusCode != http.StatusPermanentRedirect {
		return nil
	}
	to, err := response.Location()
	if err != nil || to.User != nil || !SameOrigin(response.Request.URL, to) {
		return nil
	}
	return to
}

// NewClient returns a client with connections of its own, which it reuses while they have been idle for at most maxIdle.
func (g *Guard) NewClient(private bool, maxIdle time.Duration) *http.Client {
	// net/http retries an HTTP/2 request after a PROTOCOL_ERROR, which a server may send having run it. With
	// HTTP/1.1, a broken connection also fails only one call.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	t := &transport{guard: g, private: private, sessions: tls.NewLRUClientSessionCache(512)}
	t.pool = &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			return t.dial(ctx, address{hostPort, false})
		},
		// The authorities can change while the process runs, so each handshake is set up by itself.
		DialTLSContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			return t.dial(ctx, address{hostPort, true})
		},
		Protocols:              &protocols,
		IdleConnTimeout:        maxIdle, // checked against the wall clock at each reuse
		MaxIdleConns:           512,
		MaxIdleConnsPerHost:    256,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true, // Compressors hold back the events of a stream.
	}
	return &http.Client{Transport: t, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > MaxRedirects || Redirect(next.Response) == nil {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

type transport struct {
	guard      *Guard
	private    bool
	pool       *http.Transport
	lastActive atomic.Int64 // when a request last began or was answered, in Unix nanoseconds
	lastUsed   sync.Map     // the same, as an *atomic.Int64, for each host that Preconnect was given
	sessions   tls.ClientSessionCache
}

func (t *transport) dial(ctx context.Context, to address) (net.Conn, error) {
	offered, _ := ctx.Value(preconnectionKey{}).(*Preconnection)
	if conn, ok, err := offered.take(t, to); ok {
		return conn, err
	}
	return t.connect(ctx, to)
}

func (t *transport) connect(ctx context.Context, to address) (net.Conn, error) {
	conn, err := t.guard.route(ctx, to.hostPort, t.private, to.encrypted)
	if err != nil || !to.encrypted {
		return conn, err
	}
	return t.guard.handshake(ctx, conn, to.hostPort, t.sessions)
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.guard.checkURL(r.URL, t.private); err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	// The instance may have been frozen during a gap. The pool's own timeout misses a connection that was
	// still being dialed then, and so looks new.
	if gap := t.sinceLastActive(); gap.Abs() > t.pool.IdleConnTimeout {
		t.pool.CloseIdleConnections()
	}
	defer t.sinceLastActive()
	defer t.noteUse(r.URL.Host)
	return t.pool.RoundTrip(withoutReplay(r))
}

// CloseIdleConnections serves http.Client's method of that name.
func (t *transport) CloseIdleConnections() { t.pool.CloseIdleConnections() }

// sinceLastActive returns the time since its last call.
func (t *transport) sinceLastActive() time.Duration {
	now := t.guard.now().UnixNano()
	return time.Duration(now - t.lastActive.Swap(now))
}

// withoutReplay lower-cases the headers that make net/http retry a POST that got no answer. It looks only
// for their canonical spelling, and servers accept any.
func withoutReplay(r *http.Request) *http.Request {
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, ok := r.Header[name]; ok {
			r = r.Clone(r.Context())
			delete(r.Header, name)
			r.Header[strings.ToLower(name)] = values
		}
	}
	return r
}
