package egress_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	"mcpgate/internal/egress"
	"mcpgate/internal/egress/egresstest"
	"mcpgate/internal/test/assert"
)

type variables = map[string]string

// configured returns a guard that asks no resolver, and dials nothing but loopback.
func configured(t *testing.T, env, secrets variables) *egress.Guard {
	guard := &egress.Guard{
		Resolve: func(_ context.Context, host string) (found []netip.Addr, _ error) {
			names := variables{"lab.test": "192.0.2.1", "mixed.test": "192.0.2.1 240.0.0.1", "self.test": "127.0.0.1"}
			for text := range strings.FieldsSeq(names[host]) {
				found = append(found, netip.MustParseAddr(text))
			}
			if found == nil {
				return nil, errors.New("no such host")
			}
			return found, nil
		},
		Dial: func(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
			if !address.Addr().IsLoopback() {
				return nil, errors.New("no route but the proxy")
			}
			return new(net.Dialer).DialContext(ctx, "tcp", address.String())
		},
	}
	assert.NoError(t, guard.Configure(func(name string) string { return env[name] }, func(_ context.Context, name string) (string, error) {
		if secrets[name] == "" {
			return "", errors.New(name + " is not set")
		}
		return secrets[name], nil
	}))
	return guard
}

// get returns the body or the error. A failure must come before the connection, which is how a call counts as not sent.
func get(t *testing.T, client *http.Client, url string) string {
	defer client.CloseIdleConnections()
	var connected atomic.Bool
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	response, err := client.Do(assert.OK(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))(t))
	if err != nil {
		assert.Equal(t, connected.Load(), false, "connected")
		return err.Error()
	}
	defer response.Body.Close()
	return string(assert.OK(io.ReadAll(response.Body))(t))
}

var greet = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "reached %s%s.", r.Host, r.Header.Get("Proxy-Authorization"))
})

func TestProxy(t *testing.T) {
	authority := egresstest.NewAuthority(t)
	secure, plain, gone := authority.Serve(t, greet, "outside.test", "lab.test", "wiki.corp"), httptest.NewServer(greet), httptest.NewServer(greet)
	defer plain.Close()
	proxy := &egresstest.Proxy{Login: "gate:pass/word", Routes: map[string]*httptest.Server{
		"outside.test:443": secure, "lab.test:443": secure, "wiki.corp:443": secure, "other.test:443": secure, "192.0.2.1:80": plain, "down.test:443": gone,
	}}
	front, secureFront := httptest.NewServer(proxy), authority.Serve(t, proxy)
	defer front.Close()
	gone.Close()
	for name, c := range map[string]struct {
		url         string
		private     bool
		env         variables
		want, asked string
	}{
		"a name that only the proxy knows": {url: "https://outside.test", want: "reached outside.test.", asked: "outside.test:443"},
		"a proxy that speaks TLS":          {url: "https://outside.test", env: variables{egress.VariableProxy: secureFront.URL}, want: "reached", asked: "outside.test:443"},
		"a login in the URL, and no scheme": {
			url: "https://outside.test", want: "reached", asked: "outside.test:443",
			env: variables{egress.VariableProxy: "gate:pass%2Fword@" + front.Listener.Addr().String(), egress.VariableProxySecret: ""},
		},
		"a private name":                     {url: "https://lab.test", private: true, want: "reached", asked: "lab.test:443"},
		"an internal name":                   {url: "https://wiki.corp", private: true, want: "reached", asked: "wiki.corp:443"},
		"plain http, to the checked address": {url: "http://lab.test", private: true, want: "reached lab.test.", asked: "192.0.2.1:80"},
		"loopback":                           {url: plain.URL, private: true, want: "reached"},
		"a name for loopback":                {url: strings.Replace(plain.URL, "127.0.0.1", "self.test", 1), private: true, want: "reached"},
		"a host that bypasses it":            {url: "https://lab.test", private: true, env: variables{egress.VariableNoProxy: "a.example, .test"}, want: "no route but"},
		"a range that bypasses it":           {url: "http://192.0.2.1", private: true, env: variables{egress.VariableNoProxy: "192.0.2.0/24"}, want: "no route but"},

		"a private name, as public":     {url: "https://lab.test", want: "set network: private"},
		"a private address, as public":  {url: "https://192.0.2.1", want: "set network: private"},
		"an internal name, as public":   {url: "https://wiki.corp", want: "set network: private"},
		"the proxy itself, as public":   {url: secureFront.URL, want: "set network: private"},
		"one forbidden address of two":  {url: "https://mixed.test", private: true, want: "never allowed"},
		"plain http to an unknown name": {url: "http://outside.test", private: true, want: "use https, or an address"},
		"led to another server":         {url: "https://other.test", want: "not other.test", asked: "other.test:443"},

		"a host that it forbids": {url: "https://forbidden.test", want: "403 to CONNECT forbidden.test:443; allow that there, or list the host in MCPGATE_NO_PROXY", asked: "forbidden.test:443"},
		"a host that is down":    {url: "https://down.test", want: "answered 502", asked: "down.test:443"},
		"plain http, forbidden":  {url: "http://lab.test:81", private: true, want: "answered 403", asked: "192.0.2.1:81"},
		"no login":               {url: "https://outside.test", env: variables{egress.VariableProxySecret: ""}, want: "name that in MCPGATE_PROXY_SECRET", asked: "outside.test:443"},
		"a login that is unset":  {url: "https://outside.test", env: variables{egress.VariableProxySecret: "other"}, want: "other is not set"},
		"a proxy that is down":   {url: "https://outside.test", env: variables{egress.VariableProxy: gone.URL}, want: "MCPGATE_PROXY cannot be reached"},
	} {
		t.Run(name, func(t *testing.T) {
			env := variables{egress.VariableProxy: front.URL, egress.VariableProxySecret: "login", egress.VariableCASecrets: "ca"}
			maps.Copy(env, c.env)
			got := get(t, configured(t, env, variables{"login": proxy.Login, "ca": authority.PEM}).Client(c.private), c.url)
			assert.Contains(t, got, c.want)
			assert.NotContains(t, got, "pass/word", "Basic")
			assert.Equal(t, strings.Join(proxy.Asked(), " "), c.asked)
		})
	}
}

func TestAuthoritiesInSecrets(t *testing.T) {
	first, second := egresstest.NewAuthority(t), egresstest.NewAuthority(t)
	one, two := first.Serve(t, greet).URL, second.Serve(t, greet).URL
	assert.Contains(t, get(t, configured(t, nil, nil).Client(true), one), "unknown authority", "set MCPGATE_CA_FILE or MCPGATE_CA_SECRETS")

	secrets := variables{"first": strings.TrimSpace(first.PEM)}
	client := configured(t, variables{egress.VariableCASecrets: "first, second"}, secrets).Client(true)
	assert.Contains(t, get(t, client, one), "reached")
	assert.Contains(t, get(t, client, two), "second is not set")
	secrets["second"] = "words"
	assert.Contains(t, get(t, client, two), "holds no certificate")
	secrets["second"] = second.PEM
	assert.Contains(t, get(t, client, two), "reached")
	delete(secrets, "first")
	assert.Contains(t, get(t, client, one), "unknown authority")
}

func TestAnAuthorityInAFileHoweverItWasSaved(t *testing.T) {
	authority, path := egresstest.NewAuthority(t), filepath.Join(t.TempDir(), "ca")
	server := authority.Serve(t, greet)
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + authority.PEM)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, saved := range []string{
		"# Caf\xe9\n" + egresstest.NewAuthority(t).PEM + authority.PEM, "\ufeff" + strings.ReplaceAll(authority.PEM, "\n", "\r\n"), string(wide), string(authority.DER),
	} {
		assert.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		assert.Contains(t, get(t, configured(t, variables{egress.VariableCAFile: path}, nil).Client(true), server.URL), "reached")
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{egress.VariableProxy, "socks5://gate:hunter2@proxy.test", "expected a URL"},
		{egress.VariableProxy, "http://gate:hunter2/x@proxy.test", "expected a URL"},
		{egress.VariableProxy, "http://proxy.test/wpad.dat", "expected a URL"},
		{egress.VariableProxy, "http://proxy.test:99999", "the port must be"},
		{egress.VariableCAFile, filepath.Join(t.TempDir(), "absent"), "absent"},
		{egress.VariableCAFile, "network_test.go", "holds no certificate"},
	} {
		told := fmt.Sprint(new(egress.Guard).Configure(func(name string) string { return variables{c[0]: c[1]}[name] }, nil))
		assert.Contains(t, told, c[0], c[2])
		assert.NotContains(t, told, "hunter2")
	}
}
