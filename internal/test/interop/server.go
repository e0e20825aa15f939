//go:build interop

package interop

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"testing"
)

// Moto starts the AWS stand-in, and returns its URL.
func Moto(t testing.TB) string {
	t.Helper()
	address := FreeAddress(t)
	Start(t, Command(t, "python", Script(t, "moto_server.py"), address.Port)).AwaitPort(address)
	return address.URL()
}

// GoServer starts the Go SDK's conformance server, and returns its URL.
// Stateless, it speaks 2026-07-28. Otherwise it speaks 2025-11-25, with sessions.
func GoServer(t testing.TB, stateless bool) string {
	t.Helper()
	binary, address := Build(t, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"), FreeAddress(t)
	Start(t, Command(t, binary, "-http", address.String(), "-stateless="+strconv.FormatBool(stateless))).AwaitPort(address)
	return address.URL()
}

// Everything starts server-everything on a transport, streamableHttp or sse, and returns its base URL.
// Never call its gzip-file-as-resource, which fetches from the internet.
func Everything(t testing.TB, transport string) string {
	t.Helper()
	address := FreeAddress(t)
	cmd := Command(t, "mcp-server-everything", transport)
	cmd.Env = append(cmd.Env, "PORT="+address.Port)
	Start(t, cmd).AwaitPort(address)
	return address.URL()
}

// Front starts a proxy to a server's base URL that keeps the Host header, and returns its URL.
// It applies request and response, where they are not nil, to whatever passes.
func Front(t testing.TB, base string, request func(*http.Request), response func(*http.Response) error) string {
	t.Helper()
	target, err := url.Parse(base)
	if err != nil {
		t.Fatal(err)
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if r.Out.Host = r.In.Host; request != nil {
				request(r.Out)
			}
		},
		ModifyResponse: response,
		ErrorLog:       log.New(t.Output(), "", 0),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// net/http closes a request's body once the reply starts. If the proxy has
		// not yet seen that body's end, it drops the connection in mid-stream.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
