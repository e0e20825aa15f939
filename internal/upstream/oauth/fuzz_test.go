package oauth

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

// wantPlain fails unless the scopes can be stored, joined by spaces and quoted as they are.
func wantPlain(t *testing.T, scopes []string) {
	joined := strings.Join(scopes, " ")
	if len(scopes) > maxScopes || !slices.Equal(strings.Fields(joined), scopes) || strings.ContainsAny(joined, "\"\\\x00") {
		t.Fatalf("the scopes are %q", scopes)
	}
}

func FuzzChallenge(f *testing.F) {
	f.Add(`Basic realm="a, b", Bearer error="insufficient_scope", scope="read write", resource_metadata="https://a.test/m"`)
	f.Add(`bearer scope=a`)
	f.Add(`a", error="insufficient_scope\`)
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, text string) {
		wantPlain(t, ParseChallenge(http.Header{"Www-Authenticate": {text}}).Scopes)

		// A description may quote what a caller sent.
		header := `Bearer error_description="` + quote.Replace(text) + `", scope="read"`
		if got := ParseChallenge(http.Header{"Www-Authenticate": {header}}); got.InsufficientScope || got.MetadataURL != "" || !slices.Equal(got.Scopes, []string{"read"}) {
			t.Fatalf("%q is read as %+v", header, got)
		}
	})
}

func FuzzTokenReply(f *testing.F) {
	f.Add([]byte(`{"access_token":"a","expires_in":"3600","scope":["a b","c,d"],"error":{"code":"no"}}`))
	f.Add([]byte("access_token=a&scope=repo%2Cgist&expires_in=1e3\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		r := parseReply(body)
		wantPlain(t, r.scopes())
		if code, _ := r.refusal(); code == "" && r.Object.Object("error") != nil {
			t.Fatalf("the error in %q has no code", body)
		}
		r.number("expires_in")
	})
}
