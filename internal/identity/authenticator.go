package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/store"
	"mcpgate/internal/store/cache"
)

// A Rejection is a credential's refusal, for a 401. Any other error means that it could not be checked.
type Rejection struct {
	// Reason is safe to show: of the credential it quotes at most the name of a verified account.
	Reason string
	// Missing is set when no credential came at all.
	Missing bool
	// Fault is set when the cause is for an admin to mend.
	Fault *IssuerError
}

func (r *Rejection) Error() string { return r.Reason }

func reject(format string, args ...any) error {
	return &Rejection{Reason: fmt.Sprintf(format, args...)}
}

var errStale = errors.New("the credential cannot be confirmed while the store is unavailable")

// Bearer returns the credential in an Authorization header, or "".
func Bearer(header string) string {
	scheme, credential, _ := strings.Cut(strings.TrimSpace(header), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(credential)
}

// An Authenticator checks keys and access tokens. Set its fields before first use.
type Authenticator struct {
	Keys   *Keys
	Grants *Grants
	// Addresses gives that of the authorization server, for the metadata.
	Addresses config.Addresses
	Guard     *egress.Guard
	// AdminToken gives the generated admin token. Only Operator calls it, at most once in 5 s. Nil means none.
	AdminToken func(context.Context) (string, error)
	// Seen, if set, is told of the person behind each accepted token at an MCP endpoint, and each sign-in or refresh of a client.
	Seen func(context.Context, *config.View, *Person, Caller)
	// SeenOperator, if set, is told of the person behind each operator's token or sign-in.
	SeenOperator func(context.Context, *config.View, *Person, Operator)
	Now          func() time.Time

	tokenKeys sync.Map // the gateway's own public keys, by id
	cached    atomic.Pointer[credentialCaches]
	providers sync.Map // by providerKey; only configured issuers get one
}

// credentialCaches are what Forget drops.
type credentialCaches struct {
	// keys maps a hash to its *keyCache. Only real keys get an entry, so unknown ones cost no memory.
	keys   sync.Map
	admin  cache.Cache[struct{}, string]
	tokens tokenCache
	grants cache.Cache[GrantRef, heldGrant]
}

type keyCache = cache.Cache[string, *Key]

func (a *Authenticator) caches() *credentialCaches {
	if a.cached.Load() == nil {
		a.cached.CompareAndSwap(nil, a.newCaches())
	}
	return a.cached.Load()
}

func (a *Authenticator) newCaches() *credentialCaches {
	return &credentialCaches{
		admin:  cache.Cache[struct{}, string]{Load: a.adminHash, Fresh: cache.Fresh, Now: a.Now},
		grants: cache.Cache[GrantRef, heldGrant]{Load: a.loadGrant, Fresh: cache.Fresh, Grace: cache.Grace, Limit: maxTokens, Now: a.Now},
	}
}

// Forget drops what is remembered of keys and tokens, after a change made in this process.
func (a *Authenticator) Forget() { a.cached.Store(a.newCaches()) }

// Caller identifies the sender of a request to the MCP endpoint at the URL
// resource. stale reports a key or a grant that was last confirmed more than 5 s ago.
func (a *Authenticator) Caller(ctx context.Context, view *config.View, bearer, resource string) (caller Caller, stale bool, err error) {
	if bearer == "" {
		return Caller{}, false, missing(view, "Send an agent's key as a bearer token in the Authorization header")
	}
	if isJWT(bearer) {
		return a.tokenCaller(ctx, view, bearer, resource)
	}
	if strings.HasPrefix(bearer, TicketPrefix) {
		return Caller{}, false, reject("That is a refresh token or a code. Trade it at the token endpoint, and send the access token.")
	}
	hash := HashKey(bearer)
	key, stale, err := a.key(ctx, view, hash)
	if err == nil {
		err = a.checkKey(view, hash, key, KindAgent)
	}
	if err != nil {
		return Caller{}, false, err
	}
	caller = AgentCaller(view, view.Agent(key.Holder.ID))
	caller.Key = key.ID
	return caller, stale, nil
}

// Operator identifies the sender of a request to the admin API, whose base URL is resource.
func (a *Authenticator) Operator(ctx context.Context, view *config.View, bearer, resource string) (Operator, error) {
	if bearer == "" {
		return Operator{}, missing(view, "Send an operator's key or the admin token as a bearer token in the Authorization header")
	}
	if isJWT(bearer) {
		operator, err := a.tokenOperator(ctx, view, bearer, resource)
		a.noteOperator(ctx, view, operator)
		return operator, err
	}
	// A stored key comes first, so that an agent's never passes as the admin token.
	hash := HashKey(bearer)
	key, stale, err := a.key(ctx, view, hash)
	if stale {
		err = errStale
	}
	if err != nil {
		return Operator{}, err
	}
	if key == nil {
		if isAdmin, err := a.isAdminToken(ctx, hash); err != nil {
			return Operator{}, err
		} else if isAdmin {
			return Operator{Name: AdminName, Role: config.RoleAdmin}, nil
		}
	}
	if err := a.checkKey(view, hash, key, KindOperator); err != nil {
		return Operator{}, err
	}
	return Operator{Name: operatorName(key.Holder.ID), Entry: key.Holder.ID, key: &storedKey{Key: *key, hash: hash}}.Current(view)
}

// SignedInOperator returns the operator that a sign-in at an issuer makes under view. The error is a *Rejection.
func (a *Authenticator) SignedInOperator(ctx context.Context, view *config.View, proof Proof) (Operator, error) {
	person, err := proof.Person(view)
	if err != nil {
		return Operator{}, err
	}
	operator, err := person.Operator(view)
	a.noteOperator(ctx, view, operator)
	return operator, err
}

func (a *Authenticator) noteOperator(ctx context.Context, view *config.View, operator Operator) {
	if operator.person != nil && a.SeenOperator != nil {
		a.SeenOperator(ctx, view, operator.person, operator)
	}
}

func missing(view *config.View, advice string) error {
	if len(view.Issuers) > 0 {
		advice += ", or sign in for an access token"
	}
	return &Rejection{Reason: "No credential was sent. " + advice + ".", Missing: true}
}

// key returns the key with that hash, or nil.
func (a *Authenticator) key(ctx context.Context, view *config.View, hash string) (key *Key, stale bool, err error) {
	known := &a.caches().keys
	entry, remembered := known.Load(hash)
	if !remembered {
		entry = &keyCache{Load: a.loadKey, Fresh: cache.Fresh, Grace: cache.Grace, Now: a.Now}
	}
	key, stale, err = entry.(*keyCache).Get(ctx, hash)
	if err != nil {
		return nil, false, err
	}
	switch key = keyIn(view, hash, key); {
	case key != nil && !remembered:
		known.LoadOrStore(hash, entry)
	case key == nil && remembered:
		known.Delete(hash)
	}
	return key, stale, nil
}

func (a *Authenticator) loadKey(ctx context.Context, hash string, _ *Key) (*Key, error) {
	key, _, err := store.Load[*Key](ctx, a.Keys.Table, keyAt(hash))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return key, err
}

func (a *Authenticator) checkKey(view *config.View, hash string, key *Key, kind Kind) error {
	switch {
	case key == nil && kind == KindOperator:
		return reject("The credential is neither an operator's key nor the current admin token.")
	case key == nil:
		return reject("The key is not known. An admin can make one with `mcpgate keys create AGENT`.")
	case key.Holder.Kind != kind && kind == KindOperator:
		return reject("An agent's key does not open the admin API. Use an operator's key.")
	case key.Holder.Kind != kind:
		return reject("An operator's key does not open the MCP endpoints. Use an agent's key.")
	case key.State(a.Now()) != Active:
		return reject("Key %s is %s. Ask an admin for %s.", key.ID, key.State(a.Now()), cmp.Or(key.ReplacedBy, "a new one"))
	case view.Predates(key.Holder.Since):
		return reject("The holder of key %s is newer than this instance's configuration. Try again in 5 s.", key.ID)
	case !key.Holder.In(view):
		return reject("The holder of key %s was removed, replaced, or moved to another tenant. Ask an admin for a new key.", key.ID)
	case !(&storedKey{Key: *key, hash: hash}).stillIn(view):
		return reject("Key %s is no longer in the configuration. Ask an admin for a new one.", key.ID)
	}
	return nil
}
