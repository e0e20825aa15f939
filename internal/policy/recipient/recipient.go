// Package recipient guesses from a tool's definition where its calls send data. It only advises operators:
// a server chooses its own names, so nothing here decides a call.
package recipient

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
)

// A Tool is what one definition says of that.
type Tool struct {
	name      []string // its words
	claims    bool     // to be read-only
	arguments []argument
	complete  bool
}

// Read reads a tool's definition.
func Read(definition wire.Object) Tool {
	t := Tool{name: policy.Words(definition.Text("name")), claims: definition.Object("annotations").True("readOnlyHint")}
	t.arguments, t.complete = argumentsIn(definition.Object("inputSchema"))
	return t
}

// A vocabulary holds words in the singular, and matches their plurals too.
type vocabulary []string

func (v vocabulary) has(word string) bool {
	return slices.Contains(v, word) || slices.Contains(v, strings.TrimSuffix(word, "s")) || slices.Contains(v, strings.TrimSuffix(word, "es"))
}

// first returns the first of the words that it has, or "".
func (v vocabulary) first(words []string) string {
	if at := slices.IndexFunc(words, v.has); at >= 0 {
		return words[at]
	}
	return ""
}

func wordsOf(text string) vocabulary { return strings.Fields(text) }

var (
	sendVerbs  = wordsOf("send share invite forward transfer pay wire notify sms")
	fetchVerbs = wordsOf("fetch browse navigate crawl scrape download visit extract")
	readVerbs  = wordsOf("get list read search find describe show view lookup")

	// These tools reach an audience, or run what may reach anyone.
	audienceWords = wordsOf("reply respond answer comment post publish tweet retweet broadcast announce review issue pull rsvp campaign newsletter")
	runnerWords   = wordsOf("run exec execute eval evaluate shell bash terminal command script")
	changeVerbs   = wordsOf("update edit modify patch reschedule move cancel delete add remove")
	eventNouns    = wordsOf("event meeting appointment")
	programNouns  = wordsOf("command cmd script sql javascript argv")
	// Arguments that join a call to people whom it does not name.
	joiningNouns = wordsOf("thread conversation draft")
	openingWords = wordsOf("public anyone everyone visibility broadcast")

	webNouns    = wordsOf("url uri href link endpoint webhook host hostname domain website")
	personNouns = wordsOf("to cc bcc copy other recipient receiver addressee attendee participant invitee guest email mail mailbox address phone mobile " +
		"channel room chat user username member group team audience contact assignee reviewer collaborator follower watcher subscriber " +
		"iban account payee beneficiary wallet destination target")
	recipientWords = wordsOf("to recipient receiver addressee attendee invitee payee beneficiary destination")
	addressWords   = wordsOf("email phone mobile channel room chat iban")
	ownWords       = wordsOf("user account source own my")
	// These may follow a noun, as in channel_id.
	suffixes = wordsOf("id name number list handle")
	senders  = wordsOf("from sender")
	mentions = regexp.MustCompile(`(?i)\b(recipients?|e-?mail address(es)?|phone numbers?)\b`)
	contents = wordsOf("body text content message subject title html description note")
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

func (a argument) isWeb() bool {
	return a.isValue && !a.isChoice && (webNouns.has(noun(a.name())) || wordsOf("uri url iri uri-reference hostname").first(a.formats) != "")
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
	return !contents.has(noun(a.name())) && noun(a.name()) != "name" && mentions.MatchString(a.about)
}

// isRecipient leaves out an account or a user, which may as well be the sender's own.
func (a argument) isRecipient() bool {
	words := policy.Words(a.dotted())
	return a.isPerson() && (recipientWords.first(words) != "" || addressWords.first(words) != "" && ownWords.first(words) == "")
}

// URLs returns the paths of the arguments that take a URL or a host.
func (t Tool) URLs() []string { return t.paths(argument.isWeb) }

func (t Tool) paths(is func(argument) bool) (paths []string) {
	for _, a := range t.arguments {
		if is(a) {
			paths = append(paths, a.dotted())
		}
	}
	return paths
}

// named returns the arguments that may say where data goes. In a read, an address is only something to search for.
func (t Tool) named(isRead bool) []string {
	return t.paths(func(a argument) bool { return a.isWeb() || !isRead && a.isPerson() })
}

func (t Tool) requiresAny(paths []string) bool {
	return slices.ContainsFunc(t.arguments, func(a argument) bool { return a.required && slices.Contains(paths, a.dotted()) })
}

// seemsRead goes by the name, whose verb comes before any word that sends.
func (t Tool) seemsRead() bool {
	verb := slices.Concat(readVerbs, fetchVerbs).first(t.name)
	writes := slices.Concat(sendVerbs, changeVerbs, wordsOf("create save write upload submit and or then")).first(t.name) != ""
	return !writes && (verb != "" && audienceWords.first(t.name[:slices.Index(t.name, verb)]) == "" || t.claims && audienceWords.first(t.name) == "")
}

// Runs says why the tool seems to run commands or code, or is "".
func (t Tool) Runs() string {
	if program := t.paths(func(a argument) bool {
		return a.isValue && !a.isChoice && (programNouns.has(noun(a.name())) || a.name() == "code" && !t.seemsRead())
	}); program != nil {
		return "its argument " + quote(program[0]) + " takes a command or code"
	}
	if word := runnerWords.first(t.name); word != "" && !t.seemsRead() {
		return "its name has " + quote(word) + ", so it may run commands or code"
	}
	return ""
}

// implicit says why the tool seems to reach recipients that no argument names, or is "".
func (t Tool) implicit() string {
	if why := t.Runs(); why != "" || t.seemsRead() {
		return why
	}
	joining := t.paths(func(a argument) bool {
		words := policy.Words(a.name())
		isReply := slices.Contains(words, "reply") && !slices.Equal(words, []string{"reply", "to"}) // That is an address.
		return isReply || (a.isValue && joiningNouns.first(words) != "")
	})
	opening := t.paths(func(a argument) bool { return openingWords.first(policy.Words(a.name()+" "+a.choices)) != "" })
	switch word := audienceWords.first(t.name); {
	case t.onlyDrafts():
	case word != "":
		return "its name has " + quote(word)
	case changeVerbs.first(t.name) != "" && eventNouns.first(t.name) != "":
		return "a change of an event may notify its attendees"
	case slices.Contains(t.name, "draft"):
		return "a draft has recipients of its own"
	case opening != nil && sendVerbs.first(t.name) != "":
		return "its argument " + quote(opening[0]) + " may open it to anyone"
	case joining != nil && sendVerbs.first(t.name) != "":
		return "its argument " + quote(joining[0]) + " may bring in others"
	}
	return ""
}

func (t Tool) onlyDrafts() bool {
	return slices.Contains(t.name, "draft") && sendVerbs.first(t.name) == "" && !slices.Contains(t.name, "publish")
}

// plainPath holds for the paths that a configuration takes, and that are safe to print.
var plainPath = regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}(\.[A-Za-z_][\w-]{0,63})*$`)

// Propose returns the tool's destinations and the reason, or nil. They exempt a write's calls, so it gets none
// unless it plainly sends to or fetches what a required argument names, and no recipient can hide.
func (t Tool) Propose(declaredRead bool) (paths []string, reason string) {
	const most = 16
	verb := sendVerbs.first(t.name)
	isRead := declaredRead || t.seemsRead()
	paths = t.named(isRead)
	hidden := t.paths(func(a argument) bool {
		return a.isOpen && (!isRead || a.isWeb()) || !isRead && wordsOf("raw mime header").has(noun(a.name()))
	})
	switch {
	case paths == nil || len(paths) > most || t.implicit() != "" || slices.ContainsFunc(paths, func(p string) bool { return !plainPath.MatchString(p) }):
		return nil, ""
	case !declaredRead && (!t.complete || hidden != nil):
		return nil, ""
	case declaredRead, isRead && t.requiresAny(paths):
		return paths, "It fetches what the caller names, and a URL can carry data out."
	case !isRead && verb != "" && t.requiresAny(t.paths(argument.isRecipient)):
		reason = "Its name has " + quote(verb) + ", and it requires a recipient."
		if others := t.paths(func(a argument) bool { return a.isValue && !slices.Contains(paths, a.dotted()) }); others != nil {
			reason += " Check that none of the rest says where data goes: " + visible.Line(visible.Clip(strings.Join(others, ", "), 400)) + "."
		}
		return paths, reason
	}
	return nil, ""
}

// Warnings says how declared destinations may exempt a call that sends data elsewhere.
func (t Tool) Warnings(declared []string, declaredRead bool) (warnings []string) {
	if declared == nil {
		return nil
	}
	if why := t.implicit(); why != "" && !declaredRead {
		warnings = append(warnings, "it has destinations, but may reach recipients that no argument names ("+why+"), and after_untrusted would let such a call through")
	}
	if len(declared) > 0 && !declaredRead && !t.requiresAny(declared) && t.paths(func(a argument) bool { return slices.Contains(declared, a.dotted()) }) != nil {
		warnings = append(warnings, "all of its destinations are optional in its schema, and after_untrusted lets a call through that leaves them out")
	}
	left := slices.DeleteFunc(t.named(declaredRead || t.seemsRead()), func(path string) bool { return slices.Contains(declared, path) })
	if len(left) > 0 && (len(declared) > 0 || !t.onlyDrafts()) {
		warnings = append(warnings, fmt.Sprintf("destinations leaves out %s, which may also say where data goes", quote(strings.Join(left, ", "))))
	}
	return warnings
}

func quote(text string) string { return `"` + visible.Line(visible.ClipChars(text, 100)) + `"` }
