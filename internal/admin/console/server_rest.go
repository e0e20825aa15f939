package console

import (
	"cmp"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
)

// documentFields are what the fields on a REST API's document start from.
type documentFields struct {
	*form
	Entry *config.Server
	Limit uploadLimit
}

// In returns the fields as part of a form.
func (d documentFields) In(f *form) documentFields {
	d.form = f
	return d
}

// URL is "" for a document in a file.
func (d documentFields) URL() string {
	if d.Entry.HasOpenAPIFile() {
		return ""
	}
	return d.Entry.OpenAPI
}

// describeAPI makes a new entry a REST API's. It returns what the operator should know of an uploaded document.
func (r *request) describeAPI(server *config.Server, address string) (warnings []string, err error) {
	server.IncludeTags, server.IncludePaths, server.HealthCheck = r.lines("include_tags"), r.lines("include_paths"), r.field("health_check")
	if err := r.checkDocument(address); err != nil {
		return nil, err
	}
	switch server.OpenAPI = address; {
	case r.upload.file != nil:
		server.OpenAPI = r.upload.file.Name
		server.OpenAPIDigest, warnings, err = r.storeDocument(server.IncludeTags, server.IncludePaths)
	case address == "":
		err = errNoDocument()
	}
	return warnings, err
}

// changeDocument replaces a REST API's document, and changes what is taken from it.
func changeDocument(r *request) (err error) {
	var in admin.UpdateServerInput
	entry, edited := r.entry(), ifEdited(r, "openapi", true) != nil
	if edited {
		in.OpenAPI = r.withheldURL("openapi")
	}
	if err := r.checkDocument(in.OpenAPI); err != nil {
		return err
	}
	in.IncludeTags, in.IncludePaths = ifEdited(r, "include_tags", r.lines("include_tags")), ifEdited(r, "include_paths", r.lines("include_paths"))
	if check := ifEdited(r, "health_check", r.field("health_check")); check != nil {
		in.HealthCheck, in.Clear = *check, []string{"health_check"}
	}
	var warnings []string
	switch {
	case r.upload.file != nil:
		in.OpenAPI = r.upload.file.Name
		in.OpenAPIDigest, warnings, err = r.storeDocument(*cmp.Or(in.IncludeTags, &entry.IncludeTags), *cmp.Or(in.IncludePaths, &entry.IncludePaths))
	case edited && in.OpenAPI == "" && !entry.HasOpenAPIFile():
		err = errNoDocument()
	}
	if err != nil {
		return err
	}
	next := "Test the server to see its tools."
	if entry.Enabled {
		next = "Its tools follow at the next discovery."
	}
	return r.update(in, "Saved the document and the health check of "+r.id()+". "+next, warnings...)
}

func errNoDocument() error {
	return admin.Errorf(admin.ErrInvalid, "give the URL of its OpenAPI document, or choose a file")
}

// checkDocument takes the URL that was typed for the document, if any.
func (r *request) checkDocument(address string) error {
	switch {
	case r.upload.err != nil:
		return r.upload.err
	case address != "" && r.upload.file != nil:
		return admin.Errorf(admin.ErrInvalid, "give the document as a URL or as a file, and not as both")
	case (&config.Server{OpenAPI: address}).HasOpenAPIFile():
		return admin.Errorf(admin.ErrInvalid, "the document's URL must begin with https:// or http://; to use a file, choose it")
	}
	return nil
}

func (r *request) storeDocument(tags, paths []string) (digest string, warnings []string, _ error) {
	stored, err := r.admin.StoreOpenAPI(r.ctx, r.operator, admin.StoreOpenAPIInput{File: *r.upload.file, IncludeTags: tags, IncludePaths: paths})
	if stored.Withheld > 0 {
		warnings = append(warnings, count(stored.Withheld, "operation")+" of the document will be withheld; after the next discovery, the list of tools says why")
	}
	for _, note := range stored.Notes {
		warnings = append(warnings, "left out: "+note)
	}
	return stored.Digest, warnings, err
}
