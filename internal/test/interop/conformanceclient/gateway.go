package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/upstream"
	"mcpgate/internal/upstream/credential"
)

// maxLogins is the operator's patience.
const maxLogins = 3

// A gateway is the product's upstream side, with one server.
type gateway struct {
	view     *config.View
	server   *config.Server
	source   *credential.Source
	client   *upstream.Client
	protocol upstream.Protocol
	logins   int
}

// authorized runs an exchange, and logs in whenever the gateway says that someone must.
func (g *gateway) authorized(ctx context.Context, exchange func(upstream.Target) error) error {
	for {
		signer, err := g.source.For(ctx, g.view, g.server, nil)
		if err == nil {
			err = exchange(upstream.Target{Server: g.server, Protocol: g.protocol, Credential: signer})
		}
		refused, ok := errors.AsType[*refusal.Error](err)
		if !ok {
			return err
		}
		if refused.Code != refusal.AuthorizationRequired || g.logins == maxLogins {
			return errors.Join(err, refused.Cause)
		}
		g.logins++
		if err := g.login(ctx); err != nil {
			return fmt.Errorf("login: %w", err)
		}
	}
}

// login does what `mcpgate servers login` and a browser do between them.
func (g *gateway) login(ctx context.Context) error {
	const browser = "conformance"
	login, err := g.source.LoginLink(ctx, g.view, g.server, "operator")
	if err != nil {
		return err
	}
	link, err := url.Parse(login.Link)
	if err != nil {
		return err
	}
	page, err := g.source.Begin(ctx, g.view, link.Query().Get("link"), identity.Caller{}, browser)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page, nil)
	if err != nil {
		return err
	}
	response, err := g.source.Guard.Client(true).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	callback, err := response.Location()
	if err != nil {
		return fmt.Errorf("the authorization page answered %s: %w", response.Status, err)
	}
	_, err = g.source.Finish(ctx, g.view, callback.Query(), browser)
	return err
}
