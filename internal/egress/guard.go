// Package egress is the one way out of the gateway. Its clients check each
// address just before they connect to it, so a name that is later pointed at a
// forbidden address gains nothing.
package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// ErrRefused is wrapped by the error for each destination that a Guard forbids.
var ErrRefused = errors.New("destination refused")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// A Platform is where the process runs, which decides what lies on loopback.
type Platform int

// The platforms.
const (
	Local    Platform = iota
	Lambda            // loopback holds only the runtime API and extensions, so all of it is refused
	SAMLocal          // only the runtime API's port is refused
)

// A Guard decides which destinations may be reached. The zero value guards a
// local process. Set its fields before first use.
type Guard struct {
	Platform Platform
	// RuntimeAPI is the host and port of Lambda's runtime API, which hands out other callers' requests.
	RuntimeAPI string
	// Resolve looks up a name. Nil means the system's resolver.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial connects to an address that has passed the checks. Nil means TCP.
	Dial func(ctx context.Context, address netip.AddrPort) (net.Conn, error)
	// Roots are the certificate authorities to trust. Nil means the system's.
	Roots *x509.CertPool
	// Now is the clock. Nil means time.Now.
	Now func() time.Time

	// Configure sets these.
	proxy       *proxy
	authorities *authorities
	secrets     []string

	once            sync.Once
	public, private *http.Client
}

// now is wall-clock time, since the monotonic clock may stand still in a frozen instance.
func (g *Guard) now() time.Time {
	if g.Now == nil {
		return time.Now().Round(0)
	}
	return g.Now().Round(0)
}

// FromEnvironment returns the Guard for the platform that the environment describes.
func FromEnvironment(getenv func(string) string) *Guard {
	g := &Guard{RuntimeAPI: getenv("AWS_LAMBDA_RUNTIME_API")}
	switch {
	case strings.EqualFold(getenv("AWS_SAM_LOCAL"), "true"):
		g.Platform = SAMLocal
	case g.RuntimeAPI != "" || getenv("AWS_LAMBDA_FUNCTION_NAME") != "":
		g.Platform = Lambda
	}
	return g
}

// How long one address gets to accept a connection: less while others remain to be tried.
const (
	connectTimeout  = 10 * time.Second
	fallbackTimeout = 2 * time.Second
)

// connect resolves the host once, and dials only those of its addresses that pass.
func (g *Guard) connect(ctx context.Context, hostPort string, private bool) (net.Conn, error) {
	addresses, err := g.permittedAddresses(ctx, hostPort, private)
	for i, address := range addresses {
		timeout := fallbackTimeout
		if i == len(addresses)-1 {
			timeout = connectTimeout
		}
		var conn net.Conn
		if conn, err = g.dial(ctx, address, timeout); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// permittedAddresses returns at least one address, or an error.
func (g *Guard) permittedAddresses(ctx context.Context, hostPort string, private bool) ([]netip.AddrPort, error) {
	host, port, err := splitAddress(hostPort)
	if err != nil {
		return nil, err
	}
	found, err := g.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	var addresses []netip.AddrPort
	err = fmt.Errorf("%s has no address", host)
	for _, addr := range found {
		if refusal := g.checkAddress(host, addr, port, private); refusal != nil {
			err = refusal
		} else {
			addresses = append(addresses, netip.AddrPortFrom(addr.Unmap(), port))
		}
	}
	if len(addresses) == 0 {
		return nil, err
	}
	return addresses, nil
}

func splitAddress(hostPort string) (host string, port uint16, _ error) {
	host, portText, err := net.SplitHostPort(hostPort)
	if err == nil {
		port, err = parsePort(portText)
	}
	return host, port, err
}

func (g *Guard) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if g.Resolve != nil {
		return g.Resolve(ctx, host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (g *Guard) dial(ctx context.Context, address netip.AddrPort, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if g.Dial != nil {
		return g.Dial(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address.String())
}
