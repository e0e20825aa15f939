package redact

import "strings"

func isHeader(name string) bool { return endsInFold(name, "authorization") || isCookie(name) }
func isCookie(name string) bool { return endsInFold(name, "cookie") || endsInFold(name, "cookies") }

func endsInFold(text, suffix string) bool {
	return strings.EqualFold(text[max(0, len(text)-len(suffix)):], suffix)
}

// isAuthScheme knows more schemes than isScheme, since after a header's name they are not prose.
func isAuthScheme(word string) bool {
	switch strings.ToLower(word) {
	case "digest", "negotiate", "ntlm", "oauth", "dpop", "hawk", "signature", "apikey", "api-key", "key", "bot", "jwt",
		"ssws", "splunk", "sharedkey", "aws", "aws4-hmac-sha256":
		return true
	}
	return isScheme(word)
}

// header hides the credentials in the value of an Authorization or a Cookie
// header. It follows the header's own grammar, since on a command line nothing else ends it.
func (s *scanner) header(name string, at int) int {
	text := s.text
	if open := skip(text, at, func(c byte) bool { return c == '\\' }); open < len(text) && isQuote(text[open]) {
		if to, ok := s.seek(open, func() int { return closingQuote(text, open, open-at) }); ok && s.hidesWhole(text[open+1:to]) {
			return s.hide(open+1, to)
		}
		at = open + 1
	}
	if isCookie(name) {
		return s.parameters(at, ';')
	}
	if end := skip(text, at, isWord); isAuthScheme(text[at:end]) && end < len(text) && text[end] == ' ' {
		return s.parameters(skip(text, end, isBlank), ',')
	}
	// The first word may be the credential, or a scheme that is not known.
	end := s.value(at, endsBareValue)
	next := skip(text, end, isBlank)
	if word := text[next:skip(text, next, isWord)]; end > at && next > end && len(word) >= 8 && looksRandom(word) {
		return s.value(next, endsBareValue)
	}
	return end
}

// parameters hides each value of a list such as a=1; b=2, or else the one value at start.
func (s *scanner) parameters(start int, separator byte) int {
	at := s.parameterAt(start)
	if at == 0 {
		return s.value(start, endsBareValue)
	}
	for {
		end := max(at, s.value(at, endsBareValue))
		near := s.text[:min(len(s.text), end+maxName)] // What is left of the value is shown.
		next := skip(near, end, func(c byte) bool { return !isSpace(c) && c != ',' && c != ';' })
		if separator == ',' { // A signature's list of headers has semicolons.
			next = skip(near, next, func(c byte) bool { return isWord(c) || c == ';' })
		}
		if next == len(s.text) || s.text[next] != separator {
			return end
		}
		next = skip(s.text, next+1, isBlank)
		if flag := skip(s.text, next, isWord); flag < len(s.text) && s.text[flag] == separator { // such as Secure
			next = skip(s.text, flag+1, isBlank)
		}
		if at = s.parameterAt(next); at == 0 {
			return end
		}
	}
}

// parameterAt returns the start of the value if name=value stands at start, or 0. Base64's padding is no such sign.
func (s *scanner) parameterAt(start int) int {
	end := skip(s.text, start, func(c byte) bool { return isWord(c) || c == '.' })
	if end == start || end+1 >= len(s.text) || s.text[end] != '=' {
		return 0
	}
	next := s.text[end+1]
	if opens := isQuote(next) || next == '\\'; next == '=' || (opens || endsBareValue(next)) && (looksRandom(s.text[start:end]) || !opens && next != ';') {
		return 0
	}
	return end + 1
}
