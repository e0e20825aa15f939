package egress

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// The variables that describe the network around a process. HTTPS_PROXY is not among them: it is often set
// for other programs, and a proxy takes over part of the guard's work.
const (
	VariableProxy       = "MCPGATE_PROXY"        // its URL
	VariableProxySecret = "MCPGATE_PROXY_SECRET" // the name of a stored secret that holds user:password
	VariableNoProxy     = "MCPGATE_NO_PROXY"     // written as NO_PROXY is
	VariableCAFile      = "MCPGATE_CA_FILE"
	VariableCASecrets   = "MCPGATE_CA_SECRETS" // names of stored secrets, since certificates outgrow Lambda's environment
)

// A SecretReader returns a stored secret. It is asked for each new connection, and so should have a cache.
type SecretReader func(ctx context.Context, name string) (string, error)

// Configure gives the Guard the proxy and the certificate authorities that the environment names. It reads no
// secret yet. A process without stored secrets passes nil, and the variables that name them are then ignored.
func (g *Guard) Configure(getenv func(string) string, secret SecretReader) (err error) {
	setting := func(name string) string { return strings.TrimSpace(getenv(name)) }
	if path := setting(VariableCAFile); path != "" {
		if g.Roots, err = withFile(g.Roots, path); err != nil {
			return fmt.Errorf("%s: %w", VariableCAFile, err)
		}
	}
	if names := listIn(setting(VariableCASecrets)); len(names) > 0 && secret != nil {
		g.authorities, g.secrets = &authorities{names: names, secret: secret}, append(g.secrets, names...)
	}
	if setting(VariableProxy) == "" {
		return nil
	}
	if g.proxy, err = g.newProxy(setting(VariableProxy), listIn(setting(VariableNoProxy))); err != nil {
		return fmt.Errorf("%s: %w", VariableProxy, err)
	}
	if name := setting(VariableProxySecret); name != "" && secret != nil {
		g.proxy.login = func(ctx context.Context) (string, error) { return secret(ctx, name) }
		g.secrets = append(g.secrets, name)
	}
	return nil
}

// Secrets returns the names of the stored secrets that the Guard reads. A nil Guard reads none.
func (g *Guard) Secrets() []string {
	if g == nil {
		return nil
	}
	return g.secrets
}

func listIn(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// newProxy quotes no more of the address than its host, since it may hold a password.
func (g *Guard) newProxy(address string, direct []string) (*proxy, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		return nil, errors.New("expected a URL like http://proxy.example.com:3128, or one with https")
	}
	p := &proxy{url: &url.URL{Scheme: u.Scheme, Host: u.Host}}
	p.choose = (&httpproxy.Config{HTTPSProxy: p.url.String(), NoProxy: strings.Join(direct, ",")}).ProxyFunc()
	if u.User != nil {
		password, _ := u.User.Password()
		p.login = func(context.Context) (string, error) { return u.User.Username() + ":" + password, nil }
	}
	return p, g.checkURL(p.url, true)
}
