package redact

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// tokenPrefixes start the tokens of well-known services, and the gateway's own keys.
var tokenPrefixes = [...]string{
	"mcpg_", "mcpgo_", "mcpgr_",
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "gldt-", "glrt-",
	"sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_",
	"xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-",
	"AIza", "GOCSPX-", "ya29.", "SG.", "hvs.", "ATATT",
	"npm_", "pypi-", "hf_", "gsk_", "xai-", "pplx-", "tvly-", "ntn_", "lin_api_", "shpat_", "dop_v1_", "sbp_",
	"sntrys_", "sntryu_", "glsa_", "figd_", "dckr_pat_", "tskey-",
}

// minTokenBody is the least that follows a prefix in a real token.
const minTokenBody = 16

// endOfToken returns the end of the well-known token whose first word is text[start:end], or 0.
func endOfToken(text string, start, end int) int {
	dotted := end+1 < len(text) && text[end] == '.' && isWord(text[end+1])
	if end-start < minTokenBody && !dotted {
		return 0
	}
	word := text[start:end]
	if strings.HasPrefix(word, "eyJ") && dotted { // A JWT's header is an object in base64.
		return endOfDotted(text, end)
	}
	if len(word) == 20 && (word[:4] == "AKIA" || word[:4] == "ASIA") && word == strings.ToUpper(word) {
		return end
	}
	for _, prefix := range &tokenPrefixes {
		if prefix[0] != word[0] || !strings.HasPrefix(text[start:], prefix) {
			continue
		}
		body := start + len(prefix)
		end = skip(text, body, isWord)
		if end-body < minTokenBody || !looksRandom(text[body:end]) {
			return 0
		}
		if strings.HasSuffix(prefix, ".") {
			return endOfDotted(text, end)
		}
		return end
	}
	return 0
}

func endOfDotted(text string, end int) int {
	for end+1 < len(text) && text[end] == '.' && (isWord(text[end+1]) || text[end+1] == '.') {
		end = skip(text, end+1, isWord)
	}
	return end
}

// looksRandom tells a token's body from a phrase such as sk-learn-style-estimators: it has a long unbroken run, or mixes digits and cases.
func looksRandom(body string) bool {
	var digit, upper, lower, digitInRun bool
	run := 0
	for i := range len(body) {
		c := body[i]
		digit, upper, lower = digit || isDigit(c), upper || isUpper(c), lower || isLower(c)
		if run, digitInRun = run+1, digitInRun || isDigit(c); !isAlnum(c) {
			run, digitInRun = 0, false
		}
		if run >= minTokenBody || digitInRun && run >= 10 {
			return true
		}
	}
	return digit && upper && lower
}

func isScheme(word string) bool {
	return strings.EqualFold(word, "Bearer") || strings.EqualFold(word, "Basic") || strings.EqualFold(word, "Token")
}

// isToken68 reports the bytes of an HTTP credential (RFC 9110, section 11.2).
func isToken68(c byte) bool { return isWord(c) || strings.IndexByte(".~+/=", c) >= 0 }

// isCredential tells what follows a scheme from the prose of "bearer tokens" and "basic usage".
func isCredential(scheme, token string) bool {
	if strings.EqualFold(scheme, "Basic") {
		_, ok := basicPair(token)
		return ok
	}
	if strings.EqualFold(scheme, "Token") {
		return len(token) >= 20 && looksRandom(token)
	}
	return len(token) >= 20 || len(token) >= 6 && strings.ContainsAny(token, "0123456789_") ||
		scheme == "Bearer" && len(token) >= 8 && strings.ContainsAny(token, "-.")
}

// basicPair decodes the user:password of a Basic credential, which holds no control character (RFC 7617, section 2).
func basicPair(token string) (string, bool) {
	pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(token, "="))
	text := string(pair)
	return text, err == nil && strings.Contains(text, ":") && utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' })
}
