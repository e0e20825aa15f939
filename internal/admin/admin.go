// Package admin is everything that an operator does. Each operation is one
// method, and each passes through perform, which authorizes and audits it.
//
// Results hold outside text, such as tools' descriptions and callers' names:
// escape it for display. Every error is an *Error.
package admin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/health"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/people"
	"mcpgate/internal/notice"
	"mcpgate/internal/policy"
	"mcpgate/internal/policy/approval"
	"mcpgate/internal/policy/execution"
	"mcpgate/internal/policy/mark"
	"mcpgate/internal/policy/run"
	"mcpgate/internal/secret"
)

// An Admin runs operations. Set its fields before first use.
type Admin struct {
	Config *config.Store
	// Environment is what documents are checked against. Its Resolvable is filled in from Secrets.
	Environment config.Environment
	// Streams reports whether the gateway's front door does.
	Streams bool
	// Authenticator also gives the keys.
	Authenticator *identity.Authenticator
	// Secrets also gives the vault.
	Secrets *secret.Resolver
	// Getenv reads the deployment's variables, some of which name secrets.
	Getenv func(string) string
	// Fleet also gives the catalogs, breakers, credentials, events and the queue.
	Fleet      *fleet.Fleet
	Approvals  *approval.Store
	Runs       *run.Store
	Marks      *mark.Store
	Executions *execution.Store
	People     *people.Directory
	Audit      *audit.Log
	Sealer     *audit.Sealer
	Health     *health.Monitor
	Notices    *notice.Outbox

	// Version is mcpgate's own.
	Version   string
	Addresses config.Addresses
	// Changed, if set, is called after a change, so that caches in this process can be dropped.
	Changed func()
	Now     func() time.Time
	Logger  *slog.Logger // nil for the default

	live      atomic.Pointer[config.Live]
	rules     atomic.Pointer[policy.Policy]
	listings  sync.Map // of an action's name, to its last listingWork
	guards    sync.Map // of a server's id, to its knownGuardFaults
	protocols sync.Map // of a server's id, to its storedProtocol
}

// load reads the live configuration, which takes one read while it is unchanged.
func (a *Admin) load(ctx context.Context) (*config.Live, error) {
	live, err := a.Config.Load(ctx, a.live.Load())
	if err == nil {
		a.live.Store(live)
	}
	return live, err
}

// policyOf keeps the live version's policy between requests, with all that it has indexed.
func (a *Admin) policyOf(view *config.View) *policy.Policy {
	rules := a.rules.Load()
	if rules == nil || rules.View() != view {
		rules = policy.New(view)
		a.rules.Store(rules)
		a.guards.Clear()
	}
	return rules
}

// Authenticate identifies an operator by a key, an access token or the admin token.
func (a *Admin) Authenticate(ctx context.Context, bearer string) (identity.Operator, error) {
	operator, err := a.authenticate(ctx, bearer)
	if rejection, ok := errors.AsType[*identity.Rejection](err); ok {
		return identity.Operator{}, &Error{Code: ErrUnauthenticated, Message: rejection.Reason}
	} else if err != nil {
		a.logger().ErrorContext(ctx, "operator not authenticated", "error", err.Error())
		if _, ok := errors.AsType[*identity.IssuerError](err); ok {
			return identity.Operator{}, Errorf(ErrUnavailable, "the token could not be checked, because its issuer failed or could not be reached; try again, or use a key")
		}
		return identity.Operator{}, Errorf(ErrUnavailable, "the credential could not be checked; try again, and see the gateway's log if this lasts")
	}
	return operator, nil
}

func (a *Admin) authenticate(ctx context.Context, bearer string) (identity.Operator, error) {
	live, err := a.load(ctx)
	if err != nil {
		return identity.Operator{}, err
	}
	// Only a token's audience depends on the URL, so keys work without it.
	base, urlErr := a.Addresses.AdminURL(ctx, live.View)
	operator, err := a.Authenticator.Operator(ctx, live.View, bearer, base)
	if urlErr != nil && (err != nil || operator.Issuer != "") {
		return identity.Operator{}, urlErr
	}
	return operator, err
}

// urlOrEmpty only logs a failure to find a base URL: the rest of a result is still useful.
func (a *Admin) urlOrEmpty(ctx context.Context, r *request, address func(context.Context, *config.View) (string, error)) string {
	base, err := address(ctx, r.View)
	if err != nil {
		a.logger().WarnContext(ctx, "base URL unknown", "error", err.Error())
	}
	return base
}

func (a *Admin) keys() *identity.Keys { return a.Authenticator.Keys }

func (a *Admin) dropCaches() {
	a.listings.Clear()
	a.Authenticator.Forget()
	a.Secrets.Forget()
	if a.Changed != nil {
		a.Changed()
	}
}

func (a *Admin) logger() *slog.Logger { return cmp.Or(a.Logger, slog.Default()) }

func (a *Admin) gatewayURL(ctx context.Context, r *request) string {
	return a.urlOrEmpty(ctx, r, a.Addresses.GatewayURL)
}
