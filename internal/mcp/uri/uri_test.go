package uri

import "testing"

func TestNormal(t *testing.T) {
	const ambiguous = ""
	for given, want := range map[string]string{
		"file:///workspace/./.env":              "file:///workspace/.env",
		"FILE://LocalHost//workspace//%2Eenv":   "file:///workspace/.env",
		"file:/workspace/a/%2e":                 "file:///workspace/a/",
		"file://documents/{name}":               "file://documents/{name}",
		"file:///caf%c3%a9/é 1%20%7e":           "file:///caf%C3%A9/é 1%20~",
		"HTTPS://Example.COM.:0443/a/./b?c=./d": "https://example.com/a/b?c=./d",
		"http://[2001:DB8:0::1]:8080/":          "http://[2001:db8::1]:8080/",
		"users://Pat/a%2fb//c/./100%":           "users://Pat/a%2Fb//c/100%",
		"fetch://https://example.com/a":         "fetch://https://example.com/a",
		"https://Bücher.ｅxample/x":              "https://xn--bcher-kva.example/x",
		"urn:isbn:1/./2":                        "urn:isbn:1/./2",
		"repo://a/b?range=1..5":                 "repo://a/b?range=1..5",

		"": ambiguous, "no scheme": ambiguous, " file:///a": ambiguous, "file:///%%32e/a": ambiguous,
		"https:example.com": ambiguous, "https:///example.com": ambiguous, `https://a.test\@b.test/`: ambiguous,
		"http://0x7f.1/": ambiguous, "http://2130706433/": ambiguous, "http://[::ffff:10.0.0.1]/": ambiguous, "https://a.test／b.test/": ambiguous, "https://%C3%BC.test/": ambiguous,
	} {
		if got, err := Normal(given); got != want || (err != nil) != (want == ambiguous) {
			t.Errorf("%q: got %q and %v, want %q", given, got, err, want)
		}
	}
}

func under(prefix, given string) bool {
	normal, err := Normal(given)
	return err == nil && Under(prefix, normal)
}

func TestAPrefixCannotBeEscaped(t *testing.T) {
	const prefix = "repo://acme/docs/"
	for _, rest := range []string{"", "a/b.md", "a..b/...", "a%20b", "100%", "caf%C3%A9", "{path}", "./a", "a?range=1..5"} {
		if !under(prefix, prefix+rest) {
			t.Errorf("%q is refused", rest)
		}
	}
	for _, rest := range []string{
		"..", "../x", "a/../../x", "%2e%2e/x", ".%2E/x", "..%2fx", "%252e%252e%252fx", `..\x`, "..%5cx", "..;/x", "..?a", ".\t./x", ".%0a./x",
		"%c0%ae%c0%ae/x", "．．／x", "%EF%BC%8E%EF%BC%8E/x", "a%00", "%zz/%2e%2e/x", "%25252525252e%25252525252e/x", "?path=../x",
	} {
		if under(prefix, prefix+rest) {
			t.Errorf("%q escapes", rest)
		}
	}
	for _, c := range []struct {
		prefix, given string
		want          bool
	}{
		{"https://example.com", "https://example.com", true},
		{"https://Example.com:443", "https://example.com/a", true},
		{"https://example.com", "https://example.com.evil.test/", false},
		{"https://example.com", "https://example.com@evil.test/", false},
		{"https://example.com", "https://example.com:1@evil.test/", false},
		{"https://example.com", "https://example.com#@evil.test", false},
		{"https://bücher.example/", "https://xn--bcher-kva.example/x", true},
		{"https://", "https://example.com/", true},
		{"file:///a/.", "file:///a/.b", true},
		{"file:///a/.", "file:///a/./b", false},
		{"file:///my docs/", "file:///my%20docs/a", true},
		{"file://localhost/caf%C3%A9/", "file:///cafe\u0301/a", true},
		{"users://pat/", "users://PAT/a", false},
		{"test://", "test://a", true},
		{"", "a:b", false},
	} {
		if under(c.prefix, c.given) != c.want {
			t.Errorf("%q under %q: want %v", c.given, c.prefix, c.want)
		}
	}
}
