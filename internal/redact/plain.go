package redact

import (
	"slices"
	"strings"
)

// The bounds of a plain value. Generated keys are longer, or mix cases and digits.
const (
	maxPlain     = 24
	maxPlainWord = 15
)

// Plain reports whether a value is a word or a number, or a few of them joined: production, 4242, eu-west-1,
// Europe/Berlin, ops@example.com.
func Plain(value string) bool {
	if local, domain, ok := strings.Cut(value, "@"); ok {
		return strings.Contains(domain, ".") && Plain(local) && Plain(domain)
	}
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("-_./ ", r) })
	return len(value) <= maxPlain && !slices.ContainsFunc(words, func(word string) bool { return !isPlainWord(word) })
}

func isPlainWord(word string) bool {
	letters := skip(word, 0, isUpper)
	if letters <= 1 {
		letters = skip(word, letters, isLower)
	}
	const mostDigitsAfterLetters = 1
	return len(word) <= maxPlainWord && skip(word, letters, isDigit) == len(word) && (letters == 0 || len(word)-letters <= mostDigitsAfterLetters)
}

// CredentialName reports whether the name of a header, variable or query parameter hints at a credential.
// It takes more names than SecretName, which has to leave a tool's everyday arguments readable.
func CredentialName(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r < 'a' || r > 'z' })
	return SecretName(name) || slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "auth", "authentication", "licence", "license", "pass", "pw", "pin", "session", "sig", "signature", "token", "secret":
			return true
		}
		return strings.HasSuffix(word, "key")
	})
}
