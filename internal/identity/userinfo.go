package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
)

// callerClaims returns the names of the claims that place a caller, if an issuer's entry has the gateway ask for them.
func callerClaims(issuer *config.Issuer) (names []string) {
	if !issuer.Front && issuer.GroupsClaim == "" {
		return nil
	}
	names = []string{issuer.GroupsIn(), issuer.TenantClaim, issuer.PersonClaim}
	for _, mapping := range issuer.Mappings {
		names = append(names, mapping.Claim)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// signInClaims adds those by which view's operators are matched.
func signInClaims(view *config.View, issuer *config.Issuer) []string {
	names := callerClaims(issuer)
	for _, entry := range view.Operators {
		if entry.Issuer != "" && discovery.SameURL(entry.Issuer, issuer.URL) {
			names = append(names, cmp.Or(entry.Claim, "sub"))
		}
	}
	return names
}

func (c claims) lacksAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.find(name) == nil })
}

// A userInfoCall is what asking UserInfo takes.
type userInfoCall struct {
	issuer                *config.Issuer
	endpoint, accessToken string
	// forAPI means that the token is a JWT, which may be for an API and so rightly refused there.
	forAPI bool
}

// withUserInfo adds what the issuer's UserInfo endpoint says to the tokens' claims, if there are any. In the code
// flow an issuer may give the claims of a scope only there (OpenID Connect Core, section 5.4).
func (a *Authenticator) withUserInfo(ctx context.Context, call userInfoCall, c claims, needed []string) (_ claims, answered bool, _ error) {
	if call.endpoint == "" || needed == nil {
		return c, false, nil
	}
	info, err := a.userInfo(ctx, call)
	all := info.with(c)
	// Section 5.3.2. Okta's access token has the login as its sub.
	if sub := info.text("sub"); err == nil && c != nil && (sub != c.text("sub") && sub != c.subject() || all.subject() != c.subject()) {
		err = &noUserInfo{reason: "it answered for another subject"}
	}
	if none, ok := errors.AsType[*noUserInfo](err); ok {
		// An operator without a claim only matches fewer entries. A caller would pass a rule, or land in another tenant.
		if needed = callerClaims(call.issuer); none.refusesToken && call.forAPI {
			needed = nil
		}
	}
	if err == nil {
		return all, true, nil
	} else if c.lacksAny(needed) {
		return nil, false, &IssuerError{call.issuer.URL, fmt.Errorf("its userinfo_endpoint: %w", err)}
	}
	return c, false, nil
}

// A noUserInfo is an answer with no claims, from an endpoint that is not down.
type noUserInfo struct {
	reason       string
	refusesToken bool // as RFC 6750, section 3.1, has it, and not as a firewall would
}

func (e *noUserInfo) Error() string { return e.reason }

// A completion is an access token's claims, with those that UserInfo added.
type completion struct {
	claims claims
	// groupsUnknown means that the token has no groups, and that UserInfo would not say whether its person has.
	groupsUnknown bool
}

// complete asks the issuer for what a token lacks. It asks again when the token's signature is checked again.
func (a *Authenticator) complete(ctx context.Context, issuer *config.Issuer, t *token, bearer string) (completion, error) {
	needed := callerClaims(issuer)
	if !t.claims.lacksAny(needed) {
		return completion{claims: t.claims}, nil
	}
	if known := t.completed.Load(); known != nil {
		return *known, nil
	}
	found, err := a.provider(issuer).get(ctx, "")
	if err != nil {
		return completion{}, err
	}
	all, answered, err := a.withUserInfo(ctx, userInfoCall{issuer, found.UserInfoEndpoint, bearer, true}, t.claims, needed)
	if err != nil {
		return completion{}, err
	}
	done := completion{all, found.UserInfoEndpoint != "" && !answered && all.find(issuer.GroupsIn()) == nil}
	t.completed.Store(&done)
	return done, nil
}

func (a *Authenticator) userInfo(ctx context.Context, call userInfoCall) (claims, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, call.endpoint, nil)
	if err != nil {
		return nil, discovery.Unreachable(call.endpoint, err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + call.accessToken}, "Accept": {"application/json"}}
	response, err := a.provider(call.issuer).client.Do(request)
	if err != nil {
		return nil, discovery.Unreachable(call.endpoint, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxUserInfo+1))
	if len(body) > maxUserInfo {
		err = fmt.Errorf("its answer is over %d bytes", maxUserInfo)
	}
	if err != nil {
		return nil, err
	}
	if status := response.StatusCode; status != http.StatusOK {
		return nil, &noUserInfo{fmt.Sprintf("status %d", status), status == http.StatusUnauthorized || response.Header.Get("WWW-Authenticate") != ""}
	}
	info, err := wire.ParseObject(body)
	if err != nil {
		return nil, &noUserInfo{reason: "its answer is not a JSON object"}
	}
	return claims(info), nil
}

// maxUserInfo holds a few thousand groups, and lets a session's claims fit in one item.
const maxUserInfo = 192 << 10
