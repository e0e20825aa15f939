package secret

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/store/cache"
)

const (
	freshFor    = time.Minute
	graceFor    = 15 * time.Minute // while the vault is down
	reloadEvery = time.Second      // an upstream that always answers 401 must not flood the vault
)

// A Resolver turns references into values. It remembers a stored secret for a
// minute, and for a quarter of an hour while its vault is down.
type Resolver struct {
	// Vault serves ${secret:NAME}.
	Vault Vault
	// Getenv serves ${VAR}. It is nil on AWS.
	Getenv func(string) (string, bool)
	// Manager serves ${secretsmanager:ID}, and returns ErrNotFound for what is not there.
	Manager func(ctx context.Context, id string) (string, error)
	// Own are the names or ARNs of the stack's own secrets, which no reference resolves.
	Own []string
	Now func() time.Time

	once    sync.Once
	values  cache.Cache[config.Reference, lookup]
	reloads cache.Cache[config.Reference, struct{}]
}

// A lookup is a vault's answer. That a secret is gone is an answer too, so that
// the grace period does not keep a deleted one alive.
type lookup struct {
	value   string
	missing error
	read    time.Time
}

func (r *Resolver) init() {
	r.once.Do(func() {
		r.values.Fresh, r.values.Grace, r.values.Now = freshFor, graceFor, r.now
		r.values.Load = func(ctx context.Context, ref config.Reference, last lookup) (lookup, error) {
			if last.value != "" && r.now().Sub(last.read) < graceFor-Timeout {
				return r.fetch(ctx, ref, Timeout) // The last value is better than a long wait.
			}
			return r.fetch(ctx, ref, ThrottledTimeout)
		}
		r.reloads.Fresh, r.reloads.Now = reloadEvery, r.now
		r.reloads.Load = func(ctx context.Context, ref config.Reference, _ struct{}) (struct{}, error) {
			_, err := r.load(ctx, ref)
			return struct{}{}, err
		}
	})
}

func (r *Resolver) now() time.Time {
	if r.Now == nil {
		return time.Now().Round(0) // The monotonic clock may stand still in a frozen instance.
	}
	return r.Now()
}

// Expand replaces the references in text, and also returns the values that it put in.
// White space around a value, such as the newline that ends a file, is dropped.
func (r *Resolver) Expand(ctx context.Context, text string) (expanded string, secrets []string, err error) {
	if !strings.Contains(text, "$") {
		return text, nil, nil
	}
	expanded, err = config.Expand(text, func(ref config.Reference) (string, error) {
		value, err := r.resolve(ctx, ref)
		secrets = append(secrets, value)
		return value, err
	})
	if err != nil {
		return "", nil, err
	}
	return expanded, secrets, nil
}

// Prefetch starts the reads that Expand would have to make for the references.
func (r *Resolver) Prefetch(ctx context.Context, refs []config.Reference) {
	for _, ref := range refs {
		if ref.Kind != config.ReferenceEnv {
			r.init()
			r.values.Prefetch(ctx, ref)
		}
	}
}

// Stored returns the value of ${secret:NAME}.
func (r *Resolver) Stored(ctx context.Context, name string) (string, error) {
	value, _, err := r.Expand(ctx, config.Reference{Kind: config.ReferenceSecret, Name: name}.String())
	return value, err
}

// Check reports whether ref resolves now, whatever is cached.
func (r *Resolver) Check(ctx context.Context, ref config.Reference) error {
	if err := ref.Check(); err != nil {
		return err
	}
	if ref.Kind == config.ReferenceEnv {
		_, err := r.variable(ref.Name)
		return err
	}
	r.init()
	found, err := r.load(ctx, ref)
	if err != nil {
		return err
	}
	return found.missing
}

// Reload reads the secrets that text refers to again, each at most once a
// second. It is for when an upstream rejects one, which may have been rotated.
func (r *Resolver) Reload(ctx context.Context, text string) error {
	refs, err := config.References(text)
	for _, ref := range refs {
		if ref.Kind != config.ReferenceEnv && err == nil {
			r.init()
			_, _, err = r.reloads.Get(ctx, ref)
		}
	}
	return err
}

// Forget drops what is cached, after a change made in this process.
func (r *Resolver) Forget() {
	r.values.ForgetAll()
	r.reloads.ForgetAll()
}

func (r *Resolver) resolve(ctx context.Context, ref config.Reference) (string, error) {
	if ref.Kind == config.ReferenceEnv {
		return r.variable(ref.Name)
	}
	r.init()
	found, _, err := r.values.Get(ctx, ref)
	if err == nil && found.missing != nil {
		// Whoever sets a missing secret should not wait a minute to see it work.
		if _, _, err := r.reloads.Get(ctx, ref); err != nil {
			return "", found.missing
		}
		found, _, err = r.values.Get(ctx, ref)
	}
	if err != nil {
		return "", err
	}
	return found.value, found.missing
}

func (r *Resolver) variable(name string) (string, error) {
	if r.Getenv == nil {
		return "", fmt.Errorf("${%s} is %w on AWS: run `mcpgate secrets set NAME` and write ${secret:NAME}", name, ErrRefused)
	}
	value, _ := r.Getenv(name)
	if value = trim(value); value == "" {
		return "", fmt.Errorf("the variable %s is %w where the gateway runs", name, ErrNotFound)
	}
	return value, nil
}

func (r *Resolver) load(ctx context.Context, ref config.Reference) (lookup, error) {
	found, err := r.fetch(ctx, ref, ThrottledTimeout)
	if err == nil {
		r.values.Set(ref, found)
	}
	return found, err
}

func (r *Resolver) fetch(ctx context.Context, ref config.Reference, timeout time.Duration) (lookup, error) {
	if r.isOwn(ref.Name) {
		return lookup{}, fmt.Errorf("a reference to %q is %w: it is one of the gateway's own secrets", ref.Name, ErrRefused)
	}
	var get func(context.Context, string) (string, error)
	var remedy string
	switch {
	case ref.Kind == config.ReferenceSecret && r.Vault != nil:
		get, remedy = r.Vault.Get, "run `mcpgate secrets set "+ref.Name+"`"
	case ref.Kind == config.ReferenceSecretsManager && r.Manager != nil:
		get, remedy, timeout = r.Manager, "create it in Secrets Manager", Timeout
	default:
		return lookup{}, fmt.Errorf("%s is %w: this gateway has no such store of secrets", ref, ErrRefused)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := get(ctx, ref.Name)
	if value = trim(value); errors.Is(err, ErrNotFound) || err == nil && value == "" {
		return lookup{missing: fmt.Errorf("%w: %s", notFound(ref.Name), remedy)}, nil
	}
	if err != nil && !Lasting(err) {
		err = unavailableError{err}
	}
	return lookup{value: value, read: r.now()}, err
}

func (r *Resolver) isOwn(id string) bool {
	names := possibleNames(id)
	for _, own := range r.Own {
		if slices.ContainsFunc(possibleNames(own), func(name string) bool { return slices.Contains(names, name) }) {
			return true
		}
	}
	return false
}
