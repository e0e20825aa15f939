// Package recipient guesses from a tool's definition where its calls send data. It only advises operators:
// a server chooses its own names, so nothing here decides a call.
package recipient

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/text/visible"
)

// A Tool is what one definition says of that.
type Tool struct {
	name      []string // its words
	about     string
	claims    bool // to be read-only
	arguments []argument
	complete  bool
}

// Read reads a tool's definition.
func Read(definition wire.Object) Tool {
	t := Tool{name: policy.Words(definition.Text("name")), about: definition.Text("description"), claims: definition.Object("annotations").True("readOnlyHint")}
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
	copyingWords = wordsOf("cc bcc copy follower watcher subscriber member team manager owner customer all")
	openingWords = wordsOf("public anyone everyone visibility broadcast")

	// What a description says that a tool returns, or gets the address of, says nothing of what it takes.
	results = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(return(s|ed|ing)?|including|outputs?)\b[^.\n]*|\b(gets?|lists?|finds?|generates?) (\w+ ){0,3}(urls?|uris?) (of|for)\b`)
	})
)

// URLs returns the paths of the arguments that seem to take a URL or a host. If only the tool's description speaks of one,
// they are those that it names or requires, and that are nothing else.
func (t Tool) URLs() []string {
	about := results().ReplaceAllString(t.about, "")
	described, words := mentionsURL().MatchString(about), vocabulary(policy.Words(about))
	unexplained := described && !slices.ContainsFunc(t.arguments, func(a argument) bool { return a.isWeb() && a.required })
	return t.paths(func(a argument) bool {
		return a.isWeb() || unexplained && a.isText && !a.isID() && !a.isPlain() && (a.required || words.has(noun(a.name())))
	})
}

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
	if !isRead {
		return t.paths(func(a argument) bool { return a.isWeb() || a.isPerson() && !t.isPayload(a) })
	}
	urls := t.URLs()
	return t.paths(func(a argument) bool {
		return slices.Contains(urls, a.dotted()) || urls != nil && a.isText && !a.isPlain() && routeWords.first(policy.Words(a.dotted())) != ""
	})
}

// isPayload holds for what is sent, such as a shared file. The id of anything else may bring in people whom the call does not name.
func (t Tool) isPayload(a argument) bool {
	what, forwards := noun(a.name()), slices.Contains(t.name, "forward")
	if what == "id" {
		return forwards || slices.Contains(t.name, "share") && fileNouns.first(t.name) != ""
	}
	isFile := fileNouns.has(what) && personNouns.first(policy.Words(a.dotted())) == "" // A contacts_file is not what is sent.
	return isFile && !slices.Contains(t.name, "invite") && !a.isPerson() || forwards && a.isID() && wordsOf("message email mail").has(what)
}

// unaccounted returns the arguments in which a recipient could hide: all but the destinations, and what is plainly content or an option.
func (t Tool) unaccounted(destinations []string) []string {
	return t.paths(func(a argument) bool {
		parent, isName := strings.CutSuffix(a.dotted(), ".name") // It is a label if it stands beside an address.
		isLabel := isName && slices.ContainsFunc(destinations, func(path string) bool { return strings.HasPrefix(path, parent+".") })
		return a.isOpen || a.isValue && !slices.Contains(destinations, a.dotted()) && !a.isPlain() && !t.isPayload(a) && !isLabel
	})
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
		isSwitch := !a.isValue && !a.isOpen && copyingWords.first(words) != ""                      // as in cc_customer: true
		return isReply || isSwitch || a.isValue && joiningNouns.first(words) != ""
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

// Reaches says why a read seems able to carry data out, or is "".
func (t Tool) Reaches() string {
	if urls := t.URLs(); urls != nil {
		return "its argument " + quote(urls[0]) + " seems to take a URL or a host"
	}
	return t.Runs()
}

func quote(text string) string { return `"` + visible.Line(visible.ClipChars(text, 100)) + `"` }
