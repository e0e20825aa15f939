package admin

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mcpgate/internal/admin/scan"
	"mcpgate/internal/config"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/policy"
	"mcpgate/internal/upstream/catalog"
)

// A LikelyRead is a tool that seems to change nothing, and that nobody has declared. It is an offer:
// names and annotations are the server's own claims, so only an operator makes one a declared read.
type LikelyRead struct {
	Tool
	// Because is annotation or name, or for a REST API's tool, method.
	Because policy.Source `json:"because"`
	// Doubt is what speaks against it.
	Doubt string `json:"doubt,omitzero"`
	// Disputed means that the doubt is strong, so that the tool is never declared along with the others.
	Disputed bool `json:"disputed,omitzero"`
}

// likelyReads returns those among the named tools.
func (s serverView) likelyReads(names []string) (reads []LikelyRead) {
	for _, tool := range s.tools(names) {
		served := s.served(tool.Original)
		if served == nil || served.Invalid != "" || served.Changed || tool.EffectSource == policy.SourceReadOnlyTools ||
			tool.EffectSource == policy.SourceDeclared && tool.Effect != config.EffectRead {
			continue
		}
		if read, ok := likelyRead(served); ok {
			read.Tool = tool
			reads = append(reads, read)
		}
	}
	return reads
}

func likelyRead(served *catalog.Served) (read LikelyRead, ok bool) {
	if served.Operation != nil {
		return likelyReadByMethod(served)
	}
	definition, _ := wire.ParseObject(served.Advertised)
	hints := definition.Object("annotations")
	if hints.True("destructiveHint") || hints.Get("readOnlyHint").Kind() == 'f' {
		read.Disputed, read.Doubt = true, "Its annotations say that it changes something."
	}
	switch {
	case effectOfName(served.Name) == config.EffectDestructive:
		return read, false
	case hints.True("readOnlyHint"):
		read.Because = policy.SourceAnnotation
	case namesRead(served.Name):
		read.Because = policy.SourceName
	default:
		return read, false
	}
	for _, f := range contradictions(served) {
		switch f.Place {
		case "/annotations":
		case "/name":
			return read, false
		default:
			// A lesser finding, such as an optional file to save to, does not outweigh an annotation.
			read.Disputed = read.Disputed || f.Severity == scan.High || read.Because == policy.SourceName
			read.Doubt = cmp.Or(read.Doubt, f.Message)
		}
	}
	return read, true
}

// contradictions are what the scanner would find against a tool's being declared read-only.
func contradictions(served *catalog.Served) []scan.Finding {
	declared := scan.Server{ReadOnly: []string{served.Name}}
	declared.Add(catalog.Tool, served.Advertised)
	return slices.DeleteFunc(scan.Review([]scan.Server{declared}), func(f scan.Finding) bool { return f.Rule != "read-only-contradicted" })
}

var (
	nameWord = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)
	// readWords go beyond the verbs from which policy infers a read, since a person checks what they find.
	readWords = []string{"get", "list", "read", "search", "find", "describe", "show", "view", "lookup", "fetch", "retrieve", "inspect", "browse", "navigate"}
)

// namesRead reports a name with a word that reads, in any place, as in issue_read, and none that writes.
func namesRead(name string) bool {
	reads := slices.ContainsFunc(nameWord.FindAllString(name, -1), func(word string) bool { return slices.Contains(readWords, strings.ToLower(word)) })
	return reads && effectOfName("get_"+name) == config.EffectRead
}

func effectOfName(name string) config.Effect {
	effect, _ := policy.Classify(&config.Server{}, name, nil)
	return effect
}

// undisputed returns the upstream's names of the reads that AllowInput.DeclareReads declares.
func undisputed(reads []LikelyRead) (names []string) {
	for _, read := range reads {
		if !read.Disputed {
			names = append(names, read.Original)
		}
	}
	return names
}
