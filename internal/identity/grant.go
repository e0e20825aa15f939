package identity

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"mcpgate/internal/config"
	"mcpgate/internal/secret"
	"mcpgate/internal/store"
)

// A Grant is one client's sign-in as one person, at the gateway's own authorization server. It is safe to show, once escaped.
type Grant struct {
	ID          string `json:"id"`
	Issuer      string `json:"issuer"`
	Subject     string `json:"subject"`
	Person      string `json:"person"`
	Tenant      string `json:"tenant"` // where the person was placed when the issuer last vouched for them
	IssuerSince int    `json:"issuer_since,omitzero"`
	PersonSince int    `json:"person_since,omitzero"`
	Client      Client `json:"client"`
	Resource    string `json:"resource"` // the endpoint that its tokens are for

	Created time.Time `json:"created"`
	// Refreshed is when the client last got tokens, for which the issuer had just vouched for the person. It is zero until the code is used.
	Refreshed time.Time `json:"refreshed,omitzero"`
	Expires   time.Time `json:"expires"`
	// Ended says why the grant no longer works, as a clause.
	Ended string `json:"ended,omitzero"`
	// Blocked says which limit on clients stops it for now. It is never stored.
	Blocked string `json:"blocked,omitzero"`
}

// A Client is the application that holds a grant.
type Client struct {
	Kind ClientKind `json:"kind"`
	// ID is an entry's id, a metadata document's URL, or a digest of a registration.
	ID       string `json:"id"`
	Name     string `json:"name"` // its own claim, unless it has an entry
	Redirect string `json:"redirect"`
	Since    int    `json:"since,omitzero"` // of an entry
}

// A ClientKind says how a client is known.
type ClientKind string

// The kinds of client.
const (
	ClientEntry      ClientKind = "entry"
	ClientDocument   ClientKind = "document"
	ClientRegistered ClientKind = "registered"
)

// Allowed reports why view does not let the client sign in, or stay signed in.
func (c Client) Allowed(view *config.View) error {
	limits := &view.Settings.SignIn
	switch c.Kind {
	case ClientEntry:
		if entry := view.Client(c.ID); entry == nil || !config.MatchesRedirect(entry.RedirectURIs, c.Redirect) {
			return errors.New("its entry under clients does not have its redirect URI")
		}
		return nil
	case ClientDocument:
		u, err := url.Parse(c.ID)
		if err != nil {
			return err
		}
		if reads, _ := limits.ReadsMetadataAt(u.Hostname()); !reads {
			return fmt.Errorf("the host %s is not in settings.sign_in.metadata_hosts", u.Hostname())
		}
	default:
		if limits.Registration != config.RegistrationOpen {
			return errors.New("it registered itself, and settings.sign_in.registration is closed")
		}
	}
	return limits.CheckRedirect(c.Redirect)
}

// EndedIn returns why the grant is over under view, or "".
func (g *Grant) EndedIn(view *config.View, now time.Time) string {
	issuer := issuerAt(view, g.Issuer)
	switch {
	case g.Ended != "":
		return g.Ended
	case !now.Before(g.Expires), !now.Before(g.Created.Add(view.Settings.SignIn.GrantTTL.Std())):
		return "it has expired"
	case g.Created.Before(view.Repairs().Config):
		return "the gateway was restored from a backup"
	case view.PersonSince(g.Issuer, g.Subject) > g.PersonSince:
		return "the person was suspended"
	case issuer == nil || !issuer.Front || !view.Same(config.KindFront, g.Issuer, g.IssuerSince):
		return "clients no longer sign in at its issuer through the gateway"
	case g.Client.Kind == ClientEntry && (view.Client(g.Client.ID) == nil || !view.Same(config.KindClient, g.Client.ID, g.Client.Since)):
		return "its client's entry was removed"
	}
	return ""
}

// BlockedIn returns why view's limits stop the grant, or "". Unless the client tries to refresh meanwhile, it works again once they are lifted.
func (g *Grant) BlockedIn(view *config.View) string {
	if err := g.Client.Allowed(view); err != nil {
		return "its client is not allowed: " + err.Error()
	}
	return ""
}

// A StoredGrant is a Grant and what is kept with it.
type StoredGrant struct {
	Grant Grant `json:"grant"`
	// Proof is what the issuer last said of the person, encrypted.
	Proof string `json:"proof,omitzero"`
	// Private is the authorization server's, under a key that only it has.
	Private string `json:"private,omitzero"`
}

// End ends the grant for a reason, and forgets its secrets.
func (s *StoredGrant) End(reason string) {
	s.Grant.Ended, s.Proof, s.Private = reason, "", ""
}

// A GrantRef is where a grant is stored. Tokens carry it.
type GrantRef struct {
	Person string `json:"p"` // a digest
	ID     string `json:"g"`
}

// Ref returns where the grant is stored.
func (g *Grant) Ref() GrantRef { return GrantRef{config.PersonDigest(g.Issuer, g.Subject), g.ID} }

func (r GrantRef) key() store.Key { return store.Key{Partition: "grant#" + r.Person, Sort: r.ID} }

// Grants stores grants in the Config table, which the gateway function cannot write.
type Grants struct {
	Table store.Table
	Box   *secret.Box
	Now   func() time.Time
}

const proofPurpose = "grant proof"

// Vouch has a grant stand for what the issuer has just said of its person. If that places them in no tenant, the error is a *Rejection.
func (s *Grants) Vouch(ctx context.Context, view *config.View, grant *StoredGrant, person *Person) error {
	caller, err := person.Caller(view)
	if err != nil {
		return err
	}
	grant.Grant.Person, grant.Grant.Tenant = person.Name, caller.Tenant
	grant.Proof, err = s.Box.EncryptJSON(ctx, proofPurpose, person.Proof(), []byte(grant.Grant.ID))
	return err
}

// maxGrants bounds what one person can have stored.
const maxGrants = 50

// Create stores a new grant. If the person has too many, the one that has gone unused for longest makes room.
func (s *Grants) Create(ctx context.Context, view *config.View, grant *StoredGrant) error {
	items, err := s.Table.Query(ctx, store.Range{Partition: grant.Grant.Ref().key().Partition})
	if err != nil {
		return err
	}
	lastUse := map[store.Key]time.Time{}
	for _, item := range items {
		held, err := store.Decode[StoredGrant](item)
		if err != nil {
			return err
		}
		if held.Grant.EndedIn(view, s.Now()) == "" {
			lastUse[item.Key] = held.Grant.Refreshed
		}
	}
	slices.SortFunc(items, func(a, b store.Item) int { return lastUse[a.Key].Compare(lastUse[b.Key]) })
	for _, old := range items[:max(0, len(items)+1-maxGrants)] {
		// One that was used meanwhile is spared, and the next sign-in makes the room.
		if err := s.Table.Delete(ctx, old.Key, store.IfVersion(old.Version)); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	_, err = store.Save(ctx, s.Table, grant.Grant.Ref().key(), grant, grant.Grant.Expires, store.IfAbsent)
	return err
}

// Update changes a grant as store.Update does. It fails with store.ErrNotFound if the grant is gone.
func (s *Grants) Update(ctx context.Context, ref GrantRef, change func(*StoredGrant) error) (StoredGrant, error) {
	return store.Update(ctx, s.Table, ref.key(), func(grant *StoredGrant, exists bool) (time.Time, error) {
		if !exists {
			return time.Time{}, store.ErrNotFound
		}
		err := change(grant)
		return grant.Grant.Expires, err
	})
}

// End ends one of a person's grants, within 5 s everywhere, and returns it. Ending it again changes nothing.
func (s *Grants) End(ctx context.Context, issuer, subject, id, reason string) (Grant, error) {
	held, err := s.all(ctx, issuer, subject)
	at := slices.IndexFunc(held, func(g Grant) bool { return g.ID == id })
	if err != nil {
		return Grant{}, err
	} else if at < 0 {
		return Grant{}, store.ErrNotFound
	}
	return s.end(ctx, held[at], reason)
}

// EndAll ends each of a person's grants that has not been ended, and returns those.
func (s *Grants) EndAll(ctx context.Context, issuer, subject, reason string) (ended []Grant, _ error) {
	held, err := s.all(ctx, issuer, subject)
	for _, grant := range slices.DeleteFunc(held, func(g Grant) bool { return g.Ended != "" }) {
		if grant, err := s.end(ctx, grant, reason); err == nil {
			ended = append(ended, grant)
		} else if !errors.Is(err, store.ErrNotFound) {
			return ended, err
		}
	}
	return ended, err
}

func (s *Grants) end(ctx context.Context, grant Grant, reason string) (Grant, error) {
	stored, err := s.Update(ctx, grant.Ref(), func(stored *StoredGrant) error {
		if stored.Grant.Ended != "" {
			return store.ErrUnchanged
		}
		stored.End(reason)
		return nil
	})
	return stored.Grant, err
}

// List returns the grants whose code a client has used, the latest first. Each has Ended and Blocked as they stand under view.
func (s *Grants) List(ctx context.Context, view *config.View, issuer, subject string) ([]Grant, error) {
	held, err := s.all(ctx, issuer, subject)
	held = slices.DeleteFunc(held, func(g Grant) bool { return g.Refreshed.IsZero() })
	for i := range held {
		if held[i].Ended = held[i].EndedIn(view, s.Now()); held[i].Ended == "" {
			held[i].Blocked = held[i].BlockedIn(view)
		}
	}
	slices.SortStableFunc(held, func(a, b Grant) int { return b.Created.Compare(a.Created) })
	return held, err
}

func (s *Grants) all(ctx context.Context, issuer, subject string) (grants []Grant, _ error) {
	stored, err := store.LoadAll[StoredGrant](ctx, s.Table, store.Range{Partition: GrantRef{Person: config.PersonDigest(issuer, subject)}.key().Partition})
	for _, grant := range stored {
		grants = append(grants, grant.Grant)
	}
	return grants, err
}
