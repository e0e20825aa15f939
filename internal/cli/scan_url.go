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
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/release"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// fetchLists lists all that a server has with the gateway's own client, and leaves no session behind.
func (c *cli) fetchLists(ctx context.Context, address string, headers []string) (_ []scan.Server, err error) {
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
	server, err := listAll(ctx, client, target, u.Host)
	ended := client.EndSessions(ctx, target.Server, 0, func(string) upstream.Credential { return credential })
	return []scan.Server{server}, errors.Join(err, ended)
}

// listAll fails only for the tools. Another list that cannot be read is a finding, so that the rest is still reviewed.
func listAll(ctx context.Context, client *upstream.Client, target upstream.Target, host string) (scan.Server, error) {
	server, protocol := scan.Server{ID: host}, target.Protocol
	server.Add(catalog.Instructions, catalog.InstructionsDefinition(protocol.Instructions))
	for _, list := range scan.Lists {
		advertised, isTools := protocol.Advertises(list.Capability), list.Type == catalog.Tool
		if !advertised && !isTools { // Some servers have tools and do not say so.
			continue
		}
		entries, err := client.List(ctx, target, list.Method, list.Field, 0)
		answer, _ := errors.AsType[*wire.Error](err)
		switch {
		case err == nil:
			server.Add(list.Type, entries...)
		case isTools && (advertised || !protocol.Advertises("prompts") && !protocol.Advertises("resources")), ctx.Err() != nil:
			return server, fmt.Errorf("list the %s of %s: %w", list.Field, host, err)
		case answer == nil || answer.Code != wire.CodeMethodNotFound:
			server.Unread = append(server.Unread, scan.Unread{Type: list.Type, Reason: redact.MaskText(err.Error())})
		}
	}
	return server, nil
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
