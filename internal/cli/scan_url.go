package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/redact"
	"mcpgate/internal/release"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/catalog"
)

// directClient returns the gateway's own client, for reaching one server from this machine.
func directClient(entry config.Server) (*upstream.Client, *config.Server, error) {
	guard, err := newGuard()
	if err == nil {
		err = guard.CheckURL(entry.URL, entry.Network.Private())
	}
	entry.ID = "scan"
	view := config.NewView(&config.Document{Servers: []config.Server{entry}})
	return &upstream.Client{Guard: guard, Now: time.Now, Version: release.Version}, &view.Servers[0], err
}

// fetchLists lists all that a server has, and leaves no session behind.
func (c *cli) fetchLists(ctx context.Context, client *upstream.Client, entry *config.Server, host string, credential fixedHeaders) ([]scan.Server, error) {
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

	c.notes.Progress("Contacting %s…", host)
	defer c.notes.EndProgress()
	client.State = sessions.Tables().State
	target := upstream.Target{Server: entry, Credential: credential}
	if target.Protocol, err = client.Detect(ctx, target.Server, credential); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", host, err)
	}
	server, err := listAll(ctx, client, target, host)
	ended := client.EndSessions(ctx, target.Server, 0, func(string) upstream.Credential { return credential })
	return []scan.Server{server}, errors.Join(err, ended)
}

// listAll fails only for the tools. Another list that cannot be read is a finding, so that the rest is still reviewed.
func listAll(ctx context.Context, client *upstream.Client, target upstream.Target, host string) (scan.Server, error) {
	server, protocol := scan.Server{ID: host, Foreign: true}, target.Protocol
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
