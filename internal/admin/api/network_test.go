package api_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"testing"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/api"
	"mcpgate/internal/egress"
	"mcpgate/internal/egress/egresstest"
	"mcpgate/internal/host/app"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/upstream/upstreamtest"
)

func TestAServerBehindAProxyAndAPrivateAuthority(t *testing.T) {
	t.Parallel()
	authority, s := egresstest.NewAuthority(t), notesServer(t, upstreamtest.Stateless)
	server := authority.Serve(t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: assert.Must(url.Parse(s.URL)).Host}), "notes.test")
	proxy := httptest.NewServer(&egresstest.Proxy{Login: "gate:planted", Routes: map[string]*httptest.Server{"notes.test:443": server}})
	defer proxy.Close()
	g := newGate(t, func(p *app.Platform) {
		env := map[string]string{egress.VariableProxy: proxy.URL, egress.VariableProxySecret: "proxy", egress.VariableCASecrets: "ca"}
		p.Guard.Resolve = func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no such host") }
		assert.NoError(t, p.Guard.Configure(func(name string) string { return env[name] }, p.Secrets.Stored))
	})
	set := func(name, value string) {
		assert.OK(api.SetSecret(t.Context(), g.root, admin.SetSecretInput{Name: name, Value: value}))(t)
		g.RunJobs()
	}
	set("proxy", "gate:planted")
	g.apply(notesFile, "https://notes.test/mcp", "")
	g.showAll()
	assert.Contains(t, g.heard(), "unknown authority", "MCPGATE_CA_SECRETS", "mcpgate secrets set ca")

	set("ca", authority.PEM)
	bot := g.Client("bot")
	bot.Call("notes__put_note", "").Want(t, "ok")
	refused(api.DeleteSecret(t.Context(), g.root, admin.DeleteSecretInput{Name: "ca"}))(t, admin.ErrConflict)

	// A write that the proxy stopped was not sent, so its outcome is known.
	set("proxy", "gate:planted-wrong")
	g.Guard.Client(true).CloseIdleConnections()
	record := g.Recorded(func() { bot.Call("notes__put_note", "").Want(t, "server_unavailable") })
	assert.Contains(t, record.Error, "407", "MCPGATE_PROXY_SECRET")
	g.showAll()
	assert.NotContains(t, g.heard()+g.Logs(), "planted")
}
