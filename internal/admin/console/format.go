package console

import (
	"bytes"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/admin"
	"mcpgate/internal/config"
	"mcpgate/internal/identity/browser"
	"mcpgate/internal/mcp/wire"
	"mcpgate/internal/text/visible"
)

func templateFuncs() template.FuncMap {
	return template.FuncMap{
		"text": text, "prose": prose, "json": prettyJSON, "diff": diff, "advice": advice, "problem": problem, "plain": visible.Line, "unescaped": visible.JSON,
		"pill": pill, "words": words, "when": when, "stamp": stamp, "millis": millis, "number": number, "count": count,
		"host": browser.Host, "join": strings.Join, "escapeName": url.QueryEscape, "has": slices.Contains[[]string],
		"list": func(items ...string) []string { return items }, "part": part, "encode": wire.Marshal,
		"spelledOut": spelledOut, "holdClause": holdClause, "fixed": config.FixedValues, "healthCheck": admin.DescribeHealthCheck,
	}
}

// part returns d with another Page, for a template that several pages share.
func part(d templateData, page any) templateData {
	d.Page = page
	return d
}

// text shows outside text on one line, with what would be invisible spelled out and marked.
func text(s string) template.HTML { return "<bdi>" + marked(visible.LineRuns(s)) + "</bdi>" }

// Text shows outside text on another page as the console does.
func Text(s string) template.HTML { return text(s) }

// JSON is Text for a value.
func JSON(value jsontext.Value) template.HTML { return prettyJSON(value) }

// spelledOut quotes a destination in ASCII, so that one which only looks like a trusted one shows how it differs.
func spelledOut(destination string) string { return strconv.QuoteToASCII(destination) }

// prose is text for several lines.
func prose(s string) template.HTML { return marked(visible.Runs(s)) }

func marked(runs []visible.Run) template.HTML {
	var b strings.Builder
	for _, run := range runs {
		if escaped := template.HTMLEscapeString(run.Text); run.Escaped {
			b.WriteString(`<mark title="An invisible character">` + escaped + `</mark>`)
		} else {
			b.WriteString(escaped)
		}
	}
	return template.HTML(b.String())
}

func span(class string, content template.HTML) template.HTML {
	return `<span class="` + template.HTML(template.HTMLEscapeString(class)) + `">` + content + `</span>`
}

// maxIndented bounds the JSON that is laid out and coloured, which can make it many times larger.
const maxIndented = 512 << 10

// prettyJSON changes only the space between tokens and needless escapes: numbers keep their digits.
func prettyJSON(value jsontext.Value) template.HTML {
	value = jsontext.Value(visible.JSON(string(value)))
	indented := value.Clone()
	if len(value) > maxIndented || indented.Indent(jsontext.WithIndent("  ")) != nil || len(indented) > maxIndented {
		return prose(string(value))
	}
	var b strings.Builder
	decoder := jsontext.NewDecoder(bytes.NewReader(indented), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for rest := string(indented); ; {
		before := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return template.HTML(b.String()) + prose(rest)
		}
		size := decoder.InputOffset() - before
		piece := rest[:size]
		rest = rest[size:]
		if strings.HasPrefix(rest, ":") || strings.ContainsRune("{}[]", rune(token.Kind())) {
			b.WriteString(string(prose(piece)))
			continue
		}
		literal := strings.TrimLeft(piece, ",: \n")
		b.WriteString(piece[:len(piece)-len(literal)] + string(span("value", text(literal))))
	}
}

func diff(unified string) template.HTML {
	var b strings.Builder
	for line := range strings.SplitSeq(strings.TrimPrefix(strings.TrimSuffix(unified, "\n"), "--- pinned\n+++ advertised\n"), "\n") {
		class := "same"
		switch {
		case strings.HasPrefix(line, "@@"):
			class = "hunk"
		case strings.HasPrefix(line, "+"):
			class = "added"
		case strings.HasPrefix(line, "-"):
			class = "removed"
		}
		b.WriteString(string(span(class, prose(line))))
	}
	return template.HTML(b.String())
}

var command = regexp.MustCompile("(^|`|: |run )mcpgate ")

// formWords turns what is said of the file into what holds for a form.
var formWords = strings.NewReplacer(
	"set network: private", "tick “It is on a private network”",
	"write several as a list: [a, b]", "put spaces between several",
	"narrow it with include_tags or include_paths", "narrow it by tags or paths",
	"is in read_only_tools", "is also declared read-only",
)

// advice makes a sentence of a message from package admin, less the clauses that send its reader to the CLI.
func advice(message string) template.HTML {
	clauses := strings.Split(message, "; ")
	kept := slices.DeleteFunc(clauses[1:], func(clause string) bool { return command.MatchString(clause) })
	clauses[0], _, _ = strings.Cut(clauses[0], ": run `mcpgate ")
	message = formWords.Replace(strings.Join(clauses[:1+len(kept)], "; "))
	// A message can begin with a name, whose case matters.
	if word, _, _ := strings.Cut(message, " "); word != "" && !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) {
		message = capitalized(message)
	}
	if !strings.HasSuffix(message, "?") {
		message = strings.TrimSuffix(message, ".") + "."
	}
	return text(message)
}

func capitalized(s string) string {
	first, size := utf8.DecodeRuneInString(s)
	return string(unicode.ToUpper(first)) + s[size:]
}

func words(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") }

// pill shows a state, an effect, a verdict or an outcome in its colour.
func pill(state any) template.HTML {
	return span("pill "+tone(fmt.Sprint(state)), text(words(state)))
}

func tone(state string) string {
	switch state {
	case "ok", "ready", "served", "active", "approved", "allowed", "intact", "ran", "completed":
		return "good"
	case "stopped", "disabled", "not_allowed", "expired", "revoked", "hidden", "cancelled", "closed", "read", "low", "to_come", "ended", "extended":
		return "calm"
	case "starting", "used", "write", "depends", "in_flight", "input_required", "running":
		return "info"
	case "failed", "open", "invalid", "denied", "refused", "destructive", "high", "fenced", "lost", "overdue", "unreadable",
		"tool_error", "rpc_error", "server_unavailable", "upstream_error", "timeout", "outcome_unknown", "audit_unavailable", "unavailable":
		return "bad"
	}
	return "warn"
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05") }

// when says how long ago t was, or how soon it is.
func when(now, t time.Time) template.HTML {
	if t.IsZero() {
		return span("faint", "never")
	}
	said := "just now"
	if d := now.Sub(t); d >= time.Second {
		said = roughly(d) + " ago"
	} else if d <= -time.Second {
		said = "in " + roughly(-d)
	}
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s UTC">%s</time>`, t.UTC().Format(time.RFC3339), stamp(t), said))
}

func roughly(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 100*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

func millis(ms float64) string {
	switch {
	case ms <= 0:
		return "–"
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.1f s", ms/1000)
}

func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}
