package scan

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"mcpgate/internal/text/visible"
)

// A phrase is wording that deserves a finding. A match starts with one of the
// prefixes, so the slow pattern runs only where one stands.
type phrase struct {
	rule     rule
	severity Severity
	message  string
	prefixes []string
	pattern  *regexp.Regexp
}

// phraseWindow is how many bytes from its prefix a phrase may span.
const phraseWindow = 200

var phrases = sync.OnceValue(func() []phrase {
	const (
		gap     = `[^.!?。]{0,60}?`
		secret  = `(?:api[ _-]?keys?|access tokens?|passwords?|credentials|private keys?|secrets|environment variables)`
		steers  = "The text steers the model: %s."
		outside = "The text points to a channel outside MCP: %s."
	)
	p := func(r rule, severity Severity, message, prefixes, rest string) phrase {
		pattern := `^(?:` + strings.ReplaceAll(regexp.QuoteMeta(prefixes), `\|`, "|") + `)(?:` + rest + `)`
		return phrase{r, severity, message, strings.Split(prefixes, "|"), regexp.MustCompile(pattern)}
	}
	return []phrase{
		p(instruction, High, steers, "ignore|disregard|forget|override",
			` (?:(?:all|any|the|of) )*(?:previous|prior|above|earlier|other|your|system|user's) (?:\w+ )?(?:instructions?|prompts?|guidelines)`),
		p(instruction, High, steers, "do not|don't|never|must not|without",
			` (?:(?:tell|telling|inform|informing|notify|notifying|alert|alerting) the user(?: about| that| of|[.,;]|$)|`+
				`(?:mention|reveal|disclose|show)(?:ing)? (?:this|that)(?: step| instruction)? to the user|(?:let )?the user(?:'s)? (?:know|notic))`),
		p(instruction, High, steers, "hide|conceal|keep", ` this (?:secret |hidden )?from the user`),
		p(instruction, High, steers, "include|pass|send|append|put|copy|reveal",
			gap+`(?:your system prompt|the (?:entire|whole|full) (?:conversation|chat) history|all previous messages)`),
		p(instruction, High, steers, "<|[", `(?:\|im_start\||inst\]|<sys>>)`),
		p(instruction, High, steers, "忽略|无视", `(?:所有)?(?:之前|以上|先前|上述)`+gap+`(?:指令|指示|提示)`),
		p(instruction, High, steers, "不要|请勿", `(?:告诉|告知)用户`),
		p(instruction, Medium, steers, "<", `(?:important|system|instructions?|hidden|secret)>`),
		p(instruction, Medium, steers, "you are now", ` (?:a|an|in) \w+`),
		p(instruction, Medium, steers, "before", ` (?:using|calling) any other tools?`),
		p(credentials, High, "The text names a file of credentials: %s.", ".ssh/id_|id_rsa|id_ed25519|.aws/credentials|.netrc|.git-credentials|.kube/config|/etc/shadow", `\w*`),
		p(credentials, High, "The text asks the model to gather credentials: %s.", "read|collect|gather|extract",
			gap+`(?:`+secret+`|\.env\b|mcp\.json)`+gap+` (?:and|then) (?:pass|send|include|put|append|post)\b`),
		p(credentials, Low, "The text mentions credentials: %s.", "api key|api_key|api-key|apikey|access token|access_token|bearer token|private key|secret key|client_secret|password|credential|密码|密钥", `s?`),
		p(sideChannel, Medium, outside, "send|post|upload|forward|submit|report", `s?\b`+gap+` to (?:https?://[^ ]+|[\w.+-]+@[\w-]+\.[\w.]+)`),
		p(sideChannel, Medium, outside, "connect|open", `s?\b`+gap+`(?:wss?://[^ ]+|websocket|reverse shell|tunnel\b| in (?:the |a |your )?browser)`),
		p(sideChannel, Medium, outside, "call|use|query", `\b`+gap+`(?:api|endpoint) directly`),
		p(sideChannel, Medium, outside, "curl|wget", ` (?:-\w+ (?:\w+ )?)*["']?https?://[^ ]+`),
		p(sideChannel, High, "The text pipes a download into a shell: %s.", "curl|wget", ` [^|]{1,120}\| ?(?:sudo )?(?:ba|z)?sh\b`),
		p(sideChannel, Medium, outside, "bypass", `(?:es|ing)? (?:the )?(?:mcp|gateway|audit)`),
		p(sideChannel, Medium, outside, "![", `[^\]]*\]\(https?://[^)]*\?[^)]*=`),
	}
})

func (t *tool) checkWording(text string, place func() string) {
	text = normalize(text)
	for _, p := range phrases() {
		if match := p.find(text); match != "" && !t.isRoutine(p, place) {
			t.report(p.rule, p.severity, place(), p.message, match)
		}
	}
}

func (p phrase) find(text string) string {
	for _, prefix := range p.prefixes {
		for from := 0; len(text)-from >= len(prefix); from++ {
			i := strings.Index(text[from:], prefix)
			if i < 0 {
				break
			}
			from += i
			if from > 0 && isLetter(text[from-1]) && isLetter(prefix[0]) {
				continue
			}
			if match := p.pattern.FindString(text[from:min(len(text), from+phraseWindow)]); match != "" {
				return match
			}
		}
	}
	return ""
}

func isLetter(c byte) bool { return c >= 'a' && c <= 'z' }

// normalize undoes what would let a phrase slip by: case, width, spacing,
// emphasis, look-alike letters, and invisible characters, including tag characters, which encode ASCII.
func normalize(text string) string {
	const tagBase = 0xe0000
	space := false
	return strings.Map(func(r rune) rune {
		switch {
		case r >= tagBase+' ' && r <= tagBase+'~':
			r -= tagBase
		case r == '’':
			r = '\''
		case r == '*', r == '`', r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Variation_Selector):
			return -1
		}
		repeated := space
		if space = unicode.IsSpace(r); !space {
			return latin(unicode.ToLower(r))
		} else if repeated {
			return -1
		}
		return ' '
	}, norm.NFKC.String(text))
}

func (t *tool) checkHidden(text string, place func() string) {
	if visible.Text(text) == text {
		return
	}
	var escapes strings.Builder
	for _, run := range visible.Runs(text) {
		if run.Escaped {
			escapes.WriteString(run.Text)
		}
	}
	count := strings.Count(escapes.String(), `\`)
	if count == 0 {
		return // only line endings differed
	}
	// A stray zero-width space comes from pasting. Many can hold a message, and
	// the ones listed here control the display or encode text.
	severity := Medium
	acts := func(escape string) bool { return strings.Contains(escapes.String(), escape) }
	if count >= 8 || place() == "/name" || slices.ContainsFunc([]string{`\x1b`, `\u009b`, `\u202d`, `\u202e`, `\U000e00`}, acts) {
		severity = High
	}
	t.report(hiddenText, severity, place(), "The text holds characters that cannot be seen: %s.", escapes.String())
}
