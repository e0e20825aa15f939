package redact

import "strings"

// How FindCredentials finds the values of secret names, and tells them from code and prose.

// The bounds of a secret name's value.
const (
	minNamedValue = 8
	maxNamedValue = 4096
	maxPassword   = 100 // with symbols, and no quotes around it
)

// findNamed finds what a sign gives to a secret name: name=value, "name": "value", **name:** value,
// <name>value</name> and | name | value |. It also finds the password of a URL.
func findNamed(text string, sign byte, found func(start, end int)) {
	for at := 0; ; {
		next := strings.IndexByte(text[at:], sign)
		if next < 0 || len(text)-at-next < minNamedValue {
			return
		}
		done := at
		next += at
		if at = next + 1; strings.HasPrefix(text[next:], "://") {
			s := scanner{text: text}
			if from, to := unescapedPassword(text, next+len("://")); from < to {
				found(from, to)
			} else if s.url(next + len("://")); s.spans != nil && !isPlaceholder(text[s.spans[0].start:s.spans[0].end]) {
				found(s.spans[0].start, s.spans[0].end)
			}
			continue
		}
		nameEnd := skipBack(text, next, done, func(c byte) bool { return isBlank(c) || isQuote(c) || c == '\\' || c == '*' || c == '`' })
		start := skipBack(text, nameEnd, done, isWord)
		if nameEnd-start == len("key") && start > done && text[start-1] == ' ' && strings.EqualFold(text[start:nameEnd], "key") { // as in API key
			start = skipBack(text, start-1, done, isWord)
		}
		name := text[start:nameEnd]
		if !mayBeSecretName(name) || !SecretName(name) {
			continue
		}
		near := text[:min(len(text), at+maxNamedValue)]
		if sign == '>' {
			if from, to := elementAt(near, at, name); isNamedCredential(name, text[from:to], true) {
				found(from, to)
			}
			continue
		}
		from, to, quoted := valueAt(near, at, text[:start])
		if isNamedCredential(name, text[from:to], quoted) && (sign != '|' || isRandomCell(text[from:to], near[to:])) {
			found(from, to)
		}
		if !quoted { // What is quoted may have names of its own.
			at = to
		}
	}
}

// unescapedPassword returns the range of a URL's password that has a raw /, ? or # in it, or an empty one.
// No parser takes such a URL, but people write them. start is that of its user.
func unescapedPassword(text string, start int) (from, to int) {
	const longest = 128
	text = text[:min(len(text), start+longest)]
	from = skip(text, start, func(c byte) bool { return isWord(c) || c == '.' }) + 1
	if from >= len(text) || text[from-1] != ':' {
		return 0, 0
	}
	rest := text[from:skip(text, from, func(c byte) bool { return c > ' ' && !isQuote(c) && c != '<' && c != '>' && c != '\\' })]
	sign, end := strings.LastIndexByte(rest, '@'), strings.IndexAny(rest, "/?#")
	if end < 0 || sign < end || rest[sign-1] == '/' {
		return 0, 0
	}
	// Before that end stands a port, a placeholder for one, or a whole password and its host.
	_, host, _ := strings.Cut(rest[:end], "@")
	if skip(rest, 0, isDigit) == end || strings.Contains(host, ".") || strings.ContainsAny(rest[:1], "${%") || !strings.ContainsAny(rest[:sign], "0123456789") {
		return 0, 0
	}
	return from, from + sign
}

// elementAt returns the range of the one word that the element with a name holds, or an empty one.
func elementAt(text string, at int, name string) (from, to int) {
	from = skip(text, at, isSpace)
	to = skip(text, from, func(c byte) bool { return c != '<' && c != '>' && !isSpace(c) })
	closing := text[skip(text, to, isSpace):]
	if !strings.HasPrefix(closing, "</") || !strings.Contains(closing[:min(len(closing), maxName)], name+">") {
		return from, from
	}
	return from, to
}

// isRandomCell tells a value from what more often stands beside a name in a table: its type or its description.
func isRandomCell(value, after string) bool {
	return strings.HasPrefix(strings.TrimLeft(after, "` "), "|") && looksRandom(value) && !SecretName(value)
}

// findOptions finds the value in --password value, and the password in curl's -u user:password.
func findOptions(text string, found func(start, end int)) {
	for at := 0; ; {
		next := strings.IndexByte(text[at:], '-')
		if next < 0 {
			return
		}
		start := at + next
		if at = start + 1; start > 0 && isWord(text[start-1]) {
			continue
		}
		at = skip(text, at, isWord)
		name, near := text[start:at], text[:min(len(text), at+maxNamedValue)]
		value := skip(near, at, isBlank)
		switch {
		case value == at || value == len(near) || near[value] == '-':
			continue
		case (name == "-u" || name == "--user") && strings.Contains(text[max(0, start-maxCommand):start], "curl "):
			if value = skip(near, value, func(c byte) bool { return c != ':' && !isSpace(c) }) + 1; value >= len(near) || near[value-1] != ':' {
				continue
			}
			name = "password"
		case !strings.HasPrefix(name, "--") || !mayBeSecretName(name) || !SecretName(name):
			continue
		}
		if from, to, quoted := valueAt(near, value, text[:at]); isNamedCredential(name, text[from:to], quoted) {
			found(from, to)
		}
	}
}

// valueAt returns the range of the value that follows a name's sign. before is what precedes the name.
// That of a URL or an expression without quotes is empty.
func valueAt(text string, at int, before string) (from, to int, quoted bool) {
	if strings.HasPrefix(text[at:], "** ") {
		at += len("**")
	}
	start := skip(text, at, func(c byte) bool { return isBlank(c) || c == '>' })
	if start+1 < len(text) && text[start] == '`' && text[start+1] != '`' { // Markdown's code, which may still be an expression
		start++
	}
	from = skip(text, start, func(c byte) bool { return c == '\\' })
	if from < len(text) && isQuote(text[from]) {
		if closing := closingQuote(text, from, from-start); closing > from {
			return from + 1, closing, true
		}
	}
	for to = from; to < len(text) && !endsBareValue(text[to]) && strings.IndexByte("`<>)\\|", text[to]) < 0; to++ {
		if strings.HasPrefix(text[to:], "://") {
			return from, from, false
		}
	}
	last := byte('\n')
	if before != "" {
		last = before[len(before)-1]
	}
	// Where no space sets the name off, the text may be minified code, all of which is one word.
	isDense := strings.IndexByte(",.:({}$`", last) >= 0
	if inQuery := last == '?' || last == '&' || strings.HasSuffix(before, "&amp;"); !inQuery && to-from < maxPassword {
		word := passwordAt(text[from:min(len(text), from+maxPassword+1)], last == '\n')
		if !isDense || !strings.ContainsAny(word, "()[]{}?,;=") && !strings.Contains(word, "&&") {
			to = max(to, from+len(word))
		}
	}
	if value := text[from:to]; isDense && strings.ContainsAny(value, "([{") || isExpression(value, text[from:min(len(text), to+maxPassword)]) {
		return to, to, false
	}
	return from, to, false
}

// passwordAt returns the word that a text starts with, symbols and all, or "" if that is no password.
// It stops at the next pair or tag, and leaves what closes a list or a call, unless its name starts a line.
func passwordAt(text string, ownLine bool) string {
	end := skip(text, 0, isWord)
	for end < len(text) && !endsPassword(text[end], text[end+1:]) {
		end = skip(text, end+1, isWord)
	}
	closers := ",;|)]}>"
	if ownLine {
		closers = ",;"
	}
	word := strings.TrimRight(text[:end], closers)
	if end > maxPassword || !strings.ContainsAny(word, "0123456789") || strings.Contains(word, "://") {
		return ""
	}
	return word
}

// endsPassword reports whether a sign is a space or a quote, or starts a tag or another name with its value.
func endsPassword(sign byte, rest string) bool {
	switch sign {
	case '<':
		end := skip(rest, 0, isLower)
		return end < len(rest) && strings.IndexByte("/> ", rest[end]) >= 0
	case '&', ';', ',', '|':
		end := skip(rest, 0, func(c byte) bool { return isWord(c) || c == '.' || sign == ';' && c == ' ' }) // as in ;User Id=
		return end > 0 && end < len(rest) && (rest[end] == '=' || rest[end] == ':' && sign != '&')
	}
	return isSpace(sign) || isQuote(sign) || sign == '`' || sign == '\\'
}

// isExpression reports whether a value without quotes is code: a variable behind a sign, or a call, an index
// or a type. Its bracket is closed, or left open for the next line, where a password's just stands among its letters.
func isExpression(value, onward string) bool {
	if strings.HasPrefix(value, "/^") || strings.HasPrefix(value, "==") { // a regular expression, or a comparison
		return true
	}
	name := strings.TrimLeft(value, "*&$!(")
	end := skip(name, 0, func(c byte) bool { return isWord(c) || strings.IndexByte(".:>$?", c) >= 0 })
	if end == len(name) {
		return name != value && (!looksRandom(name) || strings.ContainsAny(name, ".>") || SecretName(name))
	}
	if strings.IndexByte("([{<", name[end]) < 0 {
		return strings.Contains(name[:end], ".") && strings.ContainsAny(name, "([{") || strings.Contains(name, "()")
	}
	line, _, _ := strings.Cut(onward, "\n")
	line = strings.TrimSpace(line)
	for at := range len(line) {
		if strings.IndexByte(")]}>", line[at]) >= 0 && (at+1 == len(line) || isSpace(line[at+1]) || strings.IndexByte(".,;:([)]}>\"'`\\", line[at+1]) >= 0) {
			return true
		}
	}
	return strings.IndexByte("([{,", line[len(line)-1]) >= 0 || strings.Contains(name[:end], ".")
}

// isNamedCredential tells a secret name's value from a type, a variable, a sentence or a placeholder.
// A literal is known to be data, and not code.
func isNamedCredential(name, value string, literal bool) bool {
	if len(value) < minNamedValue || len(value) > maxNamedValue || !mayBeSecretName(name) ||
		strings.ContainsAny(value, " \t\r\n") || strings.Contains(value, "://") || isPlaceholder(value) {
		return false
	}
	if !literal {
		isField := len(value) < minKeyLine && strings.Contains(value, ".") && SecretName(value) // as in self.private_key2
		return !isField && isCredentialWord(value)
	}
	return isCredentialWord(value) || endsInFold(name, "password") && !strings.Contains(strings.ToLower(value), "password")
}

func isCredentialWord(word string) bool {
	return len(word) >= minNamedValue && strings.ContainsAny(word, "0123456789") && (looksGenerated(word) || len(word) >= minTokenBody)
}

// isPlaceholder knows <key>, {key}, [key], ${key}, $(key), $KEY and a row of stars.
func isPlaceholder(value string) bool {
	if bracket := strings.IndexByte("{<[", value[0]); bracket >= 0 {
		return strings.IndexByte(value, "}>]"[bracket]) > 0 || len(value) < minNamedValue
	}
	return value == "*" || strings.HasPrefix(value, "***") || strings.HasPrefix(value, "${") || value[0] == '$' && value == strings.ToUpper(value) ||
		strings.HasPrefix(value, "$(") && strings.HasSuffix(value, ")")
}
