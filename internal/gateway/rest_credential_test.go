package gateway_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"mcpgate/internal/admin"
	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/config"
	"mcpgate/internal/fleet"
	"mcpgate/internal/host/app"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
	"mcpgate/internal/test/gatetest"
	"mcpgate/internal/upstream/credential"
	"mcpgate/internal/upstream/oauth/oauthtest"
	"mcpgate/internal/upstream/rest/resttest"
)

// bankDocument has a parameter for each place that a credential can be in, and no security scheme that would hide one.
const bankDocument = `
openapi: 3.0.3
info: {title: Bank, version: "1"}
paths:
  /entries:
    parameters:
      - {name: Authorization, in: header, schema: {type: string}}
      - {name: x-api-key, in: header, schema: {type: string}}
      - {name: X-Amz-Security-Token, in: header, schema: {type: string}}
      - {name: Mcpgate-Assertion, in: header, schema: {type: string}}
      - {name: Cookie, in: header, schema: {type: string}}
      - {name: session, in: cookie, schema: {type: string}}
      - {name: theme, in: cookie, schema: {type: string}}
      - {name: key, in: query, schema: {type: string}}
      - {name: tag, in: query, schema: {type: array, items: {type: string}}}
      - {name: ids, in: query, explode: false, schema: {type: array, items: {type: string}}}
      - {name: filter, in: query, schema: {type: object}}
    get: {operationId: list}
    post: {operationId: add}
`

const (
	bankKey      = "Zq8/kT3+vN5 xW7=bR2m" // Each place spells it differently.
	bankCookie   = "Zq8kT3vN5xW7bR2mY4cH"
	bankClient   = `client_id: gate, client_secret: "${secret:client}"`
	bankLoginKey = `auth: {type: authorization-code, authorize_url: AS/authorize, token_url: AS/token, ` + bankClient
)

// A bank is a gateway before a REST API that wants a credential.
type bank struct {
	*gatetest.Gate
	t        *testing.T
	api      *resttest.API
	provider *oauthtest.Provider
	bot      gatetest.Client
	// base is the path of the entry's url, and document its openapi.
	base, document string
}

func bankRole(p *app.Platform) {
	p.AWS = func(context.Context) (aws.Config, error) {
		return aws.Config{Region: "eu-west-1", Credentials: credentials.NewStaticCredentialsProvider("ID", "secret-"+bankCookie, "session-"+bankCookie)}, nil
	}
}

func newBank(t *testing.T) *bank {
	g := gatetest.New(t, bankRole)
	b := &bank{Gate: g, t: t, api: resttest.New(t, bankDocument), provider: oauthtest.Start(t, g.Clock.Now), base: "/v1"}
	b.document = `"` + b.api.URL + resttest.DocumentPath + `"`
	b.setSecret("client", "client-"+bankCookie)
	b.provider.Set(func(s *oauthtest.Settings) { s.Secrets["gate"] = "client-" + bankCookie })
	return b
}

func (b *bank) setSecret(name, value string) {
	assert.OK(b.Admin.SetSecret(b.Context(), gatetest.Operator, admin.SetSecretInput{Name: name, Value: value}))(b.t)
}

// apply takes more of the entry's keys, in which AS stands for the authorization server.
func (b *bank) apply(keys string) {
	b.Apply(`
servers: [{id: bank, enabled: true, network: private, url: "%s", openapi: %s, allow_tools: [list, add], read_only_tools: [list], %s}]
tenants: [{id: acme, allow_servers: [bank]}]
agents: [{id: bot, tenant: acme}, {id: other, tenant: acme}]`, b.api.URL+b.base, b.document, strings.ReplaceAll(keys, "AS", b.provider.URL))
	b.bot = b.Client("bot")
}

// logIn is the operator's login.
func (b *bank) logIn() credential.Login {
	login := assert.OK(b.Admin.StartLogin(b.Context(), gatetest.Operator, admin.Ref{ID: "bank"}))(b.t)
	connecttest.NewBrowser(b.t).Connect(login.Link, "")
	b.Discover("bank")
	return assert.OK(b.Admin.Login(b.Context(), gatetest.Operator, admin.Ref{ID: login.ID}))(b.t)
}

// connect gives a caller an account of its own.
func (b *bank) connect(caller gatetest.Client) {
	link := caller.Call("bank__list", `{}`).Want(b.t, "authorization_required").Refusal().Text("link")
	connecttest.NewBrowser(b.t).Connect(link, caller.Key)
}

func (b *bank) check() {
	b.Clock.Advance(time.Minute)
	assert.NoError(b.t, b.Fleet.Run(b.Context(), fleet.Job{Kind: fleet.JobCheck, Servers: []string{"bank"}}))
}

func (b *bank) status() admin.Server {
	b.Settle()
	return assert.OK(b.Admin.Status(b.Context(), gatetest.Operator))(b.t).Servers[0]
}

// sent returns the one request that act makes the API receive.
func (b *bank) sent(act func()) resttest.Request {
	b.t.Helper()
	b.api.Take()
	act()
	requests := b.api.Take()
	if len(requests) != 1 {
		b.t.Fatalf("got %d requests, want 1: %v", len(requests), requests)
	}
	return requests[0]
}

func (b *bank) list(arguments string) resttest.Request {
	b.t.Helper()
	return b.sent(func() { b.bot.Call("bank__list", arguments).Want(b.t, "ok") })
}

// A credentialKind is one way to sign in.
type credentialKind struct {
	name, keys, base string
	// secret is the value of ${secret:key}, if the kind has one.
	secret string
	// in returns the credential that a request carries.
	in func(r resttest.Request) string
	// argument would take the credential's place.
	argument        string
	login, connects bool
}

func inHeader(name, prefix string) func(resttest.Request) string {
	return func(r resttest.Request) string {
		return strings.TrimPrefix(strings.Join(r.Header.Values(name), ","), prefix)
	}
}

var credentialKinds = []credentialKind{
	{name: "header", keys: `headers: {X-Api-Key: "${secret:key}"}`, secret: bankKey, in: inHeader("X-Api-Key", ""), argument: "x-api-key"},
	{
		name: "basic", keys: `headers: {Authorization: "Basic ${secret:key}"}`, secret: base64.StdEncoding.EncodeToString([]byte("ann:" + bankKey)),
		in: func(r resttest.Request) string {
			_, password, _ := (&http.Request{Header: r.Header}).BasicAuth()
			return password
		},
	},
	{name: "cookie", keys: `headers: {Cookie: "session=${secret:key}"}`, secret: bankCookie, in: sessionCookie, argument: "session"},
	{name: "whole cookie", keys: `headers: {Cookie: "${secret:key}"}`, secret: "lang=en; session=" + bankCookie + ";", in: sessionCookie, argument: "Cookie"},
	{name: "query", keys: `query: {key: "${secret:key}"}`, secret: bankKey, argument: "key", in: func(r resttest.Request) string {
		return strings.Join(assert.Must(url.Parse(r.Target)).Query()["key"], ",")
	}},
	{name: "path", keys: "description: none", base: "/s/${secret:key}/v1", secret: bankKey, in: func(r resttest.Request) string {
		_, after, _ := strings.Cut(r.Target, "/s/")
		segment, _, _ := strings.Cut(after, "/")
		return assert.Must(url.PathUnescape(segment))
	}},
	{name: "client-credentials", keys: `auth: {type: client-credentials, token_url: AS/token, ` + bankClient + `}`, in: inHeader("Authorization", "Bearer ")},
	{name: "login", keys: bankLoginKey + `}`, login: true, in: inHeader("Authorization", "Bearer ")},
	{name: "per_user", keys: bankLoginKey + `, per_user: true}`, login: true, connects: true, in: inHeader("Authorization", "Bearer ")},
	{name: "sigv4", keys: `auth: {type: sigv4, service: execute-api}`, in: inHeader("X-Amz-Security-Token", ""), argument: "X-Amz-Security-Token"},
	{name: "assertion", keys: `caller_assertion: true`, in: inHeader(config.AssertionHeader, ""), argument: config.AssertionHeader},
}

func sessionCookie(r resttest.Request) string {
	var values []string
	for _, cookie := range (&http.Request{Header: r.Header}).CookiesNamed("session") {
		values = append(values, cookie.Value)
	}
	return strings.Join(values, ",")
}

func (k credentialKind) isOAuth() bool { return strings.Contains(k.keys, "client_id") }

// eachCredential runs a test against a bank that is ready for calls, with each kind of credential.
func eachCredential(t *testing.T, more string, test func(t *testing.T, b *bank, k credentialKind)) {
	for _, k := range credentialKinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t)
			if b.base = cmp.Or(k.base, b.base); k.secret != "" {
				b.setSecret("key", k.secret)
			}
			if b.apply(k.keys + more); k.login {
				assert.Equal(t, b.logIn().Problem, "")
			}
			if k.connects {
				b.connect(b.bot)
			}
			test(t, b, k)
		})
	}
}

func TestEachCredentialGoesToTheAPIAndNowhereElse(t *testing.T) {
	const check = ", health_check: /health"
	eachCredential(t, check, func(t *testing.T, b *bank, k credentialKind) {
		call := b.list(`{}`)
		b.Discover("bank")
		own := b.api.Take()
		assert.Contains(t, own[0].Target, "/v1/health")
		assert.Contains(t, own[1].Target, resttest.DocumentPath)
		for _, r := range append(own, call, b.sent(b.check)) {
			// The document's URL is the operator's own, and has no place for a secret of the path.
			assert.Equal(t, k.in(r) != "", k.base == "" || r.Target != resttest.DocumentPath, r.Target)
		}
		if k.connects && k.in(call) == k.in(own[0]) {
			t.Error("the call has the operator's token")
		}

		elsewhere := resttest.New(t, bankDocument)
		elsewhere.Handle(resttest.Reply(http.StatusFound, "", "Location", b.api.URL+resttest.DocumentPath))
		b.api.Handle(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/moved") || strings.HasSuffix(r.URL.Path, "/entries") {
				resttest.Reply(http.StatusTemporaryRedirect, "", "Location", elsewhere.URL+"/back", "Set-Cookie", "session=set")(w, r)
			}
		})
		b.bot.Call("bank__list", `{}`).Want(t, "tool_error")
		assert.Strings(t, elsewhere.TakeLines())
		for _, document := range []string{elsewhere.URL + "/back", b.api.URL + "/moved"} {
			b.document = document
			b.apply(k.keys + check)
			home := b.api.Take()
			requests := append(elsewhere.Take(), home[len(home)-1])
			assert.Equal(t, len(requests), 2)
			for _, r := range requests {
				assert.Equal(t, k.in(r)+r.Header.Get("Authorization")+r.Header.Get("Cookie"), "", r.Target)
			}
			assert.Equal(t, b.status().State, fleet.Ready)
		}
	})
}

func TestNoArgumentReplacesACredential(t *testing.T) {
	eachCredential(t, "", func(t *testing.T, b *bank, k credentialKind) {
		b.bot.Call("bank__list", fmt.Sprintf(`{%q:"mine"}`, cmp.Or(k.argument, "Authorization"))).Want(t, "invalid_arguments")
		b.bot.Call("bank__list", `{"filter":{"key":"mine"}}`).Want(t, "invalid_arguments")
		b.bot.Call("bank__list", `{"filter":{"access_token":"mine"}}`).Want(t, "invalid_arguments")
		arguments := `{"theme":"dark; session=mine","tag":["a&key=mine"]}`
		if k.name == "whole cookie" { // The gateway cannot know the names in a secret before a call.
			arguments = `{"theme":"dark","session":"mine"}`
		}
		r := b.list(arguments)
		assert.Contains(t, r.Header.Get("Cookie"), "theme=dark")
		if got := k.in(r); got == "" || strings.Contains(got, "mine") {
			t.Errorf("the credential is %q", got)
		}
	})
}

func TestACredentialThatAnAPIEchoesIsRemoved(t *testing.T) {
	eachCredential(t, "", func(t *testing.T, b *bank, k credentialKind) {
		for _, reply := range []struct {
			status             int
			mediaType, outcome string
		}{
			{http.StatusOK, "application/json", "ok"},
			{http.StatusOK, "text/plain", "ok"},
			{http.StatusBadRequest, "application/json", "tool_error"},
			{http.StatusForbidden, "text/html", "tool_error"},
			{http.StatusSeeOther, "text/plain", "tool_error"},
			{http.StatusInternalServerError, "text/plain", "upstream_error"},
		} {
			b.api.Handle(func(w http.ResponseWriter, r *http.Request) {
				got := k.in(resttest.Request{Target: r.RequestURI, Header: r.Header})
				body := "you sent " + got + " to " + r.RequestURI
				if reply.mediaType == "application/json" {
					body = `{"echo":` + strings.ReplaceAll(string(wire.Quote(body)), "/", `\/`) + `}`
				}
				resttest.Reply(reply.status, body, "Content-Type", reply.mediaType,
					"Link", "<"+r.RequestURI+">; rel=next", "Location", "/login?as="+url.QueryEscape(got))(w, r)
			})
			var result gatetest.Reply
			got := k.in(b.sent(func() { result = b.bot.Call("bank__list", `{}`).Want(t, reply.outcome) }))
			if reply.status < http.StatusInternalServerError {
				assert.Contains(t, result.Text(), "you sent", "Link: ", "Location: ")
			}
			// No spelling changes the last characters.
			assert.NotContains(t, fmt.Sprint(result.Body, b.Records(), b.Logs()), got[max(len(got)-12, strings.LastIndex(got, "=")+1):])
		}
	})
}

func TestARefusedCredentialIsRenewedAndNoWriteResent(t *testing.T) {
	eachCredential(t, "", func(t *testing.T, b *bank, k credentialKind) {
		if k.secret == "" && !k.isOAuth() { // Nothing that the gateway could get would differ.
			b.api.Handle(resttest.Reply(http.StatusUnauthorized, ""))
			b.sent(func() { b.bot.Call("bank__list", `{}`).Want(t, "tool_error") })
			b.sent(func() { b.bot.Call("bank__add", `{}`).Want(t, "tool_error") })
			return
		}
		other := b.Instance() // It changes the secret, so that the first still has the old one.
		rotate := func(next string) {
			b.Clock.Advance(3 * time.Minute)
			old := k.in(b.list(`{}`))
			b.Clock.Advance(2 * time.Second)
			if k.secret != "" {
				assert.OK(other.Admin.SetSecret(t.Context(), gatetest.Operator, admin.SetSecretInput{Name: "key", Value: k.rotated(next)}))(t)
			}
			b.api.Handle(func(w http.ResponseWriter, r *http.Request) {
				if k.in(resttest.Request{Target: r.RequestURI, Header: r.Header}) == old {
					w.WriteHeader(http.StatusUnauthorized)
				}
			})
		}
		rotate("One")
		b.bot.Call("bank__list", `{}`).Want(t, "ok")
		assert.Equal(t, len(b.api.Take()), 2, "requests of the read")

		rotate("Two")
		b.sent(func() {
			assert.Contains(t, b.bot.Call("bank__add", `{}`).Want(t, "upstream_error").Text(), "Call again")
		})
		last := b.sent(func() { b.bot.Call("bank__add", `{}`).Want(t, "ok") })
		assert.Equal(t, b.status().Credential, credential.Status{OK: true})

		if b.Clock.Advance(oauthtest.Life); k.isOAuth() && k.in(b.sent(func() { b.bot.Call("bank__add", `{}`).Want(t, "ok") })) == k.in(last) {
			t.Error("an expired token was sent")
		}
	})
}

// rotated returns another value for the kind's secret.
func (k credentialKind) rotated(mark string) string {
	if k.name == "basic" {
		return base64.StdEncoding.EncodeToString([]byte("ann:" + mark + bankKey))
	}
	return strings.Replace(k.secret, "Zq8", mark, 1)
}

func TestStatusOfAnAPIWithoutAHealthCheckFollowsItsCalls(t *testing.T) {
	eachCredential(t, "", func(t *testing.T, b *bank, k credentialKind) {
		refuseOptions := func(status int) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodOptions {
					resttest.Reply(status, "", "X-Amzn-ErrorType", "InvalidSignatureException")(w, r)
				}
			}
		}
		for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
			b.api.Handle(refuseOptions(status))
			assert.Equal(t, b.sent(b.check).Method, http.MethodOptions)
			assert.Equal(t, b.status().Credential, credential.Status{OK: true})
			assert.Equal(t, b.status().State, fleet.Ready)
		}
		b.api.Handle(resttest.Reply(http.StatusForbidden, "", "X-Amzn-ErrorType", "AccessDeniedException"))
		b.bot.Call("bank__list", `{}`).Want(t, "tool_error")
		assert.Equal(t, b.status().Credential.OK, true, "after a 403 for one call")

		if b.api.Handle(resttest.Reply(http.StatusUnauthorized, "")); k.name == "sigv4" {
			b.api.Handle(resttest.Reply(http.StatusForbidden, "", "X-Amzn-ErrorType", "InvalidSignatureException"))
		}
		b.bot.Call("bank__list", `{}`)
		b.bot.Call("bank__list", `{}`)
		b.Clock.Advance(2 * time.Hour)
		b.check()
		assert.Equal(t, b.status().Credential.OK, k.connects, "after a rejection") // One user's account is not the server's credential.

		b.api.Handle(refuseOptions(http.StatusUnauthorized))
		b.bot.On(b.Instance(bankRole)).Call("bank__list", `{}`).Want(t, "ok")
		assert.Equal(t, b.status().Credential, credential.Status{OK: true})
	})
}

func TestSigV4LeavesAQueryAsItWasBuilt(t *testing.T) {
	b := newBank(t)
	b.apply(`auth: {type: sigv4, service: lambda}`)
	assert.Equal(t, b.list(`{"tag":["z","","a b"],"ids":["2","1,5"]}`).Target, "/v1/entries?ids=2,1%2C5&tag=z&tag=&tag=a%20b")
}

func TestALoginSendsARESTAPINothingButReadsOfMetadata(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"401":   resttest.Reply(http.StatusUnauthorized, `{"message":"Unauthorized"}`),
		"403":   resttest.Reply(http.StatusForbidden, `{"message":"Missing Authentication Token"}`),
		"page":  resttest.Reply(http.StatusOK, "<html>"),
		"JSON":  resttest.Reply(http.StatusOK, `{"ok":true}`),
		"event": resttest.Reply(http.StatusOK, `{"resource":"/{proxy+}"}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t)
			b.api.Handle(answer)
			b.apply(`auth: {type: authorization-code}`)
			assert.Contains(t, b.logIn().Problem, "no OAuth metadata", "auth.issuer", "auth.authorize_url, auth.token_url and auth.client_id")
			b.apply(`auth: {type: client-credentials, ` + bankClient + `}`)
			assert.Contains(t, b.status().Credential.Problem, "auth.issuer, or else auth.token_url")
			for _, line := range b.api.TakeLines() {
				assert.Contains(t, line, "GET /.well-known/")
			}

			b.apply(`auth: {type: client-credentials, issuer: AS, ` + bankClient + `}`)
			assert.Equal(t, b.status().Credential, credential.Status{OK: true})
			b.apply(`auth: {type: authorization-code, issuer: AS}`)
			assert.Equal(t, b.logIn().State, credential.LoginDone)
			assert.NotContains(t, strings.Join(b.api.TakeLines(), "\n")+"\n", "POST", "GET /v1\n")
		})
	}
}

func TestALoginUsesTheMetadataThatARESTAPIPublishes(t *testing.T) {
	b := newBank(t)
	b.api.Handle(b.provider.Protect(http.NotFoundHandler()).ServeHTTP)
	b.apply(`auth: {type: authorization-code}`)
	assert.Equal(t, b.logIn().State, credential.LoginDone)
}

func TestALoginAtTheEndpointsThatTheOperatorGives(t *testing.T) {
	b := newBank(t)
	b.provider.Set(func(s *oauthtest.Settings) {
		s.Metadata.TokenEndpointAuthMethodsSupported = []string{"client_secret_post"}
		s.Wrap = func(w http.ResponseWriter, r *http.Request, strict http.Handler) {
			if r.URL.Path != "/token" {
				strict.ServeHTTP(w, r)
				return
			}
			reply, form := httptest.NewRecorder(), url.Values{}
			strict.ServeHTTP(reply, r)
			for _, member := range assert.Must(wire.ParseObject(reply.Body.Bytes())) {
				form.Set(member.Name, strings.Trim(string(member.Value), `"`))
			}
			_, _ = io.WriteString(w, strings.Replace(form.Encode(), "invalid_client", "incorrect_client_credentials", 1))
		}
	})
	b.apply(bankLoginKey + `, scopes: [repo]}`)
	assert.Equal(t, b.logIn().State, credential.LoginDone)
	assert.Strings(t, b.api.TakeLines(), "OPTIONS /v1", "GET "+resttest.DocumentPath)
	assert.Equal(t, len(b.provider.Requests("/.well-known/oauth-authorization-server")), 0)
	asked := b.provider.Requests("/authorize")[0]
	assert.Equal(t, asked.Get("scope")+" "+asked.Get("code_challenge_method")+" "+asked.Get("resource"), "repo S256 "+b.api.URL+"/v1")
	b.Clock.Advance(oauthtest.Life)
	b.list(`{}`)
	assert.Equal(t, len(b.provider.Requests("refresh_token")), 1)

	for _, endpoint := range []string{"AS/authorize", "AS/token"} {
		b.apply(strings.Replace(bankLoginKey, endpoint, endpoint+"2", 1) + "}")
		assert.Contains(t, b.status().Credential.Problem, "has changed since the last login")
	}

	b.provider.Set(func(s *oauthtest.Settings) { s.OptionalResource = true })
	b.apply(bankLoginKey + `, omit_resource: true}`)
	assert.Equal(t, b.logIn().State, credential.LoginDone)
	assert.Equal(t, b.provider.Requests("/authorize")[1].Has("resource"), false)
}

func TestACodeFromAnotherIssuerIsNotSentToTheTokenURL(t *testing.T) {
	b := newBank(t)
	front := resttest.New(t, "")
	front.Handle(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, b.provider.URL+r.RequestURI, http.StatusFound)
	})
	keys := strings.Replace(bankLoginKey, "AS/authorize", front.URL+"/authorize", 1)
	b.apply(keys + "}")
	assert.Contains(t, b.logIn().Problem, "names the issuer", "set auth.issuer")
	b.apply(keys + ", issuer: " + front.URL + "}")
	assert.Contains(t, b.logIn().Problem, "does not name")
	assert.Equal(t, len(b.provider.Requests("authorization_code")), 0)
	b.apply(keys + ", issuer: AS}")
	assert.Equal(t, b.logIn().State, credential.LoginDone)
}

func TestAPerUserAPINeedsNoOperatorsLogin(t *testing.T) {
	for name, test := range map[string]struct {
		check string
		file  bool
	}{"public": {}, "file": {file: true}, "public and checked": {check: "/me"}, "file and checked": {check: "/me", file: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t)
			if test.file {
				in := admin.StoreOpenAPIInput{File: admin.File{Name: "bank.yaml", Data: []byte(bankDocument)}}
				b.document = "bank.yaml, openapi_digest: " + assert.OK(b.Admin.StoreOpenAPI(t.Context(), gatetest.Operator, in))(t).Digest
			}
			b.api.Handle(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") == "" {
					w.WriteHeader(http.StatusUnauthorized)
				}
			})
			b.setSecret("key", bankKey)
			b.apply(bankLoginKey + `, per_user: true}, headers: {X-Api-Key: "${secret:key}"}, health_check: "` + test.check + `"`)
			assert.Equal(t, b.sent(b.check).Header.Get("X-Api-Key"), bankKey)
			status := b.status()
			assert.Equal(t, fmt.Sprint(status.State, status.Tools.Served, status.Unwatched, status.LastError), fmt.Sprint(fleet.Ready, 2, "", nil))
			assert.Equal(t, status.Credential, credential.Status{OK: true})

			b.connect(b.bot)
			b.list(`{}`)
			b.Client("other").Call("bank__list", `{}`).Want(t, "authorization_required")

			b.api.Handle(resttest.Reply(http.StatusServiceUnavailable, ""))
			b.check()
			assert.Equal(t, b.status().State, fleet.Degraded)
		})
	}
}

func TestAPerUserAPIWithAPrivateDocumentAsksForALogin(t *testing.T) {
	b := newBank(t)
	b.document = b.api.URL + "/private.yaml"
	b.api.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, bankDocument)
	})
	b.apply(bankLoginKey + `, per_user: true}`)
	assert.Contains(t, b.status().LastError.Message, "mcpgate servers login bank")
	b.logIn()
	assert.Equal(t, b.status().Tools.Served, 2)
}
