package main

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	minidyn "github.com/truora/minidyn/server"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store/dynamo"
	"mcpgate/internal/store/storetest"
)

// keepAlive is how long the upstream keeps an idle connection, as Node's and uvicorn's servers do.
const keepAlive = 5 * time.Second

// A remoteStage has a DynamoDB stand-in and an upstream with TLS and sessions, each behind a link with a delay.
// Those and the bare proxies are in this process, since the delays dwarf their work.
type remoteStage struct {
	stage
	proxy, keptProxy *target
	file, key        string
	env              []string
	closers          []func()
}

var tables = []string{"bench-config", "bench-state", "bench-audit"}

func serverID(i int) string { return fmt.Sprint("bench", i) }

func setRemoteStage(ctx context.Context, o options) (s *remoteStage, err error) {
	s = &remoteStage{key: rand.Text() + rand.Text()}
	if s.dir, err = os.MkdirTemp("", "mcpgate-bench-"); err != nil {
		return s, err
	}
	standIn := httptest.NewServer(minidyn.NewServer())
	for _, name := range tables {
		if err := dynamo.Create(ctx, storetest.DynamoClient(standIn.URL), name); err != nil {
			return s, err
		}
	}
	store, err := s.behindLink(standIn, o.storeDelay)
	if err != nil {
		return s, err
	}
	if _, s.keptProxy, err = s.startUpstream(0, o.networkDelay); err != nil {
		return s, err
	}
	var upstream string
	if upstream, s.proxy, err = s.startUpstream(keepAlive, o.networkDelay); err != nil {
		return s, err
	}

	ids := make([]string, o.rounds+warmUpRounds)
	for i := range ids {
		ids[i] = serverID(i)
	}
	s.file = filepath.Join(s.dir, "mcpgate.yaml")
	s.env = append((&storetest.DynamoServer{Endpoint: store}).Environment(), "BENCH_KEY="+s.key, "BENCH_CREDENTIAL="+rand.Text(), "MCPGATE_CA_FILE="+s.authorityFile())
	// A health check would refresh the breaker and leave a connection open, which on Lambda another function does.
	return s, os.WriteFile(s.file, append(configuration(upstream, ids...), "settings: {health_interval: 1h, discovery_interval: 1h}\n"...), 0o600)
}

func (s *remoteStage) authorityFile() string { return filepath.Join(s.dir, "authority.pem") }

// startUpstream returns the URL of an upstream that keeps idle connections for that long, or for ever, and a bare proxy before it.
func (s *remoteStage) startUpstream(idle, delay time.Duration) (address string, proxy *target, _ error) {
	answer := newUpstream()
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(wire.HeaderSession) == "" {
			w.Header().Set(wire.HeaderSession, rand.Text())
		}
		answer.ServeHTTP(w, r)
	}))
	upstream.Config.IdleTimeout = idle
	upstream.StartTLS()
	address, err := s.behindLink(upstream, delay)
	if err != nil {
		return "", nil, err
	}
	to, err := url.Parse(address)
	if err != nil {
		return "", nil, err
	}
	front := httptest.NewServer(newProxy(to, upstream.Client().Transport))
	s.closers = append(s.closers, front.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw})
	return address, &target{name: "Bare proxy", url: front.URL}, os.WriteFile(s.authorityFile(), authority, 0o600)
}

func (s *remoteStage) behindLink(server *httptest.Server, roundTrip time.Duration) (address string, _ error) {
	s.closers = append(s.closers, server.Close)
	direct := server.Listener.Addr().String()
	link, err := newLink(direct, roundTrip)
	if err != nil {
		return "", err
	}
	s.closers = append(s.closers, func() { link.Close() })
	return strings.Replace(server.URL, direct, link.Addr().String(), 1), nil
}

func (s *remoteStage) startInstance(ctx context.Context, o options) (*target, error) {
	base, err := s.start(ctx, s.env, o.gateway, append(serveArguments(s.file, s.dir), "--dynamodb", strings.Join(tables, ","))...)
	return &target{name: "mcpgate", url: base + "/mcp", key: s.key}, err
}

func (s *remoteStage) close() {
	s.stage.close()
	for _, end := range s.closers {
		end()
	}
}
