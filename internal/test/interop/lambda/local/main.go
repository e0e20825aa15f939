// Command local is `make local`. It serves all that `sam local invoke` needs at one address:
// moto with the stack's resources, and at /mcp a sample upstream. Run it from the project's root.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"mcpgate/internal/cli/demo"
	"mcpgate/internal/egress"
	"mcpgate/internal/host/app"
	"mcpgate/internal/host/app/adminapp"
	"mcpgate/internal/host/lambda/cloud"
	"mcpgate/internal/test/interop/lambda/standin"
	"mcpgate/internal/test/stack"
)

var (
	listen = flag.String("listen", "127.0.0.1:5050", "the address to listen on")
	host   = flag.String("host", "host.docker.internal", "the name by which a function reaches that address")
	python = flag.String("python", "python3", "a Python that has moto")
	out    = flag.String("out", ".local/env.json", "the file to write for --env-vars")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "make local:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return fmt.Errorf("%w; LISTEN=HOST:PORT chooses another address", err)
	}
	defer listener.Close()
	moto, err := startMoto(ctx, *python)
	if err != nil {
		return err
	}
	defer moto.stop()
	go func() { _ = http.Serve(listener, handler(moto.url)) }() // It ends when the listener is closed.

	s, err := stack.Read("template.yaml", "mcpgate-local", nil)
	if err != nil {
		return err
	}
	if err := standin.Create(ctx, s, moto.url.String()); err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	address := net.JoinHostPort(*host, port)
	if err := configure(ctx, s, moto.url, address, listener.Addr()); err != nil {
		return err
	}
	if err := writeVariables(s, address); err != nil {
		return err
	}
	fmt.Printf(ready, listener.Addr(), *out)
	return moto.wait()
}

const ready = `moto and a sample upstream are listening on %s. In another terminal:

  sam build
  sam local invoke GatewayFunction -e events/gateway-call.json --env-vars %s --region us-east-1

On Linux without Docker Desktop, LISTEN must be on Docker's bridge, as in LISTEN=172.17.0.1:5050,
and sam needs --add-host host.docker.internal:host-gateway. See docs/local-lambda.md.
Ctrl-C stops both servers and discards their data.
`

func handler(moto *url.URL) http.Handler {
	notes, mux := demo.Notes(), http.NewServeMux()
	mux.Handle("/", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(moto) }})
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		// On loopback the MCP SDK refuses any other name, as a defence against DNS rebinding.
		if name, _, _ := net.SplitHostPort(r.Host); name == *host {
			r.Host = "localhost"
		}
		notes.ServeHTTP(w, r)
	})
	return mux
}

// configure applies the sample configuration and discovers its server, as the functions would.
func configure(ctx context.Context, s *stack.Stack, moto *url.URL, address string, listener net.Addr) error {
	variables, err := standin.Variables(s, moto.String())
	if err != nil {
		return err
	}
	instance, err := cloud.New(standin.Getenv(variables), io.Discard, func(p *app.Platform) {
		p.Guard = &egress.Guard{ // Only a container can resolve the upstream's name.
			Resolve: func(context.Context, string) ([]netip.Addr, error) { return []netip.Addr{netip.IPv6Loopback()}, nil },
			Dial: func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", listener.String())
			},
		}
	})
	sample, invalid := standin.Sample(address)
	if err = cmp.Or(err, invalid); err != nil {
		return err
	}
	apply := func() error {
		operations := adminapp.New(instance.App)
		operator, err := operations.Authenticate(ctx, standin.AdminToken)
		if err == nil {
			_, err = operations.Apply(ctx, operator, sample)
		}
		if err == nil {
			_, err = instance.Fleet.Discover(ctx, "notes")
		}
		return err
	}
	// On a busy machine, moto can miss the second that a store operation gets.
	for attempt := 1; ; attempt++ {
		if err = apply(); err == nil || attempt == 10 || ctx.Err() != nil {
			return err
		}
		time.Sleep(time.Second)
	}
}

func writeVariables(s *stack.Stack, address string) error {
	variables, err := standin.Variables(s, "http://"+address)
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(struct{ Parameters map[string]string }{variables}, "", "  ")
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(*out), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(*out, append(text, '\n'), 0o644)
}
