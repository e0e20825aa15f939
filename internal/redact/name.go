package redact

import "strings"

// maxName is the longest text that is read as a name.
const maxName = 128

// SecretName reports whether the name of a field, header or variable says that
// its value is a secret. It reads whole words: api_key, X-Auth-Token and
// dbPassword are secret, and max_tokens, next_page_token, secret_name and author are not.
func SecretName(name string) bool {
	name = name[max(0, len(name)-maxName):]
	var buffer [maxName]byte
	var previous, word []byte
	secret := false
	for at := 0; at < len(name); {
		if !isLower(name[at]) && !isUpper(name[at]) {
			at++
			continue
		}
		end := endOfWord(name, at)
		for i := at; i < end; i++ {
			buffer[i] = name[i] | 0x20
		}
		previous, word = word, buffer[at:end]
		secret = secret || isSecretTerm(string(previous), string(word))
		at = end
	}
	switch string(word) {
	case "auth", "pass", "pwd", "otp", "totp", "cvv", "cvc", "dsn":
		return string(word) != "pass" || previous == nil || isPasswordQualifier(string(previous))
	}
	return secret && !isMetadataWord(string(word))
}

// endOfWord splits at changes of case: APIKey is API and Key.
func endOfWord(name string, at int) int {
	end := skip(name, at, isUpper)
	if end-at > 1 && end < len(name) && isLower(name[end]) {
		return end - 1
	}
	return skip(name, end, isLower)
}

func isSecretTerm(previous, word string) bool {
	if previous == "not" && word == "secret" { // The configuration's own key.
		return false
	}
	switch word {
	case "passwords", "passwd", "passphrase", "passcode", "secrets", "authorization", "cookie", "cookies",
		"credential", "credentials", "creds", "bearer", "jwt", "mnemonic":
		return true
	case "tokens":
		return isKeyQualifier(previous) || previous == "refresh"
	case "key", "keys":
		return isKeyQualifier(previous)
	case "string":
		return previous == "connection"
	}
	if kind, ok := strings.CutSuffix(word, "token"); ok {
		return !isHarmlessToken(kind) && (kind != "" || !isHarmlessToken(previous))
	}
	if kind, ok := strings.CutSuffix(word, "key"); ok {
		return isKeyQualifier(kind)
	}
	return strings.HasSuffix(word, "password") || strings.HasSuffix(word, "secret")
}

func isKeyQualifier(word string) bool {
	switch word {
	case "api", "private", "secret", "access", "signing", "encryption", "master", "license", "session", "auth",
		"subscription", "ssh", "app", "application", "account", "shared", "functions", "admin", "hmac":
		return true
	}
	return false
}

func isPasswordQualifier(word string) bool {
	switch word {
	case "db", "database", "user", "admin", "root", "smtp", "mail", "ftp", "proxy", "redis", "mysql", "auth":
		return true
	}
	return false
}

// isHarmlessToken reports the kinds of token that mark a place or count text.
func isHarmlessToken(kind string) bool {
	switch kind {
	case "page", "nextpage", "next", "prev", "previous", "continuation", "pagination", "paging", "cursor", "skip",
		"sync", "delta", "resume", "progress", "idempotency", "max", "min", "per", "stop", "eos":
		return true
	}
	return false
}

// isMetadataWord reports the last words that make a name refer to a fact about a secret, as in secret_name.
func isMetadataWord(word string) bool {
	switch word {
	case "name", "names", "id", "ids", "arn", "ref", "type", "kind", "count", "limit", "budget", "usage", "length", "size",
		"url", "uri", "endpoint", "path", "file", "policy", "expiry", "expires", "expiration", "at", "ttl", "enabled",
		"required", "method", "methods", "supported", "server", "servers", "symbol", "address", "status", "version", "scope", "scopes":
		return true
	}
	return false
}
