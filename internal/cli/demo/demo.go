// Package demo puts sample servers behind a gateway and keeps agents busy with
// them. All that the console then shows has really happened.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/host/local"
)

//go:embed demo.yaml
var configuration string

// A Demo is a gateway with sample servers and traffic.
type Demo struct {
	// Key is for the user's own client, as the agent "you".
	Key string
	// Hijack is what became of an agent's calls around a planted instruction, and Held the request for approval of the last.
	Hijack []Step
	Held   string
	// Shop is what became of a read, a write and a DELETE of the REST API.
	Shop []Step

	client                       *api.Client
	support, reporter, assistant *agent
	weatherDown                  atomic.Bool
}

// Start replaces the gateway's configuration with the demo's. When it returns, a
// call waits for approval, a planted instruction has been stopped, a definition has changed and a breaker is open.
// The servers and the traffic go on until ctx ends.
func Start(ctx context.Context, gateway *local.Server) (*Demo, error) {
	d := &Demo{client: gateway.API()}
	wikiServer, upgradeWiki := wiki()
	mux := http.NewServeMux()
	mux.Handle("/notes", withLatency(12*time.Millisecond, Notes()))
	mux.Handle("/billing", withLatency(40*time.Millisecond, billing()))
	mux.Handle("/weather", withLatency(90*time.Millisecond, weather(&d.weatherDown)))
	mux.Handle("/wiki", withLatency(10*time.Millisecond, wikiServer))
	mux.Handle("/mail", withLatency(20*time.Millisecond, mail()))
	mux.Handle("/shop/", withLatency(15*time.Millisecond, shop()))
	upstreams, err := serve(ctx, mux)
	if err != nil {
		return nil, err
	}
	if err := d.configure(ctx, upstreams); err != nil {
		return nil, fmt.Errorf("configure the demo: %w", err)
	}
	if err := d.connect(ctx, gateway.URL+"/mcp"); err != nil {
		return nil, fmt.Errorf("connect the demo's agents: %w", err)
	}
	d.seedActivity(ctx)
	if err := d.useShop(ctx); err != nil {
		return nil, fmt.Errorf("call the REST API: %w", err)
	}
	if err := d.hijack(ctx); err != nil {
		return nil, fmt.Errorf("play the hijacked agent: %w", err)
	}
	upgradeWiki()
	if _, err := api.RefreshServer(ctx, d.client, admin.Ref{ID: "wiki"}); err != nil {
		return nil, fmt.Errorf("discover the changed wiki: %w", err)
	}
	go d.generateTraffic(ctx)
	return d, nil
}

func serve(ctx context.Context, handler http.Handler) (url string, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // A sample server that stops shows as a failed one.
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return "http://" + listener.Addr().String(), nil
}

func (d *Demo) configure(ctx context.Context, upstreams string) error {
	file := admin.File{Name: "demo.yaml", Data: []byte(strings.ReplaceAll(configuration, "UPSTREAMS", upstreams))}
	applied, err := api.Apply(ctx, d.client, admin.ApplyInput{File: file, Force: true})
	if err != nil {
		return err
	}
	var failures error
	err = d.client.Await(ctx, applied.Discoveries, applied.Time, func(discovery admin.Discovery) {
		if discovery.State == admin.DiscoveryFailed {
			failures = errors.Join(failures, fmt.Errorf("%s: %s", discovery.Server, discovery.Problem))
		}
	})
	return errors.Join(err, failures)
}

func (d *Demo) connect(ctx context.Context, endpoint string) (err error) {
	keys := map[string]string{}
	for _, id := range []string{"you", "support", "reporter", "assistant"} {
		key, err := api.CreateKey(ctx, d.client, admin.CreateKeyInput{Agent: id, Note: "made by the demo"})
		if err != nil {
			return err
		}
		keys[id] = key.Secret
	}
	d.Key = keys["you"]
	if d.support, err = connectAgent(ctx, endpoint, keys["support"]); err != nil {
		return err
	}
	if d.assistant, err = connectAgent(ctx, endpoint, keys["assistant"]); err != nil {
		return err
	}
	d.reporter, err = connectAgent(ctx, endpoint, keys["reporter"])
	return err
}
