package credential

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
)

// Exposure says, in a sentence, which of a server's credentials a change of
// its entry would send to an origin that did not get it before. It returns ""
// if there is none, and the change then needs no confirmation. Either entry may be nil.
func Exposure(before, after *config.Server) string {
	if before == nil || after == nil {
		return ""
	}
	kept := func(texts ...string) (names []string) {
		old := references(append(headerTexts(before), before.Auth.ClientSecret, before.Auth.PrivateKey)...)
		for _, ref := range references(texts...) {
			if slices.Contains(old, ref) && !slices.Contains(names, ref.String()) {
				names = append(names, ref.String())
			}
		}
		return names
	}
	describe := func(what any, from, to string) string {
		return fmt.Sprintf("server %q would send %v to %s instead of %s", after.ID, what, originOf(to), originOf(from))
	}
	if !sameOrigin(before.URL, after.URL) {
		sent := kept(headerTexts(after)...)
		if before.Auth.Type != "" && after.Auth.Type != "" {
			sent = append(sent, "its "+string(after.Auth.Type)+" credential")
		}
		if sent != nil {
			return describe(strings.Join(sent, " and "), before.URL, after.URL)
		}
	}
	if sent := kept(after.Auth.ClientSecret, after.Auth.PrivateKey); sent != nil && !sameOrigin(authorityOf(before), authorityOf(after)) {
		return describe(strings.Join(sent, " and "), authorityOf(before), authorityOf(after))
	}
	// Discovery may have led away from the server's origin, which an entry does not show.
	if sent := kept(after.Auth.ClientSecret, after.Auth.PrivateKey); sent != nil && after.Auth.AuthorizeURL != "" && before.Auth.TokenURL+before.Auth.Issuer == "" {
		return fmt.Sprintf("server %q would send %s to %s instead of the authorization server that was discovered", after.ID, sent[0], originOf(after.Auth.TokenURL))
	}
	// A client's secret that becomes a header leaves its authorization server.
	for _, ref := range references(before.Auth.ClientSecret, before.Auth.PrivateKey) {
		sent := func(s *config.Server) bool { return slices.Contains(references(headerTexts(s)...), ref) }
		if sent(after) && !sent(before) && !sameOrigin(authorityOf(before), after.URL) {
			return describe(ref, authorityOf(before), after.URL)
		}
	}
	return ""
}

// authorityOf returns the URL that decides where a client's secret goes.
func authorityOf(server *config.Server) string {
	return cmp.Or(server.Auth.TokenURL, server.Auth.Issuer, server.URL)
}

// headerTexts returns the values that go to the server itself, in its URL, its headers or its query.
func headerTexts(server *config.Server) []string {
	return slices.Concat(slices.Sorted(maps.Values(server.Headers)), slices.Sorted(maps.Values(server.Query)), []string{server.URL})
}

func references(texts ...string) []config.Reference {
	var all []config.Reference
	for _, text := range texts {
		refs, _ := config.References(text) // A malformed one never resolves.
		all = append(all, refs...)
	}
	return all
}

func sameOrigin(a, b string) bool {
	first, errA := url.Parse(a)
	second, errB := url.Parse(b)
	return a == b || errA == nil && errB == nil && egress.SameOrigin(first, second)
}

func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "a malformed URL"
	}
	return u.Scheme + "://" + u.Host
}
