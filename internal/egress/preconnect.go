package egress

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"sync/atomic"
	"time"
)

// A Preconnection is a connection that is opened, with its TLS handshake, while a request may still be refused.
// Nothing is sent on it unless a request to the same address, with a context from Offer, takes it. A nil one is none.
type Preconnection struct {
	transport *transport
	address   address
	cancel    context.CancelFunc
	claimed   atomic.Bool

	dialed chan struct{} // closed once the next three are set
	conn   net.Conn
	err    error
	time   time.Time

	ended chan error // what ended the watch on conn
}

type address struct {
	hostPort  string
	encrypted bool
}

func addressOf(u *url.URL) address {
	return address{net.JoinHostPort(u.Hostname(), portOf(u)), u.Scheme == "https"}
}

// Preconnect starts to open a connection for Client(private), unless that may have one to the address already.
// So a flood of refused requests opens at most one in each MaxIdle. The caller must Close it.
func (g *Guard) Preconnect(ctx context.Context, target string, private bool) *Preconnection {
	t, _ := g.Client(private).Transport.(*transport)
	u, err := url.Parse(target)
	if err != nil || !t.claimIdle(u.Host) || g.checkURL(u, private) != nil {
		return nil
	}
	p := &Preconnection{transport: t, address: addressOf(u), dialed: make(chan struct{}), ended: make(chan error, 1)}
	ctx, p.cancel = context.WithCancel(ctx)
	go p.open(ctx)
	return p
}

// open dials, and then watches for the server to hang up: a write sent into a dead connection could not be resent.
func (p *Preconnection) open(ctx context.Context) {
	p.conn, p.err = p.transport.connect(ctx, p.address)
	p.time = p.transport.guard.now()
	close(p.dialed)
	if p.err == nil {
		_, err := p.conn.Read(make([]byte, 1))
		p.ended <- err
	}
}

type preconnectionKey struct{}

// Offer returns a context whose request may take the connection.
func (p *Preconnection) Offer(ctx context.Context) context.Context {
	if p == nil {
		return ctx
	}
	return context.WithValue(ctx, preconnectionKey{}, p)
}

// take returns the outcome of the dial. ok is false if the request must dial for itself.
func (p *Preconnection) take(t *transport, to address) (_ net.Conn, ok bool, _ error) {
	if p == nil || p.transport != t || p.address != to || p.claimed.Swap(true) {
		return nil, false, nil
	}
	<-p.dialed
	recent := t.guard.now().Sub(p.time).Abs() <= MaxIdle
	if p.err != nil {
		return nil, recent, p.err
	}
	if recent && p.conn.SetReadDeadline(time.Unix(1, 0)) == nil && errors.Is(<-p.ended, os.ErrDeadlineExceeded) && p.conn.SetReadDeadline(time.Time{}) == nil {
		return p.conn, true, nil
	}
	p.conn.Close()
	return nil, false, nil
}

// Close ends the connection, unless a request has taken it.
func (p *Preconnection) Close() {
	if p == nil {
		return
	}
	if p.cancel(); !p.claimed.Swap(true) {
		if <-p.dialed; p.conn != nil {
			p.conn.Close()
		}
	}
}

// claimIdle reports whether host has gone unused for so long that the pool has no connection to it, and counts that as a use.
func (t *transport) claimIdle(host string) bool {
	entry, known := t.lastUsed.Load(host)
	if !known {
		entry, _ = t.lastUsed.LoadOrStore(host, new(atomic.Int64))
	}
	used, _ := entry.(*atomic.Int64)
	last, now := used.Load(), t.guard.now().UnixNano()
	return time.Duration(now-last).Abs() > MaxIdle && used.CompareAndSwap(last, now)
}

// noteUse keeps no new host, since strangers name some.
func (t *transport) noteUse(host string) {
	entry, _ := t.lastUsed.Load(host)
	if used, ok := entry.(*atomic.Int64); ok {
		used.Store(t.guard.now().UnixNano())
	}
}
