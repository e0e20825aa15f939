package egress

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// A proxy carries connections in CONNECT tunnels, those of plain http too. net/http would hand it such a request
// itself, and the proxy's 502 could then not be told from a server's, after which a call may have run.
type proxy struct {
	url *url.URL
	// choose returns nil for a URL that is reached directly.
	choose func(*url.URL) (*url.URL, error)
	// login returns user:password. It is nil if the proxy wants none.
	login func(context.Context) (string, error)
}

// lookupTimeout is short, because a network with a proxy may leave questions about outside names unanswered.
const lookupTimeout = time.Second

// route connects to a destination that has passed checkURL: through the proxy, unless it is one to reach directly.
func (g *Guard) route(ctx context.Context, hostPort string, private, encrypted bool) (net.Conn, error) {
	if g.proxy == nil {
		return g.connect(ctx, hostPort, private)
	}
	if via, _ := g.proxy.choose(&url.URL{Scheme: "https", Host: hostPort}); via == nil {
		return g.connect(ctx, hostPort, private)
	}
	host, port, err := splitAddress(hostPort)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, _ := g.resolve(limited, host) // Often only the proxy can.
	for _, addr := range found {         // It may pick any of them.
		if err := g.checkAddress(host, addr, port, private); err != nil {
			return nil, err
		}
	}
	switch {
	case slices.ContainsFunc(found, func(addr netip.Addr) bool { return classify(addr) == loopback }):
		return g.connect(ctx, hostPort, private) // The proxy's loopback is another machine's.
	case len(found) == 0 && !encrypted:
		return nil, refuse("the gateway cannot resolve %s, and plain http would not show where the proxy leads; use https, or an address", host)
	case len(found) == 0 && !private && IsInternalName(host):
		return nil, refuse("%s is an internal name; set network: private to allow it", host)
	case !encrypted:
		// The proxy may get another answer for the name, and only a certificate would show that.
		hostPort = netip.AddrPortFrom(found[0].Unmap(), port).String()
	}
	conn, err := g.tunnel(ctx, hostPort)
	if err != nil {
		return nil, &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err}
	}
	return conn, nil
}

// IsInternalName reports a name that public DNS cannot answer for.
func IsInternalName(host string) bool {
	labels := strings.Split(strings.ToLower(strings.TrimSuffix(host, ".")), ".")
	return len(labels) == 1 || slices.Contains([]string{"internal", "local", "localdomain", "lan", "corp", "home", "arpa", "svc"}, labels[len(labels)-1])
}

// tunnel returns a connection on which nothing has been sent to the destination.
func (g *Guard) tunnel(ctx context.Context, to string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to}, Host: to, Header: http.Header{}}
	if g.proxy.login != nil {
		login, err := g.proxy.login(ctx)
		if err != nil {
			return nil, fmt.Errorf("the login that %s names cannot be read: %w", VariableProxySecret, err)
		}
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
	}
	// The proxy is the operator's own, and so may be on a private network whatever the destination is.
	address := net.JoinHostPort(g.proxy.url.Hostname(), portOf(g.proxy.url))
	conn, err := g.connect(ctx, address, true)
	if err == nil && g.proxy.url.Scheme == "https" {
		conn, err = g.handshake(ctx, conn, address, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("the proxy in %s cannot be reached: %w", VariableProxy, err)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if err = askForTunnel(conn, request); !stop() {
		err = errors.New("the proxy did not open a tunnel in time")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// askForTunnel quotes nothing that the proxy says, since it may repeat its login.
func askForTunnel(conn net.Conn, request *http.Request) error {
	if err := request.Write(conn); err != nil {
		return err
	}
	// In HTTP and in TLS the client speaks first, so the reader takes nothing of the destination's.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // Its body is the tunnel.
	switch {
	case err != nil:
		return fmt.Errorf("the proxy in %s did not answer in HTTP; check its scheme and port", VariableProxy)
	case response.StatusCode == http.StatusProxyAuthRequired, response.StatusCode == http.StatusUnauthorized: // tinyproxy's answer to a wrong password
		return fmt.Errorf("the proxy wants a login that it was not given (%d); store its user and password as a secret, and name that in %s", response.StatusCode, VariableProxySecret)
	case response.StatusCode/100 != 2:
		return fmt.Errorf("the proxy answered %d to CONNECT %s; allow that there, or list the host in %s", response.StatusCode, request.Host, VariableNoProxy)
	}
	return nil
}
