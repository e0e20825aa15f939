package audit

import "time"

// Began returns when the record's call began. For what passed within a call, that is its Parent.
func (r Record) Began() time.Time {
	id := r.Parent
	if id == "" && !r.Latest.IsZero() && r.Phase == PhaseIntent {
		id = r.Call
	}
	if began, ok := idTime(id); ok { // It has only milliseconds.
		return began
	}
	return r.Time.Add(-time.Duration(r.DurationMS * float64(time.Millisecond)))
}
