package redact

import "strings"

// MaskText hides what looks like a secret in free text: well-known tokens, JWTs,
// private PEM blocks, HTTP credentials, a URL's password, and the value given to a secret name.
func MaskText(text string) string { return marker(nil).text(text, "") }

// SecretValue reports whether text is, or holds, something that MaskText hides.
func SecretValue(text string) bool { return marker(nil).secretsIn(text, "") != nil }

// text masks a text, which is the value of a secret name unless name is "".
func (mark marker) text(text, name string) string {
	spans := mark.secretsIn(text, name)
	if spans == nil {
		return text
	}
	return string(replace(text, spans))
}

// A scanner collects the secrets of one text.
type scanner struct {
	text  string
	mark  marker
	spans []span
	// searched is how far a closing quote or bracket has been sought. Seeking it only once keeps the work linear.
	searched int
}

// secretsIn reads text once, a word at a time.
func (mark marker) secretsIn(text, name string) []span {
	s := scanner{text: text, mark: mark}
	s.privateKeys()
	at := 0
	if name != "" {
		at = s.wholeText(name)
	}
	for at < len(text) {
		if !isWord(text[at]) {
			if text[at] == '\\' && at+1 < len(text) && strings.IndexByte("nrt", text[at+1]) >= 0 {
				at++ // The letter of an escape is not the start of a word.
			}
			at++
			continue
		}
		end := skip(text, at, isWord)
		at = max(end, s.secretAt(at, end))
	}
	return s.spans
}

// hide masks a range, and returns its end.
func (s *scanner) hide(from, to int) int {
	if from < to && !strings.HasPrefix(s.text[from:], Marker) {
		s.spans = append(s.spans, span{from, to, s.mark.of(s.text[from:to])})
	}
	return to
}

// secretAt hides the secret that the word text[start:end] starts or introduces, and returns how far it has read.
func (s *scanner) secretAt(start, end int) int {
	text := s.text
	if to := endOfToken(text, start, end); to > 0 {
		return s.hide(start, to)
	}
	if end == len(text) {
		return end
	}
	word := text[start:end]
	switch {
	case strings.HasPrefix(text[end:], "://"):
		return s.url(end + len("://"))
	case text[end] == '=' && start > 0 && (text[start-1] == '?' || text[start-1] == '&'):
		return s.query(word, end+1)
	case text[end] == ' ' && isScheme(word):
		from := skip(text, end, isBlank)
		if token := strings.TrimRight(text[from:skip(text, from, isToken68)], "."); isCredential(word, token) {
			return s.word(from, from+len(token))
		}
	case text[end] == ' ' && (word == "-u" || word == "--user") && strings.Contains(text[max(0, start-maxCommand):start], "curl "):
		return s.login(skip(text, end, func(c byte) bool { return isBlank(c) || isQuote(c) }))
	case text[end] == ' ' && strings.HasPrefix(word, "--") && SecretName(word):
		if from := skip(text, end, isBlank); from < len(text) && text[from] != '-' {
			return s.value(from, endsBareValue)
		}
	}
	return s.assignment(word, end)
}

// url hides the password of the URL whose authority starts at start, or the user if that is all.
// It also knows the webhooks whose path is their credential.
func (s *scanner) url(start int) int {
	text := s.text
	end := skip(text, start, func(c byte) bool { return c > ' ' && strings.IndexByte(`/?#"<>\`, c) < 0 })
	if at := strings.LastIndexByte(text[start:end], '@'); at >= 0 {
		colon := strings.IndexByte(text[start:start+at], ':')
		if colon < 0 && at < minTokenBody { // A name, as in ssh://git@host.
			return 0
		}
		if colon >= minTokenBody { // A key as the user, with a filler for a password.
			colon = -1
		}
		return s.word(start+colon+1, start+at)
	}
	for _, hook := range [...]string{"hooks.slack.com/services/", "discord.com/api/webhooks/"} {
		if strings.HasPrefix(text[start:], hook) {
			return s.word(start+len(hook), skip(text, start, isToken68))
		}
	}
	return 0
}

// maxCommand is how far before an option its command is sought. Elsewhere than in curl, -u 1000:1000 is no login.
const maxCommand = 256

// login hides the password of the user:password at start.
func (s *scanner) login(start int) int {
	near := s.text[:min(len(s.text), start+maxName)]
	colon := skip(near, start, func(c byte) bool { return c != ':' && !endsBareValue(c) })
	if colon == len(near) || near[colon] != ':' {
		return 0
	}
	return s.value(colon+1, endsBareValue)
}

func (s *scanner) query(name string, start int) int {
	if SecretName(name) {
		return s.value(start, endsQueryValue)
	}
	switch strings.ToLower(name) {
	case "key", "code", "sig", "signature", "x-amz-signature", "x-goog-signature":
		// These names also have everyday uses, with short values.
		if head := s.text[start:min(len(s.text), start+minTokenBody)]; s.endOfBare(start, start+len(head), endsQueryValue)-start == minTokenBody {
			return s.value(start, endsQueryValue)
		}
	}
	return 0
}

// assignment hides the value in name=value, name: value and "name": "value", whose quotes may be escaped.
func (s *scanner) assignment(name string, end int) int {
	text := s.text
	sign := skip(text, skip(text, end, func(c byte) bool { return c == '\\' || isQuote(c) }), isBlank)
	if sign+1 >= len(text) || text[sign] != '=' && text[sign] != ':' || text[sign+1] == '=' || text[sign+1] == ':' || !SecretName(name) {
		return 0
	}
	if text[end] == ':' && strings.HasSuffix(text[:end], "${secret") { // A reference holds a name, and no value.
		return 0
	}
	if strings.HasPrefix(text[sign:], "=>") {
		sign++
	}
	at := skip(text, sign+1, isBlank)
	if scheme := skip(text, at, isWord); !isHeader(name) && isScheme(text[at:scheme]) && scheme < len(text) && text[scheme] == ' ' {
		return s.value(scheme+1, endsBareValue)
	}
	first := text[at:s.endOfBare(at, min(len(text), at+maxName), endsBareValue)]
	switch {
	case first == "true" || first == "false" || first == "null":
		return 0
	case text[end] == '=' && at > end+1 && sign == end && !looksGenerated(first):
		return 0 // To a shell, the value in "token= reboot" is empty.
	case text[end] == ':' && isWrappedError(text, name, at, at+len(first)):
		return 0
	case isHeader(name):
		return s.header(name, at)
	}
	return s.value(at, endsBareValue)
}

// isWrappedError keeps "refresh the token: connection refused" readable: a plain word that more words follow.
func isWrappedError(text, name string, from, to int) bool {
	switch name {
	case "token", "secret", "credential", "credentials", "auth":
		word := skip(text, from+1, isLower)
		return from > 0 && text[from-1] == ' ' && word-from <= 14 && word >= to-1 && to+1 < len(text) && text[to] == ' ' &&
			!isDigit(text[from]) && !isDigit(text[to-1])
	}
	return false
}
