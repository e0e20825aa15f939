package redact

import "strings"

// FindCredentials calls found with each range of text that is a credential. name is the member whose value text is, or "", and signs are the text's.
// Ranges may overlap, and come in no order.
//
// It is for data that a caller goes on to use, where a false match destroys something. So it takes MaskText's
// certain shapes, and of its guesses only a secret name's value that is one word and no expression.
// It also reads less: it goes from one sign or long word to the next.
func FindCredentials(text, name string, signs Signs, found func(start, end int)) {
	if len(text) < minNamedValue {
		return
	}
	if name != "" && isNamedCredential(name, text, true) && SecretName(name) {
		found(0, len(text))
		return
	}
	for _, sign := range []byte(":=>|") {
		if signs.Has(sign) {
			findNamed(text, sign, found)
		}
	}
	if len(text) < minTokenBody {
		return
	}
	if findTokens(text, found); !signs.Has(' ') && !signs.Has('\t') {
		return
	}
	findOptions(text, found)
	findAfterScheme(text, "Bearer ", found)
	findAfterScheme(text, "Basic ", found)
	if strings.Contains(text, "-----BEGIN ") {
		s := scanner{text: text}
		s.privateKeys()
		for _, key := range s.spans {
			found(key.start, key.end)
		}
	}
}

// findTokens looks at the words that are long enough, and steps over the rest without reading most of their bytes.
func findTokens(text string, found func(start, end int)) {
	for at := 0; at+minTokenBody <= len(text); {
		start := skipBack(text, at+minTokenBody, at, isWord)
		if start > at {
			at = start
			continue
		}
		end := skip(text, at+minTokenBody, isWord)
		to := endOfToken(text, start, end)
		if to == 0 && start > 1 && text[start-1] == '.' && isWord(text[start-2]) { // A prefix such as SG. is a word of its own.
			const longest = len("ya29.")
			prefix := skipBack(text, start-1, max(0, start-longest-1), isWord)
			start, to = prefix, endOfToken(text, prefix, start-1)
		}
		if to > 0 {
			found(start, to)
		}
		at = max(end, to) + 1
	}
}

func findAfterScheme(text, scheme string, found func(start, end int)) {
	for at := 0; ; {
		next := strings.Index(text[at:], scheme)
		if next < 0 {
			return
		}
		from := at + next + len(scheme)
		at = skip(text, from, isToken68)
		token := strings.TrimRight(text[from:at], ".")
		if isCredential(strings.TrimSpace(scheme), token) && (scheme == "Basic " || isCredentialWord(token)) {
			found(from, from+len(token))
		}
	}
}

// secretStems has a bit for the hash of each of some runs of three letters. Every term that SecretName knows has one of them.
var secretStems = func() (set [1 << gramBits / 64]uint64) {
	for stem := range strings.FieldsSeq("key tok pas ecr red aut coo bea jwt mne pwd otp cvv cvc dsn nne") {
		bit := hashGram([]byte{stem[2], stem[1], stem[0], 0})
		set[bit/64] |= 1 << (bit % 64)
	}
	return set
}()

// mayBeSecretName spares most names the work of SecretName.
func mayBeSecretName(name string) bool {
	var last uint32
	for i := range len(name) {
		last = last<<8&0xffff00 | uint32(name[i]|0x20)
		if bit := last * 0x9E3779B1 >> (32 - gramBits); secretStems[bit/64]&(1<<(bit%64)) != 0 {
			return true
		}
	}
	return false
}

// skipBack returns the offset of the first of the matching bytes that end at end, and no less than limit.
func skipBack(text string, end, limit int, matches func(byte) bool) int {
	for end > limit && matches(text[end-1]) {
		end--
	}
	return end
}

// Escape decodes the JSON escape that text starts with. size is 0 if there is none.
func Escape(text string) (r rune, size int) {
	const longest = len(`\ud83d\ude00`)
	return escapeAt([]byte(text[:min(len(text), longest)]))
}
