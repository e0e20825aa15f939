package destination_test

import (
	"maps"
	"mime"
	"net/mail"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/net/html"
	"golang.org/x/net/idna"

	"mcpgate/internal/config/destination"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/test/assert"
)

// With one domain and one host, what a parser may find is plain without the code under test.
var narrow = assert.Must(destination.Parse([]string{"@acme.com", "docs.acme.com"}))

var (
	looseAddress = regexp.MustCompile(`@([^\s<>(),;:"@]+)`)
	looseRoute   = regexp.MustCompile(`^([^!@]+)!|%([^%@]+)@`)
	looseURL     = regexp.MustCompile(`^(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//(?:[^/]*@)?([^/:?#]+)`)
	browserURL   = regexp.MustCompile(`^(?i:(?:https?|wss?|ftp):[/\\]*|[/\\]{2,})(?:[^/\\?#]*@)?([^/\\?#:@]+)(?::\d*)?(?:[/\\?#]|$)`)
)

// mailDomains returns every domain that net/mail, or a sloppier reader, would deliver to.
func mailDomains(value string) (domains []string) {
	decoded, _ := new(mime.WordDecoder).DecodeHeader(value)
	texts := []string{value, decoded}
	list, _ := mail.ParseAddressList(value)
	for _, address := range list {
		texts = append(texts, address.Address)
	}
	for _, text := range texts {
		for _, found := range looseAddress.FindAllStringSubmatch(text, -1) {
			domains = append(domains, found[1])
		}
		if route := looseRoute.FindStringSubmatch(text); route != nil && strings.Contains(text, "@") {
			domains = append(domains, route[1]+route[2])
		}
	}
	return domains
}

// browserHost follows WHATWG URL as far as the host.
func browserHost(link string) (hosts []string) {
	link = strings.NewReplacer("\t", "", "\r", "", "\n", "").Replace(strings.TrimFunc(link, func(r rune) bool { return r <= ' ' }))
	if found := browserURL.FindStringSubmatch(link); found != nil {
		host, err := url.PathUnescape(found[1])
		if host, _ = idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToUnicode(host); err == nil && !strings.ContainsAny(host, " <>[]|^%") && !strings.ContainsFunc(host, unicode.IsControl) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func urlHosts(value string) (hosts []string) {
	for _, text := range append(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ';' || r <= ' ' }), value) {
		if !strings.Contains(text, "//") {
			text = "https://" + text
		}
		if u, err := url.Parse(text); err == nil {
			hosts = append(hosts, u.Hostname())
		}
		if found := looseURL.FindStringSubmatch(text); found != nil {
			hosts = append(hosts, found[1])
		}
		hosts = append(hosts, browserHost(text)...)
	}
	return hosts
}

func isHost(want string) func(string) bool {
	return func(host string) bool { return strings.ToLower(strings.TrimSuffix(host, ".")) == want }
}

func FuzzNoParserReadsATrustedDestinationOtherwise(f *testing.F) {
	for _, value := range slices.Concat(trusted, untrusted) {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if !narrow.Trusts(value) {
			return
		}
		domains, hosts := mailDomains(value), urlHosts(value)
		if len(domains)+len(hosts) == 0 {
			t.Errorf("no parser reads %q", value)
		}
		hosts = slices.DeleteFunc(slices.DeleteFunc(hosts, isHost("docs.acme.com")), isHost("acme.com")) // An address reads as a user at its domain.
		if others := append(slices.DeleteFunc(domains, isHost("acme.com")), hosts...); len(others) > 0 {
			t.Errorf("%q is trusted, and can lead to %q", value, others)
		}
	})
}

// canResolve holds for a name under a top-level domain that could exist.
var canResolve = regexp.MustCompile(`[^.]\.[\pL\d]+\.?$`)

func FuzzNoBrowserFindsAnotherLink(f *testing.F) {
	for _, text := range slices.Concat(harmless[:len(harmless)-1], slices.Sorted(maps.Keys(linking))) {
		f.Add(text)
		f.Add(`<img src="` + text + `">`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		if found := assert.Must(narrow.Check(wire.Quote(text), nil)); len(found.Links) > 0 {
			return
		}
		hosts := browserHost(text)
		for page := html.NewTokenizer(strings.NewReader(text)); page.Next() != html.ErrorToken; {
			for _, attribute := range page.Token().Attr {
				hosts = append(hosts, browserHost(attribute.Val)...)
			}
		}
		for _, host := range slices.DeleteFunc(hosts, isHost("docs.acme.com")) {
			if canResolve.MatchString(host) {
				t.Errorf("%q passes, and links to %q", text, host)
			}
		}
	})
}
