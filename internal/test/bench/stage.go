package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// roleVariable makes this program play the upstream or the bare proxy.
const roleVariable = "BENCH_ROLE"

// play serves at args[0] until ctx ends. The proxy's upstream is args[1].
func play(ctx context.Context, role string, args []string) error {
	handler := newUpstream()
	if role == "proxy" {
		upstream, err := url.Parse(args[1])
		if err != nil {
			return err
		}
		handler = newProxy(upstream, &http.Transport{MaxIdleConnsPerHost: callers})
	}
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	fmt.Println("http://" + listener.Addr().String())
	go http.Serve(listener, handler) //nolint:errcheck // If it stops, every call fails.
	<-ctx.Done()
	return nil
}

func newProxy(upstream *url.URL, transport http.RoundTripper) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			// The transport reads once past the body's end, which fails the call if the reply has begun by then.
			r.Out.Body = io.NopCloser(io.LimitReader(r.In.Body, r.In.ContentLength))
		},
		Transport: transport,
	}
}

// A stage is the running processes. Its targets are the upstream, the bare proxy and mcpgate, in that order.
type stage struct {
	targets   []*target
	dir       string
	processes []*exec.Cmd
}

// bareProxy is the column that the others are compared with.
const bareProxy = 1

// configuration has the gateway do all its work: a key, a scope, a Cedar rule, validation, a credential to redact, and the audit log.
func configuration(upstream string, servers ...string) []byte {
	tools := slices.Sorted(maps.Keys(results()))
	reads := slices.DeleteFunc(slices.Clone(tools), func(name string) bool { return name == writingTool })
	text := []byte("servers:")
	for _, id := range servers {
		text = fmt.Appendf(text, `
  - id: %s
    url: %s
    enabled: true
    network: private
    headers:
      Authorization: Bearer ${BENCH_CREDENTIAL}
    allow_tools: [%s]
    read_only_tools: [%s]
    tools:
      get_issue: {scopes: [issues]}`, id, upstream, strings.Join(tools, ", "), strings.Join(reads, ", "))
	}
	return fmt.Appendf(text, `
tenants: [{id: acme, allow_servers: [%s]}]
agents: [{id: bench, tenant: acme, scopes: [issues], key: "${BENCH_KEY}"}]
rules:
  - id: not-payroll
    cedar: |
      forbid (principal, action, resource in Server::%q)
      when { context.arguments has repository && context.arguments.repository == "acme/payroll" };
`, strings.Join(servers, ", "), servers[0])
}

func serveArguments(file, dir string) []string {
	return []string{"serve", "--config", file, "--listen", "127.0.0.1:0", "--data", dir, "--log-level", "warn"}
}

func setStage(ctx context.Context, o options) (s *stage, err error) {
	s = &stage{}
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	upstream, err := s.start(ctx, []string{roleVariable + "=upstream"}, self, o.upstream)
	if err != nil {
		return s, err
	}
	proxy, err := s.start(ctx, []string{roleVariable + "=proxy"}, self, "127.0.0.1:0", upstream)
	if err != nil {
		return s, err
	}

	if s.dir, err = os.MkdirTemp("", "mcpgate-bench-"); err != nil {
		return s, err
	}
	file, key := filepath.Join(s.dir, "mcpgate.yaml"), rand.Text()+rand.Text()
	if err := os.WriteFile(file, configuration(upstream, "bench"), 0o600); err != nil {
		return s, err
	}
	env := []string{"BENCH_KEY=" + key, "BENCH_CREDENTIAL=" + rand.Text(), "AWS_EC2_METADATA_DISABLED=true"}
	gateway, err := s.start(ctx, env, o.gateway, serveArguments(file, s.dir)...)
	s.targets = []*target{{name: "Upstream", url: upstream}, {name: "Bare proxy", url: proxy}, {name: "mcpgate", url: gateway + "/mcp", key: key}}
	return s, err
}

var baseURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// start runs a server, and returns the first URL that it prints.
func (s *stage) start(ctx context.Context, env []string, program string, args ...string) (string, error) {
	process := exec.CommandContext(ctx, program, args...)
	process.Env, process.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := process.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := process.Start(); err != nil {
		return "", err
	}
	s.processes = append(s.processes, process)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if url := baseURL.FindString(lines.Text()); url != "" {
			go io.Copy(io.Discard, out) //nolint:errcheck // It only keeps the pipe from filling.
			return url, nil
		}
	}
	return "", fmt.Errorf("%s ended without printing its URL", filepath.Base(program))
}

func (s *stage) close() {
	for _, process := range slices.Backward(s.processes) {
		_ = process.Process.Signal(os.Interrupt) // It may have ended already.
		_ = process.Wait()
	}
	if s.dir != "" {
		_ = os.RemoveAll(s.dir)
	}
}
