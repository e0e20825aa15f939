// Package filter finds values such as card numbers in the JSON that passes between a caller and a server,
// and redacts them. All else keeps its bytes. Start at Set.Apply.
package filter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/config"
	"mcpgate/internal/redact"
)

// A Library holds the filters of one configuration, and prepares each when it is first used.
type Library struct {
	filters map[string]func() *filter
}

// Network is what a filter needs to reach its service.
type Network struct {
	Client func(private bool) *http.Client
	// Expand resolves the references in a text.
	Expand func(ctx context.Context, text string) (string, error)
	Now    func() time.Time
}

// NewLibrary returns the built-in filters and the operator's.
func NewLibrary(defined []config.Filter, network Network) *Library {
	l := &Library{filters: map[string]func() *filter{}}
	add := func(f config.Filter) { l.filters[f.ID] = sync.OnceValue(func() *filter { return prepare(f, network) }) }
	for _, id := range config.Detectors {
		add(config.Filter{ID: id, Detect: []string{id}})
	}
	for _, f := range defined {
		add(f)
	}
	return l
}

// Set returns the filters with these ids. One that is not known fails whenever it is applied.
func (l *Library) Set(ids []string) (s Set) {
	for _, id := range ids {
		f := &filter{id: id, broken: errUnknown}
		if prepared := l.filters[id]; prepared != nil {
			f = prepared()
		}
		if f.service != nil {
			s.services = append(s.services, f)
		} else {
			s.local = append(s.local, f)
		}
	}
	return s
}

// A filter has finders or a service, or is broken.
type filter struct {
	id      string
	blocks  bool
	finders []finder
	service *service
	broken  error
}

// A finder finds the values of one kind in a text. name is the member whose value the text is, or "". It has either function, or both.
type finder struct {
	kind string
	find func(text, name string, signs redact.Signs, found func(start, end int))
	// atDigits is given each run of two digits or more, so that one pass serves all that need digits.
	// It returns the range of the value that starts there, or an empty one.
	atDigits func(text, name string, start, end int) (from, to int)
}

const patternKind = "pattern"

var errUnknown = errors.New("this version of the gateway does not know it")

func prepare(defined config.Filter, network Network) *filter {
	f := &filter{id: defined.ID, blocks: defined.Action == config.FilterBlock}
	switch {
	case defined.URL != "":
		f.service = &service{defined, network}
	case defined.Pattern != "":
		pattern, err := regexp.Compile(defined.Pattern)
		if err != nil {
			f.broken = errUnknown
			break
		}
		f.finders = []finder{{kind: patternKind, find: func(text, _ string, _ redact.Signs, found func(start, end int)) {
			for _, match := range pattern.FindAllStringIndex(text, maxHits+1) {
				found(match[0], match[1])
			}
		}}}
	case len(defined.Detect) == 0:
		f.broken = errUnknown
	}
	for _, kind := range defined.Detect {
		if at := slices.IndexFunc(detectors, func(d finder) bool { return d.kind == kind }); at >= 0 {
			f.finders = append(f.finders, detectors[at])
		} else {
			f.broken = errUnknown
		}
	}
	return f
}

// A Set is the filters on one side of a call. The zero Set has none.
type Set struct {
	local, services []*filter
}

// Empty reports whether the set has no filter.
func (s Set) Empty() bool { return len(s.local)+len(s.services) == 0 }

// Local returns the filters that run in the gateway.
func (s Set) Local() Set { return Set{local: s.local} }

// Services returns the filters that ask a service.
func (s Set) Services() Set { return Set{services: s.services} }

// Wait returns the longest that the services may take over one message.
func (s Set) Wait() (total time.Duration) {
	for _, f := range s.services {
		total += f.service.Wait()
	}
	return total
}

// A Finding counts the values of one kind that a filter found.
type Finding struct {
	Filter, Kind string
	Count        int
}

// An Error says which filter keeps a message from being passed on, and why. It holds nothing of the message.
type Error struct {
	Filter string
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("the filter %s: %v", e.Filter, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// These are a filter's verdicts. Any other error is its failure.
var (
	ErrBlocked   = errors.New("it blocks what it found")
	ErrSameNames = errors.New("redacting would give two members the same name")
	ErrChoice    = errors.New("redacting would change the choices of its question")
	ErrTooMany   = errors.New("it found too many values")
)

// maxHits bounds the memory that one message's redactions take, and how much they can add to it.
const maxHits = 100_000

// Apply returns a message with what the filters find redacted, or the message itself if they find nothing.
// The services come last, in their order, and see only what is left. After an error, which is an *Error, there is no message.
func (s Set) Apply(ctx context.Context, message jsontext.Value, shape *Shape, about Subject) (_ jsontext.Value, found []Finding, err error) {
	if len(s.local) > 0 {
		r := s.redactLocally(message, shape)
		if message, err = r.finish(message); err != nil {
			return nil, r.found, err
		}
		found = r.found
	}
	for _, f := range s.services {
		r := f.redactByService(ctx, message, shape, about)
		message, err = r.finish(message)
		if found = append(found, r.found...); err != nil {
			return nil, found, err
		}
	}
	return message, found, nil
}

// Mask is Apply for what is only to be recorded. It redacts what the local filters find, even those that block.
// It returns nil if it cannot.
func (s Set) Mask(message jsontext.Value, shape *Shape) (jsontext.Value, []Finding) {
	r := s.redactLocally(message, shape)
	r.blockedBy, r.choiceBy = nil, nil
	masked, _ := r.finish(message)
	return masked, r.found
}

func (s Set) redactLocally(message jsontext.Value, shape *Shape) *redaction {
	r, search := &redaction{input: string(message)}, newSearch(s.local)
	for _, f := range s.local {
		if f.broken != nil {
			r.err = &Error{f.id, f.broken}
			return r
		}
	}
	for field := range fields(r.input, shape) {
		if field.end-field.start < search.shortest {
			continue
		}
		text, _ := field.text(r.input)
		if hits := search.in(text, field.label); len(hits) > 0 && !r.redact(field, text, hits) {
			break
		}
	}
	return r
}
