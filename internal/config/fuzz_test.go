package config

import (
	"net/url"
	"regexp"
	"strings"
	"testing"
)

var port = regexp.MustCompile(`^(http://(?:\[[^\]]*\]|[^/?:]*)):\d*`)

func FuzzACodeGoesOnlyWhereItWasRegisteredFor(f *testing.F) {
	f.Add("http://127.0.0.1/cb", "http://127.0.0.1:8080/cb")
	f.Add("http://[::1]:1/cb?a=localhost:2", "http://[::1]:2/cb?a=localhost:2")
	f.Add("https://a.test/cb", "https://a.test:8443/cb")
	f.Add("cursor://a/cb", "http://localhost:1@evil.test/cb")
	f.Fuzz(func(t *testing.T, registered, asked string) {
		u, err := ParseRedirect(registered)
		if err != nil {
			return
		}
		if strings.ContainsAny(registered, "\\# \t\r\n<>\"") || u.User != nil || u.Scheme == "javascript" || u.Scheme == "data" {
			t.Fatalf("%q may be registered", registered)
		}
		if asked == registered || !MatchesRedirect([]string{registered}, asked) {
			return
		}
		to, err := url.Parse(asked)
		if err != nil || to.Scheme != "http" || !IsLoopback(to.Hostname()) ||
			port.ReplaceAllString(strings.ToLower(asked), "$1") != port.ReplaceAllString(strings.ToLower(registered), "$1") {
			t.Fatalf("%q passes for %q", asked, registered)
		}
	})
}
