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

// operatorClaims returns the names of the claims by which view's operators are matched at an issuer.
func operatorClaims(view *config.View, issuer *config.Issuer) (names []string) {
	for _, entry := range view.Operators {
		if name := cmp.Or(entry.Claim, "sub"); entry.Issuer != "" && discovery.SameURL(entry.Issuer, issuer.URL) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// withUserInfo adds what the issuer's UserInfo endpoint says to the tokens' claims. In the code
// flow an issuer may give the claims of a scope only there (OpenID Connect Core, section 5.4).
func (s *SignIn) withUserInfo(ctx context.Context, view *config.View, issuer *config.Issuer, endpoint, accessToken string, c claims) (claims, error) {
	needed := operatorClaims(view, issuer)
	if endpoint == "" || needed == nil {
		return c, nil
	}
	info, err := s.userInfo(ctx, issuer, endpoint, accessToken)
	if err != nil && slices.ContainsFunc(needed, func(name string) bool { return c.find(name) == nil }) {
		// Going on without a claim could pass over the entry that is meant for this person.
		return nil, &IssuerError{issuer.URL, fmt.Errorf("its userinfo_endpoint: %w", err)}
	}
	all := info.with(c)
	if info.text("sub") != c.text("sub") || all.subject() != c.subject() { // section 5.3.2
		return c, nil
	}
	return all, nil
}

// userInfo returns no claims, and no error, if the endpoint is not for this client or does not answer in JSON.
func (s *SignIn) userInfo(ctx context.Context, issuer *config.Issuer, endpoint, accessToken string) (claims, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint, nil)
	if err != nil {
		return nil, discovery.Unreachable(endpoint, err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + accessToken}, "Accept": {"application/json"}}
	response, err := s.Authenticator.provider(issuer).client.Do(request)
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
