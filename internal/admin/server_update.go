package admin

import (
	"cmp"
	"context"
	"strings"

	"mcpgate/internal/config"
	"mcpgate/internal/identity"
)

// UpdateServerInput is the input of UpdateServer. What is left empty stays as it is.
type UpdateServerInput struct {
	ID string `json:"-" path:"id"`
	// URL may have a credential in its path or its query, which is then treated as Pasted. It may be a URL as it was shown.
	URL         string           `json:"url,omitzero"`
	AllowQuery  *bool            `json:"allow_query,omitzero"`
	Transport   config.Transport `json:"transport,omitzero"`
	Network     config.Network   `json:"network,omitzero"`
	Description string           `json:"description,omitzero"`
	Timeout     config.Duration  `json:"timeout,omitzero"`

	Session           config.SessionScope  `json:"session,omitzero"`
	Revision          config.Revision      `json:"revision,omitzero"`
	CheckArguments    config.ArgumentCheck `json:"check_arguments,omitzero"`
	AllowInstructions *bool                `json:"allow_instructions,omitzero"`
	CallerAssertion   *bool                `json:"caller_assertion,omitzero"`

	Untrusted *bool `json:"untrusted,omitzero"`
	// Each list of filters replaces the one before.
	Filters         *[]string `json:"filters,omitzero"`
	ArgumentFilters *[]string `json:"argument_filters,omitzero"`

	RESTUpdate

	// Auth replaces the whole auth block, and any Authorization header.
	Auth config.Auth `json:"auth,omitzero"`
	// Headers and Query are set by name, and the others stay.
	Headers map[string]string `json:"headers,omitempty"`
	Query   map[string]string `json:"query,omitempty"`
	Pasted  Pasted            `json:"pasted,omitzero"`

	// Clear names any of description, timeout, auth, session, revision, check_arguments and the keys of a REST API. It and the removals come before the rest.
	Clear         []string `json:"clear,omitempty"`
	RemoveHeaders []string `json:"remove_headers,omitempty"`
	RemoveQuery   []string `json:"remove_query,omitempty"`

	// Confirm lets the server's credential go to a new origin.
	Confirm bool `json:"confirm,omitzero"`
	// Confirmed is Confirm for only these of a refusal's exposures.
	Confirmed []string `json:"confirmed,omitempty"`
	EditOptions
}

// UpdateServer changes where a server is, and how the gateway signs in and speaks to it.
func (a *Admin) UpdateServer(ctx context.Context, operator identity.Operator, in UpdateServerInput) (Edit, error) {
	return a.editServer(ctx, operator, "update", EditRef{in.ID, in.EditOptions}, func(r *request, d *draft, s *config.Server, secrets newSecrets) error {
		if err := in.removeFrom(d, s); err != nil {
			return err
		}
		if err := in.RESTUpdate.setIn(d, s); err != nil {
			return err
		}
		in.setIn(d, s)
		d.warnIfDocumentMoves(r.View.Server(s.ID), s)
		s.URL = r.Document.WithKeys(s.URL)
		d.confirmed, d.accepted = in.Confirm, in.Confirmed
		r.summarize("updated %s", s.ID)
		return secrets.paste(s, in.Pasted, in.URL != "")
	})
}

func (in UpdateServerInput) removeFrom(d *draft, s *config.Server) error {
	for _, field := range in.Clear {
		switch field {
		case "description":
			s.Description = ""
		case "timeout":
			s.Timeout = 0
		case "auth":
			s.Auth = config.Auth{}
		case "session":
			s.Session = ""
		case "revision":
			s.Revision = ""
		case "check_arguments":
			s.CheckArguments = ""
		case "openapi":
			s.OpenAPI, s.OpenAPIDigest = "", ""
		case "include_tags":
			s.IncludeTags = nil
		case "include_paths":
			s.IncludePaths = nil
		case "fixed":
			s.Fixed = nil
		case "health_check":
			s.HealthCheck = ""
		case "reply_headers":
			s.ReplyHeaders = nil
		default:
			return Errorf(ErrInvalid, "%.64q cannot be cleared; choose from description, timeout, auth, session, revision, check_arguments, "+
				"openapi, include_tags, include_paths, fixed, health_check and reply_headers", field)
		}
	}
	// The name may be a whole header, with its credential, so it is not quoted.
	for _, name := range in.RemoveHeaders {
		if !removeHeader(s, name) {
			d.warn("server %s has no header of a name that was to be removed", s.ID)
		}
	}
	for _, name := range in.RemoveQuery {
		if _, found := s.Query[name]; !found {
			d.warn("server %s has no query parameter of a name that was to be removed", s.ID)
		}
		delete(s.Query, name)
	}
	return nil
}

func (in UpdateServerInput) setIn(d *draft, s *config.Server) {
	s.URL, s.Description = cmp.Or(in.URL, s.URL), cmp.Or(in.Description, s.Description)
	s.Transport, s.Network, s.Timeout = cmp.Or(in.Transport, s.Transport), cmp.Or(in.Network, s.Network), cmp.Or(in.Timeout, s.Timeout)
	s.Session, s.Revision, s.CheckArguments = cmp.Or(in.Session, s.Session), cmp.Or(in.Revision, s.Revision), cmp.Or(in.CheckArguments, s.CheckArguments)
	s.AllowInstructions = *cmp.Or(in.AllowInstructions, &s.AllowInstructions)
	setIfGiven(&s.CallerAssertion, in.CallerAssertion)
	setIfGiven(&s.Untrusted, in.Untrusted)
	setNamesIfGiven(&s.Filters, in.Filters)
	setNamesIfGiven(&s.ArgumentFilters, in.ArgumentFilters)
	if in.AllowQuery != nil {
		s.AllowQuery = *in.AllowQuery
	} else if in.URL != "" && !strings.Contains(in.URL, "?") {
		s.AllowQuery = false // It vouched for the old query.
	}
	if !isZero(in.Auth) {
		if s.Auth = in.Auth; removeHeader(s, "Authorization") {
			d.warn("server %s no longer sends its Authorization header", s.ID)
		}
	}
	for name, value := range in.Headers {
		setHeader(s, name, value)
	}
	for name, value := range in.Query {
		setParameter(s, name, value)
	}
}
