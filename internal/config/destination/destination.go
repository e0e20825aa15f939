// Package destination decides whether the addresses, hosts and other names to which a call sends data are trusted.
// The upstream's parsers are unknown, so whatever parsers could disagree on is not.
package destination

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"mcpgate/internal/config/target"
)

// A Set is a tenant's trusted destinations. The zero Set trusts nothing.
type Set struct {
	literals  map[string]bool
	addresses map[address]bool // one with no local part stands for all at its domain
	hosts     target.Scope
}

// Parse reads entries such as @acme.com, pat@partner.example, docs.acme.com, *.acme.com and 10.0.0.0/8.
// Any other, such as an IBAN, a channel or a whole URL, is a literal.
func Parse(entries []string) (Set, error) {
	set := Set{literals: map[string]bool{}, addresses: map[address]bool{}}
	var hosts []string
	for _, entry := range entries {
		if err := checkEntry(entry); err != nil {
			return Set{}, fmt.Errorf("%q %w", entry, err)
		}
		if mailbox, ok := parseAddress(entry); ok {
			set.addresses[mailbox] = true
		} else if isHostEntry(entry) {
			hosts = append(hosts, entry)
		} else {
			set.literals[entry] = true
		}
	}
	var err error
	set.hosts, err = target.ParseScope(hosts)
	return set, err
}

// isHostEntry leaves out a name without a dot, which is more likely a channel's or a person's than a host's.
func isHostEntry(entry string) bool {
	if _, err := netip.ParsePrefix(entry); err == nil {
		return true
	}
	_, err := target.ParseScope([]string{entry})
	return err == nil && strings.ContainsAny(entry, ".:")
}

// checkEntry refuses what would be taken for a literal, and was surely meant to match more.
func checkEntry(entry string) error {
	_, isAddress := parseAddress(entry)
	_, rest, isURL := strings.Cut(entry, "://")
	_, domain, hasAt := strings.Cut(entry, "@")
	switch {
	case entry == "":
		return errors.New("is empty")
	case entry != strings.TrimSpace(entry) || strings.ContainsFunc(entry, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("has a stray space or an invisible character; type it again")
	case strings.ContainsAny(entry, "“”„‘’"):
		return errors.New("has curly quotes; use straight ones")
	case isAddress || isHostEntry(entry):
		return nil
	case strings.Contains(entry, "*"):
		return errors.New("has a wildcard, which only a host can start with; write *.acme.com for its subdomains, or @acme.com for the addresses at it")
	case isURL && !strings.Contains(strings.TrimSuffix(rest, "/"), "/"), isHostEntry(strings.TrimRight(strings.TrimRight(entry, "0123456789"), ":/")) && strings.ContainsAny(entry, ":/"):
		return errors.New("would match only itself; write the host alone, with no scheme, port or slash")
	case entry[0] == '.' && isHostEntry(entry[1:]):
		return fmt.Errorf("would match only itself; write *%s for the hosts below it", entry)
	case hasAt && !isURL && strings.Contains(domain, "."):
		return errors.New("is not a plain address; write one an entry, like pat@acme.com or @acme.com, with an international domain in its xn-- form")
	}
	return nil
}

// Trusts reports whether the value of a destination argument can only mean something in the set.
func (s Set) Trusts(value string) bool {
	if s.literals[value] {
		return true
	}
	if strings.Contains(value, "@") { // In a URL too: a mail parser would read what follows as the domain.
		mailbox, ok := parseAddress(value)
		return ok && mailbox.local != "" && (s.addresses[mailbox] || s.addresses[address{domain: mailbox.domain}])
	}
	if strings.ContainsAny(value, `,;"'<>`) { // A server may take it for a list.
		return false
	}
	url := value
	if hasPrefixFold(value, "www.") && !strings.Contains(value, "://") {
		url = "https://" + value
	}
	return s.hasHost(url) && len(s.untrustedLinks(nil, value)) == 0 // A link within it may be where it redirects.
}

func (s Set) hasHost(text string) bool {
	host, err := target.Parse(text)
	return err == nil && s.hosts.Contains(host)
}

// An address has its domain in lower case. The case of a local part is for that domain to interpret.
type address struct{ local, domain string }

// parseAddress reads a bare address, or @domain. It takes no display name, comment, quotes, route (% and !) or encoded word.
func parseAddress(text string) (address, bool) {
	local, domain, ok := strings.Cut(text, "@")
	isPlain := func(punctuation string) func(string) bool {
		return func(word string) bool {
			return word != "" && word[0] != '-' && !strings.ContainsFunc(word, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(punctuation, r) })
		}
	}
	ok = ok && (local == "" || all(strings.Split(local, "."), isPlain("_+-'"))) && strings.Contains(domain, ".") && all(strings.Split(domain, "."), isPlain("-"))
	return address{local, strings.ToLower(domain)}, ok
}

func all(words []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !holds(word) })
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}
