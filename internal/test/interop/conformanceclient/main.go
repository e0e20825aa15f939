// Conformanceclient is the gateway's upstream side as a client for the official
// conformance suite, which runs it once for each scenario with a server's URL.
//
// It plays the people around the gateway: the operator who writes the server's
// entry and logs in, and the caller who uses whatever the server lists.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/secret"
	"mcpgate/internal/store/sqlite"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/credential"
)

// given is what the suite tells a client about a scenario.
type given struct {
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	PrivateKey   string `json:"private_key_pem"`
	ToolCalls    []call `json:"toolCalls"`
}

type call struct {
	Name      string         `json:"name"`
	Arguments jsontext.Value `json:"arguments"`
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "conformanceclient:", err)
		os.Exit(1)
	}
}

func run() error {
	scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO")
	if len(os.Args) != 2 || scenario == "" {
		return errors.New("usage: MCP_CONFORMANCE_SCENARIO=NAME conformanceclient URL")
	}
	var facts given
	if err := wire.Unmarshal([]byte(cmp.Or(os.Getenv("MCP_CONFORMANCE_CONTEXT"), "{}")), &facts); err != nil {
		return fmt.Errorf("MCP_CONFORMANCE_CONTEXT: %w", err)
	}
	dir, err := os.MkdirTemp("", "conformanceclient")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "state.db"), time.Now)
	if err != nil {
		return err
	}
	defer db.Close()

	guard, key := &egress.Guard{Resolve: onlyLocalhost}, rand.Text()
	view := config.NewView(&config.Document{
		// Nothing listens there: the login stops at the redirect to it.
		Settings: config.Settings{AdminURL: "http://127.0.0.1:3000"},
		Servers:  []config.Server{{ID: "suite", URL: os.Args[1], Network: config.NetworkPrivate, Auth: authFor(scenario, facts)}},
	})
	g := &gateway{
		view:   view,
		server: view.Server("suite"),
		client: &upstream.Client{Guard: guard, State: db.Tables().State, Now: time.Now, Version: "conformance"},
		source: &credential.Source{
			Secrets: &secret.Resolver{Getenv: facts.variable},
			Box:     secret.NewBox(func(context.Context) ([]byte, error) { return []byte(key), nil }),
			State:   db.Tables().State,
			Guard:   guard,
		},
	}
	if scenario == "auth/basic-cimd" {
		g.source.ClientMetadataURL = "https://conformance-test.local/client-metadata.json" // The suite compares it, and does not fetch it.
	}
	patience := 25 * time.Second // The suite allows 30.
	if scenario == "elicitation-sep1034-client-defaults" {
		patience = 5 * time.Second // The server waits for an answer on a stream that the gateway never opens.
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return g.useEverything(ctx, scenario, facts.ToolCalls)
}

func onlyLocalhost(_ context.Context, host string) ([]netip.Addr, error) {
	if host != "localhost" {
		return nil, fmt.Errorf("%s is not one of the suite's servers", host)
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (g given) variable(name string) (string, bool) {
	value, ok := map[string]string{"SECRET": g.ClientSecret, "KEY": g.PrivateKey}[name]
	return value, ok
}

// authFor returns what an operator would write for the scenario's server.
func authFor(scenario string, facts given) (auth config.Auth) {
	switch {
	case scenario == "auth/client-credentials-basic" || scenario == "auth/client-credentials-jwt":
		auth.Type = config.AuthClientCredentials
	case filepath.Dir(scenario) == "auth":
		auth.Type = config.AuthAuthorizationCode
	}
	auth.ClientID = facts.ClientID
	if facts.ClientSecret != "" {
		auth.ClientSecret = "${SECRET}"
	}
	if facts.PrivateKey != "" {
		auth.PrivateKey = "${KEY}"
	}
	return auth
}
