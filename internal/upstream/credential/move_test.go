package credential_test

import (
	"strings"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/upstream/credential"
)

func TestExposure(t *testing.T) {
	const here, there = "https://a.example.com/mcp", "https://b.example.com/mcp?key=hidden"
	keyed := func(url, value string) *config.Server {
		return &config.Server{URL: url, Headers: map[string]string{"X-Key": value}}
	}
	authed := func(url string, auth config.Auth) *config.Server { return &config.Server{URL: url, Auth: auth} }
	tokenAt := func(url string) *config.Server {
		server := authed(here, machine)
		server.Auth.TokenURL = url
		return server
	}
	loginAt := func(authorize, token string) *config.Server {
		server := tokenAt(token)
		server.Auth.Type, server.Auth.AuthorizeURL = config.AuthAuthorizationCode, authorize
		return server
	}
	for name, c := range map[string]struct {
		before, after *config.Server
		want          string
	}{
		"a new server":        {nil, keyed(here, "${A}"), ""},
		"another path":        {keyed(here, "${A}"), keyed("https://A.example.com:443/v2", "${A}"), ""},
		"another host":        {keyed(here, "${A}"), keyed(there, "Bearer ${A}"), "${A} to https://b.example.com instead of https://a.example.com"},
		"another port":        {keyed(here, "${A}"), keyed("https://a.example.com:8443/mcp", "${A}"), ":8443"},
		"plain http":          {keyed(here, "${A}"), keyed("http://a.example.com/mcp", "${A}"), "to http://"},
		"a new secret":        {keyed(here, "${A}"), keyed(there, "${B}"), ""},
		"no secret":           {keyed(here, "v1"), keyed(there, "v1"), ""},
		"a login":             {authed(here, shared), authed(there, shared), "authorization-code"},
		"auth dropped":        {authed(here, machine), authed(there, config.Auth{}), ""},
		"secret to header":    {authed(here, machine), keyed(there, "${secret:client}"), "${secret:client}"},
		"another token_url":   {tokenAt(here), tokenAt(there), "${secret:client} to https://b.example.com"},
		"a login's token_url": {loginAt(here, here), loginAt(here, there), "${secret:client} to https://b.example.com"},
		"endpoints given":     {loginAt("", ""), loginAt(there, there), "${secret:client} to https://b.example.com"},
		"at its own origin":   {loginAt("", ""), loginAt(there, here), "${secret:client} to https://a.example.com"},
		"only the page":       {loginAt(here, here), loginAt(there, here), ""},
		"token_url dropped":   {tokenAt(there), tokenAt(""), "${secret:client} to https://a.example.com"},
	} {
		if got := credential.Exposure(c.before, c.after); (got == "") != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "hidden") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
