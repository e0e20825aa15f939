package audit

import (
	"context"
	"fmt"
	"strings"
)

// WhySearched says why a listing is empty, where nothing more is known.
const WhySearched = "The whole period was searched, and no record has all that the filters ask for."

// explain says why a search of a whole range found nothing. The index has passed over records that would
// tell, so it reads on until it knows what a scan would have, or has had the work of a page.
func (p *pager) explain(ctx context.Context, s keyRange) (string, error) {
	if p.lookedUp == nil || len(p.index.segments) == 0 {
		return p.whyEmpty(), nil
	}
	scope := p.filter.scopeKeys()
	s.batch = 2 // One of the first records mostly tells.
	if known, err := p.examine(ctx, s, scope, &p.inScope); !known {
		return WhySearched, err
	}
	for i := 0; i < len(p.terms) && p.inScope; i++ {
		t := &p.terms[i]
		if t != p.lookedUp {
			keys := t.keys
			if t.near = ""; keys == nil { // It must be the first in order.
				keys = scope
			}
			if known, err := p.examine(ctx, s, keys, &t.matched); !known {
				return WhySearched, err
			}
		}
		if !t.matched {
			break
		}
	}
	return p.whyEmpty(), nil
}

// examine shows the terms the records that have one of the keys, until found is set. It is false if it gave up.
func (p *pager) examine(ctx context.Context, s keyRange, keys []IndexKey, found *bool) (bool, error) {
	if *found {
		return true, nil
	}
	for item, err := range p.index.search(ctx, s, keys) {
		if err != nil || p.work >= maxPatient || p.full(p.work >= maxExamined) {
			return false, err
		}
		if p.markSeen(item); !item.Placeholder {
			p.matches(new(p.read(item)))
		}
		if *found {
			break
		}
	}
	return true, nil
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
