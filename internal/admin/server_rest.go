package admin

import (
	"cmp"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/egress"
	"mcpgate/internal/mcp/wire"
)

// RESTUpdate is the part of UpdateServerInput that concerns a REST API.
type RESTUpdate struct {
	// OpenAPI is a URL, or the name of a file whose OpenAPIDigest came from StoreOpenAPI.
	OpenAPI       string `json:"openapi,omitzero"`
	OpenAPIDigest string `json:"openapi_digest,omitzero"`
	// Each list replaces the one before.
	IncludeTags  *[]string `json:"include_tags,omitzero"`
	IncludePaths *[]string `json:"include_paths,omitzero"`
	ReplyHeaders *[]string `json:"reply_headers,omitzero"`
	HealthCheck  string    `json:"health_check,omitzero"`
	FixedUpdate
}

func (in RESTUpdate) setIn(d *draft, s *config.Server) (err error) {
	if in.OpenAPI != "" && !s.IsREST() && s.Session == config.SessionClient {
		s.Session = "" // Adding the server gave it that, unasked.
	}
	if in.OpenAPI != "" && in.OpenAPI != s.OpenAPI {
		s.OpenAPI, s.OpenAPIDigest = in.OpenAPI, ""
	}
	s.OpenAPIDigest, s.HealthCheck = cmp.Or(in.OpenAPIDigest, s.OpenAPIDigest), cmp.Or(in.HealthCheck, s.HealthCheck)
	setNamesIfGiven(&s.IncludeTags, in.IncludeTags)
	setNamesIfGiven(&s.IncludePaths, in.IncludePaths)
	setNamesIfGiven(&s.ReplyHeaders, in.ReplyHeaders)
	s.Fixed, err = in.merge(d, s.Fixed)
	return err
}

// A FixedUpdate changes the fixed values of a server or a tool by name, so that setting one frees no other.
type FixedUpdate struct {
	// Fixed is an object of arguments and their values.
	Fixed       jsontext.Value `json:"fixed,omitzero"`
	RemoveFixed []string       `json:"remove_fixed,omitempty"`
}

func (in FixedUpdate) merge(d *draft, fixed jsontext.Value) (jsontext.Value, error) {
	if in.Fixed == nil && in.RemoveFixed == nil {
		return fixed, nil
	}
	if kind := in.Fixed.Kind(); in.Fixed != nil && kind != '{' && kind != 'n' {
		return nil, Errorf(ErrInvalid, `fixed is an object of arguments and their values, such as {"owner": "acme"}`)
	}
	values := config.FixedValues(fixed)
	for _, name := range in.RemoveFixed {
		if values.Get(name) == nil {
			d.warn("%.64q was not fixed here", name)
		}
	}
	values = values.Without(in.RemoveFixed...)
	given, _ := wire.ParseObject(in.Fixed) // null gives none.
	for _, m := range given {
		values = values.With(m.Name, m.Value)
	}
	if len(values) == 0 {
		return nil, nil
	}
	return values.JSON(), nil
}

// warnIfDocumentMoves says when a document's URL gains or loses the server's credential. Neither needs
// confirming: the credential goes to the origin of url and to no other, wherever the document is.
func (d *draft) warnIfDocumentMoves(was, now *config.Server) {
	hasCredential := now.Auth.Type != "" || len(now.Headers)+len(now.Query) > 0
	if !hasCredential || !was.HasOpenAPIURL() || !now.HasOpenAPIURL() || documentAtOrigin(was) == documentAtOrigin(now) {
		return
	}
	if documentAtOrigin(now) {
		d.warn("the document of server %s is now at the origin of its url, and so is read with its credential", now.ID)
	} else {
		d.warn("the document of server %s is no longer at the origin of its url, and so is read without its credential", now.ID)
	}
}

func documentAtOrigin(s *config.Server) bool {
	home, errHome := url.Parse(s.URL)
	document, err := url.Parse(s.OpenAPI)
	return errHome == nil && err == nil && egress.SameOrigin(home, document)
}
