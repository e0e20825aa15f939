package schema

// A memo keeps verdicts, so that a value is not checked again for each branch that reaches it, which
// takes exponential time. There can be too many to keep them all, so most are kept only for a while.
type memo struct {
	recent, lasting map[question]bool
	covered         int // the steps that the lasting verdicts stand for
}

type question struct {
	node   *node
	scope  *scope
	offset int
}

const (
	maxVerdicts  = 1 << 15 // in each map
	worthKeeping = 24      // steps; a cheaper verdict is sooner reached again
)

func (m *memo) recall(q question) (valid, known bool) {
	if m.recent == nil {
		return false, false
	}
	if valid, known = m.recent[q]; !known {
		valid, known = m.lasting[q]
	}
	return valid, known
}

// keep notes a verdict that took so many steps, of which lasting verdicts cover some. It lasts if the
// rest is a full share of the limit. So there are few that last, and none of the others is dear to reach again.
func (m *memo) keep(q question, valid bool, steps, covered, limit int) {
	if steps < worthKeeping {
		return
	}
	if m.recent == nil {
		m.recent, m.lasting = map[question]bool{}, map[question]bool{}
	}
	if own := steps - covered; own > limit/maxVerdicts {
		m.lasting[q], m.covered = valid, m.covered+own
		return
	}
	if len(m.recent) == maxVerdicts {
		clear(m.recent)
	}
	m.recent[q] = valid
}
