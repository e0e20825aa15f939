package recipient

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/policy"
)

var (
	webNouns = wordsOf("url uri href link endpoint webhook host hostname domain website webpage proxy proxies mirror callback")
	// Beside a URL, these may also choose who gets the request.
	routeWords  = slices.Concat(webNouns, wordsOf("via server gateway relay origin site base address ip redirect fallback resolver nameserver dns upstream remote target"))
	mentionsURL = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(urls?|uris?|web ?(address(es)?|pages?)|host ?names?)\b`)
	})

	personNouns = wordsOf("to cc bcc copy other notify recipient receiver addressee attendee participant invitee guest email mail mailbox address phone mobile " +
		"channel room chat user username member group team audience contact assignee reviewer collaborator follower watcher subscriber " +
		"iban account payee beneficiary wallet destination target")
	recipientWords = wordsOf("to recipient receiver addressee attendee invitee payee beneficiary destination")
	addressWords   = wordsOf("email phone mobile channel room chat iban")
	ownWords       = wordsOf("user account source own my")
	// These name where answers go, and not where the call does.
	returnWords = wordsOf("reply return bounce")
	senders     = wordsOf("from sender")
	mentions    = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(recipients?|e-?mail address(es)?|phone numbers?)\b`)
	})

	contents = wordsOf("body text content message subject title html markdown description note memo comment caption summary reason purpose reference " +
		"signature query keyword prompt question filename")
	options = wordsOf("amount price quantity currency date time timezone priority importance format type mode encoding charset language lang locale " +
		"method permission emoji limit count length size width height depth index offset cursor timeout delay second ms selector")
	fileNouns = wordsOf("file filepath path folder document doc spreadsheet attachment photo image video audio")

	idWords = wordsOf("id uuid number")
	// These may follow a noun, as in channel_id.
	suffixes = slices.Concat(idWords, wordsOf("name list handle"))
)

// noun returns the word that says what an argument is.
func noun(name string) string {
	words := policy.Words(name)
	for len(words) > 1 && suffixes.has(words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}

func (a argument) name() string { return a.path[len(a.path)-1] }

func (a argument) isID() bool { return idWords.first(policy.Words(a.name())) != "" }

// isPlain holds for content, an option and the sender.
func (a argument) isPlain() bool {
	what, words := noun(a.name()), policy.Words(a.name())
	isSender := slices.ContainsFunc(a.path, func(name string) bool { return slices.IndexFunc(policy.Words(name), senders.has) == 0 })
	switch {
	case a.isChoice, wordsOf("date date-time time duration").first(a.formats) != "", slices.Contains(words, "idempotency"):
		return true
	case isSender:
		return senders.has(what) || personNouns.has(what) || what == "name"
	}
	return !a.isID() && (a.isText && contents.has(what) || options.has(what) || !a.isText && wordsOf("max min").first(words) != "")
}

func (a argument) isWeb() bool {
	switch {
	case !a.isText:
		return false
	case webNouns.has(noun(a.name())), wordsOf("uri url iri uri-reference hostname").first(a.formats) != "":
		return true
	}
	inWeb := len(a.path) > 1 && webNouns.has(noun(a.path[len(a.path)-2]))
	return !a.isPlain() && (inWeb || mentionsURL().MatchString(a.about) && !a.isID())
}

func (a argument) isPerson() bool {
	words := policy.Words(a.name())
	switch {
	case !a.isValue || senders.first(policy.Words(a.dotted())) != "":
		return false
	case personNouns.has(noun(a.name())), wordsOf("email idn-email").first(a.formats) != "", wordsOf("to cc bcc recipient").first(words[:min(len(words), 1)]) != "":
		return true
	case len(a.path) > 1 && wordsOf("id value handle").has(noun(a.name())):
		return personNouns.has(noun(a.path[len(a.path)-2]))
	}
	return !contents.has(noun(a.name())) && noun(a.name()) != "name" && mentions().MatchString(a.about)
}

// isRecipient leaves out an account or a user, which may as well be the sender's own.
func (a argument) isRecipient() bool {
	words := policy.Words(a.dotted())
	return a.isPerson() && returnWords.first(words) == "" && (recipientWords.first(words) != "" || addressWords.first(words) != "" && ownWords.first(words) == "")
}

// MayTakeEmail reports whether a declared destination may take an email address, going by its path alone.
func MayTakeEmail(path string) bool {
	what := noun(path[strings.LastIndex(path, ".")+1:])
	return !webNouns.has(what) && !wordsOf("channel room chat phone mobile iban wallet page feed path").has(what)
}
