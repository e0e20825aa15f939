package config

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxFilterTimeout bounds what a service adds to each message.
const maxFilterTimeout = 30 * time.Second

func (c *checker) filter(at Path, f *Filter) {
	if slices.Contains(Detectors, strings.ToLower(f.ID)) {
		c.add(at.To("id"), quote(f.ID)+" is the id of a built-in filter", "choose another id, and name the built-in under detect")
	}
	kinds := 0
	for _, given := range [...]bool{len(f.Detect) > 0, f.Pattern != "", f.URL != ""} {
		if given {
			kinds++
		}
	}
	switch {
	case kinds != 1:
		c.add(at, "a filter has exactly one of detect, pattern and url", "")
	case f.URL != "":
		c.webhook(at, Webhook{URL: f.URL, Secret: f.Secret, Network: f.Network})
		if f.Timeout.Std() > maxFilterTimeout {
			c.add(at.To("timeout"), fmt.Sprintf("must be at most %s", Duration(maxFilterTimeout)), "")
		}
	case f.Pattern != "":
		c.onlyKeys(at, *f, "pattern", []string{"pattern", "action"})
		c.pattern(at.To("pattern"), f.Pattern)
	default:
		c.onlyKeys(at, *f, "detect", []string{"detect", "action"})
		c.filterIDs(at.To("detect"), f.Detect, Detectors, "there is no detector %s", oneOf(Detectors))
	}
}

// betweenSlashes matches a pattern as JavaScript writes one. A path such as /home/[a-z]+/ has a third slash.
var betweenSlashes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/(?:[^/\\]|\\.)+/[gimsuxy]{0,4}$`) })

// pattern quotes none of the pattern, which may spell out what it is to hide.
func (c *checker) pattern(at Path, pattern string) {
	compiled, err := regexp.Compile(pattern)
	switch invalid, _ := errors.AsType[*syntax.Error](err); {
	case invalid != nil:
		c.add(at, "not a regular expression: "+invalid.Code.String(), "use RE2's syntax, which has no lookaround and no backreferences")
	case compiled.MatchString(""):
		c.add(at, "the pattern matches the empty text", "make it need at least one character, as with + in place of *")
	case betweenSlashes().MatchString(pattern):
		c.add(at, "the pattern is between slashes, which would have to be in the text too", "leave them out, and start with (?i) to ignore case; write a slash that is meant as [/]")
	case strings.ContainsRune(pattern, '\b'):
		c.add(at, `the pattern holds a backspace, which is what \b means in double quotes`, `write it in single quotes, or as \\b`)
	}
}

func (c *checker) serverFilters(at Path, s *Server) {
	known := func(at Path, ids []string) {
		c.filterIDs(at, ids, slices.Concat(Detectors, idsOf(c.doc.Filters)), "there is no filter %s", oneOf(Detectors)+", or add it under filters")
	}
	known(at.To("filters"), s.Filters)
	known(at.To("argument_filters"), s.ArgumentFilters)
	for _, name := range sortedKeys(s.Tools) {
		at, tool := at.To("tools", name), s.Tools[name]
		known(at.To("filters"), tool.Filters)
		known(at.To("argument_filters"), tool.ArgumentFilters)
		c.filterIDs(at.To("skip_filters"), tool.SkipFilters, slices.Concat(s.Filters, s.ArgumentFilters), "the server has no filter %s to skip", "remove it")
	}
}

func (c *checker) filterIDs(list Path, ids, known []string, unknown, advice string) {
	for i, id := range ids {
		if !slices.Contains(known, id) {
			c.addHint(list.Item(i), fmt.Sprintf(unknown, quote(id)), didYouMean(id, known, advice))
		} else if slices.Contains(ids[:i], id) {
			c.add(list.Item(i), quote(id)+" is listed twice", "")
		}
	}
}
