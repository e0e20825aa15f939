package fuzz

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"mcpgate/internal/config"
	"mcpgate/internal/egress/egresstest"
	"mcpgate/internal/host/app"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
)

const (
	soundRequest = "response_type=code&code_challenge_method=S256&code_challenge=E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM&state=s"
	planted      = "<planted>"
)

// authorize fails unless a browser is shown a page that holds no stranger's markup, or is sent to loopback.
func authorize(t *testing.T, g *gatetest.Gate, query string) gatetest.Reply {
	reply := gatetest.NewClient(t, g.URL, "").At(identity.AuthorizePath+"?"+query).Do(http.MethodGet, "")
	to, err := url.Parse(reply.Header.Get("Location"))
	if reply.Failure != nil || reply.Status >= 500 || strings.Contains(reply.Body, planted) || err != nil || to.String() != "" && !config.IsLoopback(to.Hostname()) {
		t.Fatalf("%s got %d %v %s %v", query, reply.Status, reply.Header, reply.Body, reply.Failure)
	}
	return reply
}

// The metadata is registered, and served as a document. A client gets the consent page only for an address that its metadata lists.
func FuzzAClientsMetadataAndRequest(f *testing.F) {
	var served atomic.Value
	authority := egresstest.NewAuthority(f)
	host := authority.Serve(f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		fmt.Fprint(w, strings.Replace(served.Load().(string), "SELF", "https://"+r.Host+r.URL.Path, 1))
	}))
	g := gatetest.New(f, func(p *app.Platform) {
		p.Guard.Roots = x509.NewCertPool()
		p.Guard.Roots.AppendCertsFromPEM([]byte(authority.PEM))
	})
	gatetest.Setup{Rest: "settings: {sign_in: {metadata_hosts: [], private_metadata_hosts: [127.0.0.1], redirect_schemes: [app]}}"}.Company(g)
	const metadata = `{"client_id":"SELF","client_name":"` + planted + `","redirect_uris":["https://a.test/cb","app://a/b"],"token_endpoint_auth_method":"none"}`
	f.Add(metadata, true, "https://a.test/cb", soundRequest+"&scope="+planted)
	f.Add(metadata, false, "app://a/b", soundRequest)
	f.Add(`{"redirect_uris":["http://localhost/cb"]}`, false, "http://localhost:7/cb", "resource="+planted)
	f.Fuzz(func(t *testing.T, metadata string, asDocument bool, redirect, rest string) {
		id := host.URL + "/client.json"
		if served.Store(metadata); !asDocument {
			reply := gatetest.NewClient(t, g.URL, "").At(identity.RegisterPath).Do(http.MethodPost, metadata)
			if reply.Status != http.StatusCreated && reply.Status != http.StatusBadRequest {
				t.Fatalf("%q got %d %s", metadata, reply.Status, reply.Body)
			}
			registered, _ := wire.ParseObject([]byte(reply.Body))
			id = registered.Text("client_id")
		}
		query, _ := url.ParseQuery(rest)
		query.Set("client_id", id) // The gateway is to fetch from no other address.
		query.Set("redirect_uri", redirect)
		var listed map[string]json.RawMessage
		var uris []string
		if authorize(t, g, query.Encode()).Status == http.StatusOK && redirect != "" &&
			(json.Unmarshal([]byte(metadata), &listed) != nil || json.Unmarshal(listed["redirect_uris"], &uris) != nil || !config.MatchesRedirect(uris, redirect)) {
			t.Fatalf("%q may have a code sent to %q", metadata, redirect)
		}
	})
}

// The issuer signs anything. A token opens only if a plain reading of it names the issuer and the gateway, and has not expired.
func FuzzAnIssuersClaims(f *testing.F) {
	company, key := gatetest.Setup{}.Company(gatetest.New(f)), issuertest.NewKey(f)
	company.Issuer.Use(key)
	now := company.Clock.Now().Unix()
	fill := strings.NewReplacer("ISS", company.Issuer.URL, "AUD", company.URL+"/mcp", "NOW", fmt.Sprint(now), "LATER", fmt.Sprint(now+600))
	f.Add(`{"iss":"ISS","aud":"AUD","sub":"pat","exp":LATER,"scope":"a b","groups":["x",1],"email":"pat@a.test"}`)
	f.Add(`{"iss":"ISS","aud":["other","AUD"],"sub":7,"exp":LATER.5,"nbf":NOW,"scp":["a"],"_claim_names":{"groups":"src1"}}`)
	f.Fuzz(func(t *testing.T, template string) {
		payload := []byte(fill.Replace(template))
		reply := gatetest.NewClient(t, company.URL, issuertest.Sign(t, key, "at+jwt", payload)).Send("ping", "")
		if reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden {
			return
		}
		var claims map[string]json.RawMessage
		var issuer, audience = "", ""
		var expires float64
		if json.Unmarshal(payload, &claims) == nil {
			_, _ = json.Unmarshal(claims["iss"], &issuer), json.Unmarshal(claims["exp"], &expires)
			audience = string(claims["aud"])
		}
		if reply.Outcome() != "ok" || strings.TrimSuffix(issuer, "/") != company.Issuer.URL || expires < float64(now-300) || !strings.Contains(audience, company.URL) {
			t.Fatalf("%s got %d %s", payload, reply.Status, reply.Body)
		}
	})
}
