package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcpgate/internal/policy/recipient"
	"mcpgate/internal/upstream/rest"
)

// A missed source opens a hole, and one too many costs an approval, so these lists are generous.
var (
	// outsideNouns name what people outside write.
	outsideNouns = strings.Fields(`web website webpage internet online browser browse crawl scrape download rss feed news article wiki wikipedia
		email mail inbox message thread conversation chat channel sms comment review issue ticket discussion post tweet story transcript caption
		pull attachment invitation event calendar meeting feedback submission paper readme listing community forum whois profile bio`)
	// storedWords name where such text ends up, and how it is got back.
	storedWords = strings.Fields(`file document doc pdf docx page note log commit diff repository repo transaction search read activity process`)
	// ownWrites are the verbs of tools that return little but what the caller gave them.
	ownWrites = strings.Fields(`create add insert write send save set put delete remove move rename upload publish`)
)

func firstOf(nouns, among []string) string {
	for _, word := range among {
		if slices.Contains(nouns, word) || slices.Contains(nouns, strings.TrimSuffix(word, "s")) || strings.HasSuffix(word, "ies") && slices.Contains(nouns, word[:len(word)-3]+"y") {
			return word
		}
	}
	return ""
}

// whyUntrusted says why what the tool returns may hold an outsider's text, or is "". No annotation speaks against that.
func (t *tool) whyUntrusted(read recipient.Tool) string {
	name := words(t.plainName())
	inText := firstOf(outsideNouns, words(strings.TrimPrefix(t.definition.Text("description"), t.method+" /")))
	switch inName := cmp.Or(firstOf(outsideNouns, name), firstOf(storedWords, name)); {
	case t.definition.Object("annotations").True("openWorldHint"):
		return "Its openWorldHint says that it reaches the outside world."
	case read.Runs() != "":
		return "It can return anything: " + read.Runs() + "."
	case !rest.IsSafe(t.method) && namesWrite(t.name) && firstOf(ownWrites, name) != "" && firstOf([]string{"and", "or"}, name) == "":
		return ""
	case read.URLs() != nil:
		return fmt.Sprintf("Its argument %q takes a URL or a host, whose owner writes the answer.", safeClip(read.URLs()[0], 100))
	case inName != "":
		return fmt.Sprintf("Its name has %q, so it may return what others wrote.", inName)
	case inText != "":
		return fmt.Sprintf("Its description has %q, so it may return what others wrote.", inText)
	}
	return ""
}

// whyAllUntrusted says why the label belongs on the server, where it also covers resources and tools to come, or is "".
func (s Server) whyAllUntrusted(sources []Proposal, tools int) string {
	switch {
	case slices.ContainsFunc(s.resourcePrefixes(), func(prefix string) bool { return strings.HasPrefix(strings.ToLower(prefix), "http") }):
		return "It serves web addresses as resources, which only the server's label covers."
	case len(sources) == 0:
		return ""
	case len(s.resourcePrefixes()) > 0:
		return fmt.Sprintf("It has resources, which only the server's label covers, and the tool %q. %s", safeClip(sources[0].Tool, 100), sources[0].Reason)
	case len(sources) > 1 && 2*len(sources) > tools:
		return fmt.Sprintf("%d of its %d tools may return an outsider's text, such as %q. %s", len(sources), tools, safeClip(sources[0].Tool, 100), sources[0].Reason)
	}
	return ""
}

// resourcePrefixes returns where the resources that agents can read begin, less the pages of the server's own app.
func (s Server) resourcePrefixes() (prefixes []string) {
	if s.Entry != nil {
		prefixes = slices.Clone(s.Entry.AllowResources)
	}
	for _, raw := range slices.Concat(s.Resources, s.Templates) {
		prefixes = append(prefixes, object(raw).Text("uri")+object(raw).Text("uriTemplate"))
	}
	return slices.DeleteFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(prefix, "ui://") })
}
