package catalog

import (
	"mcpgate/internal/config"
	"mcpgate/internal/upstream/rest"
)

// WithholdInvalid gives the tools of an API that discovery would find invalid their reasons, for a look at a document without a gateway.
func WithholdInvalid(api *rest.API, limits config.Limits) {
	var l Listing
	l.AddAPI(api)
	reasons := map[string]string{}
	for _, t := range validate(l, limits).Tools {
		reasons[t.Name] = t.Invalid
	}
	for i := range api.Tools {
		if t := &api.Tools[i]; t.Withheld == "" {
			t.Withheld = reasons[t.Name]
		}
	}
}
