package me

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"time"

	"mcpgate/internal/audit"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/store"
	"mcpgate/internal/upstream/credential"
)

// A form has the hidden fields of all the forms on one showing of the page.
type form struct {
	Token string // of the session
	Once  string // of this showing
}

func (r *request) newForm() form { return form{r.formToken(), rand.Text()} }

func (r *request) formToken() string { return wire.Digest([]byte("me form " + r.session.ID)) }

// fromPage refuses a form that was not served to this session, such as one that was left open by whoever signed in before.
func fromPage(next handler) handler {
	return func(r *request) error {
		if subtle.ConstantTimeCompare([]byte(r.PostFormValue("form")), []byte(r.formToken())) != 1 {
			return errForm
		}
		return next(r)
	}
}

// once makes a form that is sent twice act once, on any instance. One that failed may be sent again.
func once(act func(*request, context.Context) (notice string, _ error)) handler {
	return func(r *request) error {
		// A browser cancels the first request when it sends the second.
		ctx, spender := context.WithoutCancel(r.Context()), rand.Text()
		key := store.Key{Partition: "me#form", Sort: wire.Digest([]byte(r.URL.Path + "?" + r.PostForm.Encode()))}
		notice, err := "", store.Spend(ctx, r.State, key, "", spender, r.session.Expires)
		if errors.Is(err, store.ErrSpent) {
			notice, err = "That form had already been sent. This is how things stand.", nil
		} else if err == nil {
			notice, err = act(r, ctx)
		}
		if err != nil {
			return errors.Join(err, store.Unspend(ctx, r.State, key, spender))
		}
		if err := r.noticeCookie().Save(notice); err != nil {
			r.logger().WarnContext(ctx, "a notice was not kept", "error", err)
		}
		browser.Redirect(r.Writer, "./")
		return nil
	}
}

func (r *request) noticeCookie() browser.Cookie {
	cookie := r.cookie("notice", time.Minute)
	cookie.Bound = []byte(r.session.ID)
	return cookie
}

// takeNotice returns what the last form did, once.
func (r *request) takeNotice() (notice string) {
	if r.noticeCookie().Load(&notice) == nil {
		r.noticeCookie().Clear()
	}
	return notice
}

// record logs a change that the person made. A failure fails nothing: Write then logs the record.
func (r *request) record(ctx context.Context, record audit.Record) {
	record.Outcome, record.Tenant, record.TenantSince = audit.OutcomeOK, r.caller.Tenant, r.caller.TenantSince
	record.Agent, record.Person, record.Issuer, record.Subject = r.caller.Agent, r.caller.Person, r.caller.Issuer, r.caller.Subject
	_ = r.Admin.Audit.Write(ctx, &record, r.view.Settings.AuditRetention.Std())
}

// changed has a change hold at once in this process.
func (r *request) changed() {
	if r.Admin.Changed != nil {
		r.Admin.Changed()
	}
}

var errNoServer = problem{http.StatusNotFound, "There is no such account", "None of your servers takes an account of that name."}

func (r *request) connect() error {
	server := r.view.Server(r.PostFormValue("server"))
	if !credential.TakesAccounts(server) || !uses(r.access(), server) {
		return errNoServer
	}
	link, err := r.Admin.Fleet.Credentials.AccountLink(r.Context(), r.view, server, r.caller)
	if err == nil {
		browser.Redirect(r.Writer, link)
	}
	return err
}

func (r *request) disconnect(ctx context.Context) (string, error) {
	const gone = "That account was no longer connected."
	server, source := r.view.Server(r.PostFormValue("server")), r.Admin.Fleet.Credentials
	if !credential.TakesAccounts(server) {
		return gone, nil
	}
	stored, err := source.Account(ctx, server, r.caller)
	if err != nil || stored.Token.ID == "" {
		return gone, err
	}
	if r.PostFormValue("seen") != versionOf(stored) {
		return "", problem{http.StatusConflict, "The account has changed", "It was connected again after your page was shown, so nothing was done."}
	}
	revoked, err := source.Revoke(ctx, r.view, server.ID, stored.Token.ID)
	if errors.Is(err, store.ErrNotFound) {
		return gone, nil
	} else if err != nil {
		return "", err
	}
	r.record(ctx, audit.Record{Action: "admin:token:revoke", Server: server.ID, Target: server.ID + " " + stored.Token.ID, Summary: "disconnected their own account from " + server.ID})
	notice := "Disconnected your account from " + server.ID + "."
	if !revoked.Upstream {
		notice += " The gateway has forgotten it, but could not have it revoked: withdraw its access in the account's own settings."
	}
	return notice, nil
}

const endedByPerson = "the person ended it on their own page"

func (r *request) endClient(ctx context.Context) (string, error) {
	held, err := r.clients(ctx)
	if err != nil {
		return "", err
	}
	for _, c := range held {
		if c.ID != r.PostFormValue("grant") {
			continue
		}
		grant, err := r.Admin.Authenticator.Grants.End(ctx, r.caller.Issuer, r.caller.Subject, c.ID, endedByPerson)
		if err != nil {
			return "", err
		}
		r.changed()
		if grant.Ended == endedByPerson {
			r.record(ctx, audit.Record{Action: "admin:grant:end", Target: grant.ID, Summary: "signed " + grant.Client.Name + " out, because " + grant.Ended})
			return "Signed " + c.Name + " out. It stops working within five seconds.", nil
		}
	}
	return "That client was no longer signed in.", nil
}
