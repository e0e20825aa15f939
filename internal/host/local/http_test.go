package local

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcpgate/internal/egress"
	"mcpgate/internal/secret"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/test/assert"
)

// pipes is a listener in memory, whose deadlines follow synctest's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func dial(t *testing.T, handler http.Handler) net.Conn {
	server, listener := newHTTPServer(handler), make(pipes)
	go server.Serve(listener) //nolint:errcheck // It ends with the test.
	client, accepted := net.Pipe()
	listener <- accepted
	t.Cleanup(func() { client.Close(); server.Close() })
	return client
}

func TestABodyThatStallsOrTricklesIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := t.TempDir()
		db := assert.OK(sqlite.Open(filepath.Join(data, "db"), time.Now))(t)
		defer db.Close()
		s := &Server{URL: "http://gateway.test", AdminToken: "admin-token-0123456789abcdefghijklmnop"}
		keys := assert.OK(loadKeys(context.Background(), data, db.Tables()))(t)
		handler := NewParts(s.platform(Options{Tables: new(db.Tables()), Logger: slog.New(slog.DiscardHandler)}, keys, &egress.Guard{}, &secret.Resolver{})).Handler()

		for _, path := range []string{"/mcp", "/v1/config/apply", "/console/sign-in", "/connect/callback", "/healthz", "/nowhere"} {
			for _, pause := range []time.Duration{time.Second, 10 * time.Minute} {
				conn, began, dropped := dial(t, handler), time.Now(), make(chan struct{})
				go func() {
					fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: gateway.test\r\nAuthorization: Bearer %s\r\nContent-Length: 1000\r\n\r\n", path, s.AdminToken)
					for {
						fmt.Fprint(conn, " ")
						select {
						case <-time.After(pause):
						case <-dropped:
							return
						}
					}
				}()
				assert.NoError(t, conn.SetReadDeadline(began.Add(time.Minute)))
				if _, err := io.Copy(io.Discard, conn); err != nil {
					t.Errorf("%s, with a byte every %v: %v", path, pause, err)
				}
				close(dropped)
			}
		}
	})
}

func TestALongAnswerIsNotCut(t *testing.T) {
	for _, body := range []string{"", "{}"} {
		synctest.Test(t, func(t *testing.T) {
			conn := dial(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				for range 10 {
					select {
					case <-time.After(time.Minute):
					case <-r.Context().Done():
						return
					}
					fmt.Fprint(w, ".")
					_ = http.NewResponseController(w).Flush()
				}
			}))
			fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: gateway.test\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			assert.NoError(t, err)
			defer response.Body.Close()
			assert.Equal(t, string(assert.OK(io.ReadAll(response.Body))(t)), strings.Repeat(".", 10))
		})
	}
}
