// Package authserver is the OAuth authorization server that MCP clients see where an issuer has
// front: true. It signs each person in at that issuer, and gives their client tokens of its own.
//
// It follows MCP's "Authorization" and "Security Best Practices", and through them OAuth 2.1.
package authserver

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/audit"
	"mcpgate/internal/config"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/secret"
)

// CallbackPath is the redirect URI to register at the issuer, below the authorization server's address.
const CallbackPath = identity.AuthPrefix + "callback"

const maxBody = 32 << 10

// A Server serves the paths below identity.AuthPrefix. Set its fields before first use.
type Server struct {
	// View returns the live configuration as cached, and FreshView as it is in the store.
	View, FreshView func(context.Context) (*config.View, error)
	// Identity also gives the grants, the addresses and the guarded dialer.
	Identity *identity.Authenticator
	Secrets  *secret.Resolver
	// Box has a key that the gateway function cannot read.
	Box   *secret.Box
	Audit *audit.Log
	// IssuerFailed is told of each fault of an issuer's, or of the gateway's entry for it.
	IssuerFailed func(context.Context, *identity.IssuerError)
	Logger       *slog.Logger
	Now          func() time.Time

	signers   sync.Map // by the version that called for the key
	documents documentCache
}

// A request is one request, and what its handlers know.
type request struct {
	*Server
	*browser.Request
	view *config.View
	// asked is set once an authorization request's client and redirect URI have been checked.
	asked *authorization
}

// Handler returns the server's handler.
func (s *Server) Handler() http.Handler {
	// A client may open the pages in a popup, and watch for it to close.
	site := &browser.Site[*request]{Policy: browser.PagePolicy(), MaxBody: maxBody, KeepOpener: true, TrustBase: true, Prepare: s.prepare, Fail: (*request).showFailure}
	site.Handle("GET "+identity.AuthorizePath, (*request).askConsent)
	site.Handle("POST "+identity.AuthorizePath, (*request).takeConsent)
	site.Handle("GET "+CallbackPath, (*request).returnFromIssuer)
	site.Mux.Handle(identity.TokenPath, s.endpoint(http.MethodPost, http.StatusOK, (*request).token))
	site.Mux.Handle(identity.RegisterPath, s.endpoint(http.MethodPost, http.StatusCreated, (*request).register))
	site.Mux.Handle(identity.RevokePath, s.endpoint(http.MethodPost, http.StatusOK, (*request).revoke))
	site.Mux.Handle(identity.KeysPath, s.endpoint(http.MethodGet, http.StatusOK, (*request).publicKeys))
	return site
}

func (s *Server) prepare(in *browser.Request) (r *request, err error) {
	r = &request{Server: s, Request: in}
	if r.view, err = s.View(r.Context()); err != nil {
		return r, err
	}
	if !r.view.HasFront() {
		return r, &oauthError{http.StatusNotFound, "not_found", "This gateway signs no client in itself, since no issuer has front: true."}
	}
	base, err := s.Identity.Addresses.AuthURL(r.Context(), r.view)
	r.SetBase(base)
	return r, err
}

// endpoint serves clients, not people. It reads no cookie, so another site can forge nothing here.
func (s *Server) endpoint(method string, status int, handle func(*request) (jsontext.Value, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		in.Body = http.MaxBytesReader(w, in.Body, maxBody)
		r, err := s.prepare(&browser.Request{Request: in, Writer: w})
		body := jsontext.Value("{}")
		if err == nil {
			identity.AllowOrigin(w, in, r.view)
			switch in.Method {
			case method:
				body, err = handle(r)
			case http.MethodOptions:
				identity.WriteJSON(w, http.StatusOK, body)
				return
			default:
				w.Header().Set("Allow", method+", OPTIONS")
				err = &oauthError{http.StatusMethodNotAllowed, "invalid_request", "Use " + method + "."}
			}
		}
		if err == nil {
			identity.WriteJSON(w, status, body)
			return
		}
		failure := r.explain(err)
		if failure.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="mcpgate"`)
		}
		identity.WriteProblem(w, failure.status, failure.code, failure.description)
	})
}

func (r *request) grants() *identity.Grants { return r.Identity.Grants }

// record logs what became of a grant. A failure fails nothing: Write then logs the record.
func (r *request) record(action, outcome string, grant *identity.Grant, summary string) {
	record := audit.Record{
		Call: audit.NewID(r.Now()), Phase: audit.PhaseOutcome, Action: "admin:grant:" + action, Outcome: outcome, Target: grant.ID, Summary: summary,
		Tenant: grant.Tenant, TenantSince: r.view.Since(config.KindTenant, grant.Tenant), Person: grant.Person, Issuer: grant.Issuer, Subject: grant.Subject,
		Client: grant.Client.Name, Grant: grant.ID,
	}
	_ = r.Audit.Write(context.WithoutCancel(r.Context()), &record, r.view.Settings.AuditRetention.Std())
}

// note lets operators find a person by what their issuer has just said, before any call.
func (r *request) note(person *identity.Person) {
	if caller, err := person.Caller(r.view); err == nil && r.Identity.Seen != nil {
		r.Identity.Seen(r.Context(), r.view, person, caller)
	}
}

// ended follows the write that ended a grant.
func (r *request) ended(grant *identity.Grant) {
	r.record("end", audit.OutcomeOK, grant, "signed "+grant.Client.Name+" out, because "+grant.Ended)
	r.Identity.ForgetGrant(grant.Ref())
}
