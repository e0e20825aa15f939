package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/redact"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/oauth"
)

const (
	clientPartition = "credential#client" // registered clients, by issuer
	issuerPartition = "credential#issuer" // the issuer that each configured client was first used with
)

func (s *Source) client(server *config.Server) *http.Client {
	return s.Guard.Client(server.Network.Private())
}

// discover finds a server's authorization server, and makes sure that a configured client belongs to it.
func (s *Source) discover(ctx context.Context, server *config.Server) (*oauth.Discovery, error) {
	if auth := server.Auth; auth.AuthorizeURL != "" {
		resource, err := resourceFor(server, oauth.Canonical(server.URL))
		return oauth.Configured(auth.Issuer, auth.AuthorizeURL, auth.TokenURL, resource), err
	}
	static, secrets, err := s.expandStatic(ctx, server)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(server.URL)
	if err != nil {
		return nil, errors.New("the server's URL is malformed")
	}
	resource := oauth.Resource{
		REST:     server.IsREST(),
		Header:   http.Header{},
		Issuer:   server.Auth.Issuer,
		HTTP:     s.client(server),
		CheckURL: func(address string) error { return s.Guard.CheckURL(address, server.Network.Private()) },
	}
	addStatic(static, address, resource.Header)
	resource.URL = address.String()
	found, err := resource.Discover(ctx)
	if err != nil {
		return nil, redactedError{redact.NewSecrets(secrets...).Text(err.Error()) + discoveryAdvice(server), err}
	}
	if found.Resource, err = resourceFor(server, found.Resource); err != nil {
		return nil, err
	}
	if server.Auth.ClientID == "" || server.Auth.Issuer != "" {
		return found, nil
	}
	return found, s.pinIssuer(ctx, server, found.Server.Issuer)
}

// discoveryAdvice names the keys that spare a REST API its metadata, which few have.
func discoveryAdvice(server *config.Server) string {
	if !server.IsREST() {
		return ""
	}
	keys := "auth.token_url"
	if server.Auth.Type == config.AuthAuthorizationCode {
		keys = "auth.authorize_url, auth.token_url and auth.client_id"
	}
	if server.Auth.Issuer == "" {
		keys = "auth.issuer, or else " + keys
	}
	return "; to do without the metadata, set " + keys
}

// A redactedError tells of a request whose URL held a secret.
type redactedError struct {
	text  string
	cause error
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.cause }

// resourceFor returns the resource parameter to send, if any. It passes through a person's browser, and so cannot hold a secret.
func resourceFor(server *config.Server, resource string) (string, error) {
	if server.Auth.OmitResource {
		return "", nil
	}
	// The resource is the server's URL or a parent of it, so its depth says whether it has the secret.
	if before, _, found := strings.Cut(server.URL, "${"); found && strings.Count(strings.TrimRight(resource, "/"), "/") >= strings.Count(before, "/") {
		return "", errors.New("the resource parameter would show the secret in the server's URL; set auth.omit_resource: true")
	}
	return resource, nil
}

// pinIssuer keeps a server from collecting a client's secret by naming another
// authorization server (MCP authorization, "Authorization Server Binding").
func (s *Source) pinIssuer(ctx context.Context, server *config.Server, issuer string) error {
	key := store.Key{Partition: issuerPartition, Sort: digest(server.ID, originOf(server.URL), server.Auth.ClientID)}
	pinned, err := store.Update(ctx, s.State, key, func(pinned *string, exists bool) (time.Time, error) {
		if exists {
			return time.Time{}, store.ErrUnchanged
		}
		*pinned = issuer
		return time.Time{}, nil
	})
	if err == nil && !discovery.SameURL(pinned, issuer) {
		return fmt.Errorf("the server now names the authorization server %.200q, but auth.client_id was first used with %.200q; set auth.issuer to the right one", issuer, pinned)
	}
	return own(err)
}

// configuredClient returns the client of a server's entry, without its secrets.
func configuredClient(auth config.Auth, supported []string) oauth.Client {
	unresolved := oauth.Client{Secret: auth.ClientSecret, PrivateKey: auth.PrivateKey}
	return oauth.Client{ID: auth.ClientID, Method: unresolved.ChooseMethod(supported)}
}

// withClientAuth makes a request with the configured client's secrets filled in, and
// once more if they are refused and turn out to have been rotated.
func (s *Source) withClientAuth(ctx context.Context, auth config.Auth, a oauth.Authority, request func(oauth.Authority) (oauth.Token, error)) (oauth.Token, error) {
	if auth.ClientID == "" {
		return request(a)
	}
	first, err := s.withSecrets(ctx, auth, a)
	if err != nil {
		return oauth.Token{}, err
	}
	token, refused := request(first)
	if !oauth.ClientRefused(refused) || s.Secrets.Reload(ctx, auth.ClientSecret+auth.PrivateKey) != nil {
		return token, refused
	}
	if second, err := s.withSecrets(ctx, auth, a); err == nil && second != first {
		return request(second)
	}
	return token, refused
}

func (s *Source) withSecrets(ctx context.Context, auth config.Auth, a oauth.Authority) (_ oauth.Authority, err error) {
	if a.Client.Secret, _, err = s.Secrets.Expand(ctx, auth.ClientSecret); err != nil {
		return a, fmt.Errorf("auth.client_secret: %w", err)
	}
	if a.Client.PrivateKey, _, err = s.Secrets.Expand(ctx, auth.PrivateKey); err != nil {
		return a, fmt.Errorf("auth.private_key: %w", err)
	}
	// The entry may have changed between a secret and a key since the method was chosen.
	a.Client.Method = a.Client.ChooseMethod([]string{string(a.Client.Method)})
	return a, nil
}

// clientCredentials gets the client a token of its own. added are scopes that the server has demanded.
func (s *Source) clientCredentials(ctx context.Context, server *config.Server, added []string) (token oauth.Token, a oauth.Authority, scopes []string, err error) {
	auth := server.Auth
	a = oauth.Authority{Issuer: auth.Issuer, TokenURL: auth.TokenURL, Client: configuredClient(auth, nil)}
	if auth.TokenURL == "" {
		found, err := s.discover(ctx, server)
		if err != nil {
			return token, a, nil, err
		}
		a, scopes = found.Authority(configuredClient(auth, found.Server.TokenEndpointAuthMethodsSupported)), found.Scopes
	} else if a.Resource, err = resourceFor(server, oauth.Canonical(server.URL)); err != nil {
		return token, a, nil, err
	}
	scopes = chooseScopes(auth, scopes, added)
	request := func() {
		token, err = s.withClientAuth(ctx, auth, a, func(a oauth.Authority) (oauth.Token, error) {
			return a.ClientCredentials(ctx, s.client(server), s.now(), scopes)
		})
	}
	request()
	// Without metadata, only a refusal tells what the endpoint takes.
	if auth.TokenURL != "" && a.Resource != "" && (oauth.ResourceRefused(err) || oauth.RefusedAs(err, "invalid_request")) {
		a.Resource = ""
		request()
	}
	return token, a, scopes, err
}

// chooseScopes returns auth.scopes, or if there are none, all that the server has asked for.
func chooseScopes(auth config.Auth, asked ...[]string) []string {
	if len(auth.Scopes) > 0 {
		return auth.Scopes
	}
	return oauth.Union(asked...)
}

// loginClient returns the client to log in as, in the order of MCP authorization,
// "Client Registration". With reregister, a registered client is replaced: an authorization
// server that has forgotten one says so only to the browser.
func (s *Source) loginClient(ctx context.Context, server *config.Server, found *oauth.Discovery, base string, scopes []string, reregister bool) (oauth.Client, error) {
	document := s.clientMetadataURL(base)
	switch {
	case server.Auth.ClientID != "":
		return configuredClient(server.Auth, found.Server.TokenEndpointAuthMethodsSupported), nil
	case found.Server.ClientIDMetadataDocumentSupported && strings.HasPrefix(document, "https://") && !oauth.IsLoopback(document):
		return oauth.Client{ID: document, Method: oauth.MethodNone}, nil
	case found.Server.RegistrationEndpoint == "":
		return oauth.Client{}, fmt.Errorf("the authorization server does not register clients; register one there with the redirect URI %s, and set auth.client_id", base+CallbackPath)
	}
	key := clientKey(found.Server.Issuer)
	known, _, err := loadEncrypted[registration](ctx, s, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return oauth.Client{}, err
	}
	wanted := registration{RedirectURI: base + CallbackPath, Endpoint: found.Server.RegistrationEndpoint, Scopes: scopes}
	if err == nil && !reregister && known.serves(wanted) {
		return known.Client, nil
	}
	if wanted.Client, err = found.Register(ctx, s.client(server), wanted.RedirectURI, scopes); err != nil {
		return oauth.Client{}, err
	}
	// Each grant keeps its own copy of its client, so it does not matter who writes last.
	return wanted.Client, s.saveEncrypted(ctx, key, wanted, wanted.Client.Expires, store.Always)
}

type registration struct {
	Client      oauth.Client `json:"client"`
	RedirectURI string       `json:"redirect_uri"`
	Endpoint    string       `json:"endpoint,omitzero"` // One issuer may have one for each of its tenants.
	Scopes      []string     `json:"scopes,omitempty"`
}

func (r registration) serves(wanted registration) bool {
	return r.RedirectURI == wanted.RedirectURI && (r.Endpoint == "" || r.Endpoint == wanted.Endpoint) && len(oauth.Missing(wanted.Scopes, r.Scopes)) == 0
}

func clientKey(issuer string) store.Key {
	return store.Key{Partition: clientPartition, Sort: digest(issuer)}
}

// forgetClient drops a registration that the authorization server no longer knows.
// If that fails, the next refusal tries again.
func (s *Source) forgetClient(ctx context.Context, a oauth.Authority) {
	if known, version, err := loadEncrypted[registration](ctx, s, clientKey(a.Issuer)); err == nil && known.Client.ID == a.Client.ID {
		_ = s.State.Delete(ctx, clientKey(a.Issuer), store.IfVersion(version))
	}
}
