// Package credential gives each request to an upstream the credential that
// its server's entry calls for: static headers, an OAuth token or a SigV4 signature, and an assertion of who is calling.
package credential

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/identity"
	"mcpgate/internal/mcp/refusal"
	"mcpgate/internal/redact"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
)

// rule is what a record names as the cause of this package's refusals.
const rule = "server.auth"

// maxCached bounds each of a Source's caches.
const maxCached = 4096

// A Source hands out credentials. Set its fields before first use.
type Source struct {
	Secrets *secret.Resolver
	Box     *secret.Box
	State   store.Table
	Guard   *egress.Guard
	// AWS loads the function's own region and role, for SigV4.
	AWS func(context.Context) (aws.Config, error)
	// Addresses says where /connect/ is served, and gives assertions their iss.
	Addresses config.Addresses
	// View, if set, returns the live configuration, for an exchange that outlasts the one it began with.
	View func(context.Context) (*config.View, error)
	// ClientMetadataURL is where the client ID metadata document is published, if not under /connect/.
	ClientMetadataURL string
	Now               func() time.Time

	once          sync.Once
	redactions    cache.Cache[string, *redact.Secrets]
	tokens        cache.Cache[slot, *tokenState]
	rejections    cache.Cache[rejection, store.Version]
	acceptances   cache.Cache[store.Key, struct{}]
	ownRole       cache.Cache[struct{}, aws.Config]
	roles         cache.Cache[role, aws.Credentials]
	assertionKeys cache.Cache[int, assertionKey]
	signer        *v4.Signer
	refreshing    sync.Map // by slot: a channel that closes when the refresh under way ends
}

func (s *Source) init() {
	s.once.Do(func() {
		configure(&s.redactions, loadRedaction, time.Hour, 0, s.now)
		configure(&s.tokens, s.loadToken, cache.Fresh, cache.Grace, s.now)
		configure(&s.rejections, s.saveRejection, noteEvery, 0, s.now)
		configure(&s.acceptances, s.dropRejection, noteEvery, 0, s.now)
		configure(&s.ownRole, s.loadOwnRole, 24*time.Hour, 0, s.now)
		configure(&s.roles, s.assumeRole, roleFresh, roleGrace, s.now)
		configure(&s.assertionKeys, s.deriveAssertionKey, 24*time.Hour, 0, s.now)
		s.signer = v4.NewSigner()
	})
}

func configure[K comparable, V any](c *cache.Cache[K, V], load func(context.Context, K, V) (V, error), fresh, grace time.Duration, now func() time.Time) {
	c.Load, c.Fresh, c.Grace, c.Limit, c.Now = load, fresh, grace, maxCached, now
}

func (s *Source) now() time.Time {
	if s.Now == nil {
		return time.Now().Round(0) // The monotonic clock may stand still in a frozen instance.
	}
	return s.Now().Round(0)
}

// For returns the credential for one exchange with server. caller is nil for
// discovery and health checks, which use the operator's login.
//
// The error is a *refusal.Error: authorization_required, with a link if the
// caller can mend it, or server_unavailable.
func (s *Source) For(ctx context.Context, view *config.View, server *config.Server, caller *identity.Caller) (*Credential, error) {
	s.init()
	c := &Credential{source: s, server: server}
	var err error
	if c.headers, c.values, err = s.expandStatic(ctx, server); err != nil {
		return nil, unavailable(server, err)
	}
	switch server.Auth.Type {
	case "":
	case config.AuthClientCredentials, config.AuthAuthorizationCode:
		c.scheme, err = s.newBearer(ctx, view, server, caller)
	case config.AuthSigV4:
		c.scheme, err = s.newSigV4(ctx, server)
	default:
		err = fmt.Errorf("unknown auth type %q", server.Auth.Type)
	}
	if err == nil && server.CallerAssertion {
		c.assertion, err = s.newAssertion(ctx, view, server, caller)
	}
	if err != nil {
		return nil, unavailable(server, err)
	}
	return c, nil
}

// PrefetchSecrets starts the reads of secrets that For would have to make.
func (s *Source) PrefetchSecrets(ctx context.Context, server *config.Server) {
	s.Secrets.Prefetch(ctx, references(append(headerTexts(server), server.Auth.ClientSecret)...))
}

// PrefetchToken starts the read of a stored token that For would have to make.
func (s *Source) PrefetchToken(ctx context.Context, server *config.Server, caller *identity.Caller) {
	if kind := server.Auth.Type; kind == config.AuthClientCredentials || kind == config.AuthAuthorizationCode {
		s.init()
		s.tokens.Prefetch(ctx, slotFor(server, caller))
	}
}

// LoginIsOptional reports whether a server can be discovered without an operator's login. An API's document is most often public, or a file.
func LoginIsOptional(server *config.Server) bool { return TakesAccounts(server) && server.IsREST() }

// WithoutLogin returns all of the gateway's own credential but its token.
func (s *Source) WithoutLogin(ctx context.Context, view *config.View, server *config.Server) (*Credential, error) {
	rest := *server
	rest.Auth = config.Auth{}
	c, err := s.For(ctx, view, &rest, nil)
	if err == nil {
		c.server = server
	}
	return c, err
}

// unavailable makes a refusal of any error that is not one yet. The cause names
// secrets and endpoints, so only the record and the log get it.
func unavailable(server *config.Server, cause error) *refusal.Error {
	if refused, ok := errors.AsType[*refusal.Error](cause); ok {
		return refused
	}
	refused := refusal.New(refusal.ServerUnavailable, rule,
		"The gateway could not get its credential for the server %q. Try again later; if this goes on, an operator can see why with `mcpgate status`.", server.ID)
	refused.Cause = cause
	return refused
}
