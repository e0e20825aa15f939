package audit

import (
	"strings"
	"time"
)

// ParseBound reads one end of a period as a person writes it, in a zone unless it names its own. The
// later end includes the whole of its day, minute or second. An RFC 3339 time is an exact instant.
func ParseBound(text string, zone *time.Location, end bool) (_ time.Time, ok bool) {
	text = strings.Replace(strings.TrimSpace(text), " ", "T", 1)
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, true
	}
	for _, form := range []struct {
		layout string
		days   int
		length time.Duration
	}{
		{time.DateOnly, 1, 0},
		{"2006-01-02T15:04", 0, time.Minute},
		{"2006-01-02T15:04:05", 0, time.Second},
		{"2006-01-02T15:04:05 MST", 0, time.Second},
	} {
		// Tables show times with this zone's name. Go would take another's for UTC.
		t, err := time.ParseInLocation(form.layout, text, zone)
		if err != nil || t.Location() != zone && t.Location() != time.UTC {
			continue
		}
		if end && !strings.Contains(text, ".") {
			t = t.AddDate(0, 0, form.days).Add(form.length - time.Nanosecond)
		}
		return t, true
	}
	return time.Time{}, false
}
