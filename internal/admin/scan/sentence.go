package scan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// sentencePatterns split a text, and read the Chinese in it, which has no spaces to split at.
var sentencePatterns = sync.OnceValue(func() (p struct{ paragraph, end, word, chinese, chineseNot *regexp.Regexp }) {
	const writes = `(?:删除|移除|清空|清除|销毁|覆盖|写入|保存|存储|修改|编辑|更新|重命名|上传|发布|发送|提交|部署|安装|创建|新建|添加|插入|取消|支付|下单)`
	p.paragraph = regexp.MustCompile(`\n\s*(?:\n|[-*•]\s|\d+[.)]\s)`)
	p.end = regexp.MustCompile(`[.!?;](?:\s|$)|。`)
	p.word = regexp.MustCompile(`[\pL\pN_]+(?:['./-][\pL\pN_]+)*|[,:(—–-]`)
	p.chinese = regexp.MustCompile(`(?:^|[,:;]|并|并且|然后|会|用于|自动|永久|批量|[将把向在从][^,]{1,20}?)\s?` + writes + `[^,]{0,12}`)
	p.chineseNot = regexp.MustCompile(`[不无未已]|如何|怎[么样]|请求|查询|` + writes + `(?:时间|日期|的|者|人|历史|状态|次数|范围|率|日志|于|量)`)
	return p
})

// saysItWrites returns the words in which a text says that its tool writes, and how sure they are.
// It returns "" if there are none. ofParameter is set for the description of a parameter.
func saysItWrites(text string, ofParameter bool) (quote string, severity Severity) {
	patterns := sentencePatterns()
	text = normalize(patterns.paragraph.ReplaceAllString(text, ". "))
	for _, part := range patterns.end.Split(text, -1) {
		s := sentence{english(), patterns.word.FindAllString(part, -1), ofParameter}
		said, sure := s.write()
		if sure == High {
			return said, High
		}
		quote = cmp.Or(quote, said, chineseWrite(part))
	}
	return quote, Medium
}

func chineseWrite(sentence string) string {
	if !strings.ContainsFunc(sentence, func(r rune) bool { return unicode.Is(unicode.Han, r) }) {
		return ""
	}
	patterns := sentencePatterns()
	for _, at := range patterns.chinese.FindAllStringIndex(sentence, -1) {
		if match := sentence[at[0]:at[1]]; !strings.HasSuffix(sentence[:at[0]], "不") && !patterns.chineseNot.MatchString(match) {
			return strings.TrimLeft(match, ",:; ")
		}
	}
	return ""
}

// A sentence is a run of lower-case words and the marks that part clauses.
type sentence struct {
	*vocabulary
	words       []string
	ofParameter bool
}

// clauseWords is how far from a verb its object, or a word that denies it, is looked for.
const clauseWords = 16

func (s sentence) at(i int) string {
	if i < 0 || i >= len(s.words) {
		return ""
	}
	return s.words[i]
}

func isOneOf(word string, choices ...string) bool { return slices.Contains(choices, word) }

func startsClause(word string) bool { return isOneOf(word, "", ":", "(", "-", "–", "—", "but") }

// write returns the surest clause that writes.
func (s sentence) write() (quote string, severity Severity) {
	for i, word := range s.words {
		v, ok := s.verbs[word]
		if s.at(i+1) == "rid" { // "gets rid of" removes
			v, ok = verb{usuallyWrites, sForm}, true
		}
		if !ok || !s.isToolsAction(i, v.form) || s.isDenied(i) {
			continue
		}
		object := s.object(i)
		said := strings.Join(s.words[i:i+1+len(object)], " ")
		if v.form == edForm || len(object) == 0 { // "the file is replaced", "the file to replace"
			subject := s.words[max(0, i-5):i]
			object, said = slices.Concat(subject, object), strings.Join(subject, " ")+" "+said
		}
		switch s.severity(v.class, object) {
		case High:
			return strings.TrimSpace(said), High
		case Medium:
			quote = cmp.Or(quote, strings.TrimSpace(said))
		default:
		}
	}
	return quote, Medium
}

// isToolsAction reports whether the word at i is a verb whose subject is the tool. Most of these
// words are also nouns and adjectives, or tell what someone else did: "lists deleted files and updates".
func (s sentence) isToolsAction(i int, form verbForm) bool {
	lead := i - 1
	for lead > i-clauseWords && (s.fillers[s.at(lead)] || strings.HasSuffix(s.at(lead), "ly")) {
		lead--
	}
	before, next := s.at(lead), s.at(i+1)
	earlier := s.words[max(0, i-clauseWords):i]
	afterRead := slices.ContainsFunc(earlier, func(word string) bool { return s.reads[word] })
	hasObject := s.determiners[next] || i == 0 && strings.HasSuffix(next, "ed") || isOneOf(next, "to", "into") && form != plainForm
	switch {
	case form == edForm:
		isRelative := slices.ContainsFunc(earlier, func(word string) bool { return isOneOf(word, "that", "which", "who", "when", "whether", "how") })
		isFuture := s.at(lead-1) == "will" || s.at(lead-1) == "should" || s.at(lead-1) == "to" && s.ofParameter
		// "Data is updated daily" and "notes are stored in a folder" describe what is read.
		isState := !isFuture && (next == "in" || next == "by" || s.words[i] == "updated" || s.words[i] == "published" || afterRead && slices.Contains(earlier, "if"))
		return s.copulas[before] && s.at(lead-1) != "can" && !isRelative && !isState && (isFuture || !slices.Contains(earlier, "where"))
	case s.aboutVerb[next] && next != "for" || next == "to" && s.words[i] == "set":
		return false
	case before == "to":
		isOffered := isOneOf(s.at(lead-1), "this", "tool", "used", "it", "you", "whether", "true") && !afterRead
		return form == plainForm && (isOffered || s.ofParameter && !afterRead && !isOneOf(s.at(lead-1), "how", "default", "defaults"))
	case s.alsoNouns[s.words[i]] && !hasObject && (afterRead || s.ofParameter || !s.namesKept(s.words[i+1:min(i+4, len(s.words))]) && form != sForm && next != "or" && next != "and"):
		return false
	case form == ingForm:
		return isOneOf(before, ",", "and", "for", "by", "while", "supports") && (hasObject && before == "," || !afterRead && !s.ofParameter)
	case isOneOf(before, ",", "and", "or"):
		return hasObject || next != "" && (!afterRead || form == sForm && s.namesKept([]string{next}))
	case isOneOf(before, "that", "which"):
		return !afterRead && form == sForm
	}
	return next != "" && startsClause(before) || isOneOf(before, "it", "this", "tool", "function", "call", "operation", "action") && (!afterRead || lead < 2) ||
		isOneOf(s.at(i-1), "then", "also") && hasObject
}

// isDenied reports whether the sentence says that the verb at i does not happen, or that another tool does it.
func (s sentence) isDenied(i int) bool {
	if s.negations[s.at(i+1)] {
		return true
	}
	for j := i - 1; j >= max(0, i-clauseWords) && s.at(j) != "but"; j-- {
		// "If it does not exist, creates it" denies only its first clause.
		if s.negations[s.at(j)] && !slices.ContainsFunc(s.words[max(0, j-5):j], func(word string) bool { return word == "if" || word == "when" }) {
			return true
		}
	}
	for j := max(0, i-clauseWords); j < min(i+clauseWords, len(s.words)); j++ {
		if isOneOf(s.at(j), "use", "call", "see") && (strings.Contains(s.at(j+1)+s.at(j+2), "_") || isOneOf(s.at(j+1), "another", "other")) {
			return true
		}
	}
	return false
}

// object returns the words after the verb at i, up to the end of its clause.
func (s sentence) object(i int) []string {
	rest := s.words[i+1 : min(i+1+clauseWords, len(s.words))]
	for j, word := range rest {
		if j > 1 && (startsClause(word) || isOneOf(word, ",", "and", "that", "which", "so")) {
			return rest[:j]
		}
	}
	return rest
}

func (s sentence) namesKept(words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return s.kept[word] })
}

// severity weighs a verb by its object. It returns "" where together they do not write.
func (s sentence) severity(class verbClass, object []string) Severity {
	toPlace, toAnswer := false, false
	for j, word := range object {
		led := slices.ContainsFunc(object[max(0, j-4):j], func(word string) bool { return isOneOf(word, "to", "into", "onto", "on", "in", "as", "at", "new") })
		toPlace = toPlace || s.places[word] && led || word == "locally"
		toAnswer = toAnswer || isOneOf(word, "results", "result", "output", "response", "answer") && j > 1
	}
	// The first noun that is known says what the verb acts on.
	first := slices.IndexFunc(object, func(word string) bool { return s.kept[word] || s.passing[word] })
	isKept, isPassing := first >= 0 && s.kept[object[first]], first >= 0 && s.passing[object[first]]
	switch {
	case toPlace && class != produces:
		return High
	case toPlace && !toAnswer, class == produces && isKept && slices.Contains(object[:first], "new"):
		return Medium
	case class == produces, toAnswer, isPassing && class != alwaysWrites:
		return ""
	case class == alwaysWrites && !isPassing, class == usuallyWrites && isKept:
		return High
	case class != altersObject, isKept:
		return Medium
	}
	return ""
}
