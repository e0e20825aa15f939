package admin

import (
	"slices"

	"mcpgate/internal/config"
	"mcpgate/internal/identity/discovery"
)

// signOutWarnings names the changes that stop clients which are signed in.
func signOutWarnings(before, next *config.View) (warnings []string) {
	if !before.HasFront() {
		return nil
	}
	for _, was := range before.Issuers {
		if was.Front && !slices.ContainsFunc(next.Issuers, func(is config.Issuer) bool { return is.Front && discovery.SameURL(is.URL, was.URL) }) {
			warnings = append(warnings, "every client that signed in at "+was.URL+" through the gateway is signed out")
		}
	}
	for _, was := range before.Clients {
		if next.Client(was.ID) == nil {
			warnings = append(warnings, "everyone who signed in with client "+was.ID+" is signed out")
		}
	}
	was, is := before.Settings.SignIn, next.Settings.SignIn
	drops := func(was, is []string) bool {
		return slices.ContainsFunc(was, func(entry string) bool { return !slices.Contains(is, entry) })
	}
	narrows := func(was, is config.Subset) bool { return is != nil && (was == nil || drops(was, is)) }
	if was.Registration != is.Registration && is.Registration == config.RegistrationClosed || is.GrantTTL < was.GrantTTL ||
		narrows(was.MetadataHosts, is.MetadataHosts) || narrows(was.RedirectHosts, is.RedirectHosts) ||
		drops(was.PrivateMetadataHosts, is.PrivateMetadataHosts) || drops(was.RedirectSchemes, is.RedirectSchemes) {
		warnings = append(warnings, "settings.sign_in allows less than before, which also stops any client outside it that is already signed in")
	}
	return warnings
}
