package schema

import (
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPattern          = 32 << 10
	matchTimeout        = 500 * time.Millisecond
	matchTimeoutPerByte = 250 * time.Nanosecond
)

// A pattern is an ECMAScript regular expression whose matches have a time limit.
type pattern struct {
	source string
	regexp *regexp2.Regexp
	budget *budget
}

func (b *budget) compilePattern(source string) (jsonschema.Regexp, error) {
	if len(source) > maxPattern {
		return nil, fmt.Errorf("it is longer than %d bytes", maxPattern)
	}
	compiled, err := regexp2.Compile(shortProperties(source), regexp2.ECMAScript|regexp2.Unicode)
	if err != nil { // Without the u flag, more escapes stand for themselves.
		if strings.Contains(source, `\p{`) || strings.Contains(source, `\P{`) {
			return nil, err
		}
		if compiled, err = regexp2.Compile(source, regexp2.ECMAScript); err != nil {
			return nil, err
		}
	}
	return &pattern{source, compiled, b}, nil
}

// shortProperties respells the Unicode properties that the engine knows only by their short names.
func shortProperties(source string) string {
	if !strings.Contains(source, `\p{`) && !strings.Contains(source, `\P{`) {
		return source
	}
	return strings.NewReplacer("{Script=", "{", "{sc=", "{", "{General_Category=", "{", "{gc=", "{",
		"{Letter}", "{L}", "{Uppercase_Letter}", "{Lu}", "{Lowercase_Letter}", "{Ll}", "{Mark}", "{M}", "{Number}", "{N}",
		"{Decimal_Number}", "{Nd}", "{digit}", "{Nd}", "{Punctuation}", "{P}", "{Symbol}", "{S}", "{Separator}", "{Z}").Replace(source)
}

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	p.regexp.MatchTimeout = matchTimeout + matchTimeoutPerByte*time.Duration(len(text))
	for {
		p.budget.spend(1)
		began := time.Now()
		matched, err := p.regexp.MatchString(text)
		if err == nil {
			return matched
		}
		// The engine's coarse clock jumps when a frozen instance wakes, and times out early. Such a match is retried.
		if time.Since(began) >= p.regexp.MatchTimeout/2 {
			panic(budgetExceeded(fmt.Sprintf("matching the pattern %s takes too long; send a shorter value", excerpt(p.source))))
		}
	}
}
