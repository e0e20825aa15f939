package identity_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestAnIssuersMetadataIsFound(t *testing.T) {
	const (
		oauth  = "/.well-known/oauth-authorization-server"
		openID = "/.well-known/openid-configuration"
	)
	// In a document, @ stands for the issuer's origin and KEYS for the address of its keys.
	full := func(issuer string) string { return fmt.Sprintf(`{"issuer":%q,"jwks_uri":"KEYS"}`, issuer) }
	padded := func(size int) string { return full("@") + strings.Repeat(" ", size) }
	type site = map[string]string // a document or a status, by path
	for name, c := range map[string]struct {
		path string
		site site
		want string
	}{
		"OpenID Connect only":            {"", site{openID: full("@")}, accepted},
		"RFC 8414 only":                  {"", site{oauth: full("@")}, accepted},
		"both, RFC 8414 without keys":    {"", site{oauth: `{"issuer":"@"}`, openID: full("@")}, accepted},
		"both, RFC 8414 with other keys": {"", site{oauth: `{"issuer":"@","jwks_uri":"@/gone"}`, openID: full("@")}, accepted},
		"both, RFC 8414 for another":     {"", site{oauth: full("@/other"), openID: full("@")}, accepted},
		"a path, appended":               {"/t1", site{"/t1" + openID: full("@/t1"), oauth + "/t1": "500", openID: full("@")}, accepted},
		"a path, inserted":               {"/t1", site{oauth + "/t1": full("@/t1"), openID + "/t1": "500"}, accepted},
		"a final slash":                  {"/", site{openID: full("@/")}, accepted},
		"a final slash in the entry":     {"/t1/", site{"/t1" + openID: full("@/t1")}, accepted},
		"a final slash in the document":  {"/t1", site{oauth + "/t1": full("@/t1/")}, accepted},
		"two final slashes":              {"/t1//", site{"/t1/" + openID: full("@/t1//")}, accepted},
		"a field of an unusual type":     {"", site{openID: `{"issuer":"@","jwks_uri":"KEYS","grant_types_supported":"any"}`}, accepted},
		"a large document":               {"", site{openID: padded(512 << 10)}, accepted},

		"no document":               {"", site{}, unavailable},
		"too large":                 {"", site{openID: padded(1 << 20)}, unavailable},
		"another issuer's":          {"/t1", site{"/t1" + openID: full("@"), oauth + "/t1": full("@/t1")}, unavailable},
		"an outage is no fallback":  {"", site{openID: "503", oauth: full("@")}, unavailable},
		"a refusal is no fallback":  {"", site{openID: "403", oauth: full("@")}, unavailable},
		"a web page is no fallback": {"", site{openID: "<html>", oauth: full("@")}, unavailable},
		"keys at no https URL":      {"", site{openID: `{"issuer":"@","jwks_uri":"data:,{}"}`}, unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			au := newAuthenticator(t)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				answer, found := c.site[r.URL.Path]
				if status, err := strconv.Atoi(answer); err == nil {
					w.WriteHeader(status)
				} else if !found {
					http.NotFound(w, r)
				} else {
					fmt.Fprint(w, strings.NewReplacer("@", "http://"+r.Host, "KEYS", au.issuer.URL+"/jwks").Replace(answer))
				}
			}))
			defer server.Close()
			au.doc.Issuers[0].URL = server.URL + c.path
			au.expectCaller(au.issuer.Token(endpoint, claims{"iss": server.URL + c.path}), c.want)
		})
	}
}
