package config

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Self takes the place of a server's id in the names of the gateway's own tools and prompts.
const Self = "mcpgate"

var digestSuffix = regexp.MustCompile(`_x[0-9a-f]{8}$`)

// PublicName returns the name under which clients see a server's tool or prompt.
//
// It depends on nothing but the two names and the settings, so it never moves
// to another tool. A name that is unsafe or too long is rewritten and ends in a
// digest of the original. So does one that already looks rewritten, or an
// upstream could take over another tool's public name.
func (v *View) PublicName(server, name string) string {
	prefix := server + v.Settings.ToolSeparator
	if len(prefix)+len(name) <= v.Settings.MaxToolName && isPlainName(name) {
		return prefix + name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "_x" + hex.EncodeToString(sum[:4])
	stem := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return '_'
		}
		return r
	}, name)
	room := max(0, v.Settings.MaxToolName-len(prefix)-len(suffix))
	return prefix + stem[:min(len(stem), room)] + suffix
}

// OwnName returns what follows the prefix of the gateway's own tools and prompts, if public has it.
func (v *View) OwnName(public string) (string, bool) {
	rest, ok := strings.CutPrefix(public, Self)
	if !ok {
		return "", false
	}
	return strings.CutPrefix(rest, v.Settings.ToolSeparator)
}

// SystemPrompt is the gateway's own prompt that holds the calling agent's.
const SystemPrompt = "system"

// SkillPromptName returns the public name of one of a skill's own prompts.
func (v *View) SkillPromptName(skill, prompt string) string {
	return v.PublicName(Self, skill+v.Settings.ToolSeparator+prompt)
}

func isPlainName(name string) bool {
	return madeOf(name, "_-") && (!strings.Contains(name, "_x") || !digestSuffix.MatchString(name))
}

// FindTool returns the server and the allowlisted tool that have a public name.
// The server is nil if there is none. It may be disabled.
func (v *View) FindTool(public string) (*Server, string) {
	return v.find(public, func(s *Server) []string { return s.AllowTools })
}

// FindPrompt is FindTool for prompts.
func (v *View) FindPrompt(public string) (*Server, string) {
	return v.find(public, func(s *Server) []string { return s.AllowPrompts })
}

// find tries every prefix that names a server, and looks the whole name up in
// its allowlist: both halves of a name may themselves contain the separator.
func (v *View) find(public string, allowlist func(*Server) []string) (*Server, string) {
	separator := v.Settings.ToolSeparator
	for end := 1; end < len(public); end++ {
		if !strings.HasPrefix(public[end:], separator) {
			continue
		}
		server := v.servers[public[:end]]
		if server == nil {
			continue
		}
		names := allowlist(server)
		if name := public[end+len(separator):]; slices.Contains(names, name) && v.PublicName(server.ID, name) == public {
			return server, name
		}
		stem := public[end+len(separator):]
		suffix := digestSuffix.FindStringIndex(stem)
		if suffix == nil {
			continue
		}
		stem = stem[:suffix[0]]
		for _, name := range names {
			if mayHaveStem(name, stem) && v.PublicName(server.ID, name) == public {
				return server, name
			}
		}
	}
	return nil, ""
}

// mayHaveStem reports whether name, rewritten, could start with stem. It saves a digest of each name in a long allowlist.
func mayHaveStem(name, stem string) bool {
	for _, r := range name {
		if stem == "" || stem[0] != '_' && rune(stem[0]) != r {
			break
		}
		stem = stem[1:]
	}
	return stem == ""
}
