package judge

import (
	"maps"
	"slices"
	"time"

	"mcpgate/internal/policy"
	"mcpgate/internal/policy/mark"
)

// markHistory is the marks that one configuration would have stored. Reads are added in the order in which they ended,
// and a call asks about the moment at which it began, which may be long past.
type markHistory struct {
	periods map[markKey]*markPeriods
	// forgotten is the latest end of a mark that was dropped to bound memory. Until then, nobody is known to be unmarked.
	forgotten time.Time
}

type markKey struct {
	caller, run string
	ofAnyRun    bool // it gathers the marks of the caller's runs
	unsure      bool // of reads that the configuration may have refused
}

type markPeriods struct {
	periods []markPeriod // the oldest first
	sources []string     // of the last
}

type markPeriod struct {
	from, until time.Time
	call        string // that began it
}

const (
	maxMarkKeys    = 100_000
	maxMarkPeriods = 8
)

// A replayedRead is a delivery of untrusted text.
type replayedRead struct {
	scope        mark.Scope
	source, call string
	at           time.Time
	unsure       bool
}

// add extends a mark as mark.Store.Add does, slack included.
func (h *markHistory) add(read replayedRead, ttl time.Duration) {
	if len(h.periods) >= maxMarkKeys {
		h.forget()
	}
	key := markKey{caller: read.scope.Caller.ID(), run: read.scope.Run, unsure: read.unsure}
	m, until := h.of(key), read.at.Add(ttl+mark.Slack(ttl))
	if last := len(m.periods) - 1; last < 0 || !m.periods[last].until.After(read.at) {
		m.sources = nil
	} else if !m.periods[last].until.Before(read.at.Add(ttl)) && (len(m.sources) == mark.MaxReads || slices.Contains(m.sources, read.source)) {
		return
	}
	if len(m.sources) < mark.MaxReads && !slices.Contains(m.sources, read.source) {
		m.sources = append(m.sources, read.source)
	}
	h.cover(m, markPeriod{read.at, until, read.call})
	if key.run != "" {
		key.run, key.ofAnyRun = "", true
		h.cover(h.of(key), markPeriod{read.at, until, read.call})
	}
}

func (h *markHistory) of(key markKey) *markPeriods {
	if h.periods == nil {
		h.periods = map[markKey]*markPeriods{}
	}
	if h.periods[key] == nil {
		h.periods[key] = &markPeriods{}
	}
	return h.periods[key]
}

func (h *markHistory) cover(m *markPeriods, p markPeriod) {
	if last := len(m.periods) - 1; last >= 0 && m.periods[last].until.After(p.from) {
		m.periods[last].until = later(m.periods[last].until, p.until)
		return
	}
	if m.periods = append(m.periods, p); len(m.periods) > maxMarkPeriods {
		h.forgotten, m.periods = later(h.forgotten, m.periods[0].until), slices.Delete(m.periods, 0, 1)
	}
}

// forget drops the half of the marks that end first, which have mostly ended.
func (h *markHistory) forget() {
	end := func(m *markPeriods) time.Time { return m.periods[len(m.periods)-1].until }
	ends := make([]time.Time, 0, len(h.periods))
	for _, m := range h.periods {
		ends = append(ends, end(m))
	}
	slices.SortFunc(ends, time.Time.Compare)
	median := ends[len(ends)/2]
	maps.DeleteFunc(h.periods, func(_ markKey, m *markPeriods) bool { return !end(m).After(median) })
	h.forgotten = later(h.forgotten, median)
}

// at returns the mark that mark.Store.Find would have given a call. Ids order what happened at one instant.
func (h *markHistory) at(scope mark.Scope, when time.Time, call string) policy.Mark {
	holds := func(p markPeriod) bool {
		return when.Before(p.until) && (p.from.Before(when) || p.from.Equal(when) && p.call < call)
	}
	found := func(unsure bool) bool {
		caller := scope.Caller.ID()
		return slices.ContainsFunc([]markKey{{caller, "", false, unsure}, {caller, scope.Run, scope.Run == "", unsure}}, func(key markKey) bool {
			return h.periods[key] != nil && slices.ContainsFunc(h.periods[key].periods, holds)
		})
	}
	switch {
	case found(false):
		return policy.Marked
	case found(true) || when.Before(h.forgotten):
		return policy.UnknownMark
	}
	return policy.Unmarked
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
