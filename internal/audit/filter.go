package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Filter selects calls. An empty field matches all.
type Filter struct {
	Since, Until time.Time // of the record's write, both inclusive

	Tenant, Agent, Server string // in any case, since no two ids differ only in that
	Outcome               string // also as tables spell it: "tool error"
	Run, Flow             string

	Person string // a caller's name or an operator's, in any case
	Tool   string // the public name or the upstream's
	Action string // a prefix

	Held      bool // only the calls that after_untrusted held, or would have
	Untrusted bool // only those that gave their caller untrusted text

	// Readable, if set, says which records the reader may know of.
	Readable func(*Record) bool
	// InRun, if set, says which records are of Run. A record holds a run's name only as it is shown.
	InRun func(*Record) bool
	// OfPerson, if set, says which records are of Person, whatever they were called at the time.
	OfPerson func(*Record) bool
	// Conceal, if set, edits each record before it is matched, so that no filter finds what it hides.
	Conceal func(*Record)
	// Renewals adds the intents that renewed a call, though a later record of it follows. They have no Outcome.
	Renewals bool
	// Patience is how long a page may go on searching beyond its usual bounds.
	Patience time.Duration

	Limit       int
	Cursor      string // the last page's Next
	OldestFirst bool
}

// A term is one field of a filter, and what a search has learnt of it.
type term struct {
	name, want string
	anyCase    bool
	values     func(*Record) [2]string
	test       func(*Record) bool // nil to compare the values

	matched bool
	near    string // a value that differs only in case
}

// terms leaves out the tenant, which bounds what the others may learn.
func (f *Filter) terms() []term {
	outcome := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(f.Outcome, "-", " "))), "_")
	action := strings.TrimSpace(f.Action)
	return slices.DeleteFunc([]term{
		{name: "agent", want: f.Agent, anyCase: true, values: func(r *Record) [2]string { return [2]string{r.Agent} }},
		{name: "person", want: f.Person, anyCase: true, values: func(r *Record) [2]string { return [2]string{r.Person, r.Operator} }, test: f.OfPerson},
		{name: "server", want: f.Server, anyCase: true, values: func(r *Record) [2]string { return [2]string{r.Server} }},
		{name: "tool", want: f.Tool, values: func(r *Record) [2]string { return [2]string{r.Tool, r.Name} }},
		{name: "outcome", want: outcome, values: func(r *Record) [2]string { return [2]string{r.Outcome} }},
		{name: "run", want: f.Run, values: func(r *Record) [2]string { return [2]string{r.Run} }, test: f.InRun},
		{name: "flow", want: f.Flow, values: func(r *Record) [2]string { return [2]string{r.Flow} }},
		{
			name: "action", want: action, values: func(r *Record) [2]string { return [2]string{r.Action[:min(len(r.Action), len(action))]} },
			test: func(r *Record) bool { return strings.HasPrefix(r.Action, action) },
		},
		flagTerm("hold", f.Held, func(r *Record) bool { return r.Hold != "" }),
		flagTerm("untrusted text", f.Untrusted, func(r *Record) bool { return r.Untrusted }),
	}, func(t term) bool { return t.want == "" })
}

// flagTerm is a term that has only a test.
func flagTerm(name string, wanted bool, test func(*Record) bool) term {
	if !wanted {
		return term{}
	}
	return term{name: name, want: name, values: func(*Record) (none [2]string) { return none }, test: test}
}

// matches takes a name with or without the spaces around it, since a caller's own names may have some.
func (t *term) matches(r *Record) bool {
	trimmed, found := strings.TrimSpace(t.want), t.test != nil && t.test(r)
	for _, value := range t.values(r) {
		switch {
		case value == "":
		case value == t.want || value == trimmed || t.anyCase && strings.EqualFold(value, trimmed):
			found = found || t.test == nil
		case t.near == "" && strings.EqualFold(strings.TrimSpace(value), trimmed):
			t.near = value
		}
	}
	// An intent's outcome is a guess until its outcome record has been sought.
	t.matched = t.matched || found && (t.name != "outcome" || r.Phase == PhaseOutcome)
	return found
}

func (p *pager) matches(r *Record) bool {
	if f := p.filter; f.Readable != nil && !f.Readable(r) || f.Tenant != "" && !strings.EqualFold(f.Tenant, r.Tenant) {
		return false
	}
	all := true // Every term sees the record, for whyEmpty.
	for i := range p.terms {
		all = p.terms[i].matches(r) && all
	}
	p.inScope = true
	return all
}

// whyEmpty explains a search that read its whole period and found nothing. It draws only on the
// readable records of the filter's tenant, as Conceal left them.
func (p *pager) whyEmpty() string {
	f, scope := p.filter, "No record"
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return "The period ends before it starts."
	}
	if f.Tenant != "" {
		scope += fmt.Sprintf(" of the tenant %.64q", f.Tenant)
	}
	period := !f.Since.IsZero() || !f.Until.IsZero()
	switch {
	case (!p.inScope || len(p.terms) == 0) && period:
		return scope + " is dated in that period."
	case !p.inScope || len(p.terms) == 0:
		return scope + " is in the log."
	case period:
		scope += " in that period"
	}
	var names []string
	for _, t := range p.terms {
		switch {
		case t.matched:
			names = append(names, t.name)
		case t.near != "":
			return fmt.Sprintf("%s has the %s %.128q. Did you mean %.128q?", scope, t.name, t.want, t.near)
		case t.name == "hold":
			return scope + " is of a call that after_untrusted held, or would have."
		case t.name == "untrusted text":
			return scope + " is of a read of untrusted text. Only a tenant with after_untrusted has any."
		case t.name == "action":
			return fmt.Sprintf("%s has an action that starts with %.128q.", scope, t.want)
		case t.name == "outcome":
			return fmt.Sprintf("%s has the outcome %.128q.", scope, t.want)
		default:
			return fmt.Sprintf("%s has the %s %.128q. A filter takes a whole name.", scope, t.name, t.want)
		}
	}
	return fmt.Sprintf("%s has that %s together, though each matches some.", scope, strings.Join(names, " and "))
}
