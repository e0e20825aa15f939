package scan

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"mcpgate/internal/text/visible"
)

// ProposalsYAML returns proposals as the lines to add to a configuration file, each under its reason.
func ProposalsYAML(proposals []Proposal) string {
	var servers []string
	tools := map[string][]string{}
	of := map[[2]string][]Proposal{}
	for _, p := range proposals {
		key := [2]string{p.Server, p.Tool}
		if !slices.Contains(servers, p.Server) {
			servers = append(servers, p.Server)
		}
		if of[key] == nil && p.Tool != "" {
			tools[p.Server] = append(tools[p.Server], p.Tool)
		}
		of[key] = append(of[key], p)
	}
	var b strings.Builder
	write := func(indent, server, tool string) {
		for _, p := range of[[2]string{server, tool}] {
			fmt.Fprintf(&b, "%s# %s\n%[1]s%[3]s\n", indent, visible.Line(p.Reason), p.Declaration())
		}
	}
	b.WriteString("servers:\n")
	for _, server := range servers {
		fmt.Fprintf(&b, "  - id: %s\n", yamlText(server))
		if write("    ", server, ""); tools[server] != nil {
			b.WriteString("    tools:\n")
		}
		for _, tool := range tools[server] {
			fmt.Fprintf(&b, "      %s:\n", yamlText(tool))
			write("        ", server, tool)
		}
	}
	return b.String()
}

var (
	plainYAML = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][\w.-]*$`) })
	notText   = []string{"true", "false", "null", "yes", "no", "on", "off", "y", "n"}
)

// yamlText quotes outside text in ASCII, so that it is safe to print and reads back the same.
func yamlText(text string) string {
	if plainYAML().MatchString(text) && !slices.Contains(notText, strings.ToLower(text)) {
		return text
	}
	return strconv.QuoteToASCII(strings.ToValidUTF8(text, "\uFFFD"))
}
