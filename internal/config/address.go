package config

import (
	"context"
	"strings"
)

// OwnPagePath is the path of a person's own page, below the admin URL.
const OwnPagePath = "/me/"

// Addresses gives the gateway's base URLs, without a final slash. A URL in
// the settings comes first, and otherwise the host is asked. One that neither knows is "".
type Addresses struct {
	// Gateway and Admin ask the host. Either may be nil.
	Gateway, Admin func(context.Context) (string, error)
	// Auth is nil where the authorization server shares the gateway's address.
	Auth func(context.Context) (string, error)
}

// GatewayURL returns the address that callers use, less /mcp.
func (a Addresses) GatewayURL(ctx context.Context, view *View) (string, error) {
	return baseURL(ctx, view.Settings.PublicURL, a.Gateway)
}

// AdminURL returns the address of the admin API, the console and the pages under /connect/.
func (a Addresses) AdminURL(ctx context.Context, view *View) (string, error) {
	return baseURL(ctx, view.Settings.AdminURL, a.Admin)
}

// AuthURL returns the address of the authorization server, which is also its name as an issuer.
func (a Addresses) AuthURL(ctx context.Context, view *View) (string, error) {
	if a.Auth == nil && view.Settings.AuthURL == "" {
		return a.GatewayURL(ctx, view)
	}
	return baseURL(ctx, view.Settings.AuthURL, a.Auth)
}

func baseURL(ctx context.Context, setting string, host func(context.Context) (string, error)) (base string, err error) {
	if base = setting; base == "" && host != nil {
		base, err = host(ctx)
	}
	return strings.TrimRight(base, "/"), err
}
