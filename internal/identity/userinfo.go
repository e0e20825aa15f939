package identity

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
	"mcpgate/internal/mcp/wire"
)

func groupsClaim(issuer *config.Issuer) string { return cmp.Or(issuer.GroupsClaim, "groups") }

// callerClaims returns the names of the claims that place a caller, if an issuer's entry has the gateway ask for them.
func callerClaims(issuer *config.Issuer) (names []string) {
	if !issuer.Front && issuer.GroupsClaim == "" {
		return nil
	}
	names = []string{groupsClaim(issuer), issuer.TenantClaim, issuer.PersonClaim}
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

// withUserInfo adds what the issuer's UserInfo endpoint says to the tokens' claims, if there are any. In the code
// flow an issuer may give the claims of a scope only there (OpenID Connect Core, section 5.4).
func (a *Authenticator) withUserInfo(ctx context.Context, issuer *config.Issuer, endpoint, accessToken string, c claims, needed []string) (claims, error) {
	if endpoint == "" || needed == nil {
		return c, nil
	}
	info, err := a.userInfo(ctx, issuer, endpoint, accessToken)
	if err != nil && c.lacksAny(needed) {
		// Going on without a claim could pass over the entry, or the rule, that is meant for this person.
		return nil, &IssuerError{issuer.URL, fmt.Errorf("its userinfo_endpoint: %w", err)}
	}
	all := info.with(c)
	if c != nil && (info.text("sub") != c.text("sub") || all.subject() != c.subject()) { // section 5.3.2
		return c, nil
	}
	return all, nil
}

// completed returns an access token's claims, with those that it lacks. Its issuer is asked again when its signature is checked again.
func (a *Authenticator) completed(ctx context.Context, issuer *config.Issuer, t *token, bearer string) (claims, error) {
	needed := callerClaims(issuer)
	if !t.claims.lacksAny(needed) {
		return t.claims, nil
	}
	if known := t.completed.Load(); known != nil {
		return *known, nil
	}
	found, err := a.provider(issuer).get(ctx, "")
	if err != nil {
		return nil, err
	}
	all, err := a.withUserInfo(ctx, issuer, found.UserInfoEndpoint, bearer, t.claims, needed)
	if err == nil {
		t.completed.Store(&all)
	}
	return all, err
}

// userInfo returns no claims, and no error, if the endpoint is not for this client or does not answer in JSON.
func (a *Authenticator) userInfo(ctx context.Context, issuer *config.Issuer, endpoint, accessToken string) (claims, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint, nil)
	if err != nil {
		return nil, discovery.Unreachable(endpoint, err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + accessToken}, "Accept": {"application/json"}}
	response, err := a.provider(issuer).client.Do(request)
	if err != nil {
		return nil, discovery.Unreachable(endpoint, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxUserInfo+1))
	if len(body) > maxUserInfo {
		err = fmt.Errorf("its answer is over %d bytes", maxUserInfo)
	}
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, err
	}
	info, _ := wire.ParseObject(body)
	return claims(info), nil
}

// maxUserInfo holds a few thousand groups, and lets a session's claims fit in one item.
const maxUserInfo = 192 << 10
