package admin

import (
	"fmt"
	"strings"

	"mcpgate/internal/config"
)

// setIfGiven changes a field of an entry, unless the input left it out.
func setIfGiven[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

// setNamesIfGiven is setIfGiven for a list that has no name twice, and is left out when it is empty.
func setNamesIfGiven(field, given *[]string) {
	if given != nil {
		*field = withNames(nil, *given...)
	}
}

// issuersNaming lists the issuers that place their tokens in a tenant or a profile that matches.
func issuersNaming(view *config.View, matches func(tenant, agent string) bool) (users []string) {
	for _, issuer := range view.Issuers {
		named := matches(issuer.Tenant, issuer.Agent)
		for _, mapping := range issuer.Mappings {
			named = named || matches(mapping.Tenant, mapping.Agent)
		}
		if named {
			users = append(users, "issuer "+issuer.URL)
		}
	}
	return users
}

// stillUsed refuses to remove an entry that others name. Removing those with it would end access that nobody looked at.
func stillUsed(code Code, entry string, users []string, remedy string) error {
	const named = 5
	if len(users) == 0 {
		return nil
	}
	if len(users) > named {
		users = append(users[:named:named], fmt.Sprintf("%d more", len(users)-named))
	}
	return Errorf(code, "%s is still named by %s, so it was not removed; %s", entry, strings.Join(users, ", "), remedy)
}

// hasFileKey refuses to remove a holder that the next apply would bring back, key and all.
func hasFileKey(kind, id string) error {
	return Errorf(ErrConflict, "%s %s has its key from the configuration file, so remove it there; to stop it now, revoke its keys; see `mcpgate keys revoke`", kind, id)
}

// checkReplaced warns if the draft's entry no longer stands for the holder that it did. It refuses
// if the entry has a key from the file, which the next apply would give to the new holder.
func (d *draft) checkReplaced(r *request, kind config.Kind, id, fileKey string) error {
	switch {
	case r.Next(d.Document).Since(kind, id) == r.View.Since(kind, id):
	case fileKey != "":
		return Errorf(ErrConflict, "%s %s has its key from the configuration file, and this change would make it a new %[1]s; make it there, with a new key", kind, id)
	default:
		d.warn("%s %s now counts as a new one: its keys and all else that it held have ended, so create a new key if it needs one", kind, id)
	}
	return nil
}
