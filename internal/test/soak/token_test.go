//go:build unix

package soak

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"mcpgate/internal/admin/connect/connecttest"
	"mcpgate/internal/identity"
	"mcpgate/internal/identity/issuertest"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/gatetest"
)

const (
	clientID = "ide"

	signedIn     = "sign-ins"
	refreshRaced = "refreshes that several instances answered alike"
	tokenServed  = "writes served with the gateway's own token"
)

var ofTokens = []string{signedIn, refreshRaced, tokenServed}

func personOf(tenant string) string { return tenant + "-3" }

// An issuer is the company's. It knows who signs in by being told, one at a time.
type issuer struct {
	*issuertest.Issuer
	signingIn sync.Mutex
}

func startIssuer(t *testing.T) *issuer {
	i := &issuer{Issuer: issuertest.New(t, time.Now)}
	i.OfferRefresh()
	return i
}

// A balancer takes each request for the gateway's address to the next instance, and answers 502 if that dies.
type balancer struct {
	soak   *soak
	person string
	next   int
}

func (b *balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	if issuer := b.soak.issuer; "http://"+r.URL.Host == issuer.URL {
		issuer.signingIn.Lock()
		defer issuer.signingIn.Unlock()
		issuer.SignInAs(issuertest.Claims{"sub": b.person, "email": b.person + "@company.test", "org": tenantOf(b.person)})
	} else {
		b.next++
		r = r.Clone(r.Context())
		r.URL.Host = strings.TrimPrefix(b.soak.cluster.pick(b.next).url, "http://")
	}
	var body []byte
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return &http.Response{StatusCode: http.StatusBadGateway, Header: http.Header{}, Body: http.NoBody, Request: r}, nil //nolint:nilerr // That is a balancer's job.
	}
	passed := *response
	passed.Body = io.NopCloser(bytes.NewReader(body))
	return &passed, nil
}

// signIn signs the turn's person in with a new grant, with each step on another instance.
func (t *turn) signIn() (tokens gatetest.OAuthReply, _ error) {
	s, verifier := t.soak, oauth2.GenerateVerifier()
	address, browser := s.cluster.sleeper.url+identity.AuthorizePath, connecttest.NewBrowser(s.t)
	browser.Client.Transport = &balancer{soak: s, person: t.agent, next: t.random.IntN(instances)}
	browser.StopAt = func(to *url.URL) bool { return to.Path == "/callback" }
	page := browser.Open(address + "?" + url.Values{
		"client_id": {clientID}, "redirect_uri": {gatetest.OAuthRedirect}, "response_type": {"code"}, "state": {"s"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(verifier)}, "code_challenge_method": {"S256"},
	}.Encode())
	if page.Status == http.StatusOK {
		_, form := browser.Form(page)
		form.Set("issuer", s.issuer.URL)
		page = browser.Post(address, form)
	}
	back, err := url.Parse(page.Header.Get("Location"))
	if err != nil || !back.Query().Has("code") {
		return tokens, fmt.Errorf("%s answered %d %.2000s", page.URL.Path, page.Status, page.Body)
	}
	tokens = t.post(t.random.IntN(instances), identity.TokenPath, url.Values{"grant_type": {"authorization_code"}, "code": {back.Query().Get("code")}, "code_verifier": {verifier}})
	if tokens.AccessToken == "" {
		return tokens, fmt.Errorf("the code got %+v", tokens)
	}
	s.tally.add(signedIn)
	return tokens, nil
}

// post asks the authorization server. The status is zero if no answer came: a refresh can wait 20 s for one whose instance died.
func (t *turn) post(place int, path string, form url.Values) (reply gatetest.OAuthReply) {
	ctx, cancel := context.WithTimeout(t.ctx, 2*timeout)
	defer cancel()
	form.Set("client_id", clientID)
	client := gatetest.NewClient(t.soak.t, t.soak.cluster.pick(place).url, "").At(path)
	client.Context = ctx
	answer := client.With("Authorization", "").With("Content-Type", "application/x-www-form-urlencoded").Do(http.MethodPost, form.Encode())
	if answer.Failure == nil && wire.Unmarshal([]byte(answer.Body), &reply) == nil {
		reply.Status = answer.Status
	}
	return reply
}

func (t *turn) trade(place int, refreshToken string) gatetest.OAuthReply {
	return t.post(place, identity.TokenPath, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}})
}

// refresh signs a person in, and races their refresh on all instances. Their later calls have the new token.
func (t *turn) refresh() {
	s := t.soak
	t.agent = personOf(tenantOf(t.agent))
	first, err := t.signIn()
	if err != nil {
		return
	}
	var replies [instances]gatetest.OAuthReply
	var race sync.WaitGroup
	for place := range replies {
		race.Go(func() { replies[place] = t.trade(place, first.RefreshToken) })
	}
	race.Wait()
	var next gatetest.OAuthReply
	won, settled := 0, true
	for _, reply := range replies {
		switch {
		case reply.Status == 0: // It may yet arrive, and so late that it ends the grant.
			settled = false
		case reply.Status == http.StatusServiceUnavailable:
		case reply.Status != http.StatusOK, reply.RefreshToken == first.RefreshToken, won > 0 && reply.RefreshToken != next.RefreshToken:
			s.broke(tokensRotate, "the refreshes of %s got %+v", t.nonce(), replies)
			return
		default:
			won, next = won+1, reply
		}
	}
	if replays := s.issuer.Replays(); replays > 0 {
		s.broke(tokensRotate, "the issuer was sent %d codes or refresh tokens that had been used", replays)
	}
	if won > 1 {
		s.tally.add(refreshRaced)
	}
	if won > 0 && settled {
		s.credentials.Store(t.agent, next.AccessToken)
	}
}
