package credential

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/store"
)

// The paths that package connect serves, and that links and clients name.
const (
	StartPath          = "/connect/start"
	CallbackPath       = "/connect/callback"
	ClientMetadataPath = "/connect/client.json"
)

const (
	linkPartition    = "credential#link"
	operatorLinkLife = 10 * time.Minute
	userLinkLife     = 30 * time.Minute
	// minLinkLife is how long a link must still be valid to be handed out again.
	minLinkLife = 5 * time.Minute
	// outcomeRetention is how long after its link's expiry a login can be asked about.
	outcomeRetention = time.Hour
	maxLinkID        = 64
)

// Errors that callers act on.
var (
	ErrNoLogin     = errors.New("takes no login")
	ErrLink        = errors.New("the link has expired, or has been used")
	ErrWrongPerson = errors.New("the link was made for someone else")
	ErrBrowser     = errors.New("the login was started in another browser")
)

// A LoginState is how far a login has come.
type LoginState string

// The states. The last three are final.
const (
	LoginPending LoginState = "pending" // the link has not been used
	LoginStarted LoginState = "started" // the person is at the authorization server
	LoginDone    LoginState = "done"
	LoginFailed  LoginState = "failed"
	LoginExpired LoginState = "expired"
)

// Final reports whether the state will change no more.
func (s LoginState) Final() bool { return s != LoginPending && s != LoginStarted }

// A Login is one attempt to connect an account to a server.
type Login struct {
	ID     string `json:"id"`
	Server string `json:"server"`
	// Link is the page to open. Only LoginLink returns it.
	Link    string     `json:"link,omitzero"`
	State   LoginState `json:"state"`
	Problem string     `json:"problem,omitzero"` // why it failed
	Warning string     `json:"warning,omitzero"` // of one that is done
	Expires time.Time  `json:"expires"`
	// Operator made the link. It is "" for a user's link.
	Operator string `json:"operator,omitzero"`
}

// A Link is a login, and who may complete it.
type Link struct {
	Login Login `json:"login"`
	// Caller is the only one for whom a user's link works. It is nil for an operator's.
	Caller *identity.Caller `json:"caller,omitzero"`
}

type linkItem struct {
	Link    Link      `json:"link"`
	Binding string    `json:"binding"`
	Nonce   string    `json:"nonce"`
	Made    time.Time `json:"made,omitzero"`
}

func linkKey(id string) store.Key { return store.Key{Partition: linkPartition, Sort: id} }

func (l *linkItem) url(base string) string {
	return base + StartPath + "?link=" + l.Link.Login.ID + "." + l.Nonce
}

func (s *Source) saveLink(ctx context.Context, l *linkItem, cond store.Condition) error {
	return s.saveEncrypted(ctx, linkKey(l.Link.Login.ID), l, l.Link.Login.Expires.Add(outcomeRetention), cond)
}

// expired also holds for a link that a fast clock gave a longer life than any has.
func (l Login) expired(now time.Time) bool {
	return !now.Before(l.Expires) || store.InFuture(l.Expires.Add(-userLinkLife), now)
}

func (s *Source) newLink(id string, at slot, life time.Duration) *linkItem {
	login := Login{ID: id, Server: at.server, State: LoginPending, Expires: s.now().Add(life).UTC()}
	return &linkItem{Link: Link{Login: login}, Binding: at.binding(), Nonce: rand.Text(), Made: s.now().UTC()}
}

// Base returns the address under which /connect/ is served, without a final slash.
func (s *Source) Base(ctx context.Context, view *config.View) (string, error) {
	base, err := s.Addresses.AdminURL(ctx, view)
	if base == "" && err == nil {
		err = errors.New("the address of the gateway's pages is not known; set settings.admin_url")
	}
	return base, err
}

// LoginLink makes the link with which an operator connects a server's shared
// account. Whoever holds it can use it, once. Poll Login to learn how it went.
func (s *Source) LoginLink(ctx context.Context, view *config.View, server *config.Server, operator string) (Login, error) {
	if server.Auth.Type != config.AuthAuthorizationCode {
		return Login{}, fmt.Errorf("server %q %w: its auth.type is not %s", server.ID, ErrNoLogin, config.AuthAuthorizationCode)
	}
	base, err := s.Base(ctx, view)
	if err != nil {
		return Login{}, err
	}
	l := s.newLink(strings.ToLower(rand.Text()), slotFor(server, nil), operatorLinkLife)
	l.Link.Login.Operator = operator
	if err := s.saveLink(ctx, l, store.IfAbsent); err != nil {
		return Login{}, err
	}
	login := l.Link.Login
	login.Link = l.url(base)
	return login, nil
}

// Login returns the state of a login that LoginLink began, or store.ErrNotFound.
func (s *Source) Login(ctx context.Context, id string) (Login, error) {
	l, _, err := s.loadLink(ctx, id)
	if err != nil {
		return Login{}, err
	}
	if l.Link.Caller != nil {
		return Login{}, store.ErrNotFound
	}
	login := l.Link.Login
	if !login.State.Final() && login.expired(s.now()) {
		if login.State == LoginStarted {
			login.Problem = "the browser did not come back; if the authorization server's page refused the resource parameter, set auth.omit_resource: true"
		}
		login.State = LoginExpired
	}
	return login, nil
}

func (s *Source) loadLink(ctx context.Context, id string) (linkItem, store.Version, error) {
	if id == "" || len(id) > maxLinkID || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return linkItem{}, "", store.ErrNotFound
	}
	return loadEncrypted[linkItem](ctx, s, linkKey(id))
}

// userLink returns the caller's link for a server. There is one item for each
// pair, so a caller who keeps calling gets the same link and writes nothing.
func (s *Source) userLink(ctx context.Context, view *config.View, server *config.Server, caller identity.Caller) (string, error) {
	base, err := s.Base(ctx, view)
	if err != nil {
		return "", err
	}
	at := slotFor(server, &caller)
	var address string
	err = store.Retry(ctx, func() error {
		old, version, err := s.loadLink(ctx, at.binding())
		// A link made while the fleet ended a session lacks the person's name, so a caller who has one replaces it.
		named := err == nil && (old.Link.Caller.Person != "" || caller.Person == "")
		if named && old.Link.Login.State == LoginPending && !old.Link.Login.expired(s.now()) && old.Link.Login.Expires.Sub(s.now()) >= minLinkLife {
			address = old.url(base)
			return nil
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		l := s.newLink(at.binding(), at, userLinkLife)
		if err == nil && old.Link.Login.State == LoginPending && !old.Link.Login.expired(s.now()) {
			l.Nonce = old.Nonce // The person may have it open.
		}
		l.Link.Caller = &identity.Caller{
			Tenant: caller.Tenant, Agent: caller.Agent, TenantSince: caller.TenantSince, AgentSince: caller.AgentSince,
			Issuer: caller.Issuer, Subject: caller.Subject, PersonSince: caller.PersonSince, Person: caller.Person,
		}
		if err = s.saveLink(ctx, l, store.IfVersion(version)); err == nil {
			address = l.url(base)
		}
		return err
	})
	return address, err
}

// OpenLink returns what a link's token stands for, or ErrLink. It does not use the link up.
func (s *Source) OpenLink(ctx context.Context, view *config.View, token string) (Link, error) {
	l, _, err := s.openLink(ctx, view, token)
	return l.Link, err
}

func (s *Source) openLink(ctx context.Context, view *config.View, token string) (linkItem, store.Version, error) {
	id, nonce, _ := strings.Cut(token, ".")
	l, version, err := s.loadLink(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return linkItem{}, "", err
	}
	open := err == nil && l.Link.Login.State == LoginPending && !l.Link.Login.expired(s.now())
	if !open || subtle.ConstantTimeCompare([]byte(nonce), []byte(l.Nonce)) != 1 || !l.matchesServer(view) || l.suspended(view) {
		return linkItem{}, "", ErrLink
	}
	return l, version, nil
}

// matchesServer reports whether the server is still the one that the link was made for.
func (l *linkItem) matchesServer(view *config.View) bool {
	server := view.Server(l.Link.Login.Server)
	return server != nil && slotFor(server, l.Link.Caller).binding() == l.Binding
}

// suspended reports whether a suspension has ended the link. An operator is known only by name, which another account may have had since.
func (l *linkItem) suspended(view *config.View) bool {
	if c := l.Link.Caller; c != nil {
		return c.Suspension(view) != nil || c.PersonSince < view.PersonSince(c.Issuer, c.Subject)
	}
	suspension := view.OwnerSuspension(l.Link.Login.Operator)
	return suspension != nil && !l.Made.After(suspension.Time)
}
