package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/release"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/upstream"
)

// fetchTools lists a server's tools with the gateway's own client, and leaves no session behind.
func (c *cli) fetchTools(ctx context.Context, address string, headers []string) (_ []scan.Server, err error) {
	guard := &egress.Guard{}
	if err := guard.CheckURL(address, true); err != nil {
		return nil, err
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	credential, err := environmentHeaders(headers)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mcpgate-scan-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	sessions, err := sqlite.Open(filepath.Join(dir, "sessions.db"), time.Now)
	if err != nil {
		return nil, err
	}
	defer sessions.Close()

	c.notes.Progress("Contacting %s…", u.Host)
	defer c.notes.EndProgress()
	client := &upstream.Client{Guard: guard, State: sessions.Tables().State, Now: time.Now, Version: release.Version}
	view := config.NewView(&config.Document{Servers: []config.Server{{ID: "scan", URL: address, Network: config.NetworkPrivate}}})
	target := upstream.Target{Server: &view.Servers[0], Credential: credential}
	if target.Protocol, err = client.Detect(ctx, target.Server, credential); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", u.Host, err)
	}
	tools, err := client.List(ctx, target, "tools/list", "tools", 0)
	if err != nil {
		err = fmt.Errorf("list the tools of %s: %w", u.Host, err)
	}
	ended := client.EndSessions(ctx, target.Server, 0, func(string) upstream.Credential { return credential })
	return []scan.Server{{ID: u.Host, Tools: tools}}, errors.Join(err, ended)
}

// fixedHeaders are an upstream.Credential that cannot be renewed.
type fixedHeaders map[string]string

func environmentHeaders(pairs []string) (fixedHeaders, error) {
	headers, err := parseHeaders(pairs)
	for name, value := range headers {
		headers[name], err = config.Expand(value, func(ref config.Reference) (string, error) {
			if ref.Kind != config.ReferenceEnv || getenv(ref.Name) == "" {
				return "", fmt.Errorf("%s is not a variable that is set here", ref)
			}
			return getenv(ref.Name), nil
		})
		if err != nil {
			break
		}
	}
	return headers, err
}

func (h fixedHeaders) Sign(r *http.Request, _ []byte) error {
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return nil
}

func (fixedHeaders) Renew(context.Context, int, http.Header) (bool, error) { return false, nil }
