package admin

import (
	"cmp"
	"slices"
	"strings"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
	"mcpgate/internal/upstream/rest"
)

// likelyReadByMethod is likelyRead for a REST API's tool. Its words can only dispute what its method says.
func likelyReadByMethod(served *catalog.Served) (read LikelyRead, ok bool) {
	method, path := served.Route()
	if !rest.IsSafe(method) {
		return read, false
	}
	read.Because = sourceMethod
	// A name that is made from the route begins with get, whatever the path goes on to say.
	if verb := actionIn(served.Name); verb != "" {
		read.Disputed, read.Doubt = true, "Its name says that it changes something: "+verb+"."
	} else if verb := actionInPath(path); verb != "" {
		read.Disputed, read.Doubt = true, "Its path says that it changes something: "+verb+"."
	}
	if read.Disputed {
		return read, true
	}
	for _, f := range contradictions(served) {
		if f.Severity == scan.High || f.Place == "/description" && summaryWrites(served) {
			read.Disputed, read.Doubt = true, f.Message
			break
		}
		read.Doubt = cmp.Or(read.Doubt, f.Message)
	}
	return read, true
}

// summaryWrites looks at a description's first paragraph alone. A lesser finding further down is most often about another operation.
func summaryWrites(served *catalog.Served) bool {
	definition := wire.Object{}.With("name", wire.Quote(served.Name)).With("description", wire.Quote(summaryOf(description(served.Advertised))))
	return len(contradictions(&catalog.Served{Ref: served.Ref, Advertised: definition.JSON()})) > 0
}

// actions are the verbs of operations that write though they are a GET, as a link in a mail often is.
var actions = strings.Fields(`
	logout logoff signout login signin register unregister subscribe unsubscribe confirm activate deactivate enable disable toggle
	approve reject accept decline cancel start stop restart reboot shutdown pause resume trigger execute exec invoke run retry
	create add insert update edit modify set save send publish upload move rename mark assign unlock ban unban vote redeem pay refund
	delete del remove destroy drop purge erase wipe truncate clear flush evict prune reset revoke kill terminate`)

// actionIn returns the verb of a name, if that is an action. After a verb that reads, as in getWorkflowRun, words are nouns.
func actionIn(name string) string {
	words, isVerb := policy.Words(name), true
	for i, word := range words {
		if (word == "log" || word == "sign") && i+1 < len(words) {
			word += words[i+1]
		}
		switch {
		case word == "and" || word == "or" || word == "then":
			isVerb = true
		case word == "check" || word == "download" || slices.Contains(readWords, word):
			isVerb = false
		case isVerb && slices.Contains(actions, word):
			return word
		}
	}
	return ""
}

func actionInPath(path string) string {
	for segment := range strings.SplitSeq(path, "/") {
		literal, _, _ := strings.Cut(segment, "{")
		if verb := actionIn(literal); verb != "" {
			return verb
		}
	}
	return ""
}

// warnOfRESTRead reports whether a tool that is being declared read-only is a REST API's, and warns if it is disputed.
// An unsafe method has its warning from the review of the edit.
func (d *draft) warnOfRESTRead(s serverView, name string) bool {
	if served := s.served(name); served != nil && served.Operation != nil {
		if read, _ := likelyReadByMethod(served); read.Disputed {
			d.warn("%s is declared read-only, though a %s can write. %s", s.publicName(served.Ref), served.Operation.Method, read.Doubt)
		}
		return true
	}
	return false
}
