package target

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/test/assert"
)

func testScope(t testing.TB) Scope {
	t.Helper()
	scope, err := ParseScope([]string{"Example.com", "*.kit.example", "10.0.0.0/16", "192.0.2.7", "2001:db8::/32", "xn--bcher-kva.example"})
	assert.NoError(t, err)
	return scope
}

var inScope = []string{
	"example.com", "EXAMPLE.COM.", "example.com:8443", "https://example.com", "HTTPS://example.com:443/a/ü?x=1#y",
	"https://example.com?x=1", "https://example.com/@someone", "a.kit.example", "wss://a.b.kit.example/", "_sip._tcp.kit.example",
	"10.0.3.4", "10.0.3.4:22", "10.0.0.0/16", "10.0.3.9/24", "http://10.0.0.1/8", "192.0.2.7", "192.0.2.7/32",
	"2001:db8::1", "[2001:db8::1]", "[2001:DB8:0::1]:80", "http://[2001:db8::1]:8080/", "2001:db8:1::/48", "xn--bcher-kva.example",
}

var outOfScope = map[string][]string{
	"elsewhere":   {"evil.test", "www.example.com", "kit.example", "10.1.0.1", "192.0.2.8", "::1", "2001:db9::1"},
	"look-alike":  {"evilexample.com", "example.com.evil.test", "evilkit.example", "10.0.0.1.evil.test", "https://evil.test/example.com", "https://evil.test#example.com"},
	"wider range": {"10.0.0.0/8", "192.0.2.7/31", "0.0.0.0/0", "2001:db8::/16", "example.com/24", "10.0.0.1-254", "10.0.*.*", "10.0.0.0/016"},
	"userinfo": {
		"https://example.com@evil.test", "https://evil.test@example.com", "https://example.com:443@evil.test/", "me@example.com",
		"https://example.com#@evil.test", "https://example.com?@evil.test/",
	},
	"backslash": {`https://example.com\@evil.test`, `https://evil.test\.kit.example`, `https:\\evil.test`, `\\example.com\share`},
	"address spelling": {
		"167772161", "0x0a000001", "012.0.0.1", "010.0.0.1", "10.1", "10.0.0.0x1", "10.0.0.1.", "::ffff:10.0.0.1", "[::ffff:a00:1]", "::ffff:10.0.0.0/112",
		"64:ff9b::10.0.0.1", "2001:db8::1%eth0", "[10.0.0.1]", "[example.com]", "http://2001:db8::1/", "１０.0.0.1",
	},
	"international": {"еxample.com", "example。com", "a.\u212Ait.example", "bücher.example", "exam\u00adple.com", "ｅxample.com"},
	"encoded":       {"https://example%2ecom", "https://evil.test%2f.kit.example", "https://evil.test%00.kit.example"},
	"several":       {"example.com evil.test", "evil.test,a.kit.example", "example.com\nevil.test", "https://example.com/ evil.test", "$(x).kit.example", "-oX.kit.example"},
	"scheme":        {"file://example.com/etc/passwd", "javascript://example.com/%0a1", "jar:https://example.com!/", "//example.com", "https:example.com", "https:///example.com", "evil.test/https://example.com"},
	"malformed":     {"", " example.com", ".kit.example", "a..kit.example", "example.com..", "example.com:", "example.com:0", "example.com:65536", "example.com:http", "*.kit.example", "https://"},
}

func TestScope(t *testing.T) {
	scope := testScope(t)
	for _, text := range inScope {
		if target, err := Parse(text); err != nil || !scope.Contains(target) {
			t.Errorf("%q is refused (%v)", text, err)
		}
	}
	for trick, texts := range outOfScope {
		for _, text := range texts {
			if target, err := Parse(text); err == nil && scope.Contains(target) {
				t.Errorf("%s: %q passes as %s", trick, text, target)
			}
		}
	}
}

func TestParseScopeRefusesWhatItWouldMisread(t *testing.T) {
	for _, entry := range []string{"", "*", "*.", "a.*.example", "https://example.com", "example.com:443", "10.0.0.5/8", "10.0.0.0/33", "*.0.0.1", "bücher.example"} {
		if _, err := ParseScope([]string{"example.com", entry}); err == nil || !strings.Contains(err.Error(), "write a domain") {
			t.Errorf("%q: got %v", entry, err)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		arguments, fault string
		hosts            []string
	}{
		{`{"url":"https://Example.com/a"}`, "", []string{"example.com"}},
		{`{"url":["example.com","example.com:80"],"scan":{"hosts":["10.0.1.0/24"]}}`, "", []string{"example.com", "10.0.1.0/24"}},
		{`{"url":"example.com","scan":[{"hosts":"evil.test"}]}`, `"scan.hosts" names a target outside`, []string{"example.com", "evil.test"}},
		{`{"url":"example.com","URL":"evil.test"}`, "exactly that case", nil},
		{`{"url":167772161}`, "must be a string", nil},
		{`{"url":"https://me:hunter2@example.com"}`, "user name", nil},
		{`{}`, "must name its target", nil},
		{`{"url":null,"scan":{"hosts":[]}}`, "must name its target", nil},
		{``, "must name its target", nil},
	} {
		hosts, err := testScope(t).Check(jsontext.Value(c.arguments), []string{"url", "scan.hosts"})
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) || !slices.Equal(hosts, c.hosts) {
			t.Errorf("%s: got %q, %v; want %q, %q", c.arguments, hosts, err, c.hosts, c.fault)
		}
		if err != nil && (strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "evil")) {
			t.Errorf("the error quotes a value: %v", err)
		}
	}
}

// Whatever URL is in scope, net/url must find a host in it that is in scope too.
func FuzzAgreesWithNetURL(f *testing.F) {
	for _, text := range inScope {
		f.Add(text)
	}
	scope := testScope(f)
	f.Fuzz(func(t *testing.T, text string) {
		target, err := Parse(text)
		u, notURL := url.Parse(text)
		if err != nil || !scope.Contains(target) || notURL != nil || !strings.Contains(text, "://") {
			return
		}
		if other, err := Parse(u.Hostname()); err != nil || other != target {
			t.Errorf("%q is %s here, and %q to net/url", text, target, u.Hostname())
		}
	})
}
