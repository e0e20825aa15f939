package schema

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
	"github.com/dlclark/regexp2/syntax"
)

const (
	maxPattern = 32 << 10
	// Backtracking takes memory for each character that a repeated group matches. Text
	// beyond longText is therefore matched without it, if the pattern allows that.
	longText = 4 << 10
	// maxBacktrack bounds, for the other patterns, the text's length times the choices in the pattern.
	maxBacktrack = 1 << 19
	// matchTimeout is for one match of a short text. A long one has what is left of the check's time for patterns.
	matchTimeout = 500 * time.Millisecond
)

// A pattern is an ECMAScript regular expression whose matches are bounded in time and memory.
type pattern struct {
	source string
	regexp *regexp2.Regexp // nil if it is written for another engine, and so left to the server
}

// brokenPattern has the faults with which no engine takes a pattern.
var brokenPattern = []syntax.ErrorCode{syntax.ErrMissingParen, syntax.ErrUnexpectedParen, syntax.ErrUnterminatedBracket, syntax.ErrIllegalEndEscape}

func compilePattern(source string) (*pattern, error) {
	if len(source) > maxPattern {
		return nil, fmt.Errorf("it is longer than %d bytes", maxPattern)
	}
	if isForeign(source) || len(respell(source)) > maxPattern {
		return &pattern{source: source}, nil
	}
	compiled, err := compileBacktracking(source, matchTimeout)
	if fault, ok := errors.AsType[*syntax.Error](err); ok && slices.Contains(brokenPattern, fault.Code) {
		return nil, err
	}
	return &pattern{source, compiled}, nil
}

func compileBacktracking(source string, timeout time.Duration) (*regexp2.Regexp, error) {
	compiled, err := regexp2.Compile(respell(source), regexp2.ECMAScript|regexp2.Unicode)
	if err != nil { // Without the u flag, more escapes stand for themselves.
		if strings.Contains(source, `\p{`) || strings.Contains(source, `\P{`) {
			return nil, err
		}
		if compiled, err = regexp2.Compile(respell(source), regexp2.ECMAScript); err != nil {
			return nil, err
		}
	}
	compiled.MatchTimeout = timeout
	return compiled, nil
}

func (p *pattern) String() string { return p.source }

// MatchString completes the compiler's interface. A check calls matches.
func (p *pattern) MatchString(text string) bool {
	if p.regexp == nil {
		return true
	}
	matched, _ := p.regexp.MatchString(text)
	return matched
}

func (p *pattern) matches(b *budget, text []byte) (matched bool) {
	b.spend(4 + len(text)/4)
	if p.regexp == nil {
		b.metUnread = true
		return !b.unreadFail
	}
	began := time.Now()
	if len(text) <= longText {
		matched = p.backtrack(p.regexp, text)
	} else if linear := compileLinear(p.source); linear != nil {
		matched = linear.MatchReader(&timedText{text: text, budget: b, deadline: began.Add(b.matchTime)})
	} else {
		if choices := repeatedChoices(p.source); choices*len(text) > maxBacktrack {
			giveUp("the pattern %s can be matched against at most %d bytes", excerpt(p.source), max(longText, maxBacktrack/choices))
		}
		own, _ := compileBacktracking(p.source, b.matchTime) // The shared one would keep the memory that this match takes.
		matched = p.backtrack(own, text)
	}
	if b.matchTime -= time.Since(began); b.matchTime <= 0 {
		p.tooSlow()
	}
	b.checkContext()
	return matched
}

func (p *pattern) backtrack(compiled *regexp2.Regexp, text []byte) bool {
	for {
		began := time.Now()
		matched, err := compiled.MatchString(string(text))
		if err == nil {
			return matched
		}
		// The engine's coarse clock jumps when a frozen instance wakes, and times out early. Such a match is retried.
		if time.Since(began) >= compiled.MatchTimeout/2 {
			p.tooSlow()
		}
	}
}

func (p *pattern) tooSlow() { giveUp("matching the pattern %s takes too long", excerpt(p.source)) }

var (
	escapesAndClasses = regexp.MustCompile(`\\.|\[(?:\\.|[^\]\\])*\]`)
	repeatedGroup     = regexp.MustCompile(`\)[*+{]`)
)

// repeatedChoices bounds the places to go back to that a match keeps for each character. A repeated character keeps none.
func repeatedChoices(source string) (choices int) {
	source = escapesAndClasses.ReplaceAllString(source, "x")
	if !repeatedGroup.MatchString(source) {
		return 0
	}
	for _, c := range source {
		if strings.ContainsRune("(|*+?{", c) {
			choices++
		}
	}
	return choices
}

// A timedText ends early when its time is up, which is the only way to stop a match of package regexp.
type timedText struct {
	text     []byte
	read     int
	budget   *budget
	deadline time.Time
}

func (t *timedText) ReadRune() (r rune, size int, err error) {
	if t.read++; t.read%1024 == 0 && (time.Until(t.deadline) < 0 || t.budget.ctx.Err() != nil) || len(t.text) == 0 {
		return 0, 0, io.EOF
	}
	r, size = utf8.DecodeRune(t.text)
	t.text = t.text[size:]
	return r, size, nil
}
