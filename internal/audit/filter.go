package audit

import (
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
	// Each record that one of those three accepts must be listed under one of its keys. Without any, the index is no help to it.
	ReadableKeys, RunKeys, PersonKeys []IndexKey
	// Conceal, if set, edits each record before it is matched, so that no filter finds what it hides.
	// It must leave the tenant, the agent, the person and the run, which the index has as they are stored.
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
	keys       []IndexKey         // lead to every record that matches or is near; nil if the index cannot tell

	matched bool
	near    string // a value that differs only in case
}

// terms leaves out the tenant, which bounds what the others may learn.
func (f *Filter) terms() []term {
	outcome := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(f.Outcome, "-", " "))), "_")
	action := strings.TrimSpace(f.Action)
	return slices.DeleteFunc([]term{
		{name: "agent", want: f.Agent, anyCase: true, values: func(r *Record) [2]string { return [2]string{r.Agent} }, keys: []IndexKey{agentKey(f.Agent)}},
		{
			name: "person", want: f.Person, anyCase: true, values: func(r *Record) [2]string { return [2]string{r.Person, r.Operator} },
			test: f.OfPerson, keys: termKeys(f.OfPerson, f.PersonKeys, PersonKeys(f.Person)...),
		},
		{name: "server", want: f.Server, anyCase: true, values: func(r *Record) [2]string { return [2]string{r.Server} }},
		{name: "tool", want: f.Tool, values: func(r *Record) [2]string { return [2]string{r.Tool, r.Name} }},
		{name: "outcome", want: outcome, values: func(r *Record) [2]string { return [2]string{r.Outcome} }},
		{
			name: "run", want: f.Run, values: func(r *Record) [2]string { return [2]string{r.Run} },
			test: f.InRun, keys: termKeys(f.InRun, f.RunKeys, RunNameKey(f.Run)),
		},
		{name: "flow", want: f.Flow, values: func(r *Record) [2]string { return [2]string{r.Flow} }},
		{
			name: "action", want: action, values: func(r *Record) [2]string { return [2]string{r.Action[:min(len(r.Action), len(action))]} },
			test: func(r *Record) bool { return strings.HasPrefix(r.Action, action) },
		},
		flagTerm("hold", f.Held, func(r *Record) bool { return r.Hold != "" }),
		flagTerm("untrusted text", f.Untrusted, func(r *Record) bool { return r.Untrusted }),
	}, func(t term) bool { return t.want == "" })
}

func termKeys(test func(*Record) bool, ofTest []IndexKey, ofValue ...IndexKey) []IndexKey {
	if test != nil && ofTest == nil {
		return nil
	}
	return append(ofValue, ofTest...)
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

// scopeKeys lead to all the records that matches looks at. They are nil if the index cannot tell.
func (f *Filter) scopeKeys() []IndexKey {
	if f.ReadableKeys == nil && f.Tenant != "" {
		return []IndexKey{tenantKey(f.Tenant)}
	}
	return f.ReadableKeys
}

// chooseKeys takes those of the last term that has any, which is the narrowest, or else the scope's.
func (p *pager) chooseKeys() {
	p.keys = p.filter.scopeKeys()
	for i := range p.terms {
		if t := &p.terms[i]; t.keys != nil {
			p.keys, p.lookedUp = t.keys, t
		}
	}
}
